//! How objects are addressed.

use std::fmt;
use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A kind as a manifest names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kind {
    pub api_version: Arc<str>,
    pub kind: Arc<str>,
}

impl Kind {
    pub fn new(api_version: &str, kind: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into() }
    }

    pub fn pod() -> Self {
        static POD: LazyLock<Kind> = LazyLock::new(|| Kind::new("v1", "Pod"));
        POD.clone()
    }

    pub fn service() -> Self {
        Self::new("v1", "Service")
    }

    /// Empty for the core group.
    pub fn group(&self) -> &str {
        group_of(&self.api_version)
    }

    /// Whether an owner reference with these values means this kind, in any version.
    pub fn is_named_by(&self, api_version: &str, kind: &str) -> bool {
        *self.kind == *kind && self.group() == group_of(api_version)
    }

    pub fn is_secret(&self) -> bool {
        self.is_named_by("v1", "Secret")
    }

    pub fn is_claim(&self) -> bool {
        self.is_named_by("v1", "PersistentVolumeClaim")
    }

    pub fn is_event(&self) -> bool {
        self.is_named_by("v1", "Event") || self.is_named_by("events.k8s.io/v1", "Event")
    }
}

fn group_of(api_version: &str) -> &str {
    api_version.bytes().position(|byte| byte == b'/').map_or("", |slash| &api_version[..slash])
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.api_version, self.kind)
    }
}

/// What discovery says of a kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct KindInfo {
    pub namespaced: bool,
    pub status_subresource: bool,
}

impl Default for KindInfo {
    fn default() -> Self {
        Self { namespaced: true, status_subresource: true }
    }
}

impl KindInfo {
    /// The key as objects of this kind have it.
    pub fn scoped(self, key: &Key) -> Key {
        if self.namespaced { key.clone() } else { key.without_namespace() }
    }
}

/// A unit of work, and an object's address within its kind. Written `namespace/name` or `name`.
///
/// One allocation holds both parts. The NUL between them makes keys sort by namespace, then name.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord, JsonSchema)]
#[schemars(with = "KeyForm", description = "`namespace/name`, or `name`.")]
pub struct Key(Arc<str>);

impl Key {
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.unwrap_or_default();
        if namespace.contains('\0') {
            return Self::new(Some(&namespace.replace('\0', "\u{fffd}")), name);
        }
        let mut text = String::with_capacity(namespace.len() + 1 + name.len());
        text.extend([namespace, "\0", name]);
        Self(text.into())
    }

    /// It sorts before every other.
    pub fn least() -> Self {
        static LEAST: LazyLock<Key> = LazyLock::new(|| Key::new(None, ""));
        LEAST.clone()
    }

    pub fn parse(text: &str) -> Self {
        match text.split_once('/') {
            Some((namespace, name)) => Self::new(Some(namespace), name),
            None => Self::new(None, text),
        }
    }

    fn parts(&self) -> (&str, &str) {
        // A namespace is short, so a loop beats a call to a search.
        self.0.bytes().position(|byte| byte == 0).map_or(("", ""), |at| (&self.0[..at], &self.0[at + 1..]))
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.parts().0).filter(|namespace| !namespace.is_empty())
    }

    pub fn name(&self) -> &str {
        self.parts().1
    }

    /// Whether an object could have this address, and a URL can hold it without changing its meaning.
    pub fn is_address(&self) -> bool {
        let (namespace, name) = self.parts();
        namespace.len() <= 63
            && namespace.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
            && !matches!(name, "" | "." | "..")
            && name.len() <= 1024
            && !name.contains(|c: char| c == '/' || c == '%' || c.is_control())
    }

    #[must_use]
    pub fn without_namespace(&self) -> Self {
        if self.namespace().is_none() { self.clone() } else { Self::new(None, self.name()) }
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace() {
            Some(namespace) => write!(f, "{namespace}/{}", self.name()),
            // A mapper may invent any name. The leading slash keeps this one from reading as two parts.
            None if self.name().contains('/') => write!(f, "/{}", self.name()),
            None => f.write_str(self.name()),
        }
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.to_string())
    }
}

/// The text form, or a pair where the namespace holds a slash and the text would be ambiguous.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a key such as shop/web")]
enum KeyForm {
    Text(String),
    Parts { namespace: String, name: String },
}

impl Serialize for Key {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.parts() {
            (namespace, name) if namespace.contains('/') => {
                KeyForm::Parts { namespace: namespace.into(), name: name.into() }.serialize(serializer)
            }
            _ => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match KeyForm::deserialize(deserializer)? {
            KeyForm::Text(text) => Self::parse(&text),
            KeyForm::Parts { namespace, name } => Self::new(Some(&namespace), &name),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_by_namespace_then_name() {
        let mut keys = ["a-b/a", "a/z", "z"].map(Key::parse);
        keys.sort();
        assert_eq!(keys.map(|key| key.to_string()), ["z", "a/z", "a-b/a"]);
    }

    #[test]
    fn any_key_survives_serde() {
        for key in [Key::parse("a/b"), Key::new(None, "a/b"), Key::new(Some("a/b"), "c"), Key::new(None, "")] {
            assert_eq!(serde_json::from_str::<Key>(&serde_json::to_string(&key).unwrap()).unwrap(), key);
        }
    }
}
