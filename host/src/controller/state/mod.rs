//! All that a controller remembers, under one lock.
//!
//! | part | keeps true |
//! |---|---|
//! | `own_writes` | A policy sees what the controller has written, and a write that would change nothing is known |
//! | `records` | Each key's reads wake it, and its record goes once there is nothing to remember |
//! | `mappers` | An event whose mapper missed an object is routed again when that object arrives |
//! | `schedule` | Each event and each woken key is handed out, and no key twice at once |
//! | `journal` | A reconciler that asks for changes hears of each once, or is told of a gap |
//! | `troubles` | A key that fails, gave up or is slowed is listed with its cause, and is warned of now and then |
//! | `runaways`, `fights` | A key that creates without end, or whose writes are reverted, is noticed |
//! | `late_writes` | A write that arrives late is repaired, even if a predicate drops its event |
//! | `calls` | Each HTTP call ends in a result or a cancellation |
//! | `series` | A policy's own metrics are bounded, and go with their object |
//!
//! No part knows of another. `parts` joins them, and `changes`, `overlap`, `pace`, `reload` and `shards` hold what
//! concerns several.

mod calls;
mod changes;
mod fights;
mod journal;
mod late;
mod ledger;
mod mappers;
mod memo;
mod overlap;
mod own_writes;
mod pace;
mod parts;
mod portion;
mod records;
mod reload;
mod rewrite;
mod runaways;
mod schedule;
mod series;
mod shards;
mod troubles;

pub(super) use fights::Rivals;
pub use ledger::Ledger;
pub(super) use ledger::Stamp;
pub(super) use memo::{Dropped, Memo};
pub(super) use parts::State;
pub(super) use rewrite::Rewrite;
pub(super) use schedule::Work;
