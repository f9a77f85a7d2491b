//! Walks along owner references, made of plain reads.
//!
//! A walk goes a generation at a time and visits each object once, so it ends on any graph. A reference is followed
//! only if its UID, name and kind are all the owner's, as the garbage collector has it.

use std::cell::LazyCell;
use std::sync::LazyLock;

use foldhash::{HashMap, HashSet, HashSetExt};

use super::reader::CallReader;
use crate::model::{FieldPath, Follow, Key, Kind, Object, QueryText, SearchError, Walk, once_for_siblings};
use crate::scheduler::give_way;

static OWNERS: LazyLock<FieldPath> = LazyLock::new(|| FieldPath::metadata("ownerReferences"));

/// Every object of `kind` above the start, in key order.
pub(super) fn above(reader: &mut CallReader<'_>, kind: &Kind, start: &Walk) -> Result<Vec<Object>, SearchError> {
    let (_, object) = &start.object;
    let mut seen = HashSet::from_iter([object.uid().to_owned()]);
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
    let mut descent = Descent { reader, links: &links, follow: start.follow, near: None };
    let (mut found, mut generation) = (Vec::new(), vec![(start_kind, vec![object.clone()])]);
    while !generation.is_empty() {
        let mut children = vec![Vec::new(); links.len()];
        for (owner_kind, owners) in generation.drain(..) {
            descent.add_dependents(owner_kind, &owners, &mut children)?;
        }
        for ((link, seen), mut objects) in links.iter().zip(&mut seen).zip(children) {
            seen.reserve(objects.len());
            objects.retain(|dependent| dependent.uid() != object.uid() && seen.insert(dependent.key().clone()));
            if *link == kind {
                found.extend_from_slice(&objects);
            }
            if !objects.is_empty() {
                generation.push((*link, objects));
            }
        }
    }
    found.sort_by(|a, b| a.key().cmp(b.key()));
    Ok(found)
}

/// Up to this many owners of one kind are asked about one by one, which reads and depends on nothing else. For more,
/// one read takes all that any owner of that kind has in the namespace. Pods own little, so for them that is cheap.
fn most_asked_singly(kind: &Kind) -> usize {
    if *kind == Kind::pod() { 8 } else { 1_000 }
}

/// Asks every link at once about an owner, so that the key depends on the owner once and not for each kind.
struct Descent<'a, 'r> {
    reader: &'a mut CallReader<'r>,
    links: &'a [&'a Kind],
    follow: Follow,
    /// For the namespace that was last asked about.
    near: Option<Near<'a>>,
}

/// The links that the manifest caches in a namespace. Any other kind is no link there.
struct Near<'a> {
    namespace: Option<String>,
    /// Those whose objects have no namespace, and those that are asked within it.
    groups: [Vec<&'a Kind>; 2],
}

impl<'a> Descent<'a, '_> {
    /// Adds the objects that name one of `owners`, each to the list of its link.
    fn add_dependents(&mut self, kind: &Kind, owners: &[Object], found: &mut [Vec<Object>]) -> Result<(), SearchError> {
        let follow = self.follow;
        if owners.len() <= most_asked_singly(kind) {
            for owner in owners {
                let query = QueryText { owner_uid: Some(owner.uid().to_owned()), ..QueryText::default() };
                let names_owner = once_for_siblings(|object| {
                    give_way();
                    follow.references_of(object).any(|reference| reference.is_to(kind, owner))
                });
                self.add_found(owner.key().namespace(), query, names_owner, found)?;
            }
            return Ok(());
        }
        let namespace =
            owners[0].key().namespace().filter(|ours| owners.iter().all(|it| it.key().namespace() == Some(ours)));
        let query = QueryText { owner_kind: Some(kind.kind.to_string()), ..QueryText::default() };
        let by_uid = LazyCell::new(|| HashMap::from_iter(owners.iter().map(|owner| (owner.uid(), owner))));
        let names_an_owner = |object: &Object| {
            give_way();
            follow.references_of(object).any(|reference| {
                by_uid.get(&*reference.uid).is_some_and(|owner| reference.is_to(kind, owner) && is_near(owner, object))
            })
        };
        self.add_found(namespace, query, names_an_owner, found)
    }

    fn add_found(
        &mut self,
        namespace: Option<&str>,
        query: QueryText,
        mut is_wanted: impl FnMut(&Object) -> bool,
        found: &mut [Vec<Object>],
    ) -> Result<(), SearchError> {
        let near = match self.near.take().filter(|near| near.namespace.as_deref() == namespace) {
            Some(near) => near,
            None => self.links_in(namespace)?,
        };
        let Near { namespace, groups } = self.near.insert(near);
        for (kinds, namespace) in groups.iter().zip([&None, &*namespace]).filter(|(kinds, _)| !kinds.is_empty()) {
            let answers = self.reader.find_each(kinds, QueryText { namespace: namespace.clone(), ..query.clone() })?;
            for (kind, objects) in kinds.iter().zip(answers).filter(|(_, objects)| !objects.is_empty()) {
                let link = self.links.iter().position(|link| link == kind).expect("each group is of links");
                found[link].extend(objects.into_iter().filter(&mut is_wanted));
            }
        }
        Ok(())
    }

    fn links_in(&self, namespace: Option<&str>) -> Result<Near<'a>, SearchError> {
        let mut groups = [Vec::new(), Vec::new()];
        for link in self.links {
            let mut sources = self.reader.sources.iter();
            if sources.any(|source| source.kind == **link && source.cache && source.covers_namespace(namespace)) {
                self.reader.require_needed(link, &OWNERS)?;
                groups[usize::from(namespace.is_some() && self.reader.is_namespaced(link))].push(*link);
            }
        }
        Ok(Near { namespace: namespace.map(str::to_owned), groups })
    }
}

/// A reference cannot cross from one namespace to another.
fn is_near(owner: &Object, dependent: &Object) -> bool {
    owner.key().namespace().zip(dependent.key().namespace()).is_none_or(|(ours, theirs)| ours == theirs)
}
