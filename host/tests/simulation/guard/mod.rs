//! The built-in `pvc-retention` with its guard, against a set's users and the garbage collector, while hosts die,
//! watches stall and writes land long after they were sent.

mod cluster;
mod network;
mod run;

pub use run::{MUST_OCCUR, program, run};
