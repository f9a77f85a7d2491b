//! One shared watch's store, and the controllers that listen to it.
//!
//! The store changes first, and then each handler hears of the change, in order and exactly once. So a handler that
//! starts from the objects that `subscribe` returns and applies what it hears has the store's content.

use std::fmt;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

use super::Store;
use super::shape::Shape;
use crate::model::{Change, FieldSelector, Key, Kind, Object, Query, Selector};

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

/// Called in order, after the store has changed. It must be quick: the watch waits.
pub trait EventHandler: Send + Sync {
    fn changed(&self, change: &Change);
    /// A list has replaced the store, after `changed` for each difference. States in between were skipped.
    fn relisted(&self) {}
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

    pub fn store(&self) -> RwLockReadGuard<'_, Store> {
        self.store.read()
    }

    /// Calls `read` with the store and the objects in it that match, both of one moment.
    pub fn find<T>(&self, query: &Query, read: impl FnOnce(&Store, Vec<Object>) -> T) -> T {
        let (shape, term) = Shape::of(query);
        if self.store().lacks_index(&shape) {
            self.store.write().add_index(&shape);
        }
        let store = self.store();
        read(&store, store.find(query, &shape, term))
    }

    /// A watch's `ADDED` or `MODIFIED`. A state no newer than the cached one is ignored.
    pub fn put(&self, object: Object) {
        self.publish(|store| match store.put_if_newer(&object) {
            Some(before) => Change::between(before, Some(object)),
            None => Change::between(None, None),
        });
    }

    /// A watch's `DELETED`.
    pub fn remove(&self, last: &Object) {
        self.publish(|store| {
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
        self.publish(|store| store.replace(listed, version));
        for listener in self.listeners.lock().iter() {
            listener.relisted();
        }
    }

    fn publish<C: IntoIterator<Item = Change>>(&self, update: impl FnOnce(&mut Store) -> C) {
        let listeners = self.listeners.lock();
        let changes = update(&mut self.store.write());
        for change in changes {
            for listener in listeners.iter() {
                listener.changed(&change);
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
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};
    use serde_json::json;

    use super::*;
    use crate::model::QueryText;

    /// Rebuilds the store from nothing but what it hears.
    #[derive(Default)]
    struct Mirror(Mutex<BTreeMap<Key, Object>>);

    impl EventHandler for Mirror {
        fn changed(&self, change: &Change) {
            let (mut objects, key) = (self.0.lock(), change.object().key().clone());
            assert_eq!(objects.remove(&key).as_ref().map(Object::content), change.before().map(Object::content));
            objects.extend(change.after().map(|after| (key, after.clone())));
        }
    }

    fn informer() -> Arc<Informer> {
        let (labels, field_selector) = Default::default();
        Informer::new(Scope { kind: Kind::pod(), namespace: None, labels, field_selector })
    }

    fn pod(name: usize, version: u64, random: &mut StdRng) -> Object {
        let mut pick = || ["a", "b"][random.random_range(0..2)];
        let metadata = json!({
            "namespace": (["a", "b"][name % 2]), "name": name.to_string(), "uid": format!("{name}{}", pick()),
            "resourceVersion": version.to_string(), "labels": {pick(): pick()},
            "ownerReferences": [{"uid": pick(), "kind": pick()}, {"uid": pick()}],
        });
        Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata})).unwrap()
    }

    #[test]
    fn indexes_and_listeners_agree_with_the_store_after_any_history() {
        let (informer, mirror, mut random) = (informer(), Arc::new(Mirror::default()), StdRng::seed_from_u64(1));
        let _subscription = informer.subscribe(mirror.clone());
        for version in 1..2000 {
            let object = pod(random.random_range(0..12), version, &mut random);
            match random.random_range(0..10) {
                0 => informer
                    .replace((version as usize % 8..10).map(|name| pod(name, version, &mut random)).collect(), version),
                1..4 => informer.remove(&object),
                _ => informer.put(object),
            }
            let mut maybe = |text: &str| random.random_bool(0.5).then(|| text.to_owned());
            let text = QueryText {
                namespace: maybe("a"),
                labels: maybe("a=b"),
                owner_uid: maybe("b"),
                owner_kind: maybe("a"),
                name_prefix: maybe("1"),
                numbered: maybe("").is_some(),
                fields: Vec::new(),
            };
            let (query, heard) = (Query::parse(&text).unwrap(), mirror.0.lock());
            let wanted: Vec<_> = heard.values().filter(|object| query.matches(object)).map(Object::content).collect();
            assert_eq!(informer.find(&query, |_, found| found).iter().map(Object::content).collect::<Vec<_>>(), wanted);
            assert_eq!(informer.store().bytes(), heard.values().map(|object| object.content().len()).sum::<usize>());
        }
    }

    #[test]
    fn an_older_state_neither_replaces_nor_removes_a_newer() {
        let (informer, mut random) = (informer(), StdRng::seed_from_u64(1));
        informer.put(pod(0, 7, &mut random));
        informer.put(pod(0, 6, &mut random));
        informer.remove(&pod(0, 5, &mut random));
        assert_eq!(informer.store().objects().map(Object::version).collect::<Vec<_>>(), [7]);
    }
}
