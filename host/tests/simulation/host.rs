//! What a process of `trimtab run` holds, taken apart into steps that can be run in any order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Waker};

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use trimtab::cache::Scope;
use trimtab::controller::{Controller, Ledger, Wiring};
use trimtab::manifest::Program;
use trimtab::model::{Fields, Key, KindInfo, Time};

use crate::audit::{Sight, assert_caught_up};
use crate::outages::Outage;
use crate::policies::{Edition, TIMER, WIDGET, census};
use crate::stream::Stream;
use crate::world::{Link, World};

pub struct Host {
    world: Arc<World>,
    pub edition: Edition,
    /// An edition whose watches have listed, and that is not in use yet.
    loaded: Option<(Edition, Arc<Wiring>)>,
    /// The controllers of a standby, which has caches and runs nothing.
    wired: Vec<Arc<Wiring>>,
    jobs: Vec<Running>,
    pub controllers: Vec<Arc<Controller>>,
    /// Like the real driver, it asks a controller for jobs only when nudged, or at the time that it last named.
    alarms: [Option<Time>; 2],
    pub streams: Vec<Stream>,
    /// How often each key of `widgets` has been handed out.
    pub turns: BTreeMap<Key, u32>,
    /// When each key of `widgets` must run again, since its last plan asked for that.
    pub timers: BTreeMap<Key, Time>,
    /// The last moment with which its watches had to catch up.
    must_see: u64,
}

struct Running {
    key: Option<Key>,
    sight: Sight,
    future: LocalBoxFuture<'static, ()>,
}

impl Host {
    pub fn start(world: &Arc<World>, edition: Edition) -> Self {
        let mut host = Self::stand_by(world, edition);
        host.lead();
        host
    }

    pub fn stand_by(world: &Arc<World>, edition: Edition) -> Self {
        let mut host = Self {
            world: world.clone(),
            edition,
            loaded: None,
            wired: Vec::new(),
            jobs: Vec::new(),
            controllers: Vec::new(),
            alarms: [None; 2],
            streams: Vec::new(),
            turns: BTreeMap::new(),
            timers: BTreeMap::new(),
            must_see: 0,
        };
        host.wired = vec![host.wire(edition.program(world)), host.wire(census(world))];
        host
    }

    pub fn lead(&mut self) {
        self.world.lock().audit.finished = Default::default();
        self.world.lock().audit.unanswered.clear();
        let ledger = Arc::new(Ledger::default());
        for (controller, wiring) in self.wired.drain(..).enumerate() {
            let link = Arc::new(Link { world: self.world.clone(), controller });
            self.controllers.push(Controller::start(wiring, link, ledger.clone(), Vec::new()));
        }
        if !self.world.lock().late.is_empty() {
            self.controllers.iter().for_each(|controller| controller.expect_late_writes());
        }
    }

    /// With no shard yet.
    pub fn start_sharded(&mut self) {
        let ledger = Arc::new(Ledger::default());
        for (controller, wiring) in self.wired.drain(..).enumerate() {
            let link = Arc::new(Link { world: self.world.clone(), controller });
            self.controllers.push(Controller::start_sharded(wiring, link, ledger.clone(), Vec::new()));
        }
    }

    /// The keys that are being reconciled.
    pub fn running(&self) -> impl Iterator<Item = &Key> {
        self.jobs.iter().filter_map(|job| job.key.as_ref())
    }

    /// Abandons every job. The writes that have left may still arrive.
    pub fn depose(&mut self) {
        let sights: Vec<_> = self.jobs.drain(..).map(|job| job.sight).collect();
        self.world.lock().late.extend(sights.into_iter().filter(|sight| sight.in_flight.is_some()));
    }

    /// Takes the Lease now, and catches up by any mix of probes, events and lists, while `meanwhile` happens.
    pub fn catch_up(&mut self, mut meanwhile: impl FnMut()) {
        self.must_see = self.world.lock().next_moment();
        let stored = self.world.lock().server.log().len();
        let is_behind = |stream: &&mut Stream| !stream.is_cut() && !stream.is_fresh(self.must_see);
        while let Some(stream) = self.streams.iter_mut().find(is_behind) {
            meanwhile();
            match self.world.below(8) {
                0 => stream.expire(),
                1 | 2 if !stream.is_listing() => stream.probe(),
                // A stalled watch brings nothing, but a list has a connection of its own.
                _ if stream.is_stalled && !stream.is_listing() => {}
                _ => drop(stream.deliver()),
            }
        }
        for stream in self.streams.iter().filter(|stream| !stream.is_cut()) {
            assert_caught_up(&self.world.lock().server, stream.informer(), stored);
        }
    }

    fn wire(&mut self, program: Arc<Program>) -> Arc<Wiring> {
        let informer = |scope: &Scope, fields: &Fields| {
            if let Some(shared) = self.streams.iter().find(|stream| stream.informer().scope == *scope) {
                return shared.informer().clone();
            }
            let stream = Stream::start(&self.world, scope, if scope.kind == *WIDGET { &Fields::All } else { fields });
            let informer = stream.informer().clone();
            self.streams.push(stream);
            informer
        };
        Wiring::new(program, |_| KindInfo::default(), informer)
    }

    pub fn load(&mut self) {
        let edition = Edition::random(&mut self.world.lock());
        self.world.lock().note("load", format_args!("{edition:?}"));
        let (old, new) = (self.controllers[0].wiring(), self.wire(edition.program(&self.world)));
        // The watches that it would join catch up with the moment from which it keeps its writes.
        old.keep_writes(true);
        self.must_see = self.world.lock().next_moment();
        for stream in &mut self.streams {
            let is_written = old.program.manifest.writes.contains_key(&stream.informer().scope.kind);
            if uses(&new, stream) && !uses(&old, stream) && is_written {
                stream.expire();
                stream.deliver();
            }
        }
        self.loaded = Some((edition, new));
    }

    pub fn switch(&mut self) {
        let Some((edition, wiring)) = self.loaded.take() else { return };
        self.world.lock().note("reload", format_args!(""));
        self.controllers[0].rewire(wiring);
        self.edition = edition;
        self.jobs.iter_mut().for_each(|job| job.sight.is_outdated |= job.sight.controller == 0);
        self.streams.retain(|stream| self.controllers.iter().any(|controller| uses(&controller.wiring(), stream)));
    }

    pub fn begin_outage(&mut self) {
        self.streams.iter_mut().for_each(Stream::begin_outage);
    }

    pub fn end_outage(&mut self, outage: &Outage) {
        self.streams.iter_mut().for_each(|stream| stream.end_outage(outage, self.must_see));
    }

    fn dispatch(&mut self) {
        for (index, controller) in self.controllers.iter().enumerate() {
            let mut world = self.world.lock();
            if !std::mem::take(&mut world.nudged[index]) && self.alarms[index].is_none_or(|due| due > world.now) {
                continue;
            }
            let (since, now) = (world.server.log().len(), world.now);
            drop(world);
            while let Some(job) = controller.next_job() {
                let key = job.key().cloned();
                let others = || self.jobs.iter().filter(|other| other.sight.controller == index);
                assert!(others().all(|other| other.key != key), "guarantee 3: {key:?} runs twice at once");
                if let Some(key) = &key {
                    let busy = others().filter(|other| other.key.is_some()).count();
                    assert!(busy < controller.wiring().program.manifest.workers, "more reconciles than workers");
                    self.world.lock().note("reconcile", format_args!("{} {key}", controller.name()));
                    if index == 0 {
                        *self.turns.entry(key.clone()).or_default() += 1;
                        self.timers.retain(|other, due| other != key || *due > now);
                    }
                }
                let sight = Sight { controller: index, since, ..Sight::default() };
                self.jobs.push(Running { key, sight, future: job.run().boxed_local() });
            }
            self.alarms[index] = controller.next_due();
        }
    }

    /// Runs some job up to its next pause. Returns whether there was one.
    pub fn work(&mut self) -> bool {
        self.dispatch();
        if self.jobs.is_empty() {
            return false;
        }
        // Mostly the newest, so that some jobs are overtaken by many others.
        let index = self.world.below(self.jobs.len()).max(self.world.below(self.jobs.len()));
        let job = &mut self.jobs[index];
        std::mem::swap(&mut job.sight, &mut self.world.lock().audit.sight);
        let is_done = job.future.poll_unpin(&mut Context::from_waker(Waker::noop())).is_ready();
        std::mem::swap(&mut job.sight, &mut self.world.lock().audit.sight);
        if is_done && let Running { key: Some(key), sight, .. } = self.jobs.remove(index) {
            self.note_timer(key, &sight);
        }
        true
    }

    /// A call that fails leaves the last plan's timer in place.
    fn note_timer(&mut self, key: Key, sight: &Sight) {
        if sight.has_timer && !sight.is_outdated {
            self.timers.insert(key, self.world.lock().now + TIMER);
        } else if sight.controller == 0 && (!sight.is_void || sight.is_outdated) {
            self.timers.remove(&key);
        }
    }

    pub fn next_alarm(&self) -> Option<Time> {
        self.alarms.into_iter().flatten().min()
    }
}

fn uses(wiring: &Wiring, stream: &Stream) -> bool {
    let informer = stream.informer();
    wiring.informers_of(&informer.scope.kind).iter().any(|one| Arc::ptr_eq(one, informer))
}
