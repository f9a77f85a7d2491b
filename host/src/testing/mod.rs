//! Test cases, and the API servers that they run on.
//!
//! `suite` finds files, `document` is what they hold, and `case` is that once it has been checked. `run` takes a case
//! step by step in a `world`: `ask` makes single decisions, and `settle` lets real controllers work. What came of a
//! step is held against its `expect`. `faults` runs it all again with something going wrong.
//!
//! The `stage` is memory, after which `fidelity` looks for what a real server would have done otherwise, or the `real`
//! API server of a `control_plane`.

mod ask;
mod case;
pub mod control_plane;
mod document;
mod dropped;
mod end_state;
mod error;
mod expect;
pub mod fake;
mod faults;
mod fidelity;
mod http;
mod junit;
mod matching;
mod objects;
mod patterns;
mod real;
mod refuse;
mod report;
mod requests;
mod review;
mod run;
pub mod server;
mod settle;
mod span;
mod stage;
mod suite;
mod witness;
mod world;

pub use document::CaseDocument;
pub use junit::junit;
pub use real::RealCluster;
pub use report::CaseReport;
pub use suite::Suite;
