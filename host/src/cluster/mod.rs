//! Everything that talks to the API server.

mod api;
mod discovery;
mod events;
mod identity;
mod lease;
mod list;
mod pace;
mod rate;
mod reply;
mod watch;
mod write;

use std::time::Duration;

pub use api::{Api, Connection, Options};
pub use discovery::{Discovery, Finding, Resource};
pub use events::Notifier;
pub use lease::{Elector, LeaseOptions, Term};
use tokio::runtime::Handle;
pub use watch::{Health, Watch};

/// Reads a flag such as `90s` or `1m30s`.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = if text == "0" { Ok(jiff::SignedDuration::ZERO) } else { text.parse::<jiff::SignedDuration>() };
    let duration = parsed.ok().and_then(|duration| Duration::try_from(duration).ok());
    let sane = duration.filter(|duration| *duration <= Duration::from_secs(366 * 24 * 3600));
    sane.ok_or_else(|| "expected a duration of at most a year, such as 500ms, 30s or 5m".to_owned())
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).ok_or_else(|| "must be more than 0".to_owned())
}

/// Up to a quarter less, so that clients that failed together do not return together.
fn jittered(delay: Duration) -> Duration {
    delay.mul_f64(rand::random_range(0.75..=1.0))
}

/// A background task that ends with its owner.
pub struct Task(tokio::task::AbortHandle);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self::spawn_on(&Handle::current(), work)
    }

    pub fn spawn_on(runtime: &Handle, work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(runtime.spawn(work).abort_handle())
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}
