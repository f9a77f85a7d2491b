//! One seed: rounds of chaos, the last of which deletes the set, each followed by calm. Then a delete in a scale-down.

use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Waker};
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use trimtab::cache::Scope;
use trimtab::controller::{Controller, Ledger, Wiring};
use trimtab::manifest::Program;
use trimtab::manifest::load::{LoadOptions, Loader};
use trimtab::model::{Fields, KindInfo, Operation};
use trimtab::testing::server::MemoryWatch;

use super::cluster::{Cluster, Unheard};
use super::network::{Network, UnderWay};
use crate::world::{Link, World};

/// The default seeds must come to each of these, or the test has stopped testing them.
pub const MUST_OCCUR: [&str; 9] = [
    "collected claim",
    "doomed claim",
    "exemption",
    "fenced write",
    "kill",
    "late write",
    "missed Pod",
    "new list",
    "orphaning",
];
/// Their places among the sources of `controller.yaml`.
const SET_WATCH: usize = 0;
const CLAIMS_WATCH: usize = 2;
const MOST_STEPS_TO_REST: usize = 5000;

pub fn program() -> Arc<Program> {
    let loader = Loader::new(LoadOptions { no_cache: true, ..LoadOptions::default() }).unwrap();
    let mut loaded =
        loader.load_file(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/simulation/guard/controller.yaml"));
    assert!(loaded.problems.is_empty(), "{:?}", loaded.problems);
    loaded.programs.remove(0)
}

/// A leader that has caught up with the server.
struct Leader {
    controller: Arc<Controller>,
    watches: Vec<MemoryWatch>,
    jobs: Vec<LocalBoxFuture<'static, ()>>,
}

struct Run<'a> {
    world: &'a Arc<World>,
    program: &'a Arc<Program>,
    cluster: Cluster,
    under_way: UnderWay,
    leader: Option<Leader>,
}

pub fn run(world: &Arc<World>, program: &Arc<Program>) {
    let cluster = Cluster::new(&mut world.lock());
    let mut run = Run { world, program, cluster, under_way: UnderWay::default(), leader: None };
    for round in 0..2 {
        if world.below(3) > 0 {
            run.cluster.scale(&mut world.lock());
            run.calm();
        }
        run.chaos(round == 1);
    }
    run.calm();
    run.delete_in_a_scale_down();
}

impl Run<'_> {
    fn elect(&mut self) {
        let mut watches = Vec::new();
        let informer = |scope: &Scope, fields: &Fields| {
            watches.push(MemoryWatch::start(&self.world.lock().server, scope, fields));
            watches[watches.len() - 1].informer.clone()
        };
        let wiring = Wiring::new(self.program.clone(), |_| KindInfo::default(), informer);
        let network =
            Network { link: Link { world: self.world.clone(), controller: 0 }, under_way: self.under_way.clone() };
        let controller = Controller::start(wiring, Arc::new(network), Arc::new(Ledger::default()), Vec::new());
        self.world.lock().note("new leader", format_args!(""));
        self.leader = Some(Leader { controller, watches, jobs: Vec::new() });
    }

    /// Runs a job up to its next pause. Returns whether there was one.
    fn work(&mut self) -> bool {
        let Some(leader) = &mut self.leader else { return false };
        while let Some(job) = leader.controller.next_job() {
            leader.jobs.push(job.run().boxed_local());
        }
        if leader.jobs.is_empty() {
            return false;
        }
        let index = self.world.below(leader.jobs.len());
        if leader.jobs[index].poll_unpin(&mut Context::from_waker(Waker::noop())).is_ready() {
            drop(leader.jobs.remove(index));
        }
        self.cluster.audit(&self.world.lock());
        true
    }

    fn deliver(&mut self, watch: usize) -> bool {
        let Some(leader) = &mut self.leader else { return false };
        let event = leader.watches[watch].next(&self.world.lock().server);
        event.map(|event| event()).is_some()
    }

    fn list_the_set(&mut self) {
        let Some(leader) = &mut self.leader else { return };
        self.world.lock().note("new list", format_args!(""));
        let list = leader.watches[SET_WATCH].list(&self.world.lock().server);
        list();
    }

    fn land_late_write(&mut self) {
        let (mut world, mut under_way) = (self.world.lock(), self.under_way.lock());
        if under_way.is_empty() {
            return;
        }
        let place = world.below(under_way.len());
        let write = under_way.remove(place);
        let what = if world.server.write(&write).is_ok() { "late write" } else { "fenced write" };
        world.note(what, format_args!("{} {:?}", write.target, write.operation));
        self.cluster.audit(&world);
    }

    fn is_naming_the_set(&self) -> bool {
        self.under_way.lock().iter().any(|write| {
            matches!(&write.operation, Operation::Patch { body, .. } if body["metadata"]["ownerReferences"][0]["name"] == "db")
        })
    }

    fn chaos(&mut self, deletes_set: bool) {
        let world = self.world;
        world.lock().trouble = [0.0, 0.1, 0.3][world.below(3)];
        let [edits, kills, lateness] = [&[3, 8][..], &[0, 2, 5], &[1, 4]].map(|weights| world.lock().pick(weights));
        let steps = [30, 60, 150][world.below(3)];
        let (deletion, mut stalled) = ([0, world.below(2 * steps)][world.below(3).min(1)], world.below(5));
        if world.below(2) == 0 {
            self.cluster.scale(&mut world.lock());
            self.cluster.delete_pod(&mut world.lock());
        }
        for step in 0..steps {
            let happens = |weight: usize| world.below(100) < weight;
            if deletes_set && self.is_naming_the_set() && happens(50) {
                // The worst moment for a delete, and the collector is done before the reference lands.
                self.cluster.delete_set(&mut world.lock(), &[Unheard::None, Unheard::Pods]);
                while self.cluster.collect(&mut world.lock()) {}
            } else if deletes_set && step == deletion {
                // The next worst is just after a change that the host has yet to act on.
                match world.below(4) {
                    0 => self.cluster.change_policy(&mut world.lock()),
                    1 | 2 => {
                        self.cluster.exempt(&mut world.lock());
                        stalled = CLAIMS_WATCH;
                    }
                    _ => {}
                }
                self.cluster.delete_set(&mut world.lock(), &[Unheard::None, Unheard::Pods]);
            } else if step == 0 || happens(edits) {
                let deeds =
                    [Cluster::change_policy, Cluster::scale, Cluster::scale, Cluster::delete_pod, Cluster::exempt];
                deeds[world.below(deeds.len())](&mut self.cluster, &mut world.lock());
            }
            if self.leader.is_none() && happens(20) {
                self.elect();
            } else if happens(kills) && self.leader.take().is_some() {
                world.lock().note("kill", format_args!(""));
            }
            if happens(lateness) {
                self.land_late_write();
            }
            if happens(20) {
                self.cluster.collect(&mut world.lock());
                self.cluster.make_pods(&mut world.lock());
            }
            if stalled == SET_WATCH && happens(5) {
                self.list_the_set();
            }
            for watch in (0..3).filter(|watch| *watch != stalled && happens(50)) {
                self.deliver(watch);
            }
            world.lock().now += Duration::from_millis(20);
            self.work();
        }
    }

    fn calm(&mut self) {
        self.world.lock().trouble = 0.0;
        self.world.lock().note("calm", format_args!(""));
        if self.leader.is_none() {
            self.elect();
        }
        self.rest();
        // Whatever is still under way must be harmless, even now that the host is done with it.
        while !self.under_way.lock().is_empty() {
            self.land_late_write();
            while self.cluster.collect(&mut self.world.lock()) {}
        }
        self.rest();
        self.cluster.assert_right(&self.world.lock());
    }

    /// Chaos seldom leaves a surplus Pod with its claim until the set is deleted, so this sets that up.
    fn delete_in_a_scale_down(&mut self) {
        let world = self.world;
        self.cluster.start_afresh(&mut world.lock());
        self.calm();
        self.cluster.scale_down(&mut world.lock());
        self.calm();
        if world.below(3) == 0 {
            return self.delete_in_sight();
        }
        self.cluster.delete_set(&mut world.lock(), &[Unheard::Pods]);
        while self.cluster.collect(&mut world.lock()) {}
        if world.below(4) == 0 {
            self.leader = None;
        } else {
            // The claims' watch is late meanwhile.
            self.list_the_set();
            while self.work() {}
        }
        self.calm();
    }

    /// A host that gets the set's events neither loses a claim nor leaves one behind, however late it gets them.
    fn delete_in_sight(&mut self) {
        let world = self.world;
        self.cluster.delete_set(&mut world.lock(), &[Unheard::None, Unheard::Pods, Unheard::All]);
        let doomed = self.cluster.doomed(&world.lock());
        while world.below(4) > 0 && self.cluster.collect(&mut world.lock()) {}
        while world.below(4) > 0 && self.deliver(SET_WATCH) {}
        self.calm();
        for claim in doomed {
            world.lock().note("doomed claim", format_args!("{claim}"));
            assert!(world.lock().server.get(&claim).is_none(), "the guard has left {claim} behind");
        }
    }

    fn rest(&mut self) {
        for _ in 0..MOST_STEPS_TO_REST {
            if self.work() || (0..3).any(|watch| self.deliver(watch)) || self.cluster.collect(&mut self.world.lock()) {
                continue;
            }
            let due = self.leader.as_ref().and_then(|leader| leader.controller.next_due());
            let mut world = self.world.lock();
            let version = world.server.version();
            self.cluster.make_pods(&mut world);
            match due.filter(|due| *due < world.now + Duration::from_secs(2000)) {
                _ if world.server.version() > version => {}
                Some(due) => world.now = due,
                None => return,
            }
        }
        panic!("the guard never comes to rest");
    }
}
