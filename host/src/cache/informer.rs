//! One shared watch's store, and the controllers that listen to it.
//!
//! The store changes first, and then each handler hears of the change, in order and exactly once. So a handler that
//! starts from the objects that `subscribe` returns and applies what it hears has the store's content.

use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::index::IndexUser;
use super::scan::{build_index, scan};
use super::shape::Shape;
use super::store::{Installation, Span, Store};
use crate::model::{Change, FieldSelector, Key, Kind, Object, Query, Selector};
use crate::scheduler::{give_way, pause};

/// How often a search pauses for an index that another is building, before it does without.
const MOST_PAUSES: usize = 25;

/// What the API server is asked for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Scope {
    pub kind: Kind,
    pub namespace: Option<String>,
    pub labels: Selector,
    pub field_selector: FieldSelector,
}

impl Scope {
    pub fn covers(&self, key: &Key) -> bool {
        self.namespace.is_none() || self.namespace.as_deref() == key.namespace()
    }

    pub fn matches(&self, object: &Object) -> bool {
        self.covers(object.key()) && self.labels.matches(object) && self.field_selector.matches(object.content())
    }
}

/// All but the kind; empty where nothing narrows it.
impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let namespace = self.namespace.iter().map(|namespace| format!("namespace {namespace}"));
        let parts = namespace.chain([self.labels.to_string(), self.field_selector.to_string()]);
        f.write_str(&parts.filter(|part| !part.is_empty()).collect::<Vec<_>>().join("; "))
    }
}

/// How an informer learnt of a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Watch,
    /// As the difference between two lists, which hides the states in between.
    List,
}

/// Called in order, after the store has changed. It must be quick: the watch waits.
pub trait EventHandler: Send + Sync {
    fn changed(&self, change: &Change, origin: Origin);
    /// A list has replaced the store, after `changed` for each difference. States in between were skipped.
    fn relisted(&self) {}
    /// The store's outage is over, or its kind is installed again, so what failed for it may now succeed.
    fn recovered(&self) {}
}

pub struct Informer {
    pub scope: Scope,
    store: RwLock<Store>,
    /// Held from a change of the store until all have heard of it, so that a snapshot taken under it is exact.
    listeners: Mutex<Vec<Arc<dyn EventHandler>>>,
}

impl Informer {
    pub fn new(scope: Scope) -> Arc<Self> {
        Arc::new(Self { scope, store: RwLock::default(), listeners: Mutex::default() })
    }

    /// The watch waits while this is held. To go through many objects, use `find` or `select`.
    pub fn store(&self) -> RwLockReadGuard<'_, Store> {
        self.store.read()
    }

    /// The objects that matched at one moment, in key order. It holds up no watch, however long it takes.
    pub fn find(&self, query: &Query, user: IndexUser) -> Vec<Object> {
        let (shape, term) = Shape::of(query);
        // Most of a walk's searches find nothing.
        if self.store().indexes.lacks(&shape, term, user) {
            return Vec::new();
        }
        let span = if shape.is_selective() && self.provide_index(&shape, user) {
            Span::Term(&shape, term, user)
        } else {
            Span::Keys(query.key_range())
        };
        scan(&self.store, &span, query.matcher(give_way)).0
    }

    /// The same for any test.
    pub fn select(&self, wanted: impl Fn(&Object) -> bool) -> Vec<Object> {
        let wanted = |object: &Object| {
            give_way();
            wanted(object)
        };
        scan(&self.store, &Span::Keys(None), wanted).0
    }

    /// Returns whether the user holds such an index, ready for use.
    fn provide_index(&self, shape: &Shape, user: IndexUser) -> bool {
        let is_ready = || self.store().indexes.entries(shape, user).is_some();
        if is_ready() {
            return true;
        }
        let is_admitted = self.store().indexes.admits(shape, user);
        if is_admitted && self.store.write().indexes.join(shape, user) {
            build_index(&self.store, shape);
        }
        // At a start every worker asks at once. Each would go through all objects, and slow the one that builds it.
        for _ in 0..MOST_PAUSES {
            let is_being_built = self.store().indexes.is_being_built(shape);
            if !is_being_built || !pause() {
                break;
            }
        }
        is_ready()
    }

    /// Frees the indexes that only this user asked for. None of its searches may still run.
    pub fn release_indexes(&self, user: IndexUser) {
        let unused = self.store.write().indexes.leave(user);
        drop(unused);
    }

    /// A watch's `ADDED` or `MODIFIED`. A state no newer than the cached one is ignored.
    pub fn put(&self, object: Object) {
        self.publish(Origin::Watch, |store| match store.put_if_newer(&object) {
            Some(before) => Change::between(before, Some(object)),
            None => Change::between(None, None),
        });
    }

    /// A watch's `DELETED`.
    pub fn remove(&self, last: &Object) {
        self.publish(Origin::Watch, |store| {
            let stale = |cached: &Object| cached.version() > last.version() && last.version() != 0;
            let is_cached = store.get(last.key()).is_some_and(|cached| !stale(cached));
            store.advance(last.version());
            Change::between(if is_cached { store.set(last.key(), None) } else { None }, None)
        });
    }

    /// A watch's `BOOKMARK`.
    pub fn advance(&self, version: u64) {
        self.store.write().advance(version);
    }

    /// A complete list. No reader sees part of it.
    pub fn replace(&self, listed: Vec<Object>, version: u64) {
        self.replace_recut(listed, version, |_| true);
    }

    /// A list that may keep other fields than the last. Other text under one version is a change if `is_revised`.
    pub fn replace_recut(&self, listed: Vec<Object>, version: u64, is_revised: impl Fn(&Key) -> bool) {
        let mut has_recovered = false;
        self.publish(Origin::List, |store| {
            let was_absent = std::mem::take(&mut store.installation) != Installation::Present;
            has_recovered = store.outage.take().is_some() || was_absent;
            store.replace(listed, version, is_revised)
        });
        self.publish_list(has_recovered);
    }

    /// The cluster is proven not to have the kind. No watch will bring the end of what a controller wrote last, so
    /// the store counts as past every write until `reinstall`.
    pub fn uninstall(&self) {
        let mut had_outage = false;
        self.publish(Origin::List, |store| {
            had_outage = store.outage.take().is_some();
            store.uninstall()
        });
        self.publish_list(had_outage);
    }

    /// The kind is served, so writes may be ahead of the store again.
    pub fn reinstall(&self) {
        let installation = &mut self.store.write().installation;
        if *installation == Installation::Absent {
            *installation = Installation::Returning;
        }
    }

    fn publish_list(&self, has_recovered: bool) {
        for listener in self.listeners.lock().iter() {
            listener.relisted();
            if has_recovered {
                listener.recovered();
            }
        }
        self.store.write().went_back = false;
    }

    /// Has reads fail with this cause, until the next list or `end_outage`.
    pub fn begin_outage(&self, cause: String) {
        self.store.write().outage = Some(cause);
    }

    pub fn end_outage(&self) {
        let had_outage = self.store.write().outage.take().is_some();
        for listener in self.listeners.lock().iter().filter(|_| had_outage) {
            listener.recovered();
        }
    }

    fn publish<C: IntoIterator<Item = Change>>(&self, origin: Origin, update: impl FnOnce(&mut Store) -> C) {
        let listeners = self.listeners.lock();
        let changes = update(&mut self.store.write());
        for change in changes {
            for listener in listeners.iter() {
                listener.changed(&change, origin);
            }
        }
    }

    /// The listener hears of every change after the returned objects.
    pub fn subscribe(self: &Arc<Self>, listener: Arc<dyn EventHandler>) -> (Subscription, Vec<Object>) {
        let mut listeners = self.listeners.lock();
        listeners.push(listener.clone());
        (Subscription { informer: self.clone(), listener }, self.store().objects().cloned().collect())
    }
}

/// Ends when dropped.
pub struct Subscription {
    informer: Arc<Informer>,
    listener: Arc<dyn EventHandler>,
}

impl Subscription {
    /// Returns the objects as the listener last heard of them.
    pub fn end(self) -> Vec<Object> {
        let mut listeners = self.informer.listeners.lock();
        listeners.retain(|listener| !Arc::ptr_eq(listener, &self.listener));
        self.informer.store().objects().cloned().collect()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.informer.listeners.lock().retain(|listener| !Arc::ptr_eq(listener, &self.listener));
    }
}

#[cfg(test)]
mod tests;
