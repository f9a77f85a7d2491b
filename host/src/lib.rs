//! A Kubernetes operator host that runs sandboxed WebAssembly policies.
//!
//! Only `cli::main` is a stable interface. `docs/architecture.md` describes the rest.

pub mod cache;
pub mod calls;
pub mod cli;
pub mod cluster;
pub mod controller;
pub mod decide;
pub mod history;
pub mod live;
pub mod load;
pub mod manifest;
pub mod model;
pub mod offline;
pub mod preview;
pub mod queue;
pub mod recording;
pub mod redact;
pub mod wasm;
pub mod yaml;
