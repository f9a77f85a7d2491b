//! Recordings: `run --record` writes them, and `replay` makes their decisions again with no cluster.

mod answers;
mod capture;
mod contrast;
mod format;
mod read;
mod recorder;
mod replay;
mod store;
mod to_test;

pub use contrast::Contrast;
pub use read::{Damage, Entry, Recording};
pub use recorder::Recorder;
pub use replay::{Finding, Replay, try_with};
pub use to_test::to_test;
