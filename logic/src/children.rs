//! Keeping an owner's children to a wanted set.
//!
//! Nothing is adopted, and nothing is deleted that the owner does not control.

use std::collections::BTreeSet;
use std::fmt;

use crate::Object;
use crate::owner::{Follow, is_controlled_by};
use crate::walk::{KindOf, Read, Reader, dependents};

/// A reconciler's reader.
pub trait Parent: Reader<Error: From<NameTaken>> {
    /// Whether the reconciled object has left the `for` selector.
    fn released(&self) -> Read<Self, bool>;
    /// The child as [`Owned`](crate::owner::Owned) describes it.
    fn own(&self, child: Self::Object, owner: &Self::Object) -> Read<Self, Self::Object>;
}

/// One action of the plan.
pub enum Change<O> {
    /// An apply with force.
    Apply(O),
    /// A deletion in the background.
    Delete(O),
}

/// A wanted name belongs to an object that the owner does not control.
#[derive(Debug)]
pub struct NameTaken {
    existing: String,
    owner: String,
}

impl fmt::Display for NameTaken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} exists and does not belong to {}", self.existing, self.owner)
    }
}

impl std::error::Error for NameTaken {}

/// Applies each of `wanted`, then deletes the owner's other children of `kinds`. An owner that is leaving gets nothing.
///
/// Each change goes to `plan` as it is found, so that a large set need not be held twice. After an error they are void.
pub fn converge<P: Parent>(
    cx: &P,
    owner: &P::Object,
    kinds: impl IntoIterator<Item = KindOf<P>>,
    wanted: impl IntoIterator<Item = P::Object>,
    mut plan: impl FnMut(Change<P::Object>),
) -> Read<P, ()> {
    if owner.is_leaving(|| cx.released())? {
        return Ok(());
    }
    let mut kept = BTreeSet::new();
    for child in wanted {
        let child = cx.own(child, owner)?;
        if let Some(existing) = cx.get(child.kind(), child.namespace(), child.name())? {
            if !is_controlled_by(&existing, owner) {
                return Err(NameTaken { existing: existing.to_string(), owner: owner.to_string() }.into());
            }
            kept.insert(existing.uid().to_owned());
        }
        plan(Change::Apply(child));
    }
    for kind in kinds {
        for child in dependents(cx, owner, &kind, Follow::Controller)? {
            if !child.is_terminating() && !kept.contains(child.uid()) {
                plan(Change::Delete(child));
            }
        }
    }
    Ok(())
}
