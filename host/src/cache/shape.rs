//! Turns a query's equalities into one number, so that objects and queries find each other by look-up.
//!
//! A *shape* says which values a query pins down, and a *term* is a digest of those values. An object that matches a
//! query always has the query's term among its own terms under that shape. Stores index objects by term, and
//! `Dependents` indexes queries by term.

use std::cell::LazyCell;

use crate::model::{FieldPath, NamePattern, Object, Query, digest};

/// The labels and fields of one shape. Each costs every event a pass over the object, and more would narrow little.
const MOST_PARTS: usize = 8;

/// Queries differ mostly in the values, so shapes are few.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Shape {
    namespace: bool,
    /// The length of a name's prefix, and whether digits alone follow it.
    name: Option<(usize, bool)>,
    owner: Option<OwnerPart>,
    labels: Vec<String>,
    fields: Vec<FieldPath>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum OwnerPart {
    Uid,
    /// Few kinds are asked for, and an index then holds only the objects that have such an owner.
    Kind(String),
}

impl Shape {
    /// The query's shape, and the term that every matching object has under it.
    pub fn of(query: &Query) -> (Self, u64) {
        let mut shape = Self { namespace: query.namespace.is_some(), ..Self::default() };
        let mut term = digest(query.namespace.as_deref());
        // A name narrows enough. With labels too, each set whose selector has names of its own would add a shape.
        if let Some(name) = &query.name
            && query.owner_uid.is_none()
        {
            shape.name = Some((name.prefix.len(), name.numbered));
            return (shape, digest((term, &*name.prefix)));
        }
        for (name, value) in query.labels.equalities().take(MOST_PARTS) {
            shape.labels.push(name.to_owned());
            term = digest((term, value));
        }
        for (path, value) in query.fields.iter().take(MOST_PARTS - shape.labels.len()) {
            shape.fields.push(path.clone());
            term = digest((term, &**value));
        }
        if let Some(uid) = &query.owner_uid {
            shape.owner = Some(OwnerPart::Uid);
            term = digest((term, &**uid));
        } else if let Some(kind) = &query.owner_kind {
            shape.owner = Some(OwnerPart::Kind(kind.clone()));
        }
        (shape, term)
    }

    /// The same for the query's namespace and owner alone, of which there are only four shapes.
    pub fn coarse(query: &Query) -> (Self, u64) {
        Self::of(&Query { namespace: query.namespace.clone(), owner_uid: query.owner_uid.clone(), ..Query::default() })
    }

    /// Whether every object with the query's term under this shape matches the query.
    pub fn says_all_of(&self, query: &Query) -> bool {
        self.labels.len() == query.labels.requirements().count() && self.says_all_but_labels(query)
    }

    pub fn says_all_but_labels(&self, query: &Query) -> bool {
        self.fields.len() == query.fields.len()
            && self.name.is_some() == query.name.is_some()
            && (query.owner_kind.is_none() || matches!(self.owner, Some(OwnerPart::Kind(_))))
    }

    /// It stands for this many of the query's equalities, from the first on.
    pub fn pinned_labels(&self) -> usize {
        self.labels.len()
    }

    pub fn has_name(&self) -> bool {
        self.name.is_some()
    }

    /// Whether an index would narrow the search more than the order of keys does.
    pub fn is_selective(&self) -> bool {
        self.owner.is_some()
            || !self.labels.is_empty()
            || !self.fields.is_empty()
            || self.name.is_some() && !self.namespace
    }

    /// One term for each owner where the shape has an owner; none if the object lacks what the shape pins.
    pub fn terms(&self, object: &Object) -> Vec<u64> {
        let mut term = digest(object.key().namespace().filter(|_| self.namespace));
        if let Some((length, numbered)) = self.name {
            match object.key().name().split_at_checked(length) {
                Some((prefix, rest)) if !numbered || NamePattern::is_number(rest) => term = digest((term, prefix)),
                _ => return Vec::new(),
            }
        }
        for name in &self.labels {
            let Some(value) = object.label(name) else { return Vec::new() };
            term = digest((term, &*value));
        }
        for path in &self.fields {
            term = digest((term, &*path.text_in(object.content())));
        }
        match &self.owner {
            Some(OwnerPart::Uid) => object.owner_uids().map(|uid| digest((term, &*uid))).collect(),
            Some(OwnerPart::Kind(kind)) if object.owner_kinds().any(|theirs| theirs == **kind) => vec![term],
            Some(OwnerPart::Kind(_)) => Vec::new(),
            None => vec![term],
        }
    }
}

/// Tells of each shape whether one key's two states may have different terms under it, at less cost than the terms.
pub(super) fn moves_under(before: Option<&Object>, after: Option<&Object>) -> impl Fn(&Shape) -> bool {
    let relabelled =
        LazyCell::new(move || before.map(|it| it.metadata("labels")) != after.map(|it| it.metadata("labels")));
    let adopted = LazyCell::new(move || before.map(Object::owners_text) != after.map(Object::owners_text));
    move |shape| {
        before.is_none()
            || after.is_none()
            || !shape.fields.is_empty()
            || !shape.labels.is_empty() && *relabelled
            || shape.owner.is_some() && *adopted
    }
}
