//! Gathers a burst of events, so that they are routed in batches and each key runs once for many of them.
//!
//! A burst is a run of events with no gap. While it lasts, routing pauses so that the watches can read ahead, and keys
//! wait, since the rest of it would wake most of them again. A lone event meets neither.
//!
//! The invariant: no wait is longer than `LONGEST`, and keys then run for at least as long as they have waited. A wait
//! ends by routing jobs that find nothing, and not by the clock, so it takes no time where events take none.

use std::time::Duration;

use crate::model::Time;

/// With nothing to route for this long, the next event begins a new run.
const GAP: Duration = Duration::from_millis(5);
/// From this many events of one run on, routing pauses.
const EVENTS_TO_PAUSE: usize = 8;
/// From this many on, keys wait.
const EVENTS_TO_WAIT: usize = 128;
/// With so many waiting, routing no longer pauses. More would leave the processor's cache before they are routed.
const DEEP_INBOX: usize = 64;
/// A wait ends once so many pauses in a row have brought no event.
const EMPTY_PAUSES: u32 = 3;
const LONGEST: Duration = Duration::from_millis(500);

/// The events that the watches have brought.
#[derive(Clone, Copy)]
pub struct Inflow {
    /// Ever.
    pub arrived: usize,
    pub waiting: usize,
}

#[derive(Default)]
pub struct Burst {
    /// How many had arrived when the last routing job began, and before the present run.
    seen: usize,
    before_run: usize,
    idle_since: Option<Time>,
    empty_pauses: u32,
    waiting_since: Option<Time>,
    /// Keys do not wait again before then.
    free_until: Time,
    /// A run that outlasts the wait is a steady stream, and no longer a reason to wait.
    is_steady: bool,
}

impl Burst {
    pub fn tick(&mut self, inflow: Inflow, is_routing: bool, now: Time) {
        let is_idle = inflow.waiting == 0 && !is_routing;
        if inflow.waiting > 0 && self.idle_since.take().is_some_and(|since| since + GAP <= now) {
            (self.before_run, self.is_steady) = (inflow.arrived - inflow.waiting, false);
        } else if is_idle {
            self.idle_since.get_or_insert(now);
        }
        if let Some(since) = self.waiting_since {
            self.is_steady = since + LONGEST <= now;
            if self.is_steady || is_idle && self.empty_pauses >= EMPTY_PAUSES && inflow.arrived == self.seen {
                (self.waiting_since, self.before_run) = (None, inflow.arrived);
                self.free_until = now + now.saturating_sub(since);
            }
        } else if inflow.waiting > 0 && self.run(inflow) >= EVENTS_TO_WAIT && !self.is_steady && self.free_until <= now
        {
            self.waiting_since = Some(now);
        }
    }

    fn run(&self, inflow: Inflow) -> usize {
        inflow.arrived.saturating_sub(self.before_run)
    }

    /// A routing job begins. Returns whether it should pause first.
    pub fn begin_routing(&mut self, inflow: Inflow) -> bool {
        let has_grown = std::mem::replace(&mut self.seen, inflow.arrived) != inflow.arrived;
        if self.waiting_since.is_some() && inflow.waiting == 0 {
            self.empty_pauses = if has_grown { 1 } else { self.empty_pauses + 1 };
            return true;
        }
        self.empty_pauses = 0;
        has_grown && self.run(inflow) >= EVENTS_TO_PAUSE && inflow.waiting < DEEP_INBOX
    }

    /// While keys wait: when that ends at the latest. Until then routing jobs go on, even with no event to route.
    pub fn wait_ends(&self) -> Option<Time> {
        self.waiting_since.map(|since| since + LONGEST)
    }
}
