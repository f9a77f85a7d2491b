//! Controller manifests: the wiring and the grant.

mod program;
mod spec;

pub use program::{LoadedPolicy, Program};
pub use spec::{CallGrant, Manifest, ModuleRef, Origin, PeerGrant, PolicySpec, Section, Source, Verb};
