//! The watches that controllers share, and when a program's are ready.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::sync::Notify;

use crate::cache::{Informer, Scope};
use crate::cluster::{Api, Connection, Discovery, Finding, Watch};
use crate::controller::Wiring;
use crate::manifest::Program;
use crate::model::{Fields, KindInfo};

type Account = Option<(String, String)>;

/// Controllers of different accounts share nothing, so that each sees only what it may list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WatchId {
    account: Account,
    scope: Scope,
    optional: bool,
    /// A CRD that gains or loses its status subresource gets a new watch, so that every key runs again.
    status_subresource: bool,
}

/// What one program needs.
pub(super) struct Needs {
    pub watches: BTreeMap<WatchId, Fields>,
    /// Why a kind cannot be used yet.
    obstacle: Option<String>,
}

pub(super) struct Watches {
    connection: Arc<Connection>,
    pub discovery: Arc<Discovery>,
    changed: Arc<Notify>,
    apis: BTreeMap<Account, Api>,
    watches: BTreeMap<WatchId, Arc<Watch>>,
}

impl Watches {
    pub fn new(connection: Arc<Connection>, changed: Arc<Notify>) -> anyhow::Result<Self> {
        let api = connection.api(None)?;
        let discovery = Discovery::new(api.clone(), changed.clone());
        Ok(Self { connection, discovery, changed, apis: BTreeMap::from([(None, api)]), watches: BTreeMap::new() })
    }

    pub fn api(&mut self, account: &Account) -> anyhow::Result<Api> {
        Ok(match self.apis.entry(account.clone()) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(self.connection.api(account.as_ref())?).clone(),
        })
    }

    pub fn needs(&mut self, program: &Program) -> Needs {
        let manifest = &program.manifest;
        let mut needs = Needs {
            watches: BTreeMap::new(),
            obstacle: self.api(&manifest.service_account).err().map(|error| format!("{error:#}")),
        };
        for source in &manifest.sources {
            let optional = manifest.sources_of(&source.kind).all(|source| source.optional);
            let kind_info = match self.discovery.follow(&source.kind).borrow().clone() {
                Finding::Found(resource) => resource.kind_info,
                Finding::Missing(_) if optional => KindInfo::default(),
                Finding::Missing(why) | Finding::Unknown(why) => {
                    needs.obstacle.get_or_insert(why);
                    continue;
                }
            };
            for scope in Wiring::scopes(source, kind_info) {
                let (account, status_subresource) = (manifest.service_account.clone(), kind_info.status_subresource);
                let id = WatchId { account, scope, optional, status_subresource };
                needs.watches.insert(id, Wiring::cached_fields(program, &source.kind));
            }
        }
        needs
    }

    /// Starts or widens the watches that these need. All are taken together, so that each lists only once.
    pub fn provide(&mut self, needs: &[Needs]) {
        let mut wanted = BTreeMap::<&WatchId, Fields>::new();
        for (id, fields) in needs.iter().flat_map(|needs| &needs.watches) {
            wanted.entry(id).or_insert_with(|| fields.clone()).add(fields);
        }
        for (id, fields) in wanted {
            if let Some(watch) = self.watches.get(id) {
                watch.require(&fields);
            } else if let Some(api) = self.apis.get(&id.account) {
                let watch = Watch::start(
                    api.clone(),
                    self.discovery.clone(),
                    id.scope.clone(),
                    id.optional,
                    fields,
                    self.changed.clone(),
                );
                self.watches.insert(id.clone(), Arc::new(watch));
            }
        }
    }

    /// Stops all but these.
    pub fn retain(&mut self, used: &BTreeSet<WatchId>) {
        self.watches.retain(|id, _| used.contains(id));
    }

    /// Why the caches cannot be relied on now.
    pub fn obstacle(&self, needs: &Needs) -> Option<String> {
        let healths =
            || needs.watches.iter().map(|(id, fields)| (id, fields, self.watches.get(id).map(|watch| watch.health())));
        let unsynced = || {
            let mut unsynced = healths().filter(|(_, fields, health)| {
                !health.iter().flat_map(|health| &health.synced).any(|kept| kept.covers(fields))
            });
            unsynced.next().map(|(id, ..)| format!("listing {}", id.scope.kind))
        };
        needs.obstacle.clone().or_else(|| healths().find_map(|(.., health)| health?.problem)).or_else(unsynced)
    }

    /// `None` if a kind's scope has changed since `needs` was worked out.
    pub fn wire(&self, program: &Arc<Program>, needs: &Needs) -> Option<Arc<Wiring>> {
        let mut complete = true;
        let informer = |scope: &Scope, _: &Fields| {
            let watch = needs.watches.keys().find(|id| id.scope == *scope).and_then(|id| self.watches.get(id));
            complete &= watch.is_some();
            watch.map_or_else(|| Informer::new(scope.clone()), |watch| watch.informer.clone())
        };
        let wiring = Wiring::new(program.clone(), |kind| self.discovery.kind_info(kind), informer);
        complete.then_some(wiring)
    }

    pub fn all(&self) -> Vec<(String, Arc<Watch>)> {
        let account = |id: &WatchId| {
            id.account.as_ref().map(|(namespace, name)| format!("{namespace}:{name}")).unwrap_or_default()
        };
        self.watches.iter().map(|(id, watch)| (account(id), watch.clone())).collect()
    }
}
