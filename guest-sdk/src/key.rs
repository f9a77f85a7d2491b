//! How objects are addressed.

use std::fmt;
use std::sync::{Mutex, PoisonError};

use serde::{Deserialize, Deserializer};
use trimtab_logic::group;

/// A kind as a manifest names it. [`kinds`](crate::kinds) has the common ones.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// const WEB_APP: Kind = Kind::new("example.com/v1", "WebApp");
/// assert_eq!((WEB_APP.group(), WEB_APP.name()), ("example.com", "WebApp"));
/// assert!(WEB_APP.is_named_by("example.com/v2", "WebApp"));
/// assert_eq!(Kind::named(&format!("v{}", 1), "Pod"), POD);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Kind {
    api_version: &'static str,
    name: &'static str,
}

impl Kind {
    /// A kind known when the policy is written.
    pub const fn new(api_version: &'static str, name: &'static str) -> Self {
        Self { api_version, name }
    }

    /// A kind known only at run time. Each distinct one is kept for the life of the instance.
    pub fn named(api_version: &str, name: &str) -> Self {
        static KNOWN: Mutex<Vec<Kind>> = Mutex::new(Vec::new());
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        known.iter().copied().find(|kind| kind.name == name && kind.api_version == api_version).unwrap_or_else(|| {
            let kind = Self::new(api_version.to_owned().leak(), name.to_owned().leak());
            known.push(kind);
            kind
        })
    }

    /// Such as `apps/v1`.
    pub const fn api_version(self) -> &'static str {
        self.api_version
    }

    /// Such as `Deployment`.
    pub const fn name(self) -> &'static str {
        self.name
    }

    /// Such as `apps`. Empty for the core group.
    pub fn group(self) -> &'static str {
        group(self.api_version)
    }

    /// Whether these mean this kind, in any version.
    pub fn is_named_by(self, api_version: &str, name: &str) -> bool {
        self.name == name && self.group() == group(api_version)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.name)
    }
}

/// From `{apiVersion, kind}`.
impl<'de> Deserialize<'de> for Kind {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Kind {
            api_version: String,
            kind: String,
        }
        Kind::deserialize(deserializer).map(|text| Self::named(&text.api_version, &text.kind))
    }
}

/// A unit of work, and an object's address within its kind. Written `namespace/name` or `name`.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let key = Key::from("shop/web");
/// assert_eq!((key.namespace(), key.name()), (Some("shop"), "web"));
/// assert_eq!(key.sibling("db"), "shop/db");
/// assert_eq!(Key::new(None, "node-1").to_string(), "node-1");
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Key {
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

impl Key {
    /// An empty namespace is none.
    pub fn new(namespace: Option<&str>, name: impl Into<String>) -> Self {
        Self { namespace: namespace.filter(|text| !text.is_empty()).map(str::to_owned), name: name.into() }
    }

    /// `None` for a cluster-scoped object.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The name within the namespace.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Another name in this namespace. A slash in `name` is part of the name, so a user's text cannot leave it.
    #[must_use]
    pub fn sibling(&self, name: impl Into<String>) -> Self {
        Self::new(self.namespace(), name)
    }
}

impl From<&str> for Key {
    fn from(text: &str) -> Self {
        text.split_once('/').map_or_else(|| Self::new(None, text), |(namespace, name)| Self::new(Some(namespace), name))
    }
}

impl From<String> for Key {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl From<&String> for Key {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<&Key> for Key {
    fn from(key: &Key) -> Self {
        key.clone()
    }
}

impl PartialEq<str> for Key {
    fn eq(&self, text: &str) -> bool {
        let parts = text.split_once('/').map_or((None, text), |(namespace, name)| (Some(namespace), name));
        (self.namespace(), self.name()) == parts
    }
}

impl PartialEq<&str> for Key {
    fn eq(&self, text: &&str) -> bool {
        self == *text
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = &self.namespace {
            write!(f, "{namespace}/")?;
        }
        f.write_str(&self.name)
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}
