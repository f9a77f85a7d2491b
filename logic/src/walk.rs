//! Walks along owner references. They pass through the kinds that the policy may read, and check each UID.

use std::collections::BTreeSet;

use crate::Object;
use crate::owner::Follow;

/// No real chain is half as long.
const LONGEST_CHAIN: usize = 16;

/// The type of a reader's kinds.
pub type KindOf<R> = <<R as Reader>::Object as Object>::Kind;

/// Reads objects in the policy's name.
pub trait Reader {
    /// What it reads.
    type Object: Object;
    /// What ends a walk.
    type Error;

    /// One object. The namespace is ignored where the kind is cluster-scoped.
    fn get(&self, kind: &KindOf<Self>, namespace: Option<&str>, name: &str) -> Read<Self, Option<Self::Object>>;
    /// The objects in the owner's namespace that have its UID in any owner reference.
    fn find_naming(&self, kind: &KindOf<Self>, owner: &Self::Object) -> Read<Self, Vec<Self::Object>>;
    /// The kinds that the manifest lists, in its order, and whose bound [`allows`] the object's namespace.
    fn readable_beside(&self, object: &Self::Object) -> impl Iterator<Item = KindOf<Self>>;
    /// Whether the kind can be searched.
    fn is_cached(&self, kind: &KindOf<Self>) -> bool;
}

/// What comes of a reader's work.
pub type Read<R, T> = Result<T, <R as Reader>::Error>;

/// Whether a kind that is bound to these namespaces can be read beside an object. An empty list is no bound.
pub fn allows(bound: &[String], namespace: Option<&str>) -> bool {
    bound.is_empty() || namespace.is_none_or(|ours| bound.iter().any(|name| name == ours))
}

/// Every object of `kind` above this one, nearest first.
pub fn ancestors<R: Reader>(cx: &R, object: &R::Object, kind: &KindOf<R>, follow: Follow) -> Read<R, Vec<R::Object>> {
    walk(object, kind, &|dependent| {
        let mut owners = Vec::new();
        for reference in follow.references_of(dependent) {
            let mut kinds = [kind.clone()].into_iter().chain(cx.readable_beside(dependent));
            if let Some(kind) = kinds.find(|kind| reference.is_of(kind)) {
                let owner = cx.get(&kind, dependent.namespace(), reference.name)?;
                owners.extend(owner.filter(|owner| reference.is_to(owner)));
            }
        }
        Ok(owners)
    })
}

/// Every object of `kind` below `owner`, nearest first. It does not look below those.
pub fn descendants<R: Reader>(cx: &R, owner: &R::Object, kind: &KindOf<R>, follow: Follow) -> Read<R, Vec<R::Object>> {
    let is_link = |other: &KindOf<R>| other != kind && cx.is_cached(other);
    walk(owner, kind, &|above| {
        let mut below = Vec::new();
        if above.kind() != kind || above.uid() == owner.uid() {
            for kind in [kind.clone()].into_iter().chain(cx.readable_beside(above).filter(is_link)) {
                below.extend(dependents(cx, above, &kind, follow)?);
            }
        }
        Ok(below)
    })
}

/// The objects of `kind` just below `owner`.
pub fn dependents<R: Reader>(cx: &R, owner: &R::Object, kind: &KindOf<R>, follow: Follow) -> Read<R, Vec<R::Object>> {
    let mut found = cx.find_naming(kind, owner)?;
    found.retain(|object| follow.references_of(object).any(|reference| reference.is_to(owner)));
    Ok(found)
}

type Step<'a, O, E> = &'a dyn Fn(&O) -> Result<Vec<O>, E>;

/// The objects of `kind` that repeated steps reach, breadth first and each once.
fn walk<O: Object, E>(start: &O, kind: &O::Kind, step: Step<'_, O, E>) -> Result<Vec<O>, E> {
    let mut seen = BTreeSet::new();
    seen.insert(start.uid().to_owned());
    let (mut found, mut level) = (Vec::new(), step(start)?);
    for _ in 0..LONGEST_CHAIN {
        for object in std::mem::take(&mut level) {
            if seen.insert(object.uid().to_owned()) {
                level.extend(step(&object)?);
                found.extend((object.kind() == kind).then_some(object));
            }
        }
    }
    Ok(found)
}
