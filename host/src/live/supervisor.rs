//! Brings what runs into line with what is loaded, what is synced and who leads, whenever one of them changes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{Notify, oneshot, watch};

use super::driver::{Driver, Services};
use super::log::Log;
use super::reload::Programs;
use super::roster::Snapshot;
use super::watches::{Needs, Watches};
use super::{Member, Metrics, Options, Roster};
use crate::cluster::{Connection, Elector, Finding, LeaseOptions, Task, Term};
use crate::controller::{Ledger, Observer, Wiring};
use crate::manifest::Program;
use crate::model::Kind;

pub(super) struct Supervisor {
    programs: watch::Receiver<Programs>,
    watches: Watches,
    election: Option<(Arc<Elector>, Task)>,
    slots: BTreeMap<String, Slot>,
    /// Controllers whose last plans are finishing. A namesake starts only after them.
    leaving: BTreeMap<String, (oneshot::Receiver<()>, Arc<Program>, Task)>,
    roster: Arc<Roster>,
    metrics: Arc<Metrics>,
    ledger: Arc<Ledger>,
    observers: Vec<Arc<dyn Observer>>,
    changed: Arc<Notify>,
    allow_loopback_calls: bool,
    dry_run: bool,
}

#[derive(Default)]
struct Slot {
    /// The version whose caches are filled. It stays until a newer one's are.
    wired: Option<(Arc<Wiring>, Needs)>,
    driver: Option<Driver>,
    /// Why the newest version is not in use, as last logged.
    held_by: Option<String>,
}

impl Supervisor {
    pub fn new(
        options: &Options,
        connection: Arc<Connection>,
        programs: watch::Receiver<Programs>,
        roster: Arc<Roster>,
        metrics: Arc<Metrics>,
        observers: Vec<Arc<dyn Observer>>,
        changed: Arc<Notify>,
    ) -> anyhow::Result<Self> {
        Ok(Self {
            programs,
            watches: Watches::new(connection, changed.clone())?,
            election: None,
            slots: BTreeMap::new(),
            leaving: BTreeMap::new(),
            roster,
            metrics,
            ledger: Arc::default(),
            observers,
            changed,
            allow_loopback_calls: options.allow_loopback_calls,
            dry_run: options.dry_run,
        })
    }

    /// Before `run`. The lease gets a client of its own, so that its connections live on `runtime` too.
    pub fn stand_for_election(
        &mut self,
        options: &LeaseOptions,
        namespace: &str,
        runtime: &Handle,
    ) -> anyhow::Result<()> {
        let _entered = runtime.enter();
        let elector = Elector::new(self.watches.api(&None)?.scout()?, options.clone(), namespace, self.changed.clone());
        self.election = Some((elector.clone(), Task::spawn(elector.run())));
        Ok(())
    }

    pub async fn run(&mut self) {
        loop {
            self.converge();
            self.changed.notified().await;
        }
    }

    pub async fn stop(&mut self, patience: Duration) {
        self.roster.hold("stopping".into());
        let finishing: Vec<_> =
            self.slots.values_mut().filter_map(|slot| slot.driver.take()).map(Driver::finish).collect();
        let leaving = self.leaving.values_mut().map(|(done, ..)| done);
        let all = futures::future::join(futures::future::join_all(finishing), futures::future::join_all(leaving));
        let finished = tokio::time::timeout(patience, all).await.is_ok();
        if !finished {
            tracing::warn!("abandoned the plans that did not finish in time");
        }
        // An abandoned write may still arrive, so then the lease is left to expire.
        if let Some((elector, renewing)) = self.election.take().filter(|_| finished) {
            drop(renewing);
            elector.release().await;
        }
    }

    fn converge(&mut self) {
        let programs = self.programs.borrow().clone();
        let term = self.election.as_ref().map_or(Some(Term::ENDLESS), |(elector, _)| elector.term());
        self.leaving.retain(|_, (done, ..)| done.try_recv() == Err(oneshot::error::TryRecvError::Empty));
        let mut slots = std::mem::take(&mut self.slots);
        for (name, slot) in slots.extract_if(.., |name, _| !programs.contains_key(name)) {
            tracing::info!(controller = name, "removed");
            slot.driver.into_iter().for_each(|driver| self.retire(driver));
        }

        let needs: Vec<_> = programs.values().map(|program| self.watches.needs(program)).collect();
        self.watches.provide(&needs);
        let mut used: BTreeSet<_> = needs.iter().flat_map(|needs| needs.watches.keys().cloned()).collect();
        let mut members = Vec::new();
        for ((name, program), needs) in programs.iter().zip(needs) {
            let slot = slots.entry(name.clone()).or_default();
            slot.driver.take_if(|driver| !driver.term.holds());
            let obstacle = self.upgrade(slot, program, needs);
            let waiting_for = slot.wired.as_ref().map_or(obstacle, |(_, needs)| self.watches.obstacle(needs));
            // A cache whose watch is down may lack the last leader's writes.
            let may_start = slot.driver.is_none() && waiting_for.is_none() && !self.leaving.contains_key(name);
            if let (Some(term), Some((wiring, _)), true) = (&term, &slot.wired, may_start) {
                slot.driver = self.start(wiring, term);
            }
            let wiring = slot.wired.as_ref().map(|(wiring, _)| wiring.clone());
            used.extend(slot.wired.iter().flat_map(|(_, needs)| needs.watches.keys().cloned()));
            let controller = slot.driver.as_ref().map(|driver| driver.controller.clone());
            members.push(Member {
                program: wiring.as_ref().map_or(program, |wiring| &wiring.program).clone(),
                wiring,
                controller,
                waiting_for,
            });
        }
        self.slots = slots;
        self.watches.retain(&used);
        let leaving = || self.leaving.values().map(|(_, program, _)| program);
        let in_use = || programs.values().chain(members.iter().map(|member| &member.program)).chain(leaving());
        self.watches
            .discovery
            .retain(|kind| in_use().any(|program| program.manifest.sources_of(kind).next().is_some()));

        let was_ready = self.roster.obstacles().is_empty();
        let problem = self.election.as_ref().and_then(|(elector, _)| elector.problem());
        let outdated = members.iter().zip(&programs).filter(|(member, (_, new))| !Arc::ptr_eq(&member.program, new));
        let watches = self.watches.all();
        let is_missing = |kind: &Kind| matches!(*self.watches.discovery.follow(kind).borrow(), Finding::Missing(_));
        self.roster.publish(Snapshot {
            outdated: outdated.map(|(_, (name, _))| name.clone()).collect(),
            missing: watches.iter().map(|(_, watch)| watch.informer.scope.kind.clone()).filter(is_missing).collect(),
            members,
            watches,
            leading: self.election.as_ref().map(|_| term.is_some()),
            problem,
        });
        if !was_ready && self.roster.obstacles().is_empty() {
            tracing::info!("ready");
        }
    }

    /// Moves the slot to this version if its caches are ready, and otherwise says why not.
    fn upgrade(&mut self, slot: &mut Slot, program: &Arc<Program>, needs: Needs) -> Option<String> {
        let obstacle = self.watches.obstacle(&needs);
        let is_routine = |why: &&String| why.starts_with("listing ") || why.starts_with("looking for ");
        if obstacle != slot.held_by {
            let controller = &program.manifest.name;
            obstacle
                .iter()
                .filter(|why| !is_routine(why))
                .for_each(|cause| tracing::warn!(controller, cause, "waiting"));
            slot.held_by.clone_from(&obstacle);
        }
        let in_use = slot.wired.as_ref().is_some_and(|(wiring, old)| {
            Arc::ptr_eq(&wiring.program, program) && old.watches.keys().eq(needs.watches.keys())
        });
        if in_use || obstacle.is_some() {
            return obstacle;
        }
        let Some(wiring) = self.watches.wire(program, &needs) else {
            return Some("a kind's scope has just changed".into());
        };
        if let Some(driver) = slot.driver.take() {
            // Its keys and its client mean something else under another `for` kind or account.
            let identity = |program: &Program| {
                (program.manifest.primary().map(|source| source.kind.clone()), program.manifest.service_account.clone())
            };
            if identity(&driver.controller.wiring().program) == identity(program) {
                driver.controller.rewire(wiring.clone());
                slot.driver = Some(driver);
            } else {
                self.retire(driver);
            }
        }
        let earlier = slot.wired.replace((wiring, needs));
        if earlier.is_some_and(|(earlier, _)| !Arc::ptr_eq(&earlier.program, program)) {
            tracing::info!(controller = program.manifest.name, "reloaded");
            self.metrics.count_switch(&program.manifest.name);
        }
        None
    }

    fn start(&mut self, wiring: &Arc<Wiring>, term: &Term) -> Option<Driver> {
        let manifest = &wiring.program.manifest;
        let own: [Arc<dyn Observer>; 2] = [Arc::new(Log), self.metrics.meter(&manifest.name)];
        let means = Services {
            api: self.watches.api(&manifest.service_account).ok()?,
            discovery: self.watches.discovery.clone(),
            term: term.clone(),
            ledger: self.ledger.clone(),
            observers: self.observers.iter().cloned().chain(own).collect(),
            allow_loopback_calls: self.allow_loopback_calls,
            dry_run: self.dry_run,
        };
        tracing::info!(controller = manifest.name, "started");
        Some(Driver::start(wiring.clone(), means))
    }

    fn retire(&mut self, driver: Driver) {
        let program = driver.controller.wiring().program.clone();
        let (finishing, changed, (finished, done)) = (driver.finish(), self.changed.clone(), oneshot::channel());
        let task = Task::spawn(async move {
            finishing.await;
            drop(finished);
            changed.notify_one();
        });
        self.leaving.insert(program.manifest.name.clone(), (done, program, task));
    }
}
