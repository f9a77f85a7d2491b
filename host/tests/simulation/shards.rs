//! Replicas that share both controllers by shards, while they join, leave and die and the count changes.
//!
//! The table of holders stands for the Leases, which the tests in `cluster/shards` show to have one holder each.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use trimtab::model::{Backoff, Key, Shards, Target, shard_of};

use crate::host::Host;
use crate::oracle::{all, assert_converged};
use crate::policies::{Edition, WIDGET};
use crate::run::{LONGEST_CHAOS, MOST_STEPS_TO_REST};
use crate::stream::Stream;
use crate::users::{DEEDS, Deed};
use crate::world::World;

pub const MUST_OCCUR: [&str; 10] = [
    "death",
    "deletion between holders",
    "departure",
    "join",
    "late write",
    "new count",
    "reload",
    "shard given back",
    "shard recalled under a plan",
    "shard taken",
];

const ROUNDS: usize = 3;
const MOST_REPLICAS: usize = 3;

struct Replica {
    host: Host,
    working: BTreeSet<usize>,
    recalled: BTreeSet<usize>,
    /// What the world keeps for the one host that it knows of, while this is not that host.
    nudged: [bool; 2],
    finished: [BTreeMap<Target, u64>; 2],
    unanswered: BTreeMap<Target, u64>,
}

struct Fleet<'a> {
    world: &'a Arc<World>,
    edition: Edition,
    replicas: Vec<Replica>,
    count: usize,
    /// The count that follows once no shard is held.
    next_count: Option<usize>,
    abandoned: BTreeSet<String>,
}

pub fn run(world: &Arc<World>) {
    (0..world.below(6)).for_each(|_| world.lock().act(&DEEDS));
    let edition = Edition::random(&mut world.lock());
    let (count, abandoned) = (1 + world.below(5), BTreeSet::new());
    let mut fleet = Fleet { world, edition, replicas: Vec::new(), count, next_count: None, abandoned };
    fleet.join();
    fleet.join();
    for _ in 0..ROUNDS {
        fleet.chaos();
        fleet.heal();
        assert_converged(&world.lock(), edition, &fleet.abandoned);
    }
    fleet.delete_between_holders();
}

impl Fleet<'_> {
    /// Every step of a replica goes through here.
    fn on<T>(&mut self, index: usize, step: impl FnOnce(&mut Host) -> T) -> T {
        let (world, replica) = (self.world, &mut self.replicas[index]);
        let swap = |replica: &mut Replica| {
            let world = &mut *world.lock();
            std::mem::swap(&mut world.nudged, &mut replica.nudged);
            std::mem::swap(&mut world.audit.finished, &mut replica.finished);
            std::mem::swap(&mut world.audit.unanswered, &mut replica.unanswered);
        };
        swap(replica);
        let result = step(&mut replica.host);
        swap(replica);
        for key in replica.host.running() {
            let shard = shard_of(key, self.count);
            let is_held = replica.working.contains(&shard) || replica.recalled.contains(&shard);
            assert!(is_held, "{key} runs on a replica that does not hold its shard");
        }
        result
    }

    fn note(&self, what: &'static str, index: usize) {
        self.world.lock().note(what, format_args!("replica {index}"));
    }

    fn join(&mut self) {
        let host = Host::stand_by(self.world, self.edition);
        let (working, recalled, nudged, finished, unanswered) = Default::default();
        self.replicas.push(Replica { host, working, recalled, nudged, finished, unanswered });
        self.on(self.replicas.len() - 1, Host::start_sharded);
        self.note("join", self.replicas.len() - 1);
    }

    fn hold(&mut self, index: usize) {
        let shards = Shards::new(self.count, self.replicas[index].working.clone());
        self.on(index, |host| host.controllers.iter().for_each(|controller| controller.hold(&shards)));
    }

    fn free(&self) -> Vec<usize> {
        let is_held =
            |shard: &usize| self.replicas.iter().any(|it| it.working.contains(shard) || it.recalled.contains(shard));
        (0..self.count).filter(|shard| !is_held(shard)).collect()
    }

    fn take(&mut self, index: usize, shard: usize, deeds: &[Deed]) {
        let world = self.world;
        let meanwhile = || {
            if !deeds.is_empty() && world.below(30) == 0 {
                world.lock().act(deeds);
            }
        };
        self.on(index, |host| host.catch_up(meanwhile));
        self.replicas[index].working.insert(shard);
        self.note("shard taken", index);
        self.hold(index);
        // The sweep that would release these is not simulated.
        let world = world.lock();
        let outside = all(&world.server, &WIDGET).filter(|(_, widget)| !self.edition.selects(widget));
        let outside = outside.filter(|(key, _)| shard_of(key, self.count) == shard);
        self.abandoned.extend(outside.map(|(_, widget)| widget["metadata"]["uid"].as_str().unwrap().to_owned()));
    }

    fn recall(&mut self, index: usize, is_recalled: impl Fn(usize) -> bool) {
        let Replica { host, working, recalled, .. } = &mut self.replicas[index];
        recalled.extend(working.extract_if(.., |shard| is_recalled(*shard)));
        if host.running().any(|key| recalled.contains(&shard_of(key, self.count))) {
            self.note("shard recalled under a plan", index);
        }
        self.hold(index);
    }

    fn give_back(&mut self, index: usize) {
        if !self.replicas[index].recalled.is_empty()
            && self.on(index, |host| host.controllers.iter().all(|controller| controller.has_parted()))
        {
            self.replicas[index].recalled.clear();
            self.note("shard given back", index);
        }
        if self.free().len() == self.count {
            self.count = self.next_count.take().unwrap_or(self.count);
        }
    }

    fn kill(&mut self, index: usize) {
        self.note("death", index);
        self.replicas.remove(index).host.depose();
    }

    fn stop(&mut self, index: usize) {
        self.note("departure", index);
        self.on(index, |host| host.controllers.iter().for_each(|controller| controller.stop()));
        while self.on(index, Host::work) {}
        self.replicas.remove(index);
    }

    fn chaos(&mut self) {
        let world = self.world;
        let deeds: Vec<Deed> = (0..=world.below(4)).map(|_| world.lock().pick(&DEEDS)).collect();
        let [edits, stalls, moves] = [[5, 10, 20], [0, 2, 6], [1, 3, 8]].map(|weights| world.lock().pick(&weights));
        world.lock().trouble = [0.0, 0.15, 0.4][world.below(3)];
        let end = world.lock().now + LONGEST_CHAOS;
        for _ in 0..[30, 100, 300][world.below(3)] {
            let (index, happens) = (world.below(self.replicas.len()), |weight: usize| world.below(100) < weight);
            if happens(edits) {
                world.lock().act(&deeds);
            }
            if happens(moves) {
                self.upset(index);
                continue;
            }
            if happens(30) {
                self.give_back(index);
            }
            if happens(25) && self.next_count.is_none() && !self.free().is_empty() {
                let shard = world.lock().pick(&self.free());
                self.take(index, shard, &deeds);
            }
            if happens(3) {
                world.lock().land_late_write();
            }
            self.on(index, |host| {
                let stream = world.below(host.streams.len());
                let stream = &mut host.streams[stream];
                stream.is_stalled ^= happens(stalls);
                if happens(2) {
                    stream.expire();
                }
                if !stream.is_stalled {
                    stream.deliver();
                }
                host.work();
            });
            match world.below(100) {
                0..3 => drop(world.lock().run_others()),
                3..8 => {
                    let mut world = world.lock();
                    let step = Duration::from_millis(world.pick(&[5, 20, 200, 3000]));
                    world.now = end.min(world.now + step);
                }
                _ => {}
            }
        }
    }

    fn upset(&mut self, index: usize) {
        match self.world.below(12) {
            0..3 if self.replicas.len() < MOST_REPLICAS => self.join(),
            3 | 4 if self.replicas.len() > 1 => self.kill(index),
            5 if self.replicas.len() > 1 => self.stop(index),
            6 => {
                self.next_count = Some(1 + self.world.below(5));
                self.note("new count", index);
                (0..self.replicas.len()).for_each(|index| self.recall(index, |_| true));
            }
            7 => {
                self.note("reload", index);
                self.on(index, |host| host.controllers.iter().for_each(|it| it.rewire(it.wiring())));
            }
            _ => {
                let shard = self.world.below(self.count);
                self.recall(index, |held| held == shard);
            }
        }
    }

    /// Loops and fights end here, since the scenario with one host tries those.
    fn heal(&mut self) {
        {
            let mut world = self.world.lock();
            world.note("calm", format_args!(""));
            world.trouble = 0.0;
            world.contested.clear();
            let moody = all(&world.server, &WIDGET).filter(|(_, widget)| !widget["spec"]["mood"].is_null());
            for key in Vec::from_iter(moody.map(|(key, _)| key.clone())) {
                world.edit(&WIDGET, &key, json!({"spec": {"mood": null}}));
            }
            while !world.late.is_empty() {
                world.land_late_write();
            }
        }
        let streams = self.replicas.iter_mut().flat_map(|replica| &mut replica.host.streams);
        streams.for_each(|stream| stream.is_stalled = false);
        self.rest();
        self.take_all();
        self.world.lock().evict_squatters();
        self.world.lock().sweep_litter();
        self.pass(2 * LONGEST_CHAOS);
        if self.has_trouble() {
            self.pass(Backoff::FAILURE.longest);
        }
        assert!(!self.has_trouble(), "keys still fail");
    }

    fn has_trouble(&self) -> bool {
        self.replicas.iter().flat_map(|replica| &replica.host.controllers).any(|it| !it.troubled().is_empty())
    }

    fn take_all(&mut self) {
        (0..self.replicas.len()).for_each(|index| self.give_back(index));
        assert!(self.replicas.iter().all(|it| it.recalled.is_empty()), "a replica at rest keeps a recalled shard");
        for shard in self.free() {
            self.take(self.world.below(self.replicas.len()), shard, &[]);
        }
        self.rest();
    }

    /// Does all that can be done without moving the clock.
    fn rest(&mut self) {
        let world = self.world;
        for _ in 0..MOST_STEPS_TO_REST {
            let step = |host: &mut Host| {
                let stream = world.below(host.streams.len());
                host.streams[stream].deliver() | host.work() || host.streams.iter_mut().any(Stream::deliver)
            };
            let first = world.below(self.replicas.len());
            let mut order = (0..self.replicas.len()).cycle().skip(first).take(self.replicas.len());
            let others_ran = world.below(16) == 0 && world.lock().run_others();
            if !(others_ran | order.any(|index| self.on(index, step)) || world.lock().run_others()) {
                return;
            }
        }
        panic!("the replicas never come to rest");
    }

    fn pass(&mut self, time: Duration) {
        let end = self.world.lock().now + time;
        self.rest();
        while let Some(due) = self.replicas.iter().filter_map(|it| it.host.next_alarm()).min().filter(|due| *due <= end)
        {
            self.world.lock().now = due;
            self.rest();
        }
        self.world.lock().now = end;
    }

    /// No list shows an object that was deleted while its holder was dead.
    fn delete_between_holders(&mut self) {
        let key = Key::parse("a/brief");
        self.join();
        let (labels, spec) = (json!({"shard": "a", "team": "red"}), json!({"size": 1, "spares": 0, "setting": "day"}));
        self.world.lock().put(&WIDGET, &key, labels, spec);
        self.rest();
        let holder = self.replicas.iter().position(|it| it.working.contains(&shard_of(&key, self.count)));
        self.kill(holder.expect("every shard is held"));
        self.replicas.iter_mut().for_each(|replica| replica.host.turns.clear());
        self.world.lock().server.remove(&Target::new(&WIDGET, &key));
        self.note("deletion between holders", 0);
        self.pass(Duration::from_secs(20));
        self.take_all();
        let turns = self.replicas.iter().filter(|replica| replica.host.turns.contains_key(&key)).count();
        assert_eq!(turns, 1, "guarantee 1: one replica must hear of the deletion of {key}");
        self.pass(2 * LONGEST_CHAOS);
        assert_converged(&self.world.lock(), self.edition, &self.abandoned);
    }
}
