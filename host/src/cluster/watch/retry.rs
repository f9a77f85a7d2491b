//! When a watch that has ended starts again, and whether its end is a problem.

use std::time::Duration;

use super::health::WatchError;
use crate::cluster::rate::jittered;
use crate::model::Backoff;

/// A watch that lasted this long has worked, whatever ended it.
pub(super) const HEALTHY: Duration = Duration::from_secs(5);

/// How a try to list and watch ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum WatchEnd {
    /// In good order, as at its time limit.
    Closed,
    /// The connection broke, as when a load balancer finds it idle.
    Broken(WatchError),
    /// An earlier try's version is too old to go on from.
    Expired,
    Failed(WatchError),
}

pub(super) struct WatchRetry {
    healthy: Duration,
    failures: u32,
}

impl WatchRetry {
    pub fn new(watch_timeout: Duration) -> Self {
        Self { healthy: HEALTHY.min(watch_timeout / 2), failures: 0 }
    }

    /// The delay before the next try, and the problem to report meanwhile. `lasted` is how long the watch was open:
    /// a list that works is no success yet, since a watch may be refused after each.
    pub fn after(&mut self, lasted: Duration, end: WatchEnd) -> (Duration, Option<WatchError>) {
        let worked = lasted >= self.healthy;
        if worked {
            self.failures = 0;
        }
        let problem = match end {
            WatchEnd::Expired => return (Duration::ZERO, None),
            WatchEnd::Closed | WatchEnd::Broken(_) if worked => return (Duration::ZERO, None),
            WatchEnd::Closed => None,
            WatchEnd::Broken(problem) | WatchEnd::Failed(problem) => Some(problem),
        };
        let delay = jittered(Backoff::WATCH.after(self.failures));
        self.failures = self.failures.saturating_add(1);
        (delay, problem)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::ApiError;

    const MINUTES: Duration = Duration::from_secs(300);

    fn problem() -> WatchError {
        WatchError::Watch { resource: "pods".into(), error: ApiError::no_reply("reset") }
    }

    fn is_about(delay: Duration, seconds: f64) -> bool {
        (seconds * 0.749..=seconds).contains(&delay.as_secs_f64())
    }

    #[test]
    fn delays_grow_to_a_cap_and_reset_only_after_real_success() {
        let (mut retry, failed) = (WatchRetry::new(MINUTES), || WatchEnd::Failed(problem()));
        for seconds in [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 30.0, 30.0] {
            let (delay, problem) = retry.after(Duration::ZERO, failed());
            assert!(is_about(delay, seconds) && problem.is_some(), "{delay:?} for {seconds}");
        }
        for end in [WatchEnd::Closed, WatchEnd::Broken(problem()), failed()] {
            assert!(is_about(retry.after(Duration::from_secs(1), end).0, 30.0), "a short watch is no success");
        }
        assert_eq!(retry.after(Duration::ZERO, WatchEnd::Expired), (Duration::ZERO, None));
        assert!(is_about(retry.after(Duration::ZERO, failed()).0, 30.0));
        assert!(is_about(retry.after(MINUTES, failed()).0, 0.5));
    }

    #[test]
    fn the_end_of_a_watch_that_worked_is_no_problem() {
        for end in [WatchEnd::Closed, WatchEnd::Broken(problem())] {
            assert_eq!(WatchRetry::new(MINUTES).after(HEALTHY, end), (Duration::ZERO, None));
        }
    }
}
