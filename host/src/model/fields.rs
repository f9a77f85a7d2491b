//! Sets of fields, and cutting JSON text down to them.
//!
//! The cache keeps the union of what all policies need, and each policy is handed its own cut of that. A cut of a
//! wider cut equals a cut of the whole object, so no policy can tell what another one needs.

use super::scan::{self, Scanner};
use super::{FieldPath, PathError, path};

/// Which parts of an object are wanted. Where a set goes on below a list, it applies to each item.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Fields {
    All,
    /// Sorted by name.
    Only(Vec<(String, Fields)>),
}

impl Fields {
    /// These paths, which may use `[]`, and the object's identity.
    pub fn parse<'a>(paths: impl IntoIterator<Item = &'a str>) -> Result<Self, PathError> {
        let mut fields = Self::identity();
        for text in paths {
            fields.add(&Self::at(&path::steps(text, true)?));
        }
        Ok(fields)
    }

    pub fn identity_and<'a>(paths: impl IntoIterator<Item = &'a FieldPath>) -> Self {
        let mut fields = Self::identity();
        for path in paths {
            fields.add(&Self::at(&path.0));
        }
        fields
    }

    /// What every policy is handed.
    pub fn identity() -> Self {
        let mut fields = Self::metadata(&["name", "namespace", "uid", "deletionTimestamp"]);
        fields.add(&Self::at(&["apiVersion"]));
        fields.add(&Self::at(&["kind"]));
        fields
    }

    /// What the host itself needs of every cached object, for indexes, grants and guards.
    pub fn bookkeeping() -> Self {
        let mut fields = Self::identity();
        fields.add(&Self::metadata(&[
            "generation",
            "labels",
            "ownerReferences",
            "finalizers",
            "deletionGracePeriodSeconds",
        ]));
        fields
    }

    fn metadata(names: &[&str]) -> Self {
        let mut fields = Self::Only(Vec::new());
        for name in names {
            fields.add(&Self::at(&["metadata", name]));
        }
        fields
    }

    /// One field and all below it.
    pub fn at(names: &[impl AsRef<str>]) -> Self {
        names.iter().rev().fold(Self::All, |below, name| Self::Only(vec![(name.as_ref().to_owned(), below)]))
    }

    pub fn add(&mut self, other: &Self) {
        match (&mut *self, other) {
            (Self::All, _) => {}
            (_, Self::All) => *self = Self::All,
            (Self::Only(ours), Self::Only(theirs)) => {
                for (name, below) in theirs {
                    match ours.binary_search_by(|(ours, _)| ours.cmp(name)) {
                        Ok(index) => ours[index].1.add(below),
                        Err(index) => ours.insert(index, (name.clone(), below.clone())),
                    }
                }
            }
        }
    }

    #[inline]
    pub fn below(&self, name: &str) -> Option<&Self> {
        match self {
            Self::All => Some(self),
            Self::Only(members) => members.iter().find(|(ours, _)| scan::same(ours, name)).map(|(_, below)| below),
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        match other {
            Self::All => *self == Self::All,
            Self::Only(members) => {
                members.iter().all(|(name, theirs)| self.below(name).is_some_and(|ours| ours.covers(theirs)))
            }
        }
    }

    pub fn includes(&self, path: &FieldPath) -> bool {
        path.0.iter().try_fold(self, |fields, name| fields.below(name)).is_some_and(|fields| *fields == Self::All)
    }

    pub fn has_version(&self) -> bool {
        self.below("metadata").and_then(|metadata| metadata.below("resourceVersion")).is_some()
    }

    /// Whether the API server's metadata-only form of an object holds all of these.
    pub fn only_metadata(&self) -> bool {
        let in_metadata = |name: &str| matches!(name, "apiVersion" | "kind" | "metadata");
        matches!(self, Self::Only(members) if members.iter().all(|(name, _)| in_metadata(name)))
    }

    /// `None` if the text is cut short.
    pub fn project(&self, json: &str) -> Option<String> {
        let mut out = String::with_capacity(json.len());
        self.copy(&mut Scanner::new(json), &mut out, true)?;
        Some(out)
    }

    /// Copies the wanted parts of the scanner's next value.
    pub(super) fn copy(&self, scanner: &mut Scanner<'_>, out: &mut String, enter_list: bool) -> Option<()> {
        if matches!(self, Self::Only(_)) && scanner.eat(b'{') {
            out.push('{');
            while let Some(name) = scanner.member()? {
                self.copy_member(name, scanner, out)?;
            }
            out.push('}');
        } else if matches!(self, Self::Only(_)) && enter_list && scanner.eat(b'[') {
            out.push('[');
            while scanner.item()? {
                if !out.ends_with('[') {
                    out.push(',');
                }
                // Lists in lists are copied whole, so that input cannot drive the recursion.
                self.copy(scanner, out, false)?;
            }
            out.push(']');
        } else {
            out.push_str(scanner.value()?);
        }
        Some(())
    }

    /// Copies or skips the value of the member whose quoted name was just read.
    #[inline]
    pub(super) fn copy_member(&self, name: &str, scanner: &mut Scanner<'_>, out: &mut String) -> Option<()> {
        let Some(below) = self.below(&scan::string(name)?) else {
            return scanner.value().map(drop);
        };
        let start = out.len();
        if !out.ends_with('{') {
            out.push(',');
        }
        out.push_str(name);
        out.push(':');
        let value = out.len();
        below.copy(scanner, out, true)?;
        // A parent with none of the wanted fields must look like no parent, or its arrival is a change.
        if matches!(below, Self::Only(_)) && matches!(&out[value..], "{}" | "null") {
            out.truncate(start);
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::model::scan::tests::{any_json, seeded};

    fn any_fields() -> impl Strategy<Value = Fields> {
        let path = prop::collection::vec(prop::sample::select(&["a", "b", "q\"q"][..]), 1..4);
        prop::collection::vec(path, 0..4).prop_map(|paths| {
            let mut fields = Fields::Only(Vec::new());
            for path in &paths {
                fields.add(&Fields::at(path));
            }
            fields
        })
    }

    proptest! {
        #![proptest_config(seeded())]

        /// The cache keeps the union of all needs, and a policy must not be able to tell.
        #[test]
        fn cutting_from_a_wider_cut_gives_the_same(value in any_json(), ours in any_fields(), mut union in any_fields()) {
            union.add(&ours);
            let (whole, cached) = (value.to_string(), union.project(&value.to_string()).unwrap());
            prop_assert!(union.covers(&ours));
            prop_assert!(serde_json::from_str::<Value>(&cached).is_ok());
            prop_assert_eq!(ours.project(&cached), ours.project(&whole));
        }
    }

    #[test]
    fn a_path_enters_each_item_and_leaves_no_empty_parent() {
        let fields = Fields::parse(["spec.containers[].image", "status.phase"]).unwrap();
        let pod =
            json!({"spec": {"containers": [{"image": "a", "name": "b"}, {"name": "c"}]}, "status": {"podIP": "d"}});
        assert_eq!(fields.project(&pod.to_string()).unwrap(), r#"{"spec":{"containers":[{"image":"a"},{}]}}"#);
    }
}
