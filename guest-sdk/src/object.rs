//! A Kubernetes object of any kind.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt;
use std::ops::Index;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::kinds::SECRET;
use crate::{Error, FieldPath, Key, Kind, OwnerReference, Result, Timestamp, json};

/// In bytes of JSON.
const LARGE: usize = 1 << 10;

/// A Kubernetes object of any kind, read from the cluster or built for a plan.
///
/// There are three ways in: [`field`](Self::field) for one value, [`parse`](Self::parse) for any serde type, and
/// indexing, which gives a [`Value`]. Only indexing builds a tree.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let web = Object::new(DEPLOYMENT, "shop/web").with("spec.replicas", 3).with_label("example.com/tier", "front");
///
/// assert_eq!(web.field::<u32>("spec.replicas")?, 3);
/// assert_eq!(web.field::<Option<bool>>("spec.paused")?, None);
/// assert_eq!(web["spec"]["replicas"], 3);
/// assert_eq!(web.label("example.com/tier"), Some("front"));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone)]
pub struct Object {
    /// This or `tree` is always set; the other follows on demand.
    text: OnceCell<String>,
    tree: OnceCell<Value>,
    metadata: OnceCell<Box<Metadata>>,
    /// Set by `owned_by`, so that a plan can leave the object out.
    pub(crate) owner_is_terminating: bool,
}

#[derive(Clone)]
struct Metadata {
    kind: Kind,
    key: Key,
    uid: String,
    terminating: bool,
    labels: OnceCell<BTreeMap<String, String>>,
    owners: OnceCell<Vec<OwnerReference>>,
}

impl Object {
    /// An object with nothing but its address. An empty name is left out, for `generateName`.
    pub fn new(kind: Kind, key: impl Into<Key>) -> Self {
        let Key { namespace, name } = key.into();
        let address = [("name", Some(name).filter(|name| !name.is_empty())), ("namespace", namespace)];
        let metadata: Map<_, _> =
            address.into_iter().filter_map(|(at, text)| Some((at.into(), text?.into()))).collect();
        Self::from_tree(
            serde_json::json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata}),
        )
    }

    /// An object whose name will be `prefix` and a few random characters. Only `Plan::create` takes it.
    pub fn generated(kind: Kind, prefix: &str) -> Self {
        Self::new(kind, "").with("metadata.generateName", prefix)
    }

    /// From anything that serialises with `apiVersion` and `kind`: a k8s-openapi type, a struct of yours, or `json!`.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// use k8s_openapi::api::core::v1::ConfigMap;
    ///
    /// let typed: ConfigMap = Object::new(CONFIG_MAP, "shop/base").with("data.color", "red").parse()?;
    /// assert_eq!(Object::from_serde(&typed)?["data"]["color"], "red");
    /// assert!(Object::from_serde(&json!({"data": {}})).is_err());
    /// # Ok::<(), Error>(())
    /// ```
    pub fn from_serde(value: &impl Serialize) -> Result<Self> {
        let object = Self::from_text(serde_json::to_string(value)?).compacted();
        if object.kind().name().is_empty() || object.kind().api_version().is_empty() {
            return Err(Error::new("an object needs `apiVersion` and `kind`"));
        }
        Ok(object)
    }

    pub(crate) fn from_text(text: String) -> Self {
        Self { text: text.into(), tree: OnceCell::new(), metadata: OnceCell::new(), owner_is_terminating: false }
    }

    pub(crate) fn from_tree(tree: Value) -> Self {
        Self { text: OnceCell::new(), tree: tree.into(), metadata: OnceCell::new(), owner_is_terminating: false }
    }

    /// Keeps a large object once, and with no room to spare, since a plan may hold hundreds.
    pub(crate) fn compacted(mut self) -> Self {
        if let Some(text) = self.text.get_mut().filter(|text| text.len() > LARGE) {
            text.shrink_to_fit();
            self.tree.take();
        }
        self
    }

    /// The object as JSON text.
    pub fn as_json(&self) -> &str {
        self.text.get_or_init(|| self.tree.get().map(Value::to_string).unwrap_or_default())
    }

    /// The object as a tree, built on first use.
    pub fn as_value(&self) -> &Value {
        self.tree.get_or_init(|| serde_json::from_str(self.as_json()).unwrap_or_else(|error| panic!("{self}: {error}")))
    }

    /// The whole object as `T`, which may borrow from it and name only the fields that it wants.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// #[derive(Debug, Deserialize)]
    /// struct Service { spec: Spec }
    /// #[derive(Debug, Deserialize)]
    /// struct Spec { ports: Vec<Port> }
    /// #[derive(Debug, Deserialize)]
    /// struct Port { port: u16 }
    ///
    /// let web = Object::new(SERVICE, "shop/web").with("spec.ports", json!([{"port": 80}, {"port": "http"}]));
    /// assert_eq!(
    ///     web.parse::<Service>().unwrap_err().to_string(),
    ///     r#"Service shop/web: spec.ports[1].port: invalid type: string "http", expected u16"#,
    /// );
    /// ```
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        self.decode(self.as_json(), "")
    }

    /// The value at a dotted path. An absent one is an error, unless `T` is an `Option`.
    pub fn field<'a, T: Deserialize<'a>>(&'a self, path: &str) -> Result<T> {
        match self.field_if_present(path)? {
            Some(value) => Ok(value),
            None => serde_json::from_str("null").map_err(|_| Error::new(format_args!("{self}: {path} is missing"))),
        }
    }

    /// The value at a dotted path, or `T`'s default where it is absent.
    pub fn field_or_default<'a, T: Deserialize<'a> + Default>(&'a self, path: &str) -> Result<T> {
        Ok(self.field_if_present(path)?.unwrap_or_default())
    }

    fn field_if_present<'a, T: Deserialize<'a>>(&'a self, path: &str) -> Result<Option<T>> {
        let Some(rest) = json::from_path(self.as_json(), path)? else { return Ok(None) };
        match T::deserialize(&mut serde_json::Deserializer::from_str(rest)) {
            Ok(value) => Ok(Some(value)),
            // To name the field at fault takes the value alone.
            Err(_) => json::at(self.as_json(), path)?.map(|value| self.decode(value, path)).transpose(),
        }
    }

    fn decode<'a, T: Deserialize<'a>>(&self, value: &'a str, path: &str) -> Result<T> {
        json::decode(value, path, false).map_err(|error| {
            let withheld = || json::decode::<T>(value, path, true).err();
            (self.kind() == SECRET).then(withheld).flatten().unwrap_or(error).context(self)
        })
    }

    /// Sets the value at a dotted path, making its parents. A value that is `None` or null removes the field.
    ///
    /// # Panics
    /// If the path is malformed, or JSON cannot hold the value.
    #[must_use]
    #[track_caller]
    pub fn with(self, path: &str, value: impl Serialize) -> Self {
        match serde_json::to_value(value) {
            Ok(value) => self.set(path, value),
            Err(error) => panic!("{path}: {error}"),
        }
    }

    #[track_caller]
    pub(crate) fn set(mut self, path: &str, value: Value) -> Self {
        let names = match json::names(path, false) {
            Ok(names) => names,
            Err(error) => panic!("{error}"),
        };
        self.as_value();
        let mut tree = self.tree.take().unwrap_or_default();
        if value.is_null() {
            if let Some((last, parents)) = names.split_last()
                && let Some(Value::Object(parent)) = parents.iter().try_fold(&mut tree, |at, name| at.get_mut(&**name))
            {
                parent.remove(&**last);
            }
        } else {
            *names.iter().fold(&mut tree, |parent, name| {
                if !parent.is_object() {
                    *parent = Value::Null;
                }
                &mut parent[&**name]
            }) = value;
        }
        Self { owner_is_terminating: self.owner_is_terminating, ..Self::from_tree(tree) }
    }

    /// Sets one label.
    #[must_use]
    pub fn with_label(self, name: &str, value: impl Into<String>) -> Self {
        self.set(FieldPath::from_names(["metadata", "labels", name]).as_str(), Value::String(value.into()))
    }

    /// Sets one annotation.
    #[must_use]
    pub fn with_annotation(self, name: &str, value: impl Into<String>) -> Self {
        self.set(FieldPath::from_names(["metadata", "annotations", name]).as_str(), Value::String(value.into()))
    }

    /// Sets one entry of a Secret's `data`, in base64.
    ///
    /// ```
    /// # use trimtab_sdk::prelude::*;
    /// let secret = Object::new(SECRET, "shop/db").with_secret("db.password", "hunter2");
    /// assert_eq!(secret["data"]["db.password"], "aHVudGVyMg==");
    /// assert_eq!(secret.secret("db.password")?, "hunter2");
    /// assert!(!format!("{secret:?}").contains("aHVudGVyMg"));
    /// assert!(!secret.field::<u8>(r#"data."db.password""#).unwrap_err().to_string().contains("aHVudGVyMg"));
    /// # Ok::<(), Error>(())
    /// ```
    #[must_use]
    pub fn with_secret(self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.set(FieldPath::from_names(["data", name]).as_str(), STANDARD.encode(value).into())
    }

    /// One entry of a Secret's `data`, as text.
    pub fn secret(&self, name: &str) -> Result<String> {
        String::from_utf8(self.secret_bytes(name)?).map_err(|_| Error::new(format_args!("{self}: {name} is not UTF-8")))
    }

    /// One entry of a Secret's `data`, decoded.
    pub fn secret_bytes(&self, name: &str) -> Result<Vec<u8>> {
        let encoded: String = self.field(FieldPath::from_names(["data", name]).as_str())?;
        STANDARD.decode(encoded).map_err(|_| Error::new(format_args!("{self}: {name} is not base64")))
    }

    fn metadata(&self) -> &Metadata {
        self.metadata.get_or_init(|| Box::new(Metadata::read(self.as_json())))
    }

    pub(crate) fn in_metadata(&self, name: &str) -> &str {
        json::member(json::from_member(self.as_json(), "metadata"), name).unwrap_or_default()
    }

    /// Its `apiVersion` and `kind`.
    pub fn kind(&self) -> Kind {
        self.metadata().kind
    }

    pub(crate) fn borrowed_kind(&self) -> &Kind {
        &self.metadata().kind
    }

    /// Its namespace and name.
    pub fn key(&self) -> &Key {
        &self.metadata().key
    }

    /// Its name.
    pub fn name(&self) -> &str {
        self.key().name()
    }

    /// `None` where it is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        self.key().namespace()
    }

    /// Empty for an object that the policy built. In native tests such an object has one made from its kind and key.
    pub fn uid(&self) -> &str {
        &self.metadata().uid
    }

    /// Whether it has a `deletionTimestamp`.
    pub fn is_terminating(&self) -> bool {
        self.metadata().terminating
    }

    /// `None` on kinds that have none.
    pub fn generation(&self) -> Option<i64> {
        self.in_metadata("generation").parse().ok()
    }

    /// Its `creationTimestamp`.
    pub fn created_at(&self) -> Option<Timestamp> {
        json::string(self.in_metadata("creationTimestamp"))?.parse().ok()
    }

    /// Its `deletionTimestamp`.
    pub fn deleted_at(&self) -> Option<Timestamp> {
        json::string(self.in_metadata("deletionTimestamp"))?.parse().ok()
    }

    /// All of its labels.
    pub fn labels(&self) -> &BTreeMap<String, String> {
        self.metadata().labels.get_or_init(|| {
            let mut labels = BTreeMap::new();
            for (name, value) in json::members(self.in_metadata("labels")) {
                labels.insert(name.into_owned(), json::string(value).unwrap_or_default().into_owned());
            }
            labels
        })
    }

    /// One label.
    pub fn label(&self, name: &str) -> Option<&str> {
        self.labels().get(name).map(String::as_str)
    }

    /// One annotation.
    pub fn annotation(&self, name: &str) -> Option<String> {
        json::string(json::member(self.in_metadata("annotations"), name)?).map(Into::into)
    }

    /// Whether it carries this finalizer.
    pub fn has_finalizer(&self, name: &str) -> bool {
        json::items(self.in_metadata("finalizers")).filter_map(json::string).any(|found| found == name)
    }

    /// Its owner references, in order.
    pub fn owners(&self) -> &[OwnerReference] {
        let read = || json::items(self.in_metadata("ownerReferences")).map(OwnerReference::read).collect();
        self.metadata().owners.get_or_init(read)
    }
}

impl Metadata {
    fn read(object: &str) -> Self {
        let text = |value| json::string(value).unwrap_or_default();
        let top = |name| json::member(object, name).unwrap_or_default();
        let kind = Kind::named(&text(top("apiVersion")), &text(top("kind")));
        let (mut key, mut uid, mut terminating) = (Key::default(), String::new(), false);
        for (name, value) in json::members(json::from_member(object, "metadata")) {
            match &*name {
                "name" => key.name = text(value).into(),
                "namespace" => key.namespace = Some(text(value).into_owned()).filter(|text| !text.is_empty()),
                "uid" => uid = text(value).into(),
                "deletionTimestamp" => terminating = true,
                _ => {}
            }
        }
        if cfg!(not(target_arch = "wasm32")) && uid.is_empty() {
            uid = format!("uid:{}:{key}", kind.name());
        }
        Self { kind, key, uid, terminating, labels: OnceCell::new(), owners: OnceCell::new() }
    }
}

/// Null where the member is absent.
impl Index<&str> for Object {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        &self.as_value()[name]
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        json::difference(self.as_json(), other.as_json(), &[]).is_none()
    }
}

/// Its kind and key: `Pod shop/web-0`.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind().name(), self.key())
    }
}

/// Its JSON, but only the address of a Secret.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.kind() == SECRET { write!(f, "{self}") } else { f.write_str(self.as_json()) }
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.as_value().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::from_serde(&Value::deserialize(deserializer)?).map_err(serde::de::Error::custom)
    }
}
