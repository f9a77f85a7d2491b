//! A controller's manifest once it has been read and found consistent.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::bind::RoleRef;
use super::field::DocumentPath;
use super::kinds::inline;
use super::suggest::suggestion;
use super::webhooks::{AdmissionRule, ConversionRule};
use crate::manifest::registry::Reference;
use crate::model::{FieldSelector, Kind, Metric, Object, Role, Selector};

/// Equal manifests mean the same, wherever in their file they stand.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub name: String,
    /// Every policy that has a role, default policies included.
    pub policies: BTreeMap<String, PolicySpec>,
    /// By the name of the policy that each would replace.
    pub candidates: BTreeMap<String, PolicySpec>,
    /// Sorted. Empty means all.
    pub namespaces: Vec<String>,
    /// `for`, if there is one, then `watches`, then `reads`.
    pub sources: Vec<Source>,
    /// `None` for a controller that has only webhooks, and so no `for` or `watches`.
    pub reconciler: Option<String>,
    pub admission: Vec<AdmissionRule>,
    pub conversion: Vec<ConversionRule>,
    pub writes: BTreeMap<Kind, BTreeSet<Verb>>,
    pub calls: Vec<CallGrant>,
    pub workers: usize,
    /// `None` leaves all keys to the leader.
    pub shards: Option<usize>,
    /// `None` never resyncs.
    pub resync: Option<Duration>,
    /// The namespace and name of the account to impersonate.
    pub service_account: Option<(String, String)>,
    /// Each role that may be bound, with the kind of binding.
    pub bindable: BTreeSet<(Kind, RoleRef)>,
    pub former_managers: Vec<String>,
    pub accepted_warnings: BTreeSet<String>,
    /// The kinds whose changes the reconciler asked to be told. Empty until its module has been loaded.
    pub changes: BTreeSet<Kind>,
    /// Those that the reconciler declares, by name. Empty until then too.
    pub metrics: BTreeMap<String, Metric>,
}

impl Manifest {
    /// The `for` source.
    pub fn primary(&self) -> Option<&Source> {
        self.sources.first().filter(|source| source.section == Section::For)
    }

    pub fn is_reconciler(&self, policy: &str) -> bool {
        self.reconciler.as_deref() == Some(policy)
    }

    pub fn has_webhooks(&self) -> bool {
        !(self.admission.is_empty() && self.conversion.is_empty())
    }

    /// Those of its policies, and then those of their candidates.
    pub fn modules(&self) -> impl Iterator<Item = &ModuleRef> {
        self.policies.values().chain(self.candidates.values()).map(|policy| &policy.module)
    }

    pub fn sources_of<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Source> {
        self.sources.iter().filter(move |source| source.kind == *kind)
    }

    /// Whether what a reconciler reads of this kind can make it run again.
    pub fn tracks(&self, kind: &Kind) -> bool {
        self.sources_of(kind).any(|source| source.track || source.wakes_readers_after_predicates())
    }

    /// Whether each object of this source is a key.
    pub fn has_keys_of(&self, source: &Source) -> bool {
        match source.section {
            Section::For => true,
            Section::Watches => source.mapper.is_none() && self.primary().is_none(),
            Section::Reads => false,
        }
    }

    pub fn allows(&self, kind: &Kind, verb: Verb) -> bool {
        self.writes.get(kind).is_some_and(|verbs| verbs.contains(&verb))
    }

    /// Each with where it stands in the document.
    pub(super) fn sources_with_paths(&self) -> impl Iterator<Item = (DocumentPath, &Source)> {
        let spec = DocumentPath::of(&["spec"]);
        let under = |section| self.sources.iter().filter(move |source| source.section == section);
        let primary = self.primary().map(|source| (spec.member("for"), source));
        let watches = spec.items("watches", under(Section::Watches));
        primary.into_iter().chain(watches).chain(spec.items("reads", under(Section::Reads)))
    }

    /// Each place where a policy is named for a role. Loading knows of roles from this alone.
    pub(super) fn assignments(&self) -> Vec<Assignment<'_>> {
        let mut assignments = Vec::new();
        for (at, source) in self.sources_with_paths() {
            for (path, policy) in at.items("predicates", &source.predicates) {
                assignments.push(Assignment { role: Role::Predicate, policy, path });
            }
            if let Some(policy) = &source.mapper {
                assignments.push(Assignment { role: Role::Mapper, policy, path: at.member("mapper") });
            }
        }
        let spec = DocumentPath::of(&["spec"]);
        if let Some(policy) = &self.reconciler {
            assignments.push(Assignment { role: Role::Reconciler, policy, path: spec.member("reconciler") });
        }
        for (at, AdmissionRule { role, policy, .. }) in spec.items("admission", &self.admission) {
            let path = at.member(if *role == Role::Mutator { "mutate" } else { "validate" });
            assignments.push(Assignment { role: *role, policy, path });
        }
        for (at, ConversionRule { policy, .. }) in spec.items("conversion", &self.conversion) {
            assignments.push(Assignment { role: Role::Converter, policy, path: at.member("converter") });
        }
        assignments
    }
}

pub(super) struct Assignment<'a> {
    pub role: Role,
    pub policy: &'a str,
    pub path: DocumentPath,
}

/// Says that a kind is not a source, and how to make it one.
pub(super) fn not_a_source(kind: &Kind, sources: &[Source]) -> String {
    let listed = match sources.iter().find(|source| source.kind.kind.eq_ignore_ascii_case(&kind.kind)) {
        Some(alike) => format!(" (`{}` is)", alike.kind),
        None => String::new(),
    };
    format!("`{kind}` is not a source{listed}; add to spec:\nreads:\n  - {}", inline(kind, ""))
}

#[derive(Clone, Debug, PartialEq)]
pub struct PolicySpec {
    pub module: ModuleRef,
    /// Lower-case hexadecimal.
    pub sha256: Option<String>,
    pub config: Value,
    pub memory_bytes: usize,
    pub time: Duration,
    pub reuse: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ModuleRef {
    Builtin(String),
    /// Already joined to the manifest's directory.
    File(PathBuf),
    /// Also a file that a manifest names in its own package.
    Oci(Reference),
}

impl fmt::Display for ModuleRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Builtin(name) => write!(f, "builtin:{name}"),
            Self::File(path) => write!(f, "{}", path.display()),
            Self::Oci(reference) => reference.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Section {
    For,
    Watches,
    Reads,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub section: Section,
    pub kind: Kind,
    pub labels: Selector,
    pub field_selector: FieldSelector,
    /// The source's own, else the controller's. Sorted; empty means all. A cluster-scoped kind ignores it.
    pub namespaces: Vec<String>,
    /// Every change wakes the keys that had read the object, whatever the predicates say.
    pub track: bool,
    pub is_track_stated: bool,
    pub cache: bool,
    pub optional: bool,
    pub resource: Option<String>,
    pub predicates: Vec<String>,
    pub mapper: Option<String>,
}

impl Source {
    /// `None` is a cluster-scoped object's, which no list of namespaces bounds.
    pub fn covers_namespace(&self, namespace: Option<&str>) -> bool {
        namespace.is_none_or(|wanted| self.namespaces.is_empty() || self.namespaces.iter().any(|one| one == wanted))
    }

    /// Whether an object can leave it without being deleted.
    pub fn has_selector(&self) -> bool {
        !(self.labels.is_empty() && self.field_selector.is_empty())
    }

    /// Whether the events that pass its predicates wake the keys that had read the object.
    pub fn wakes_readers_after_predicates(&self) -> bool {
        !self.is_track_stated && self.section != Section::Reads
    }

    pub fn selects(&self, object: &Object) -> bool {
        self.covers_namespace(object.key().namespace())
            && self.labels.matches(object)
            && self.field_selector.matches(object.content())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", try_from = "String")]
#[schemars(!try_from)]
pub enum Verb {
    /// Use server-side apply.
    Apply,
    /// Create objects.
    Create,
    /// Patch the main resource.
    Patch,
    /// Delete objects.
    Delete,
    /// Evict a Pod.
    Evict,
    /// Write `status`, conditions included.
    Status,
    /// Patch the scale subresource.
    Scale,
    /// Add and remove finalizers.
    Finalizers,
    /// Change owner references in an apply, create or patch.
    Own,
}

#[derive(Debug, thiserror::Error)]
pub enum VerbError {
    #[error("`{0}` needs no verb: every source can be read")]
    Read(String),
    #[error("there is no verb `update`; use `apply` or `patch`")]
    Update,
    #[error("unknown verb `{0}`; {advice}", advice = suggestion(.0, &Verb::ALL.map(Verb::name)))]
    Unknown(String),
}

impl TryFrom<String> for Verb {
    type Error = VerbError;

    fn try_from(text: String) -> Result<Self, VerbError> {
        Self::ALL.into_iter().find(|verb| verb.name() == text).ok_or(match text.as_str() {
            "get" | "list" | "watch" => VerbError::Read(text),
            "update" => VerbError::Update,
            _ => VerbError::Unknown(text),
        })
    }
}

impl Verb {
    pub const ALL: [Self; 9] = [
        Self::Apply,
        Self::Create,
        Self::Patch,
        Self::Delete,
        Self::Evict,
        Self::Status,
        Self::Scale,
        Self::Finalizers,
        Self::Own,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Create => "create",
            Self::Patch => "patch",
            Self::Delete => "delete",
            Self::Evict => "evict",
            Self::Status => "status",
            Self::Scale => "scale",
            Self::Finalizers => "finalizers",
            Self::Own => "own",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CallGrant {
    pub peer: PeerGrant,
    pub max_concurrent: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PeerGrant {
    /// No port grants every port. Pods must also be a source.
    Pod {
        port: Option<u16>,
        labels: Selector,
    },
    /// No namespace grants the name in each of the controller's namespaces.
    Service {
        namespace: Option<String>,
        name: String,
        port: u16,
    },
    Origin(HttpOrigin),
    /// The commands that start with these words. No container grants every container.
    Exec {
        labels: Selector,
        container: Option<String>,
        command: Vec<String>,
    },
}

/// A scheme, host and port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct HttpOrigin {
    pub https: bool,
    /// Lower case; an IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

#[derive(Debug, thiserror::Error)]
#[error("an origin is http:// or https://, a host and an optional port, and nothing else")]
pub struct OriginError;

impl HttpOrigin {
    pub fn parse(text: &str) -> Result<Self, OriginError> {
        let uri: http::Uri = text.parse().map_err(|_| OriginError)?;
        let https = match uri.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(OriginError),
        };
        let authority = uri.authority().ok_or(OriginError)?;
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("") => Some(if https { 443 } else { 80 }),
            Some(_) => authority.port_u16().filter(|port| *port != 0),
            None => None,
        };
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        if host.is_empty() || uri.path() != "/" || text.contains(['?', '#', '@']) {
            return Err(OriginError);
        }
        Ok(Self { https, host, port: port.ok_or(OriginError)? })
    }
}
