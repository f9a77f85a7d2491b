//! Controllers with no cluster: an API server in memory, and the test cases that run on it.

mod ask;
mod case;
mod end_state;
mod expect;
mod faults;
mod http;
mod junit;
mod matching;
mod refuse;
mod run;
pub mod server;
mod settle;
mod suite;
mod world;

pub use junit::junit;
pub use suite::{CaseReport, Suite};
