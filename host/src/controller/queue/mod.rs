//! Which key runs when. Time is an argument, so nothing here waits.

mod backoff;
mod breaker;
mod inbox;
mod keys;
#[cfg(test)]
mod tests;

pub use backoff::Backoff;
pub use breaker::{Breaker, HotLoop};
pub use inbox::{Arrival, Inbox, Waiting};
pub use keys::{Cause, Ending, Origin, Queue, QueueStats, Turn, Waits};

/// Takes turns between fresh work and the backlog, so that neither starves.
#[derive(Default)]
struct Fairness {
    fresh_in_a_row: u32,
}

impl Fairness {
    const FRESH_PER_BACKLOG: u32 = 8;

    fn prefers_fresh(&mut self, has_fresh: bool, has_backlog: bool) -> bool {
        let fresh = has_fresh && (!has_backlog || self.fresh_in_a_row < Self::FRESH_PER_BACKLOG);
        self.fresh_in_a_row = if fresh && has_backlog { self.fresh_in_a_row + 1 } else { 0 };
        fresh
    }
}
