//! What predicates and mappers are shown.

use crate::{FieldPath, Key, Kind, Object, Result, json};

/// A change to one object. A namesake with a new UID is a deletion and then a creation.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let before = Object::new(POD, "shop/web-0").with("status.phase", "Pending");
/// let event = Event::updated(&before, &before.clone().with("status.phase", "Running"));
///
/// assert!(event.changed("status")? && !event.changed("spec")?);
/// assert_eq!(event.first_change([])?.unwrap().as_str(), "status.phase");
/// assert_eq!(event.first_change(["status"])?, None);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Event {
    pub(crate) kind: Kind,
    pub(crate) key: Key,
    pub(crate) before: Option<Object>,
    pub(crate) after: Option<Object>,
}

impl Event {
    /// A creation, for tests.
    pub fn created(object: &Object) -> Self {
        Self { kind: object.kind(), key: object.key().clone(), before: None, after: Some(object.clone()) }
    }

    /// An update, for tests.
    pub fn updated(before: &Object, after: &Object) -> Self {
        Self { before: Some(before.clone()), ..Self::created(after) }
    }

    /// A deletion, for tests.
    pub fn deleted(object: &Object) -> Self {
        Self { after: None, ..Self::updated(object, object) }
    }

    /// The object's kind.
    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// `None` if it was created, or was there at start.
    pub fn before(&self) -> Option<&Object> {
        self.before.as_ref()
    }

    /// `None` if it was deleted, or left the source's selector.
    pub fn after(&self) -> Option<&Object> {
        self.after.as_ref()
    }

    /// Both states, if this is an update.
    pub fn update(&self) -> Option<(&Object, &Object)> {
        self.before().zip(self.after())
    }

    /// Each state that there is. A mapper answers for all of them.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.before.iter().chain(&self.after)
    }

    /// Whether the value at `path` differs. A creation or a deletion changes every field that the object has.
    pub fn changed(&self, path: &str) -> Result<bool> {
        let (before, after) = self.texts();
        let (before, after) = (json::at(before, path)?, json::at(after, path)?);
        Ok(json::difference(before.unwrap_or_default(), after.unwrap_or_default(), &[]).is_some())
    }

    /// The first field that differs outside the `ignored` paths.
    pub fn first_change<'a>(&self, ignored: impl IntoIterator<Item = &'a str>) -> Result<Option<FieldPath>> {
        let ignored = ignored.into_iter().map(|path| json::names(path, false)).collect::<Result<Vec<_>>>()?;
        let (before, after) = self.texts();
        let names = json::difference(before, after, &ignored.iter().map(Vec::as_slice).collect::<Vec<_>>());
        Ok(names.map(|names| FieldPath::from_names(names.iter().rev())))
    }

    fn texts(&self) -> (&str, &str) {
        (self.before().map_or("{}", Object::as_json), self.after().map_or("{}", Object::as_json))
    }
}

/// What [`Context::changes`](crate::Context::changes) tells a reconciler.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Changes {
    /// In the order that they were routed. If more wait than one call is handed, the key is reconciled again.
    pub events: Vec<Event>,
    /// False where changes may be missing, up to the newest state of their kind that this call reads: in a key's first
    /// call, after a reload or a resync, for a key with no object, where the kind is also under `reads`, and where one
    /// event of the `for` source may stand for several, as after a new list.
    pub complete: bool,
}

/// A predicate's answer, with the reason that `trimtab explain` shows.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let verdict = Verdict::drop("only status changed");
/// assert_eq!((verdict.is_keep(), verdict.reason()), (false, "only status changed"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Verdict {
    pub(crate) keep: bool,
    pub(crate) reason: String,
}

impl Verdict {
    /// Passes the event on.
    pub fn keep(reason: impl Into<String>) -> Self {
        Self { keep: true, reason: reason.into() }
    }

    /// Ends the event here.
    pub fn drop(reason: impl Into<String>) -> Self {
        Self { keep: false, reason: reason.into() }
    }

    /// Whether the event passes.
    pub fn is_keep(&self) -> bool {
        self.keep
    }

    /// Why.
    pub fn reason(&self) -> &str {
        &self.reason
    }
}
