//! How long this host may write.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// A moment on two clocks, since the usual one stands still while the whole machine is suspended.
#[derive(Clone, Copy)]
pub(super) struct RenewDeadline {
    pub at: Instant,
    uptime: Duration,
}

impl RenewDeadline {
    pub fn after(time: Duration) -> Self {
        Self { at: Instant::now() + time, uptime: uptime() + time }
    }

    pub fn later_by(self, time: Duration) -> Self {
        Self { at: self.at + time, uptime: self.uptime + time }
    }

    /// On each clock, the earlier of the two.
    pub fn min(self, other: Self) -> Self {
        Self { at: self.at.min(other.at), uptime: self.uptime.min(other.uptime) }
    }

    pub fn has_passed(self) -> bool {
        self.at <= Instant::now() || self.uptime <= uptime()
    }
}

/// Time spent suspended included.
fn uptime() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = rustix::time::ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = rustix::time::ClockId::Monotonic;
    let now = rustix::time::clock_gettime(clock);
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// One unbroken spell of leadership. Once it has lapsed it never holds again.
#[derive(Clone)]
pub struct Term {
    /// No earlier than the server stored the Lease as this host's. What others wrote before, it must see.
    pub began: Instant,
    /// The term before it did not end with a release of the Lease, so its writes may still arrive.
    pub follows_a_lapse: bool,
    deadline: Option<Arc<Mutex<RenewDeadline>>>,
}

impl Term {
    /// For a host that needs no lease.
    pub fn endless() -> Self {
        Self { began: Instant::now(), follows_a_lapse: false, deadline: None }
    }

    pub(super) fn until(deadline: RenewDeadline) -> Self {
        Self { began: Instant::now(), follows_a_lapse: false, deadline: Some(Arc::new(Mutex::new(deadline))) }
    }

    pub(super) fn after_lapse(self, follows_a_lapse: bool) -> Self {
        Self { follows_a_lapse, ..self }
    }

    pub fn holds(&self) -> bool {
        self.deadline.as_ref().is_none_or(|deadline| !deadline.lock().has_passed())
    }

    pub(super) fn lapses_at(&self) -> Option<Instant> {
        self.deadline.as_ref().map(|deadline| deadline.lock().at)
    }

    pub(super) fn extend(&self, to: RenewDeadline) {
        let Some(deadline) = &self.deadline else { return };
        let mut deadline = deadline.lock();
        if !deadline.has_passed() {
            *deadline = to;
        }
    }

    pub(super) fn end(&self) {
        self.extend(RenewDeadline::after(Duration::ZERO));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test(start_paused = true)]
    async fn a_lapsed_term_cannot_be_extended() {
        let term = Term::until(RenewDeadline::after(2 * HOUR));
        tokio::time::advance(HOUR).await;
        term.extend(RenewDeadline::after(2 * HOUR));
        tokio::time::advance(HOUR).await;
        assert!(term.holds());
        tokio::time::advance(HOUR).await;
        term.extend(RenewDeadline::after(2 * HOUR));
        assert!(!term.holds());
    }

    #[tokio::test(start_paused = true)]
    async fn time_that_the_machine_slept_through_counts() {
        assert!(!Term::until(RenewDeadline { uptime: uptime(), ..RenewDeadline::after(HOUR) }).holds());
    }
}
