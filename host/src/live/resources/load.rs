//! Takes one generation of one resource to a program: reads it, pulls its modules and links them.
//!
//! The invariant: nothing here waits for another tenant's work beyond its turn, and no module comes from a file or
//! from what another's login has pulled. Compiled code is shared, but only by whoever holds the module's bytes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{join, join_all};
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::progress::{Failure, Progress, Reason, Version};
use super::pull::{Pulled, Puller};
use super::turns::Turns;
use crate::cluster::Connection;
use crate::manifest::load::{LoadOptions, Loader, LocalModules, ModuleSource};
use crate::manifest::registry::{Reference, Registries};
use crate::manifest::{Ceilings, DocumentPath, FieldError, ModuleRef, Program, Resource};
use crate::model::{Backoff, Object};

/// A `configure` that ran out of time on a busy node may well succeed later.
const RETRY: Backoff = Backoff { first: Duration::from_secs(10), longest: Duration::from_secs(600) };

/// What the loads of all resources share.
pub(super) struct Workshop {
    loader: Loader,
    /// For a runtime that candidates share with no live policy, which is made for the first of them.
    options: LoadOptions,
    for_candidates: Mutex<Option<Loader>>,
    registries: Registries,
    ceilings: Ceilings,
    connection: Arc<Connection>,
    changed: Arc<Notify>,
    /// For what runs no tenant's code, and so is soon done.
    quick: Turns,
    pulls: Turns,
    links: Turns,
    candidates: Turns,
}

#[derive(Clone, Default)]
struct Modules(HashMap<Reference, Pulled>);

impl ModuleSource for Modules {
    fn read(&mut self, module: &ModuleRef) -> io::Result<Bytes> {
        match module {
            ModuleRef::Builtin(_) => LocalModules::default().read(module),
            ModuleRef::File(_) => Err(io::ErrorKind::PermissionDenied.into()),
            ModuleRef::Oci(reference) => match self.0.get(reference) {
                Some(Pulled { module: Some(module), .. }) => Ok(module.bytes.clone()),
                Some(Pulled { error: Some(error), .. }) => Err(io::Error::other(error.clone())),
                _ => Err(io::ErrorKind::WouldBlock.into()),
            },
        }
    }
}

impl Modules {
    /// All that a link depends on.
    fn outcomes(&self) -> HashMap<Reference, Result<String, Option<String>>> {
        let outcome = |it: &Pulled| it.module.as_ref().map(|module| module.digest.clone()).ok_or(it.error.clone());
        self.0.iter().map(|(reference, pulled)| (reference.clone(), outcome(pulled))).collect()
    }
}

fn reference(module: &ModuleRef) -> Option<&Reference> {
    if let ModuleRef::Oci(reference) = module { Some(reference) } else { None }
}

impl Workshop {
    pub fn new(
        loader: Loader,
        options: LoadOptions,
        ceilings: Ceilings,
        connection: Arc<Connection>,
        changed: Arc<Notify>,
    ) -> Arc<Self> {
        Arc::new(Self {
            registries: loader.registries().clone().with_most_bytes(ceilings.module_bytes()),
            loader,
            options,
            for_candidates: Mutex::default(),
            ceilings,
            connection,
            changed,
            quick: Turns::new(2, 4),
            pulls: Turns::new(4, 32),
            links: Turns::new(2, 4),
            candidates: Turns::new(1, 2),
        })
    }

    /// Goes on, for the sake of retries and tags, until the handle is dropped. `earlier` stands until it is replaced.
    pub fn start(
        self: &Arc<Self>,
        object: Object,
        earlier: Option<Version>,
    ) -> (watch::Receiver<Progress>, AbortOnDropHandle<()>) {
        let (progress, receiver) = watch::channel(Progress { version: earlier, ..Progress::default() });
        let load = Load { workshop: self.clone(), object, progress };
        (receiver, AbortOnDropHandle::new(tokio::spawn(load.run())))
    }

    fn candidate(&self, program: &Program, policy: &str) -> Result<Arc<Program>, Vec<FieldError>> {
        let failure = |cause| vec![DocumentPath::default().error(format!("{cause:#}"))];
        let loader = match &mut *self.for_candidates.lock() {
            Some(loader) => loader.beside(),
            none => none.insert(Loader::new(self.options.clone()).map_err(failure)?).beside(),
        };
        loader.candidate(program, policy)
    }
}

struct Load {
    workshop: Arc<Workshop>,
    object: Object,
    progress: watch::Sender<Progress>,
}

impl Load {
    fn tenant(&self) -> &str {
        self.object.key().namespace().unwrap_or_default()
    }

    async fn run(self) {
        let resource = match self.read().await {
            Ok(resource) => Arc::new(resource),
            Err(failure) => return self.fail(failure),
        };
        for warning in &resource.warnings {
            tracing::warn!(controller = resource.manifest.name, cause = warning.to_string(), "check this manifest");
        }
        let account = resource.manifest.service_account.as_ref().expect("a resource has an account");
        let api = match self.workshop.connection.api(Some(account)) {
            Ok(api) => api,
            Err(error) => return self.fail(Failure::new(Reason::Refused, [error])),
        };
        let Workshop { registries, pulls, .. } = &*self.workshop;
        let puller = Puller { registries, turns: pulls, api: &api, account };
        let modules = watch::Sender::new(Modules::default());
        let references: HashSet<&Reference> = resource.manifest.modules().filter_map(reference).collect();
        let pulls = Vec::from_iter(references.into_iter().map(|reference| follow(&puller, reference, &modules)));
        join(join_all(pulls), self.keep_linked(&resource, modules.subscribe())).await;
    }

    async fn read(&self) -> Result<Resource, Failure> {
        let (workshop, object, tenant) = (self.workshop.clone(), self.object.clone(), self.tenant().to_owned());
        let read = move || {
            let value = object.to_exact_value().map_err(|cause| DocumentPath::default().error(cause))?;
            Resource::read(value, &tenant, &workshop.ceilings)
        };
        match self.workshop.quick.run(self.tenant(), read).await {
            Ok(read) => read.map_err(|error| Failure::new(Reason::Refused, [error])),
            Err(error) => Err(Failure::new(Reason::LoadFailed, [error])),
        }
    }

    async fn keep_linked(&self, resource: &Arc<Resource>, mut modules: watch::Receiver<Modules>) {
        let (mut linked, mut failures, mut _candidates) = (None, 0_u32, None);
        loop {
            let pulled = modules.borrow_and_update().clone();
            let (mut digests, mut errors, mut is_complete) = (BTreeMap::new(), Vec::new(), true);
            for (name, policy) in &resource.manifest.policies {
                let Some(reference) = reference(&policy.module) else { continue };
                let Pulled { module, error } = pulled.0.get(reference).cloned().unwrap_or_default();
                let at = DocumentPath::of(&["spec", "policies", name, "module"]);
                errors.extend(error.map(|error| at.error(format!("{reference}: {error}"))));
                is_complete &= module.is_some();
                digests.extend(module.map(|module| (name.clone(), module.digest)));
            }
            let outcomes = Some(pulled.outcomes());
            if is_complete && linked != outcomes {
                linked = outcomes;
                match self.link(resource, pulled, digests).await {
                    Ok(program) => (failures, _candidates) = (0, Some(self.load_candidates(program))),
                    Err(failure) => {
                        self.fail(failure);
                        failures = failures.saturating_add(1);
                    }
                }
            }
            let failure = (!errors.is_empty()).then(|| Failure::new(Reason::PullFailed, errors));
            match failure {
                Some(failure) if !is_complete => self.fail(failure),
                _ => self.tell(|progress| progress.stale = failure),
            }
            if failures == 0 {
                _ = modules.changed().await;
            } else if timeout(RETRY.after(failures - 1), modules.changed()).await.is_err() {
                linked = None;
            }
        }
    }

    async fn link(
        &self,
        resource: &Arc<Resource>,
        mut modules: Modules,
        digests: BTreeMap<String, String>,
    ) -> Result<Arc<Program>, Failure> {
        let turns = if digests.is_empty() { &self.workshop.quick } else { &self.workshop.links };
        let (loader, resource) = (self.workshop.loader.beside(), resource.clone());
        let link = move || loader.link(resource.manifest.clone(), &resource.document, &mut modules);
        let linked = turns.run(self.tenant(), link).await.map_err(|error| Failure::new(Reason::LoadFailed, [error]))?;
        let mut program = linked.map_err(|errors| Failure::new(Reason::LoadFailed, errors))?;
        let earlier = self.progress.borrow().version.clone();
        match earlier.filter(|earlier| earlier.program.same_as(&program)) {
            Some(same) => program = same.program,
            None => tracing::info!(controller = program.manifest.name, "loaded"),
        }
        let version = Version { generation: self.object.generation(), program: program.clone(), digests };
        self.tell(|progress| *progress = Progress { version: Some(version), ..Progress::default() });
        Ok(program)
    }

    fn load_candidates(&self, program: Arc<Program>) -> AbortOnDropHandle<()> {
        let (workshop, tenant) = (self.workshop.clone(), self.tenant().to_owned());
        AbortOnDropHandle::new(tokio::spawn(async move {
            for (name, candidate) in &program.candidates {
                if matches!(candidate.module, Err((io::ErrorKind::WouldBlock, _))) {
                    continue;
                }
                let (own, program, name) = (workshop.clone(), program.clone(), name.clone());
                let load = move || _ = program.candidates[&name].loaded.get_or_init(|| own.candidate(&program, &name));
                if let Err(error) = workshop.candidates.run(&tenant, load).await {
                    _ = candidate.loaded.set(Err(vec![DocumentPath::default().error(error)]));
                }
                workshop.changed.notify_one();
            }
        }))
    }

    fn fail(&self, failure: Failure) {
        if self.progress.borrow().failure.as_ref() == Some(&failure) {
            return;
        }
        let (controller, cause) = (self.object.key().to_string(), &failure.cause);
        tracing::warn!(controller, cause, "cannot load; any last good version stays");
        self.tell(|progress| progress.failure = Some(failure));
    }

    fn tell(&self, change: impl FnOnce(&mut Progress)) {
        self.progress.send_modify(change);
        self.workshop.changed.notify_one();
    }
}

async fn follow(puller: &Puller<'_>, reference: &Reference, modules: &watch::Sender<Modules>) {
    let tell = |result| {
        modules.send_modify(|Modules(all)| {
            let pulled = all.entry(reference.clone()).or_default();
            match result {
                Ok(module) => *pulled = Pulled { module: Some(module), error: None },
                Err(error) => pulled.error = Some(error),
            }
        });
    };
    puller.follow(reference, tell).await;
}
