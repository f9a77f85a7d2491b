//! Finds each kind's resource at run time, and keeps looking for those that are not installed.
//!
//! Each kind in use has a task that publishes what the server last said of it. A served kind is looked up again only
//! when something suggests that its CRD has changed, and any other is polled.
//! kube's `Discovery` asks for every group and fails if one does, so one broken aggregated API would stop them all.

mod look_up;
mod resource;
mod search;

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use self::resource::Discovered;
pub use self::resource::{DiscoveryError, ServedResource};
use self::search::{Notes, Search};
use super::api::Api;
use crate::cache::Informer;
use crate::model::{Kind, KindInfo};

pub struct Discovery {
    api: Api,
    changed: Arc<Notify>,
    kinds: RwLock<HashMap<Kind, FollowedKind>>,
}

struct FollowedKind {
    latest: watch::Receiver<Discovered>,
    notes: Arc<Mutex<Notes>>,
    invalidated: Arc<Notify>,
    _search: AbortOnDropHandle<()>,
}

impl Discovery {
    /// `changed` is told of every new answer.
    pub fn new(api: Api, changed: Arc<Notify>) -> Arc<Self> {
        Arc::new(Self { api, changed, kinds: RwLock::default() })
    }

    /// What is known of the kind, now and later. Asking starts the search.
    pub fn follow(&self, kind: &Kind) -> watch::Receiver<Discovered> {
        let mut kinds = self.kinds.write();
        let followed = kinds.entry(kind.clone()).or_insert_with(|| {
            let (sender, latest) = watch::channel(Err(DiscoveryError::Pending(kind.clone())));
            let search = Search {
                api: self.api.clone(),
                kind: kind.clone(),
                latest: sender,
                notes: Arc::default(),
                invalidated: Arc::default(),
                changed: self.changed.clone(),
            };
            let (notes, invalidated) = (search.notes.clone(), search.invalidated.clone());
            FollowedKind { latest, notes, invalidated, _search: AbortOnDropHandle::new(tokio::spawn(search.run())) }
        });
        followed.latest.clone()
    }

    /// Follows the informer's kind, which does not count as uninstalled while the informer holds objects.
    pub(super) fn follow_for(&self, informer: &Arc<Informer>) -> watch::Receiver<Discovered> {
        let latest = self.follow(&informer.scope.kind);
        self.with_notes(&informer.scope.kind, |notes| {
            notes.caches.retain(|cache| cache.strong_count() > 0);
            notes.caches.push(Arc::downgrade(informer));
        });
        latest
    }

    pub fn retain(&self, wanted: impl Fn(&Kind) -> bool) {
        self.kinds.write().retain(|kind, _| wanted(kind));
    }

    /// Has the kind looked up again, since its CRD may have changed.
    pub(super) fn invalidate(&self, kind: &Kind) {
        if let Some(followed) = self.kinds.read().get(kind) {
            followed.invalidated.notify_one();
        }
    }

    /// A live read has found an object of the kind.
    pub(super) fn note_found(&self, kind: &Kind) {
        self.with_notes(kind, |notes| notes.was_found = true);
    }

    /// Why a kind that has a `resource` is no longer served, and yet cannot count as empty.
    pub fn doubt(&self, kind: &Kind) -> Option<DiscoveryError> {
        self.with_notes(kind, |notes| notes.doubt.clone())?
    }

    /// Whether the last look-up of the kind did not reach a working API server.
    pub(super) fn is_down(&self, kind: &Kind) -> bool {
        self.with_notes(kind, |notes| notes.is_down) == Some(true)
    }

    fn with_notes<T>(&self, kind: &Kind, visit: impl FnOnce(&mut Notes) -> T) -> Option<T> {
        self.kinds.read().get(kind).map(|followed| visit(&mut followed.notes.lock()))
    }

    pub fn resource(&self, kind: &Kind) -> Discovered {
        match self.kinds.read().get(kind) {
            Some(followed) => followed.latest.borrow().clone(),
            None => Err(DiscoveryError::Unused(kind.clone())),
        }
    }

    /// A kind that is not served has no objects to address, so any answer does for it.
    pub fn kind_info(&self, kind: &Kind) -> KindInfo {
        let kinds = self.kinds.read();
        let served = kinds.get(kind).and_then(|followed| Some(followed.latest.borrow().as_ref().ok()?.kind_info));
        served.unwrap_or_default()
    }
}
