//! Has keys wait while a burst of events is routed, since the rest of it would wake most of them again.
//!
//! The invariant: no wait is longer than `LONGEST`, and keys then run for at least as long as they have waited.

use std::time::Duration;

use crate::model::Time;

/// How many waiting events make a burst.
const EVENTS: usize = 256;
const LONGEST: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Burst {
    waiting_since: Option<Time>,
    /// Keys do not wait again before then.
    free_until: Time,
    /// One that outlasts the wait is a steady stream, and no longer a reason to wait.
    is_under_way: bool,
}

impl Burst {
    /// `events` is how many from the watches wait to be routed.
    pub fn tick(&mut self, events: usize, now: Time) {
        if let Some(since) = self.waiting_since.take_if(|since| events == 0 || *since + LONGEST <= now) {
            self.free_until = now + now.saturating_sub(since);
        }
        if events == 0 {
            self.is_under_way = false;
        } else if events >= EVENTS && !self.is_under_way && self.free_until <= now {
            (self.is_under_way, self.waiting_since) = (true, Some(now));
        }
    }

    /// While keys wait: when that ends at the latest.
    pub fn wait_ends(&self) -> Option<Time> {
        self.waiting_since.map(|since| since + LONGEST)
    }
}
