//! Turns a query's equalities into one number, so that objects and queries find each other by look-up.

use crate::model::{FieldPath, Object, Query, digest};

/// Which values a query pins down. Queries differ mostly in the values, so shapes are few.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Shape {
    namespace: bool,
    owner: bool,
    labels: Vec<String>,
    fields: Vec<FieldPath>,
}

impl Shape {
    /// The query's shape, and the term that every matching object has under it.
    pub fn of(query: &Query) -> (Self, u64) {
        let shape = Self {
            namespace: query.namespace.is_some(),
            owner: query.owner_uid.is_some(),
            labels: query.labels.equalities().map(|(name, _)| name.to_owned()).collect(),
            fields: query.fields.iter().map(|(path, _)| path.clone()).collect(),
        };
        let labels = query.labels.equalities().map(|(_, value)| value);
        let values = labels.chain(query.fields.iter().map(|(_, value)| value.as_str()));
        let rest = values.fold(digest(query.namespace.as_deref()), |sum, value| digest((sum, value)));
        (shape, digest((rest, query.owner_uid.as_deref())))
    }

    /// Whether an index would narrow the search more than the order of keys does.
    pub fn is_selective(&self) -> bool {
        self.owner || !self.labels.is_empty() || !self.fields.is_empty()
    }

    /// One term for each owner where the shape has an owner; none if the object lacks a label.
    pub fn terms(&self, object: &Object) -> Vec<u64> {
        let mut rest = digest(object.key().namespace().filter(|_| self.namespace));
        for name in &self.labels {
            let Some(value) = object.label(name) else { return Vec::new() };
            rest = digest((rest, &*value));
        }
        for path in &self.fields {
            rest = digest((rest, &*path.text_in(object.content())));
        }
        if self.owner {
            object.owner_uids().map(|uid| digest((rest, Some(&*uid)))).collect()
        } else {
            vec![digest((rest, None::<&str>))]
        }
    }
}
