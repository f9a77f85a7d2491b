//! A reflector with an index by owner, which kube's `Store` lacks: without one, each reconcile would scan every Pod.

use std::collections::HashMap;
use std::sync::{Arc, RwLock};

use futures::StreamExt;
use kube::runtime::WatchStreamExt;
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher::{self, Event};
use kube::{Api, Client, ResourceExt};

use crate::Watched;

#[derive(Clone)]
pub struct Cache<K: Watched> {
    pub store: Store<K>,
    /// Names by their owner's UID. It may name too many, so a look-up checks each.
    children: Arc<RwLock<HashMap<String, Vec<Box<str>>>>>,
}

impl<K: Watched> Cache<K> {
    /// `changed` hears of an object's states before and after, once the store has the new one.
    pub fn watch(client: &Client, changed: impl Fn(Option<&K>, Option<&K>) + Send + 'static) -> Self {
        let (store, mut writer) = reflector::store();
        let cache = Self { store, children: Arc::default() };
        let mut events = watcher::watcher(Api::<K>::all(client.clone()), watcher::Config::default())
            .default_backoff()
            .modify(|object| object.meta_mut().managed_fields = None)
            .boxed();
        let this = cache.clone();
        tokio::spawn(async move {
            while let Some(event) = events.next().await {
                let Ok(event) = event.inspect_err(|error| eprintln!("watch failed: {error}")) else { continue };
                match &event {
                    Event::Apply(object) => {
                        let before = this.store.get(&ObjectRef::from_obj(object));
                        writer.apply_watcher_event(&event);
                        if before.as_ref().is_none_or(|before| before.owner_references() != object.owner_references()) {
                            this.index(object);
                        }
                        changed(before.as_deref(), Some(object));
                    }
                    Event::Delete(object) => {
                        writer.apply_watcher_event(&event);
                        this.unindex(object);
                        changed(Some(object), None);
                    }
                    Event::InitApply(object) => {
                        writer.apply_watcher_event(&event);
                        this.index(object);
                    }
                    Event::Init => writer.apply_watcher_event(&event),
                    Event::InitDone => {
                        let earlier = this.store.state();
                        writer.apply_watcher_event(&event);
                        this.report_list(earlier, &changed);
                    }
                }
            }
        });
        cache
    }

    fn report_list(&self, earlier: Vec<Arc<K>>, changed: &impl Fn(Option<&K>, Option<&K>)) {
        let mut earlier: HashMap<_, _> = earlier.into_iter().map(|old| (ObjectRef::from_obj(&*old), old)).collect();
        for object in self.store.state() {
            let before = if earlier.is_empty() { None } else { earlier.remove(&ObjectRef::from_obj(&*object)) };
            changed(before.as_deref(), Some(&object));
        }
        for vanished in earlier.values() {
            self.unindex(vanished);
            changed(Some(vanished), None);
        }
    }

    fn index(&self, object: &K) {
        let (mut children, name) = (self.children.write().unwrap(), object.name_any().into_boxed_str());
        for owner in object.owner_references() {
            let names = children.entry(owner.uid.clone()).or_default();
            if !names.contains(&name) {
                names.push(name.clone());
            }
        }
    }

    fn unindex(&self, object: &K) {
        let (mut children, name) = (self.children.write().unwrap(), object.name_any());
        for owner in object.owner_references() {
            if let Some(names) = children.get_mut(&owner.uid) {
                names.retain(|other| **other != name);
                if names.is_empty() {
                    children.remove(&owner.uid);
                }
            }
        }
    }

    pub fn owned_by(&self, owner: &impl Watched) -> Vec<Arc<K>> {
        let (Some(uid), Some(namespace)) = (&owner.meta().uid, &owner.meta().namespace) else { return Vec::new() };
        let children = self.children.read().unwrap();
        let named = children.get(uid).into_iter().flatten();
        let objects = named.filter_map(|name| self.store.get(&ObjectRef::new(name).within(namespace)));
        objects.filter(|object| object.owner_references().iter().any(|owner| owner.uid == *uid)).collect()
    }

    pub fn owner_of(&self, child: &impl Watched) -> Option<Arc<K>> {
        self.store.get(&owners(child).next()?)
    }
}

/// Those of the object's owners that are a `K`.
pub fn owners<K: Watched>(child: &impl Watched) -> impl Iterator<Item = ObjectRef<K>> {
    let namespace = child.meta().namespace.as_deref();
    child.owner_references().iter().filter_map(move |owner| ObjectRef::from_owner_ref(namespace, owner, ()))
}
