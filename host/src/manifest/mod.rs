//! Controller manifests: the wiring and the grant.

mod duration;
pub mod kinds;
pub mod load;
mod needs;
mod parse;
mod policies;
mod program;
pub mod rbac;
mod spec;
#[cfg(test)]
mod tests;
mod values;
mod warnings;
pub mod yaml;

pub use duration::{DurationError, parse_duration};
pub use needs::Needs;
pub use parse::{DocumentKind, controller_name, document_kind, from_text, parse};
pub use policies::{DEFAULT_POLICIES, role_nodes};
pub use program::{LoadedPolicy, Program};
pub use spec::{CallGrant, Manifest, ModuleRef, Origin, PeerGrant, PolicySpec, Section, Source, Verb};
pub use values::{duration, is_dns_label, is_dns_name, parse_bytes, service_account};
pub use warnings::warnings;

/// Of `Controller` and `Test` documents.
pub const API_VERSION: &str = "trimtab.dev/v1alpha1";
