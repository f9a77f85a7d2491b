//! Shares the processor and `--call-memory` among controllers.
//!
//! `lanes` decides whose work runs, and `budget` who gets memory. Both are plain state, with no thread or clock.
//! `threads` carries out what they decide. `turn` is what a call sees of it all: functions that find the call by its
//! thread, and do nothing on any other, as in `trimtab test`. `runner` spares brief jobs a thread of their own.

mod budget;
mod clock;
mod job;
mod lanes;
mod runner;
#[cfg(test)]
mod tests;
mod threads;
mod turn;

pub use clock::thread_time;
pub use job::Share;
pub use lanes::MOST_THREADS;
pub use runner::Runner;
pub use threads::{Evict, Idle, Kept, Limit, SCHEDULER, Scheduler, Usage};
pub use turn::{
    Abandoned, aside, attempt, charge, checkpoint, give_way, is_hurried, keep_idle, keep_plan, pause, refund,
    take_over, wait_for_slot, with_room_to_hand_over,
};
