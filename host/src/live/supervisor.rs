//! Brings what runs into line with what is loaded, what is synced and who leads, whenever one of them changes.
//!
//! It is a reconciler itself: every other task only rings `changed`, and `converge` then looks at everything afresh.
//! Each controller has a slot, which goes from loaded to wired (its caches are filled, also on a standby) to driven.
//!
//! The invariant: a controller is driven only within a term, and only on caches that hold all that the API server had
//! stored when the term began and when the last retired controller finished. A controller knows its own writes before
//! its watches bring them, but not those of the one before it, and would make them all again.
//! For a controller with `shards`, the same holds for each shard; see `shards`.

mod advance;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, join_all};
use tokio::sync::{Notify, oneshot, watch};
use tokio::time::{Instant, MissedTickBehavior, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::announcer::Announcer;
use super::candidates::CandidateLoader;
use super::driver::Driver;
use super::environment::{ClusterEnvironment, Permissions};
use super::leadership::Leadership;
use super::reload::{Loads, Programs};
use super::resources::Resources;
use super::shards::{Sharding, Split};
use super::watches::{Obstacle, Usage, WatchSet, Watches};
use super::webhooks::Webhooks;
use crate::cluster::{ConnectError, Connection, Term};
use crate::controller::{Ledger, Reviewer, Wiring};
use crate::manifest::load::LoadOptions;
use crate::manifest::{Manifest, Program, tenant_of};
use crate::observe::{Observability, Snapshot};
use crate::scheduler::{Runner, SCHEDULER, thread_time};

/// For what depends on time alone.
const TICK: Duration = Duration::from_secs(1);
/// How often to look whether the last plans for a shard have finished.
const LEAVING: Duration = Duration::from_millis(100);
/// How many times as long as a round took the next one waits.
const REST: u32 = 9;

pub(super) struct Supervisor {
    loads: watch::Receiver<Loads>,
    resources: Option<Resources>,
    watches: Watches,
    webhooks: Webhooks,
    leadership: Leadership,
    /// `None` without leader election, where this host has all keys.
    sharding: Option<Sharding>,
    /// `None` in a dry run.
    announcer: Option<Announcer>,
    slots: BTreeMap<String, ControllerSlot>,
    /// Controllers whose last plans are finishing. A namesake starts only after them.
    retiring: BTreeMap<String, Retiring>,
    /// Of the mounted ones. A resource that retires holds back only those of its own namespace.
    last_retired: Instant,
    ledger: Arc<Ledger>,
    candidates: Option<CandidateLoader>,
    observability: Arc<Observability>,
    permissions: Permissions,
    changed: Arc<Notify>,
}

#[derive(Default)]
struct ControllerSlot {
    /// The version whose caches are filled. It stays until a newer one's are.
    wired: Option<(Arc<Wiring>, WatchSet)>,
    driver: Option<Driver>,
    /// `None` unless the driver works by shards.
    split: Option<Split>,
    /// Why the newest version is not in use, as last logged.
    held_by: Option<Obstacle>,
    /// For a resource: when it came, or when one of its namespace last retired. So it never starts on a shared cache
    /// that its account may no longer list.
    must_see: Option<Instant>,
}

struct Retiring {
    program: Arc<Program>,
    finished: oneshot::Receiver<()>,
    _task: AbortOnDropHandle<()>,
}

impl Supervisor {
    pub fn new(
        connection: Arc<Connection>,
        loads: watch::Receiver<Loads>,
        observability: Arc<Observability>,
        permissions: Permissions,
        leadership: Leadership,
        announcer: Option<Announcer>,
        changed: Arc<Notify>,
    ) -> Result<Self, ConnectError> {
        Ok(Self {
            loads,
            resources: None,
            watches: Watches::new(connection, changed.clone())?,
            webhooks: Webhooks::Off,
            leadership,
            sharding: None,
            announcer,
            slots: BTreeMap::new(),
            retiring: BTreeMap::new(),
            last_retired: Instant::now(),
            ledger: Arc::default(),
            candidates: None,
            observability,
            permissions,
            changed,
        })
    }

    pub fn with_candidates(self, options: LoadOptions) -> Self {
        Self { candidates: Some(CandidateLoader::new(options, self.changed.clone())), ..self }
    }

    pub fn with_resources(self, resources: Option<Resources>) -> Self {
        Self { resources, ..self }
    }

    pub fn with_webhooks(self, webhooks: Webhooks) -> Self {
        Self { webhooks, ..self }
    }

    pub fn with_sharding(self, sharding: Option<Sharding>) -> Self {
        Self { sharding, ..self }
    }

    pub async fn run(&mut self) {
        let mut ticks = tokio::time::interval_at(Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        self.converge();
        loop {
            let is_leaving = self.slots.values().flat_map(|slot| &slot.split).any(|split| split.is_leaving);
            tokio::select! {
                () = tokio::time::sleep(LEAVING), if is_leaving => self.changed.notify_one(),
                () = self.changed.notified() => {
                    let before = thread_time();
                    self.converge();
                    // Each round looks at every controller, so with hundreds one round must answer many changes.
                    if self.resources.is_some() {
                        tokio::time::sleep((thread_time().saturating_sub(before) * REST).min(TICK)).await;
                    }
                }
                _ = ticks.tick() => self.tick(),
            }
        }
    }

    fn tick(&mut self) {
        let roster = &self.observability.roster;
        if roster.read(|snapshot| self.leadership.has_news(snapshot))
            || self.sharding.as_ref().is_some_and(|sharding| sharding.has_news(TICK))
            || self.slots.values().flat_map(|slot| &slot.driver).any(|driver| !driver.term.holds())
        {
            self.changed.notify_one();
        }
        if let Some(announcer) = &mut self.announcer {
            announcer.announce(roster.read(Snapshot::faults), self.leadership.lease());
        }
        if let Some(resources) = &mut self.resources {
            resources.report(&roster.snapshot(), self.leadership.term().as_ref());
        }
    }

    pub async fn stop(&mut self, patience: Duration) {
        self.observability.roster.hold("stopping".into());
        let drained = self.webhooks.drain();
        self.sharding.iter().for_each(Sharding::withdraw);
        let driven = join_all(self.slots.values_mut().filter_map(|slot| slot.driver.take()).map(Driver::finish));
        let retiring = join_all(self.retiring.values_mut().map(|retiring| &mut retiring.finished));
        if timeout(patience, join(driven, retiring)).await.is_err() {
            // An abandoned write may still arrive, so the lease is left to expire.
            tracing::warn!("abandoned the plans that did not finish in time");
        } else {
            join(self.leadership.release(), join_all(self.sharding.iter().map(Sharding::leave))).await;
        }
        tokio::time::sleep_until(drained).await;
    }

    fn converge(&mut self) {
        let (mut loads, mut term) = (self.loads.borrow().clone(), self.leadership.term());
        if let Some(resources) = &mut self.resources {
            resources.add_to(&mut loads, term.as_ref());
        }
        let Loads { programs, problems, loading, has_unnamed } = loads;
        self.retire_removed(&programs, term.is_some());
        let began = Instant::now();
        if self.leadership.is_outbid() {
            term = None;
            self.hand_over();
        }

        // Only once its caches are filled, so that no start waits for a candidate's fields.
        for (wiring, _) in self.slots.values().flat_map(|slot| &slot.wired) {
            wiring.program.adopt_candidates();
        }
        let mut needed: Vec<_> = programs.values().map(|program| self.watches.needed_by(program)).collect();
        for (program, set) in programs.values().zip(&mut needed) {
            if let Some(obstacle) = self.webhooks.obstacle_to_listing(&program.manifest, &programs) {
                set.hold(obstacle.into());
            }
        }
        self.watches.provide(&mut needed);
        let mut used = Usage::of(&needed);
        let mut members = Vec::new();
        for ((name, program), set) in programs.iter().zip(needed) {
            let new = || ControllerSlot { must_see: tenant_of(name).map(|_| began), ..ControllerSlot::default() };
            let mut slot = self.slots.remove(name).unwrap_or_else(new);
            let leads = term.is_some();
            let term = term.as_ref().filter(|_| self.resources.as_ref().is_none_or(|it| it.is_current(name)));
            members.push(self.advance(&mut slot, program, set, term, leads));
            if let Some((_, set)) = &slot.wired {
                used.add(set);
            }
            self.slots.insert(name.clone(), slot);
        }

        if let Some(candidates) = &self.candidates {
            candidates.advance(members.iter().filter_map(|member| Some(&member.wiring.as_ref()?.program)));
        }

        self.watches.retain(&used);
        // The last plans of a removed controller still read its fields.
        if self.retiring.is_empty() {
            self.watches.narrow(&used);
        }
        let mut in_use: Vec<_> = programs.values().chain(members.iter().map(|member| &member.program)).collect();
        in_use.extend(self.retiring.values().map(|retiring| &retiring.program));
        let is_used = |kind: &_| in_use.iter().any(|program| program.manifest.sources_of(kind).next().is_some());
        self.watches.discovery.retain(is_used);
        self.observability.retain(&in_use);

        let roster = self.observability.roster.clone();
        let was_ready = roster.obstacles().is_empty();
        let mut snapshot = Snapshot {
            members,
            problems,
            has_unnamed,
            loading,
            watches: self.watches.all(),
            missing: self.watches.missing_kinds(),
            ..Snapshot::default()
        };
        self.leadership.complete(&mut snapshot);
        if let Some(resources) = &mut self.resources {
            snapshot.problem = snapshot.problem.take().or_else(|| resources.obstacle());
            resources.report(&snapshot, term.as_ref());
        }
        self.share(&snapshot, &programs, term.is_some());
        self.webhooks.publish(&programs, &snapshot, term.is_some(), |wiring| {
            let Manifest { name, service_account, .. } = &wiring.program.manifest;
            let (api, discovery) = (self.watches.api(service_account).ok()?, self.watches.discovery.clone());
            let (observers, reads_only) =
                (self.observability.observers(name), Permissions { dry_run: true, ..self.permissions });
            let (term, runner) = (Term::endless(), Runner::urgent(&SCHEDULER));
            let (environment, _) = ClusterEnvironment::new(name, &api, discovery, &term, reads_only, runner);
            Some(Reviewer::new(wiring, environment, observers))
        });
        roster.publish(snapshot);
        if !was_ready && roster.obstacles().is_empty() {
            tracing::info!("ready");
        }
    }

    /// Tells the other replicas what this one can run, and as the leader, how each controller is split.
    fn share(&mut self, snapshot: &Snapshot, programs: &Programs, leads: bool) {
        let (Some(sharding), resources) = (&mut self.sharding, self.resources.as_ref()) else { return };
        let has_split = |name: &str| self.slots.get(name).is_some_and(|slot| slot.split.is_some());
        sharding.give_back_unless(|name| has_split(name) || self.retiring.contains_key(name));
        if leads {
            let names = snapshot.names();
            let is_certain = |name: &str| match tenant_of(name) {
                Some(tenant) => resources.is_none_or(|resources| resources.knows_all_of(tenant)),
                None => !snapshot.has_unnamed,
            };
            sharding.arrange(snapshot, |name| !names.contains(name) && is_certain(name));
        }
        let is_needed = programs.values().any(|program| program.manifest.shards.is_some());
        sharding.offer(snapshot, is_needed, |member| resources?.generation_in_use(member.name()));
    }

    /// Lets the plans under way finish, and then leaves the Lease to the standby that asked for it.
    fn hand_over(&mut self) {
        let whole = self.slots.values_mut().filter(|slot| slot.split.is_none());
        for driver in Vec::from_iter(whole.filter_map(|slot| slot.driver.take())) {
            self.retire(driver);
        }
        if self.retiring.is_empty() {
            self.leadership.step_down();
        }
    }

    fn retire_removed(&mut self, programs: &Programs, leads: bool) {
        let has_ended =
            |_: &String, it: &mut Retiring| it.finished.try_recv() != Err(oneshot::error::TryRecvError::Empty);
        let mut ended = Vec::from_iter(self.retiring.extract_if(.., has_ended).map(|(name, _)| name));
        if let Some(sharding) = &mut self.sharding {
            ended.extend(sharding.take_vacated(leads, |name| programs.contains_key(name)));
        }
        let (tenants, now) = (BTreeSet::from_iter(ended.iter().map(|name| tenant_of(name))), Instant::now());
        if tenants.contains(&None) {
            self.last_retired = now;
        }
        for (_, slot) in self.slots.iter_mut().filter(|(name, _)| tenants.contains(&tenant_of(name))) {
            slot.must_see = Some(now);
        }
        let removed: Vec<_> = self.slots.extract_if(.., |name, _| !programs.contains_key(name)).collect();
        for (name, slot) in removed {
            tracing::info!(controller = name, "removed");
            if let (Some(sharding), Some((wiring, _))) = (&mut self.sharding, &slot.wired)
                && leads
                && sharding.has_layout(&name)
            {
                sharding.note_removal(&wiring.program);
            }
            if let Some(driver) = slot.driver {
                self.retire(driver);
            }
        }
    }

    fn retire(&mut self, driver: Driver) {
        let program = driver.controller.wiring().program.clone();
        let (finishing, changed, (done, finished)) = (driver.finish(), self.changed.clone(), oneshot::channel());
        let _task = AbortOnDropHandle::new(tokio::spawn(async move {
            finishing.await;
            drop(done);
            changed.notify_one();
        }));
        self.retiring.insert(program.manifest.name.clone(), Retiring { program, finished, _task });
    }
}
