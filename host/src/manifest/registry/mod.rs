//! Packages and modules in OCI registries.
//!
//! Three things hold for every [`Artifact`], whether it came from a registry or from the cache:
//!
//! - Each of its bytes was checked against its digest.
//! - If there are keys, one of them signed that digest.
//! - The credentials that it was asked for with have themselves pulled each of its parts from that repository.
//!
//! The client is ours, on reqwest, since oci-client reads manifests, tokens and errors of any size into memory, and
//! gives no say in where a redirect or a token realm leads.

mod artifact;
mod cache;
mod credentials;
mod error;
mod follow;
mod keys;
mod layout;
mod pull;
mod push;
mod reference;
mod session;
mod signature;
#[cfg(test)]
mod tests;
mod transport;

pub use artifact::{Artifact, ArtifactError, CRDS, Files, Part, check_files};
pub use credentials::{Credentials, CredentialsError};
pub use error::{PullError, RequestError};
pub use follow::{Followed, Pull, Registries};
pub use keys::{KeyError, Keys};
pub use layout::Upload;
pub use push::push;
pub use reference::{Reference, ReferenceError, SCHEME};
