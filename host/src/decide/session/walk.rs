//! Walks along owner references, made of plain reads.
//!
//! A walk goes a generation at a time and visits each object once, so it ends on any graph. A reference is followed
//! only if its UID, name and kind are all the owner's, as the garbage collector has it.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use super::reader::CallReader;
use crate::model::{FieldPath, Follow, Key, Kind, Object, QueryText, SearchError, Walk, once_for_siblings};
use crate::scheduler::give_way;

static OWNERS: LazyLock<FieldPath> = LazyLock::new(|| FieldPath::metadata("ownerReferences"));

/// Every object of `kind` above the start, in key order.
pub(super) fn above(reader: &mut CallReader<'_>, kind: &Kind, start: &Walk) -> Result<Vec<Object>, SearchError> {
    let (_, object) = &start.object;
    let mut seen = HashSet::from([object.uid().to_owned()]);
    let (mut found, mut dependents) = (Vec::new(), vec![object.clone()]);
    while let Some(dependent) = dependents.pop() {
        let namespace = dependent.key().namespace();
        for reference in start.follow.references_of(&dependent) {
            let near = reader.sources.iter().filter(|source| source.covers_namespace(namespace));
            let mut kinds = [kind].into_iter().chain(near.map(|source| &source.kind));
            let Some(link) = kinds.find(|link| link.is_named_by(&reference.api_version, &reference.kind)) else {
                continue;
            };
            reader.require_needed(link, &OWNERS)?;
            if let Some(owner) = reader.get(link, &Key::new(namespace, &reference.name))?
                && reference.is_to(link, &owner)
                && seen.insert(owner.uid().to_owned())
            {
                if link == kind {
                    found.push(owner.clone());
                }
                dependents.push(owner);
            }
        }
    }
    found.sort_by(|a, b| a.key().cmp(b.key()));
    Ok(found)
}

/// Every object of `kind` below the start, in key order.
pub(super) fn below(reader: &mut CallReader<'_>, kind: &Kind, start: &Walk) -> Result<Vec<Object>, SearchError> {
    let (start_kind, object) = &start.object;
    let scope = QueryText { namespace: object.key().namespace().map(str::to_owned), ..QueryText::default() };
    reader.permit(kind, reader.scoped(kind, scope).namespace.as_deref(), true)?;

    // One version of each kind, or an object would be met once in each.
    let mut links = vec![kind];
    for source in reader.sources.iter().filter(|source| source.cache) {
        if !links.iter().any(|link| link.is_named_by(&source.kind.api_version, &source.kind.kind)) {
            links.push(&source.kind);
        }
    }
    let mut seen: Vec<HashSet<Key>> = vec![HashSet::new(); links.len()];
    let (mut found, mut generation) = (Vec::new(), vec![(start_kind, vec![object.clone()])]);
    while !generation.is_empty() {
        let mut next = Vec::new();
        for (link, seen) in links.iter().zip(&mut seen) {
            let mut objects = Vec::new();
            for (owner_kind, owners) in &generation {
                objects.extend(dependents(reader, link, owner_kind, owners, start.follow)?);
            }
            seen.reserve(objects.len());
            objects.retain(|dependent| dependent.uid() != object.uid() && seen.insert(dependent.key().clone()));
            if *link == kind {
                found.extend_from_slice(&objects);
            }
            if !objects.is_empty() {
                next.push((*link, objects));
            }
        }
        generation = next;
    }
    found.sort_by(|a, b| a.key().cmp(b.key()));
    Ok(found)
}

/// Up to this many owners of one kind are asked about one by one, which reads and depends on nothing else. For more,
/// one read takes all that any owner of that kind has in the namespace. Pods own little, so for them that is cheap.
fn most_asked_singly(kind: &Kind) -> usize {
    if *kind == Kind::pod() { 8 } else { 1_000 }
}

/// The objects of `kind` that name one of `owners`.
fn dependents(
    reader: &mut CallReader<'_>,
    kind: &Kind,
    owner_kind: &Kind,
    owners: &[Object],
    follow: Follow,
) -> Result<Vec<Object>, SearchError> {
    let mut found = Vec::new();
    if owners.len() <= most_asked_singly(owner_kind) {
        for owner in owners {
            let query = QueryText { owner_uid: Some(owner.uid().to_owned()), ..QueryText::default() };
            let mut objects = find_near(reader, kind, owner.key().namespace(), query)?;
            objects.retain(once_for_siblings(|object| {
                give_way();
                follow.references_of(object).any(|reference| reference.is_to(owner_kind, owner))
            }));
            found.extend(objects);
        }
        return Ok(found);
    }
    let namespace =
        owners[0].key().namespace().filter(|ours| owners.iter().all(|it| it.key().namespace() == Some(ours)));
    let query = QueryText { owner_kind: Some(owner_kind.kind.to_string()), ..QueryText::default() };
    found = find_near(reader, kind, namespace, query)?;
    if !found.is_empty() {
        let by_uid: HashMap<&str, &Object> = owners.iter().map(|owner| (owner.uid(), owner)).collect();
        found.retain(|object| {
            give_way();
            follow.references_of(object).any(|reference| {
                by_uid
                    .get(&*reference.uid)
                    .is_some_and(|owner| reference.is_to(owner_kind, owner) && is_near(owner, object))
            })
        });
    }
    Ok(found)
}

/// A reference cannot cross from one namespace to another.
fn is_near(owner: &Object, dependent: &Object) -> bool {
    owner.key().namespace().zip(dependent.key().namespace()).is_none_or(|(ours, theirs)| ours == theirs)
}

/// Nothing where the manifest does not cache the kind in that namespace: it is no link there.
fn find_near(
    reader: &mut CallReader<'_>,
    kind: &Kind,
    namespace: Option<&str>,
    query: QueryText,
) -> Result<Vec<Object>, SearchError> {
    if !reader.sources.iter().any(|source| source.kind == *kind && source.cache && source.covers_namespace(namespace)) {
        return Ok(Vec::new());
    }
    reader.require_needed(kind, &OWNERS)?;
    reader.find(kind, QueryText { namespace: namespace.map(str::to_owned), ..query })
}
