//! An object as text, with the few facts that the shared logic asks for.

use std::borrow::Cow;
use std::fmt;

use trimtab_logic::owner::Owned;
use trimtab_logic::{Object, Reference};

use super::context::document;
use crate::model::{Failure, FailureKind, Key, Kind, Target, scan};
use crate::wasm::v1::{Parser, short};

/// What a `Document` takes beside its text, and what each owner reference adds.
const BYTES_PER_PART: usize = 192;

pub fn check_kind(kind: &Kind) -> Result<(), Failure> {
    short(&kind.api_version, "an apiVersion").and(short(&kind.kind, "a kind")).map(drop)
}

pub fn check_key(key: &Key) -> Result<(), Failure> {
    short(key.namespace().unwrap_or_default(), "a namespace").and(short(key.name(), "a name")).map(drop)
}

pub struct Document<'a> {
    text: Cow<'a, str>,
    pub target: Target,
    uid: String,
    is_terminating: bool,
    references: Vec<Reference<String>>,
}

/// A member that is null counts as absent.
fn members(raw: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    scan::members(raw).filter(|(_, value)| *value != "null")
}

fn text(raw: &str) -> Cow<'_, str> {
    scan::string(raw).unwrap_or_default()
}

fn reference(raw: &str) -> Reference<String> {
    let mut reference = Reference::default();
    for (name, value) in members(raw) {
        match &*name {
            "apiVersion" => reference.api_version = text(value).into(),
            "kind" => reference.kind = text(value).into(),
            "name" => reference.name = text(value).into(),
            "uid" => reference.uid = text(value).into(),
            "controller" => reference.controller = Some(value == "true"),
            "blockOwnerDeletion" => reference.block_owner_deletion = Some(value == "true"),
            _ => {}
        }
    }
    reference
}

/// Opens an object, and writes each member of `raw` but those, with a comma after it.
fn open_without(out: &mut String, raw: &str, left_out: &[&str]) {
    out.push('{');
    for (name, value) in scan::members(raw).filter(|(name, _)| !left_out.contains(&&**name)) {
        out.extend([&document(&name), ":", value, ","]);
    }
}

impl<'a> Document<'a> {
    /// It may have no name yet.
    pub fn read(json: Cow<'a, str>, parser: &Parser) -> Result<Self, Failure> {
        let [mut api_version, mut kind, mut metadata] = [""; 3];
        for (name, value) in members(&json) {
            match &*name {
                "apiVersion" => api_version = value,
                "kind" => kind = value,
                "metadata" => metadata = value,
                _ => {}
            }
        }
        let ([mut namespace, mut name, mut uid, mut owners], mut is_terminating) = ([""; 4], false);
        for (member, value) in members(metadata) {
            match &*member {
                "namespace" => namespace = value,
                "name" => name = value,
                "uid" => uid = value,
                "ownerReferences" => owners = value,
                "deletionTimestamp" => is_terminating = true,
                _ => {}
            }
        }
        let kind = Kind::new(&text(api_version), &text(kind));
        if kind.api_version.is_empty() || kind.kind.is_empty() {
            return Err(Failure::new(FailureKind::Invalid, "an object needs `apiVersion` and `kind`"));
        }
        let key = Key::new(Some(&text(namespace)), &text(name));
        check_kind(&kind).and(check_key(&key))?;
        let uid = short(&text(uid), "a UID")?.to_owned();
        let own_text = if matches!(json, Cow::Owned(_)) { json.len() } else { 0 };
        parser.reserve(own_text + BYTES_PER_PART * (1 + scan::items(owners).count()))?;
        let references = scan::items(owners).map(reference).collect();
        Ok(Self { text: json, target: Target { kind, key }, uid, is_terminating, references })
    }

    /// The garbage collector would delete the dependents of an owner with no UID.
    pub fn into_owner(self) -> Result<Self, Failure> {
        if self.uid.is_empty() {
            return Err(Failure::new(FailureKind::Invalid, format!("{self} has no UID, so it cannot be an owner")));
        }
        Ok(self)
    }

    pub fn json(&self) -> &str {
        &self.text
    }

    pub fn into_json(self) -> String {
        self.text.into_owned()
    }

    /// The raw value at this path, unless it is null.
    pub fn at(&self, path: &[&str]) -> Option<&str> {
        scan::at(&self.text, path).filter(|raw| *raw != "null")
    }

    /// Its text with this namespace and these references.
    pub fn json_when(&self, owned: &Owned<'_>) -> String {
        let mut out = String::with_capacity(self.text.len() + 256);
        open_without(&mut out, &self.text, &["metadata"]);
        out.push_str(r#""metadata":"#);
        open_without(&mut out, self.at(&["metadata"]).unwrap_or_default(), &["namespace", "ownerReferences"]);
        if let Some(namespace) = owned.namespace {
            out.extend([r#""namespace":"#, &document(namespace), ","]);
        }
        out.extend([r#""ownerReferences":"#, &document(&owned.references), "}}"]);
        out
    }
}

impl fmt::Display for Document<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.fmt(f)
    }
}

impl trimtab_logic::Kind for Kind {
    fn api_version(&self) -> &str {
        &self.api_version
    }

    fn name(&self) -> &str {
        &self.kind
    }
}

impl Object for Document<'_> {
    type Kind = Kind;

    fn kind(&self) -> &Kind {
        &self.target.kind
    }

    fn namespace(&self) -> Option<&str> {
        self.target.key.namespace()
    }

    fn name(&self) -> &str {
        self.target.key.name()
    }

    fn uid(&self) -> &str {
        &self.uid
    }

    fn is_terminating(&self) -> bool {
        self.is_terminating
    }

    fn generation(&self) -> Option<i64> {
        self.at(&["metadata", "generation"])?.parse().ok()
    }

    fn has_finalizer(&self, name: &str) -> bool {
        let finalizers = scan::items(self.at(&["metadata", "finalizers"]).unwrap_or_default());
        finalizers.filter_map(scan::string).any(|found| found == name)
    }

    fn is_ready(&self) -> bool {
        let has = |entry, name, wanted| scan::string_at(entry, &[name]).is_some_and(|found| found == wanted);
        let mut conditions = scan::items(self.at(&["status", "conditions"]).unwrap_or_default());
        conditions.find(|entry| has(*entry, "type", "Ready")).is_some_and(|entry| has(entry, "status", "True"))
    }

    fn references(&self) -> impl Iterator<Item = Reference<&str>> {
        self.references.iter().map(|reference| Reference {
            api_version: reference.api_version.as_str(),
            kind: reference.kind.as_str(),
            name: reference.name.as_str(),
            uid: reference.uid.as_str(),
            controller: reference.controller,
            block_owner_deletion: reference.block_owner_deletion,
        })
    }
}
