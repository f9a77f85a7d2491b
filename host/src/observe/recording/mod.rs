//! Recordings: `run --record` writes them, and `replay` makes their decisions again with no cluster.

mod contrast;
mod read;
mod recorder;
mod replay;
mod store;
mod to_test;
mod trial;
mod view;

pub use contrast::{Contrast, ReplayOutcome, ReplayResult};
pub use read::{Damage, Recording, StoredRecord};
pub use recorder::Recorder;
pub use replay::Replay;
pub use to_test::to_test;
pub use trial::try_with;
