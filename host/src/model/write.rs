//! One request to the API server.

use serde_json::Value;

use super::{PatchFormat, Propagation, Target};

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub target: Target,
    pub subresource: Option<Subresource>,
    /// The field manager.
    pub manager: String,
    pub operation: Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Subresource {
    Status,
    Scale,
}

impl Subresource {
    pub fn parse(name: &str) -> Option<Self> {
        [Self::Status, Self::Scale].into_iter().find(|subresource| subresource.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Status => "status",
            Self::Scale => "scale",
        }
    }
}

/// Bodies carry their own preconditions: `metadata.uid`, `metadata.resourceVersion`, or JSON Patch
/// operations on those two.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// The object always has a name, also where it has `generateName`.
    Create(Value),
    /// With no UID it carries `resourceVersion: "1"`: that creates a missing object, and conflicts with any other.
    Apply {
        object: Value,
        force: bool,
    },
    Patch {
        format: PatchFormat,
        body: Value,
    },
    Delete {
        uid: String,
        resource_version: Option<String>,
        propagation: Propagation,
        grace_seconds: Option<u32>,
    },
    Evict {
        uid: String,
    },
}
