//! A Kubernetes operator host that runs sandboxed WebAssembly policies.
//!
//! Only `cli::main` is a stable interface. `docs/architecture.md` describes the rest.

pub mod cache;
pub mod cli;
pub mod cluster;
pub mod controller;
pub mod decide;
pub mod http;
pub mod live;
pub mod manifest;
pub mod model;
pub mod observe;
pub mod scheduler;
pub mod testing;
pub mod tls;
pub mod wasm;
