//! Which key runs when. Time is an argument, so nothing here waits.
//!
//! kube's scheduler deduplicates and delays keys, but has no priorities, no backoff for each key, no way to cancel a
//! timer and no depth to report. So the queue is ours.

mod breaker;
mod burst;
mod fairness;
mod inbox;
mod keys;
#[cfg(test)]
mod tests;

pub use breaker::{Breaker, HotLoop, PASSES_ALLOWED, Pattern, Rival};
pub use burst::{Burst, Inflow};
pub use inbox::{Arrival, Inbox, Waiting};
pub use keys::{Cause, Ending, Origin, Queue, QueueStats, Turn, Waits};
