//! Controller manifests: the wiring and the grant.
//!
//! A manifest goes through four stages:
//!
//! 1. `yaml` reads a file into JSON values that remember their lines.
//! 2. `decode` makes the derived types of `document` from a value. They also give the JSON Schema.
//! 3. `validate` checks that the parts agree and fills in defaults, which gives a [`Manifest`].
//! 4. `load` compiles and configures its modules, which gives a [`Program`].
//!
//! The second and third know no file. Their errors have a field path, for which the first has a line.

mod bind;
pub mod crd;
pub mod decode;
mod document;
mod duration;
mod field;
pub mod forms;
mod header;
pub mod kinds;
mod labels;
pub mod load;
mod needs;
mod policies;
mod program;
pub mod rbac;
pub mod registry;
mod resource;
mod spec;
mod suggest;
#[cfg(test)]
mod tests;
mod validate;
mod values;
mod warnings;
mod webhooks;
pub mod yaml;

pub use document::{ControllerDocument, allow_anchors};
pub use duration::{DurationError, parse_duration};
pub use field::{DocumentPath, FieldError};
pub use header::{API_VERSION, DocumentKind, document_kind, is_crd};
pub use needs::Needs;
pub use policies::DEFAULT_POLICIES;
pub use program::{Candidate, LoadedPolicy, Program};
pub use resource::{Ceilings, Resource, tenant_of};
pub use spec::{CallGrant, HttpOrigin, Manifest, ModuleRef, PeerGrant, PolicySpec, Section, Source, Verb};
pub use suggest::{closest, suggestion};
pub use validate::from_text;
pub use values::{Period, is_dns_label, is_dns_name, parse_bytes, service_account};
pub use webhooks::{AdmissionRule, ConversionRule, FailurePolicy, SYSTEM_NAMESPACES};
