//! The watches that controllers share, and when a program's are ready.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::Notify;
use tokio::time::Instant;

use super::webhooks::WebhookError;
use crate::cache::{Informer, Scope};
use crate::cluster::open_files::{TooManyWatches, allow_watches};
use crate::cluster::{Api, ConnectError, Connection, Discovery, DiscoveryError, ShardError, Watch, WatchError};
use crate::controller::Wiring;
use crate::manifest::Program;
use crate::manifest::rbac::Account;
use crate::model::{Fields, Kind, KindInfo};
use crate::observe::Unserved;

/// Controllers of different accounts share nothing, so that each sees only what it may list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WatchId {
    account: Option<Account>,
    scope: Scope,
    optional: bool,
    /// A CRD that gains or loses its status subresource gets a new watch, so that every key runs again.
    status_subresource: bool,
}

/// The watches that one program needs, and the fields that each must keep.
pub(super) struct WatchSet {
    pub watches: BTreeMap<WatchId, Fields>,
    /// Why there may be more, which cannot be named yet.
    incomplete: Option<Obstacle>,
    account: Option<Account>,
    kinds: BTreeSet<Kind>,
    /// Optional kinds that are served only in another version, which the program reads too.
    superseded: BTreeSet<Kind>,
    /// The listed namespaces in which it may have keys.
    namespaces: BTreeSet<String>,
    /// Since when its controller keeps its writes for a later set.
    keeps_writes_since: Instant,
}

impl WatchSet {
    /// None of its watches is started.
    pub fn hold(&mut self, obstacle: Obstacle) {
        self.watches.clear();
        self.incomplete = Some(obstacle);
    }
}

/// All that some sets need.
#[derive(Default)]
pub(super) struct Usage {
    watches: BTreeMap<WatchId, Fields>,
    accounts: BTreeSet<Option<Account>>,
}

impl Usage {
    pub fn of(sets: &[WatchSet]) -> Self {
        let mut usage = Self::default();
        for set in sets {
            usage.add(set);
        }
        usage
    }

    pub fn add(&mut self, set: &WatchSet) {
        self.accounts.insert(set.account.clone());
        for (id, fields) in &set.watches {
            self.watches.entry(id.clone()).or_insert_with(|| fields.clone()).add(fields);
        }
    }
}

/// Why a controller waits.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Obstacle {
    #[error(transparent)]
    Client(#[from] ConnectError),
    #[error(transparent)]
    Watch(#[from] WatchError),
    #[error(transparent)]
    Files(#[from] TooManyWatches),
    #[error(transparent)]
    Webhook(#[from] WebhookError),
    #[error(transparent)]
    Shards(#[from] ShardError),
    #[error("waiting for the replicas to give up its shards")]
    StillSharded,
    #[error("listing {0}")]
    Listing(Kind),
    #[error("catching up with the API server on {0}")]
    CatchingUp(Kind),
    #[error("a kind's scope has just changed")]
    ScopeChanged,
}

impl Obstacle {
    /// Whether every start meets it.
    pub fn is_routine(&self) -> bool {
        matches!(
            self,
            Self::Listing(_)
                | Self::CatchingUp(_)
                | Self::Shards(ShardError::Joining)
                | Self::StillSharded
                | Self::Webhook(WebhookError::Pending)
                | Self::Watch(WatchError::Discovery(DiscoveryError::Pending(_)))
        )
    }
}

pub(super) struct Watches {
    connection: Arc<Connection>,
    pub discovery: Arc<Discovery>,
    changed: Arc<Notify>,
    apis: BTreeMap<Option<Account>, Api>,
    watches: BTreeMap<WatchId, Arc<Watch>>,
}

impl Watches {
    pub fn new(connection: Arc<Connection>, changed: Arc<Notify>) -> Result<Self, ConnectError> {
        let api = connection.api(None)?;
        let discovery = Discovery::new(api.clone(), changed.clone());
        Ok(Self { connection, discovery, changed, apis: BTreeMap::from([(None, api)]), watches: BTreeMap::new() })
    }

    pub fn api(&mut self, account: &Option<Account>) -> Result<Api, ConnectError> {
        Ok(match self.apis.entry(account.clone()) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(self.connection.api(account.as_ref())?).clone(),
        })
    }

    pub fn needed_by(&mut self, program: &Program) -> WatchSet {
        let manifest = &program.manifest;
        let (mut watches, mut superseded) = (BTreeMap::new(), BTreeSet::new());
        let is_source = |kind: &Kind| manifest.sources_of(kind).next().is_some();
        let mut incomplete = self.api(&manifest.service_account).err().map(Obstacle::Client);
        for source in &manifest.sources {
            let optional = manifest.sources_of(&source.kind).all(|source| source.optional);
            let kind_info = match self.discovery.follow(&source.kind).borrow().clone() {
                Ok(resource) => resource.kind_info,
                Err(error) if optional && error.is_not_served() => KindInfo::default(),
                Err(error) if optional && error.other_version().is_some_and(is_source) => {
                    superseded.insert(source.kind.clone());
                    continue;
                }
                Err(error) => {
                    incomplete.get_or_insert(Obstacle::Watch(error.into()));
                    continue;
                }
            };
            for scope in Wiring::scopes(source, kind_info) {
                let (account, status_subresource) = (manifest.service_account.clone(), kind_info.status_subresource);
                let id = WatchId { account, scope, optional, status_subresource };
                watches.insert(id, Wiring::cached_fields(program, &source.kind));
            }
        }
        let has_keys = |namespace: &&String| manifest.primary().is_none_or(|it| it.covers_namespace(Some(namespace)));
        WatchSet {
            namespaces: watches.keys().flat_map(|id| &id.scope.namespace).filter(has_keys).cloned().collect(),
            watches,
            incomplete,
            account: manifest.service_account.clone(),
            kinds: manifest.sources.iter().map(|source| source.kind.clone()).collect(),
            superseded,
            keeps_writes_since: Instant::now(),
        }
    }

    /// A set whose new watches would take the last open files gets none, and so harms no other.
    fn admit(&self, sets: &mut [WatchSet]) {
        let mut admitted = BTreeSet::new();
        for set in sets {
            let is_new = |id: &&WatchId| !self.watches.contains_key(id) && !admitted.contains(*id);
            let new = Vec::from_iter(set.watches.keys().filter(is_new).cloned());
            match allow_watches(self.watches.len() + admitted.len() + new.len()) {
                Err(error) if !new.is_empty() => set.hold(error.into()),
                _ => admitted.extend(new),
            }
        }
    }

    /// Starts or widens these watches. All are taken together, so that each lists only once.
    pub fn provide(&mut self, sets: &mut [WatchSet]) {
        self.admit(sets);
        for (id, fields) in Usage::of(sets).watches {
            if let Some(watch) = self.watches.get(&id) {
                watch.require(&fields);
            } else if let Some(api) = self.apis.get(&id.account) {
                let (discovery, changed) = (self.discovery.clone(), self.changed.clone());
                let watch = Watch::start(api.clone(), discovery, id.scope.clone(), id.optional, fields, changed);
                self.watches.insert(id, Arc::new(watch));
            }
        }
    }

    /// Drops the watches and clients that are not used.
    pub fn retain(&mut self, used: &Usage) {
        let before = self.watches.len();
        self.watches.retain(|id, _| used.watches.contains_key(id));
        // Another set may wait for their files.
        if self.watches.len() < before {
            self.changed.notify_one();
        }
        self.apis.retain(|account, _| account.is_none() || used.accounts.contains(account));
    }

    /// Has each watch keep only the fields that are used. No controller may run that `used` leaves out.
    pub fn narrow(&self, used: &Usage) {
        for (id, fields) in &used.watches {
            if let Some(watch) = self.watches.get(id) {
                watch.narrow(fields);
            }
        }
    }

    /// Has all of the set catch up with `moment`, side by side, and says why it cannot be relied on yet.
    pub fn obstacle(&self, set: &WatchSet, moment: Option<Instant>) -> Option<Obstacle> {
        let doubt = || set.kinds.iter().find_map(|kind| self.discovery.doubt(kind));
        let mut problem = set.incomplete.clone().or_else(|| doubt().map(|doubt| Obstacle::Watch(doubt.into())));
        let (mut delay, does_without) = (None, !self.unserved(set).is_empty());
        for (id, fields) in &set.watches {
            // A watch is missing only where its account has no client, which makes the set incomplete.
            let Some(watch) = self.watches.get(id) else { continue };
            let (is_fresh, health) = (moment.is_none_or(|moment| watch.catch_up(moment)), watch.health());
            if does_without && watch.informer.store().outage().is_some() {
                continue;
            }
            if let Some(error) = health.problem {
                problem.get_or_insert(error.into());
            } else if !health.synced.is_some_and(|kept| kept.covers(fields)) {
                delay.get_or_insert(Obstacle::Listing(id.scope.kind.clone()));
            } else if !is_fresh {
                delay.get_or_insert(Obstacle::CatchingUp(id.scope.kind.clone()));
            }
        }
        problem.or(delay)
    }

    /// The same for a controller that runs on `old`, and must find its own writes in the watches that it would join.
    pub fn obstacle_to_switch(
        &self,
        (wiring, old): &mut (Arc<Wiring>, WatchSet),
        set: &WatchSet,
        moment: Option<Instant>,
    ) -> Option<Obstacle> {
        let mut obstacle = self.obstacle(set, moment);
        let is_joined = |id: &&WatchId| {
            !old.watches.contains_key(id) && wiring.program.manifest.writes.contains_key(&id.scope.kind)
        };
        let joined: Vec<_> = set.watches.keys().filter(is_joined).filter_map(|id| self.watches.get(id)).collect();
        // A fault may last, and the writes would pile up.
        let is_near = !joined.is_empty() && obstacle.as_ref().is_none_or(Obstacle::is_routine);
        if wiring.keep_writes(is_near) {
            old.keeps_writes_since = Instant::now();
        }
        for watch in joined.into_iter().filter(|_| is_near) {
            if !watch.catch_up(old.keeps_writes_since) && watch.informer.store().outage().is_none() {
                obstacle.get_or_insert(Obstacle::CatchingUp(watch.informer.scope.kind.clone()));
            }
        }
        obstacle
    }

    /// The namespaces that the set does without, because the server refuses them. If that left it none to work in,
    /// there are none, and the refusal is an obstacle.
    pub fn unserved(&self, set: &WatchSet) -> Vec<Unserved> {
        let mut causes = BTreeMap::new();
        for id in set.watches.keys() {
            if let (Some(namespace), Some(watch)) = (&id.scope.namespace, self.watches.get(id))
                && let Some(cause) = watch.informer.store().outage()
            {
                causes.entry(namespace.clone()).or_insert_with(|| cause.to_owned());
            }
        }
        if set.namespaces.iter().all(|namespace| causes.contains_key(namespace)) {
            return Vec::new();
        }
        causes.into_iter().map(|(namespace, cause)| Unserved { namespace, cause }).collect()
    }

    /// Fails if discovery has changed its answer since the set was worked out.
    pub fn wire(&self, program: &Arc<Program>, set: &WatchSet) -> Result<Arc<Wiring>, Obstacle> {
        let mut complete = true;
        let informer = |scope: &Scope, _: &Fields| {
            let watch = set.watches.keys().find(|id| id.scope == *scope).and_then(|id| self.watches.get(id));
            complete &= watch.is_some() || set.superseded.contains(&scope.kind);
            watch.map_or_else(|| Informer::new(scope.clone()), |watch| watch.informer.clone())
        };
        let wiring = Wiring::new(program.clone(), |kind| self.discovery.kind_info(kind), informer);
        if complete { Ok(wiring) } else { Err(Obstacle::ScopeChanged) }
    }

    /// Each with the service account that it impersonates, or "".
    pub fn all(&self) -> Vec<(String, Arc<Watch>)> {
        let account = |id: &WatchId| match &id.account {
            Some((namespace, name)) => format!("{namespace}:{name}"),
            None => String::new(),
        };
        self.watches.iter().map(|(id, watch)| (account(id), watch.clone())).collect()
    }

    /// The watched kinds that the cluster does not have.
    pub fn missing_kinds(&self) -> BTreeSet<Kind> {
        let kinds = self.watches.keys().map(|id| &id.scope.kind);
        kinds.filter(|kind| self.discovery.resource(kind).is_err_and(|error| error.is_not_served())).cloned().collect()
    }
}
