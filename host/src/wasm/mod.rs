//! Runs policies in Wasmtime. No other module knows that they are WebAssembly.
//!
//! A `Module` is a file's bytes. The `Runtime` compiles it to `Code`, which all policies with that module share.
//! `Configured` is code with one policy's settings, and answers each call in a `Sandbox`: an instance and its `StoreState`.
//!
//! Unless the manifest says `reuse`, every call finds its instance as `configure` left it. The instance is either new,
//! or was put back to that state by `rewind`.

mod code;
mod compile;
mod disk;
mod encode;
mod error;
mod fallback;
mod interface;
mod machine;
mod module;
mod output;
mod policy;
mod preview1;
pub mod questions;
mod rewind;
mod runtime;
mod slots;
mod spares;
mod state;
#[cfg(test)]
mod tests;
mod ticker;
mod v1;
mod wasi;

pub use code::Code;
pub use error::{ModuleError, StartError};
pub use fallback::{fallbacks, log_fallbacks};
pub use module::{MODULE_BYTES, Module};
pub use policy::Configured;
pub use runtime::Runtime;
pub use state::Limits;
pub use v1::INTERFACE;
