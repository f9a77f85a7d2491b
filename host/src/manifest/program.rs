//! A manifest with its policies ready to call.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::spec::Manifest;
use crate::model::{Fields, Kind, Policy};

/// Everything that one version of a controller decides with.
pub struct Program {
    pub manifest: Manifest,
    /// One for each of `manifest.policies`.
    pub policies: BTreeMap<String, LoadedPolicy>,
}

#[derive(Clone)]
pub struct LoadedPolicy {
    pub name: Arc<str>,
    pub code: Arc<dyn Policy>,
    /// The module file's content, and its SHA-256 in hexadecimal. Recordings keep both.
    pub module: bytes::Bytes,
    pub digest: String,
    /// The document that `configure` was given.
    pub context: String,
    /// What it asked for. A kind that is not here is handed over whole.
    pub fields: BTreeMap<Kind, Fields>,
}

impl LoadedPolicy {
    pub fn fields_of(&self, kind: &Kind) -> &Fields {
        self.fields.get(kind).unwrap_or(&Fields::All)
    }
}

impl Program {
    pub fn reconciler(&self) -> &LoadedPolicy {
        &self.policies[&self.manifest.reconciler]
    }

    /// Whether the reconciler is told the changes of this kind that were routed to its key.
    pub fn wants_changes(&self, kind: &Kind) -> bool {
        self.manifest.changes.contains(kind)
    }

    /// Whether both have the same manifest and the same modules.
    pub fn same_as(&self, other: &Self) -> bool {
        let digests =
            |program: &Self| program.policies.values().map(|policy| policy.digest.clone()).collect::<Vec<_>>();
        self.manifest == other.manifest && digests(self) == digests(other)
    }
}
