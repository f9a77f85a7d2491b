//! The end-to-end tests: the real binary against a real control plane. One test binary, with a module per topic,
//! so that they link once and share one control plane.

mod calls;
mod debugging;
mod examples;
mod faults;
mod guarantees;
mod misbehaving;
mod operations;
mod packaging;
mod release;
mod rewinding;
mod stories;
mod testbed;
