//! The logic that all of trimtab's SDKs share, so that a policy plans the same in any language.
//!
//! The Rust SDK links this crate, and the host runs it for the other SDKs. Each brings its own objects, reads and
//! plans through the traits here. It does no I/O, and its interface is not stable: a policy uses an SDK.
//!
//! No trait is used as a trait object. That would keep all of its methods in a module, and with them imports that
//! the policy never calls.

#![deny(missing_docs)]

pub mod calls;
pub mod children;
pub mod condition;
pub mod finalizer;
mod object;
pub mod owner;
mod plan;
pub mod refusal;
pub mod status;
pub mod walk;

pub use object::{Kind, Object, Reference, group};
pub use plan::{Plan, Urgency};
