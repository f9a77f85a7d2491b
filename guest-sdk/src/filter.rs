//! Tests that the host applies to the objects of a search.

use std::fmt::Display;
use std::ops::{Bound, Not, RangeBounds};

use crate::json::{list, quoted};
use crate::{FieldPath, Kind, Object};

/// What [`Search::filter`](crate::Search::filter) keeps. `!filter` is its opposite.
///
/// A path may enter lists, as in `spec.containers[].image`, and a test passes if any value at the path does. Each path
/// must be among the fields that the policy [needs](crate::Needs). The filters of one search have at most 64 parts.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let db = Object::new(STATEFUL_SET, "shop/db");
/// let claim = |name: &str| Object::new(PERSISTENT_VOLUME_CLAIM, db.key().sibling(name));
/// let cx = Context::fake([&claim("data-0").owned_by(&db), &claim("data-1"), &claim("data-7")]);
///
/// let claims = cx.search(PERSISTENT_VOLUME_CLAIM, Query::beside(&db));
/// let unowned = claims.filter(Filter::ordinal(0..3)).filter(!Filter::owned_by(&db));
/// assert_eq!(unowned.keys()?.collect::<Vec<_>>(), ["shop/data-1"]);
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Filter {
    pub(crate) json: String,
}

impl Filter {
    fn new(test: &str, argument: &str) -> Self {
        Self { json: format!(r#"{{"{test}":{argument}}}"#) }
    }

    /// There is a value at the path. Null and an empty list are none.
    pub fn exists(path: &str) -> Self {
        Self::new("exists", &quoted(path))
    }

    /// A value at the path is this one. A number or a boolean is compared as JSON writes it.
    pub fn equals(path: &str, value: impl Display) -> Self {
        Self::one_of(path, [value])
    }

    /// A value at the path is one of these.
    pub fn one_of(path: &str, values: impl IntoIterator<Item = impl Display>) -> Self {
        let values = list(values.into_iter().map(|value| quoted(&value.to_string())));
        Self::new("in", &list([quoted(path), values]))
    }

    /// A number at the path is greater than `bound`.
    pub fn greater(path: &str, bound: i64) -> Self {
        Self::new("greater", &list([quoted(path), bound.to_string()]))
    }

    /// A number at the path is less than `bound`.
    pub fn less(path: &str, bound: i64) -> Self {
        Self::new("less", &list([quoted(path), bound.to_string()]))
    }

    /// One item of the list at the path passes all of `filter`, whose paths start at the item.
    pub fn item(path: &str, filter: Self) -> Self {
        Self::new("item", &list([quoted(path), filter.json]))
    }

    /// The name ends in digits, and their number is in the range.
    pub fn ordinal(range: impl RangeBounds<u64>) -> Self {
        let least = match range.start_bound() {
            Bound::Included(least) => Some(*least),
            Bound::Excluded(bound) => bound.checked_add(1),
            Bound::Unbounded => Some(0),
        };
        let most = match range.end_bound() {
            Bound::Included(most) => Some(*most),
            Bound::Excluded(bound) => bound.checked_sub(1),
            Bound::Unbounded => Some(u64::MAX),
        };
        match least.zip(most) {
            Some((least, most)) => Self::new("ordinal", &format!("[{least},{most}]")),
            None => Self::any([]),
        }
    }

    /// Every one passes.
    pub fn all(filters: impl IntoIterator<Item = Self>) -> Self {
        Self::new("all", &list(filters.into_iter().map(|filter| filter.json)))
    }

    /// At least one passes.
    pub fn any(filters: impl IntoIterator<Item = Self>) -> Self {
        Self::new("any", &list(filters.into_iter().map(|filter| filter.json)))
    }

    /// An owner reference has the UID of `owner`.
    pub fn owned_by(owner: &Object) -> Self {
        Self::equals("metadata.ownerReferences[].uid", owner.uid())
    }

    /// An owner reference names a kind of this name, in whichever group.
    pub fn owner_kind(kind: Kind) -> Self {
        Self::equals("metadata.ownerReferences[].kind", kind.name())
    }

    /// It carries this finalizer.
    pub fn finalizer(name: &str) -> Self {
        Self::equals("metadata.finalizers[]", name)
    }

    /// It has this annotation, with this value.
    pub fn annotation(name: &str, value: &str) -> Self {
        Self::equals(FieldPath::from_names(["metadata", "annotations", name]).as_str(), value)
    }

    /// It has a `deletionTimestamp`.
    pub fn terminating() -> Self {
        Self::exists("metadata.deletionTimestamp")
    }
}

impl Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        Self::new("not", &self.json)
    }
}
