//! A controller's manifest once it has been read and found consistent.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::{FieldSelector, Kind, Object, Selector};

/// Equal manifests mean the same, wherever in their file they stand.
#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub name: String,
    /// Every policy that has a role, default policies included.
    pub policies: BTreeMap<String, PolicySpec>,
    /// Sorted. Empty means all.
    pub namespaces: Vec<String>,
    /// `for`, if there is one, then `watches`, then `reads`.
    pub sources: Vec<Source>,
    pub reconciler: String,
    pub writes: BTreeMap<Kind, BTreeSet<Verb>>,
    pub calls: Vec<CallGrant>,
    pub workers: usize,
    /// `None` never resyncs.
    pub resync: Option<Duration>,
    /// The namespace and name of the account to impersonate.
    pub service_account: Option<(String, String)>,
    /// The kinds whose changes the reconciler asked to be told. Empty until its module has been loaded.
    pub changes: BTreeSet<Kind>,
}

impl Manifest {
    /// The `for` source.
    pub fn primary(&self) -> Option<&Source> {
        self.sources.first().filter(|source| source.section == Section::For)
    }

    pub fn sources_of<'a>(&'a self, kind: &'a Kind) -> impl Iterator<Item = &'a Source> {
        self.sources.iter().filter(move |source| source.kind == *kind)
    }

    pub fn allows(&self, kind: &Kind, verb: Verb) -> bool {
        self.writes.get(kind).is_some_and(|verbs| verbs.contains(&verb))
    }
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ModuleRef {
    Builtin(String),
    /// Already joined to the manifest's directory.
    File(PathBuf),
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
    pub track: bool,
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

    pub fn selects(&self, object: &Object) -> bool {
        self.covers_namespace(object.key().namespace())
            && self.labels.matches(object)
            && self.field_selector.matches(object.content())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Apply,
    Create,
    Patch,
    Delete,
    Evict,
    Status,
    Scale,
    Finalizers,
    Own,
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

    pub fn parse(text: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|verb| verb.name() == text).ok_or_else(|| match text {
            "get" | "list" | "watch" => format!("`{text}` needs no verb: every source can be read"),
            "update" => "there is no verb `update`; use `apply` or `patch`".to_owned(),
            _ => format!(
                "unknown verb `{text}`; {}",
                crate::manifest::yaml::suggestion(text, &Self::ALL.map(Self::name))
            ),
        })
    }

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
    Origin(Origin),
}

/// A scheme, host and port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub https: bool,
    /// Lower case; an IPv6 address has no brackets.
    pub host: String,
    pub port: u16,
}

impl Origin {
    pub fn parse(text: &str) -> Result<Self, String> {
        let problem = || "an origin is http:// or https://, a host and an optional port, and nothing else".to_owned();
        let uri: http::Uri = text.parse().map_err(|_| problem())?;
        let https = match uri.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err(problem()),
        };
        let authority = uri.authority().ok_or_else(problem)?;
        let port = match authority.as_str().strip_prefix(authority.host()) {
            Some("") => Some(if https { 443 } else { 80 }),
            Some(_) => authority.port_u16().filter(|port| *port != 0),
            None => None,
        };
        let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
        if host.is_empty() || uri.path() != "/" || text.contains(['?', '#', '@']) {
            return Err(problem());
        }
        Ok(Self { https, host, port: port.ok_or_else(problem)? })
    }
}
