//! Goes through a store without holding up its watch.
//!
//! The lock is held only to copy a few pointers at a time, and all that a policy chose runs outside it. The store
//! changes meanwhile, so the scan ends by undoing, in its result, every edit since it began. The result is therefore
//! the store as of one moment: it never lacks an object that only moved, and never shows half of a list.

use std::collections::BTreeMap;

use parking_lot::RwLock;

use super::index::{Entries, refile};
use super::shape::Shape;
use super::store::{Span, Store};
use super::trail::{Edit, Trail};
use crate::model::Object;
use crate::scheduler::give_way;

/// How many objects are copied under one lock.
const CHUNK: usize = 128;

/// The objects that are `wanted`, in key order, and the edits since. All of them must be within the span.
/// It gives way between chunks, and a test that takes long must do so itself.
pub(super) fn scan(
    store: &RwLock<Store>,
    span: &Span<'_>,
    mut wanted: impl FnMut(&Object) -> bool,
) -> (Vec<Object>, Trail) {
    let (mut chunk, since) = {
        let store = store.read();
        (store.stretch(span, None, CHUNK), store.trail())
    };
    let mut found = Vec::new();
    loop {
        let last = chunk.get(CHUNK - 1).map(|object| object.key().clone());
        found.extend(chunk.into_iter().filter(&mut wanted));
        give_way();
        let Some(last) = last else { break };
        chunk = store.read().stretch(span, Some(last), CHUNK);
    }

    let mut at_first = BTreeMap::new();
    for Edit { key, before, .. } in since.clone() {
        at_first.entry(key).or_insert(before);
    }
    if !at_first.is_empty() {
        found.retain(|object| !at_first.contains_key(object.key()));
        found.extend(at_first.into_values().flatten().filter(wanted));
        found.sort_by(|a, b| a.key().cmp(b.key()));
    }
    (found, since)
}

/// Fills an index. Only the last few edits are worked in under the lock.
pub(super) fn build_index(store: &RwLock<Store>, shape: &Shape) {
    let (objects, mut since) = scan(store, &Span::Keys(None), |_| true);
    let mut entries = Vec::new();
    for object in objects {
        give_way();
        entries.extend(shape.terms(&object).into_iter().map(|term| (term, object.key().clone())));
    }
    let mut entries = Entries::from_iter(entries);
    let mut catch_up = |entries: &mut Entries| {
        for Edit { key, before, after } in &mut since {
            refile(entries, shape, &key, before.as_ref(), after.as_ref());
        }
    };
    catch_up(&mut entries);
    let mut store = store.write();
    catch_up(&mut entries);
    store.indexes.fill(shape, entries);
}
