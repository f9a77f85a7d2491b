//! The watches of `Controller` resources, with the host's own identity.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::Instant;

use crate::cache::{EventHandler, Origin, Scope, Subscription};
use crate::cluster::{Api, Discovery, DiscoveryError, ServedResource, Watch};
use crate::manifest::API_VERSION;
use crate::model::{Change, Fields, Kind, Object};

pub(super) struct Reader {
    api: Api,
    pub kind: Kind,
    discovery: Arc<Discovery>,
    changed: Arc<Notify>,
    /// By namespace, or one for all. They start once the kind has been found.
    watches: BTreeMap<Option<String>, Option<(Watch, Subscription)>>,
}

struct Bell(Arc<Notify>);

impl EventHandler for Bell {
    fn changed(&self, _: &Change, _: Origin) {
        self.0.notify_one();
    }
}

impl Reader {
    /// No namespaces means all.
    pub fn new(api: Api, namespaces: &[String], changed: Arc<Notify>) -> Self {
        let scopes = namespaces.iter().cloned().map(Some).chain(namespaces.is_empty().then_some(None));
        let watches = scopes.map(|namespace| (namespace, None)).collect();
        let discovery = Discovery::new(api.clone(), changed.clone());
        Self { api, kind: Kind::new(API_VERSION, "Controller"), discovery, changed, watches }
    }

    pub fn resource(&self) -> Result<Arc<ServedResource>, DiscoveryError> {
        self.discovery.follow(&self.kind).borrow().clone()
    }

    pub fn start(&mut self) {
        if self.resource().is_err() {
            return;
        }
        for (namespace, slot) in self.watches.iter_mut().filter(|(_, slot)| slot.is_none()) {
            let (labels, field_selector) = Default::default();
            let scope = Scope { kind: self.kind.clone(), namespace: namespace.clone(), labels, field_selector };
            let (api, discovery) = (self.api.clone(), self.discovery.clone());
            let watch = Watch::start(api, discovery, scope, false, Fields::All, self.changed.clone());
            let (subscription, _) = watch.informer.subscribe(Arc::new(Bell(self.changed.clone())));
            *slot = Some((watch, subscription));
        }
    }

    fn started(&self) -> impl Iterator<Item = &Watch> {
        self.watches.values().flatten().map(|(watch, _)| watch)
    }

    /// Each with whether its watch holds all that the server had stored at `moment`.
    pub fn objects(&self, moment: Option<Instant>) -> Vec<(Object, bool)> {
        let mut objects = Vec::new();
        for watch in self.started() {
            // Asked first, so that it is true of the objects too.
            let is_current = moment.is_some_and(|moment| watch.catch_up(moment));
            objects.extend(watch.informer.store().objects().map(|object| (object.clone(), is_current)));
        }
        objects
    }

    /// The namespaces, or `None` for all, whose watch may lack something that the server had stored at `moment`.
    pub fn behind(&self, moment: Option<Instant>) -> Vec<Option<String>> {
        let is_current = |(watch, _): &(Watch, _)| moment.is_some_and(|moment| watch.catch_up(moment));
        let behind = self.watches.iter().filter(|(_, slot)| !slot.as_ref().is_some_and(is_current));
        behind.map(|(namespace, _)| namespace.clone()).collect()
    }

    /// Why this host cannot run any resource. Only the administrator can be the cause: the watch of one namespace, whose
    /// Role a tenant may delete, does not count.
    pub fn obstacle(&self) -> Option<String> {
        let everywhere = match self.watches.get(&None) {
            _ if self.started().next().is_none() => {
                return Some(self.resource().err().map_or("listing Controller resources".into(), |it| it.to_string()));
            }
            Some(Some((watch, _))) => watch.health(),
            _ => return None,
        };
        let cause = everywhere.problem.map_or("listing Controller resources".into(), |problem| problem.to_string());
        everywhere.synced.is_none().then_some(cause)
    }

    /// Why some resources may have changed unseen.
    pub fn problems(&self) -> impl Iterator<Item = String> {
        self.started().filter_map(|watch| watch.health().problem).map(|problem| problem.to_string())
    }
}
