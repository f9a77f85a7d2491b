//! A cached object: compact JSON text, and the few facts that every step asks for.
//!
//! The text is the API server's, cut down to the fields that are kept, and never changes once it is made. It leaves
//! out `resourceVersion`, so two states whose text is equal are the same to every policy. Text takes a fraction of the
//! memory of a tree, and is already the form in which a policy is handed it.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde_json::Value;

use super::scan::{self, Scanner};
use super::tree::{self, Unreadable};
use super::{Applier, Fields, Key, Kind, Subresource};

/// Cheap to clone. Its text never holds `managedFields`.
#[derive(Clone)]
pub struct Object(Arc<CachedObject>);

struct CachedObject {
    /// Starts with `apiVersion` and `kind` and has no `resourceVersion`, so that equal content is equal text.
    content: Box<str>,
    key: Key,
    version: ResourceVersion,
    uid: Range<u32>,
    /// The value of `metadata.ownerReferences`, which most searches ask for. Empty if there is none.
    owners: Range<u32>,
    /// The number of the last sum that the object was part of, or 0, and below that what it added.
    subtotal: AtomicU64,
    /// Just inside the opening brace of `metadata`.
    metadata: u32,
    /// Empty unless all of `metadata` is kept, as it is for a kind that is written.
    appliers: Box<[Applier]>,
}

enum ResourceVersion {
    Number(u64),
    /// Some aggregated API servers do not count.
    Opaque(Box<str>),
}

impl Object {
    /// Keeps `fields` of `json`, which must include the identity. `None` if it has no name or is cut short.
    pub fn parse(kind: &Kind, json: &str, fields: &Fields) -> Option<Self> {
        Self::scan(kind, &mut Scanner::new(json), fields, &mut String::new())
    }

    /// Reads the scanner's next value in one pass. `scratch` saves an allocation when there are many.
    pub fn scan(kind: &Kind, scanner: &mut Scanner<'_>, fields: &Fields, scratch: &mut String) -> Option<Self> {
        let out = scratch;
        out.clear();
        // Manifests allow no character in a kind that JSON would escape.
        out.extend([r#"{"apiVersion":""#, &kind.api_version, r#"","kind":""#, &kind.kind, "\""]);
        let mut found = None;
        scanner.require(b'{')?;
        while let Some(name) = scanner.member()? {
            match name {
                r#""apiVersion""# | r#""kind""# => drop(scanner.value()?),
                r#""metadata""# => found = Some(Metadata::scan(scanner, fields.below("metadata")?, out)?),
                _ => fields.copy_member(name, scanner, out)?,
            }
        }
        out.push('}');
        let Metadata { name, namespace, version, uid, owners, start, appliers } = found?;
        let version = match version.parse() {
            Ok(number) if !version.starts_with(['0', '+']) => ResourceVersion::Number(number),
            _ => ResourceVersion::Opaque(version.into()),
        };
        let key = Key::new(namespace.as_deref(), &name?);
        Some(Self(Arc::new(CachedObject {
            content: out.as_str().into(),
            key,
            version,
            uid,
            owners,
            subtotal: AtomicU64::new(0),
            metadata: start,
            appliers,
        })))
    }

    /// The whole of `value`, which names its own kind.
    pub fn from_value(value: &Value) -> Option<Self> {
        let kind = Kind::new(value["apiVersion"].as_str()?, value["kind"].as_str()?);
        let plain = |text: &str| !text.contains(|c: char| c == '"' || c == '\\' || c.is_control());
        if !plain(&kind.api_version) || !plain(&kind.kind) {
            return None;
        }
        Self::parse(&kind, &value.to_string(), &Fields::All)
    }

    pub fn key(&self) -> &Key {
        &self.0.key
    }

    pub fn uid(&self) -> &str {
        &self.0.content[self.0.uid.start as usize..self.0.uid.end as usize]
    }

    /// The `resourceVersion` as a number that grows within one kind, or 0 where the server's is no number.
    pub fn version(&self) -> u64 {
        match self.0.version {
            ResourceVersion::Number(number) => number,
            ResourceVersion::Opaque(_) => 0,
        }
    }

    pub fn resource_version(&self) -> Cow<'_, str> {
        match &self.0.version {
            ResourceVersion::Number(number) => number.to_string().into(),
            ResourceVersion::Opaque(text) => Cow::Borrowed(text),
        }
    }

    /// Whether both are one stored state of one object.
    pub fn same_version(&self, other: &Self) -> bool {
        self.uid() == other.uid()
            && self.version() == other.version()
            && (self.version() != 0 || self.resource_version() == other.resource_version())
    }

    /// The JSON text without `resourceVersion`.
    pub fn content(&self) -> &str {
        &self.0.content
    }

    /// The JSON text that a policy with these needs is handed.
    pub fn show(&self, fields: &Fields) -> String {
        // Only text that is no JSON cannot be cut. Its reader is to find that out, and not take it for empty.
        if !fields.has_version() || matches!(&self.0.version, ResourceVersion::Opaque(text) if text.is_empty()) {
            return fields.project(self.content()).unwrap_or_else(|| self.content().to_owned());
        }
        let (head, tail) = self.content().split_at(self.0.metadata as usize);
        let mut json = String::with_capacity(self.content().len() + 48);
        json.push_str(head);
        let _ = match &self.0.version {
            ResourceVersion::Number(number) => write!(json, r#""resourceVersion":"{number}","#),
            ResourceVersion::Opaque(text) => write!(json, r#""resourceVersion":{},"#, Value::from(&**text)),
        };
        json.push_str(tail);
        if *fields == Fields::All { json } else { fields.project(&json).unwrap_or(json) }
    }

    /// Whether the two differ in any of `fields`. A new `resourceVersion` alone is no difference.
    pub fn differs(&self, other: &Self, fields: &Fields) -> bool {
        let cuts = || fields.project(self.content()).zip(fields.project(other.content()));
        self.content() != other.content() && (*fields == Fields::All || cuts().is_none_or(|(a, b)| a != b))
    }

    /// A tree to compare, for the moment of a write. What is nested too deeply has a stand-in: see `tree::outline`.
    pub fn to_value(&self) -> Value {
        tree::outline(&self.show(&Fields::All))
    }

    /// A tree with no stand-ins, to store or to send.
    pub fn to_exact_value(&self) -> Result<Value, Unreadable> {
        tree::exact(&self.show(&Fields::All))
    }

    /// What `managedFields` said of the applies of one of trimtab's field managers, if it had made any.
    pub fn applier(&self, manager: &str, subresource: Option<Subresource>) -> Option<Applier> {
        self.0.appliers.iter().find(|applier| applier.is(manager, subresource.map(Subresource::name))).copied()
    }

    /// The raw value of a member of `metadata`.
    pub fn metadata(&self, name: &str) -> Option<&str> {
        scan::at(&self.content()[self.0.metadata as usize - 1..], &[name]).filter(|raw| *raw != "null")
    }

    pub fn generation(&self) -> Option<i64> {
        self.metadata("generation")?.parse().ok()
    }

    pub fn is_terminating(&self) -> bool {
        self.metadata("deletionTimestamp").is_some()
    }

    pub fn label(&self, name: &str) -> Option<Cow<'_, str>> {
        scan::string_at(self.metadata("labels")?, &[name])
    }

    pub fn finalizers(&self) -> impl Iterator<Item = Cow<'_, str>> {
        scan::items(self.metadata("finalizers").unwrap_or_default()).filter_map(scan::string)
    }

    /// The raw value of `metadata.ownerReferences`, or nothing.
    pub fn owners_text(&self) -> &str {
        &self.0.content[self.0.owners.start as usize..self.0.owners.end as usize]
    }

    /// Each owner reference, as raw JSON.
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        scan::items(self.owners_text())
    }

    pub fn owner_uids(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.owners().filter_map(|owner| scan::string_at(owner, &["uid"]))
    }

    pub fn owner_kinds(&self) -> impl Iterator<Item = Cow<'_, str>> {
        self.owners().filter_map(|owner| scan::string_at(owner, &["kind"]))
    }

    /// The raw reference that has `controller: true`.
    pub fn controller(&self) -> Option<&str> {
        self.owners().find(|owner| scan::at(owner, &["controller"]) == Some("true"))
    }

    pub(super) fn subtotal(&self) -> &AtomicU64 {
        &self.0.subtotal
    }
}

/// For a test of owner references alone. Siblings have the same ones, so it is made once for each run of them.
pub fn once_for_siblings(mut test: impl FnMut(&Object) -> bool) -> impl FnMut(&Object) -> bool {
    let mut last: Option<(Object, bool)> = None;
    move |object| match &last {
        Some((sibling, verdict)) if sibling.owners_text() == object.owners_text() => *verdict,
        _ => last.insert((object.clone(), test(object))).1,
    }
}

/// One entry of `metadata.ownerReferences`. What it lacks is empty, and so names nothing.
#[derive(Default)]
pub struct OwnerReference<'a> {
    pub api_version: Cow<'a, str>,
    pub kind: Cow<'a, str>,
    pub name: Cow<'a, str>,
    pub uid: Cow<'a, str>,
    pub controller: bool,
}

impl<'a> OwnerReference<'a> {
    /// From one of `Object::owners`.
    pub fn read(raw: &'a str) -> Self {
        let mut reference = Self::default();
        for (name, value) in scan::members(raw) {
            match (&*name, scan::string(value)) {
                ("apiVersion", Some(text)) => reference.api_version = text,
                ("kind", Some(text)) => reference.kind = text,
                ("name", Some(text)) => reference.name = text,
                ("uid", Some(text)) => reference.uid = text,
                ("controller", _) => reference.controller = value == "true",
                _ => {}
            }
        }
        reference
    }

    /// Whether it names this very object, in any version of its kind.
    pub fn is_to(&self, kind: &Kind, owner: &Object) -> bool {
        self.uid == owner.uid() && self.name == owner.key().name() && kind.is_named_by(&self.api_version, &self.kind)
    }
}

/// Never the content, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}) at {}", self.key(), self.uid(), self.resource_version())
    }
}

struct Metadata<'a> {
    name: Option<Cow<'a, str>>,
    namespace: Option<Cow<'a, str>>,
    version: Cow<'a, str>,
    uid: Range<u32>,
    owners: Range<u32>,
    start: u32,
    appliers: Box<[Applier]>,
}

impl<'a> Metadata<'a> {
    fn scan(scanner: &mut Scanner<'a>, fields: &Fields, out: &mut String) -> Option<Self> {
        scanner.require(b'{')?;
        out.push_str(r#","metadata":{"#);
        let start = u32::try_from(out.len()).ok()?;
        let (version, appliers) = (Cow::Borrowed(""), Box::default());
        let mut found = Self { name: None, namespace: None, version, uid: 0..0, owners: 0..0, start, appliers };
        while let Some(name) = scanner.member()? {
            match name {
                r#""managedFields""# if *fields == Fields::All => found.appliers = Applier::all_in(scanner.value()?),
                r#""managedFields""# => drop(scanner.value()?),
                r#""resourceVersion""# => found.version = scan::string(scanner.value()?).unwrap_or_default(),
                r#""name""# | r#""namespace""# | r#""uid""# => {
                    let raw = scanner.value()?;
                    let Some(text) = scan::string(raw) else { continue };
                    out.extend([if out.ends_with('{') { "" } else { "," }, name, ":", raw]);
                    match name {
                        r#""name""# => found.name = Some(text),
                        r#""namespace""# => found.namespace = Some(text),
                        _ => found.uid = (out.len() + 1 - raw.len()) as u32..u32::try_from(out.len() - 1).ok()?,
                    }
                }
                r#""ownerReferences""# if found.owners.is_empty() => {
                    let value = out.len() + usize::from(!out.ends_with('{')) + name.len() + 1;
                    fields.copy_member(name, scanner, out)?;
                    if out.len() > value {
                        found.owners = value as u32..u32::try_from(out.len()).ok()?;
                    }
                }
                _ => fields.copy_member(name, scanner, out)?,
            }
        }
        out.push('}');
        Some(found)
    }
}

/// What happened to one object in the cache. Both sides have the same UID.
#[derive(Clone, Debug)]
pub enum Change {
    Created(Object),
    Updated(Object, Object),
    /// Deleted, or left the watch's selector. Holds the last state that the cache had.
    Deleted(Object),
}

impl Change {
    /// What leads from one state of a key to another: a namesake is a deletion and then a creation.
    pub fn between(before: Option<Object>, after: Option<Object>) -> impl Iterator<Item = Self> {
        let changes = match (before, after) {
            (Some(before), Some(after)) if before.uid() == after.uid() => [Some(Self::Updated(before, after)), None],
            (before, after) => [before.map(Self::Deleted), after.map(Self::Created)],
        };
        changes.into_iter().flatten()
    }

    pub fn before(&self) -> Option<&Object> {
        match self {
            Self::Created(_) => None,
            Self::Updated(object, _) | Self::Deleted(object) => Some(object),
        }
    }

    pub fn after(&self) -> Option<&Object> {
        match self {
            Self::Deleted(_) => None,
            Self::Created(object) | Self::Updated(_, object) => Some(object),
        }
    }

    /// The newest state known.
    pub fn object(&self) -> &Object {
        match self {
            Self::Created(object) | Self::Updated(_, object) | Self::Deleted(object) => object,
        }
    }

    /// Whether a policy that is handed `fields` could tell before from after.
    pub fn touches(&self, fields: &Fields) -> bool {
        match self {
            Self::Updated(before, after) => before.differs(after, fields),
            _ => true,
        }
    }
}
