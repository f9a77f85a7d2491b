//! Joins sharded controllers to their Leases.
//!
//! Every replica drives such a controller, at first with no shard. The invariant: it works on a shard only once its
//! caches have caught up with the moment at which the claim was confirmed, and gives the shard back only once its last
//! plan for it has finished.

use std::collections::BTreeMap;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::driver::Driver;
use super::leadership::GRACE;
use super::watches::Obstacle;
use crate::cluster::{Elector, Fitness, Offer, ShardError, Sharder, Term};
use crate::manifest::{Manifest, Program};
use crate::model::Shards;
use crate::observe::{Member, ShardStatus, Snapshot};

pub(super) struct Sharding {
    elector: Arc<Elector>,
    sharder: Arc<Sharder>,
    running: AbortOnDropHandle<()>,
    /// On the leader: controllers that were removed, and whose shards other replicas may still be working on.
    departed: BTreeMap<String, Arc<Program>>,
    ailing_since: BTreeMap<String, Instant>,
    /// Whether it has once been fit to replace another replica. One whose rollout is held takes no work.
    is_admitted: bool,
}

/// What a driver of shards is doing.
#[derive(Default)]
pub(super) struct Split {
    working: Shards,
    /// The moment with which its caches last had to catch up.
    pub caught_up: Option<Instant>,
    /// Whether it has plans to finish for shards that are recalled.
    pub is_leaving: bool,
}

impl Sharding {
    /// The Leases are renewed on `runtime`.
    pub fn start(elector: Arc<Elector>, sharder: Arc<Sharder>, runtime: &Handle) -> Self {
        let running = AbortOnDropHandle::new(runtime.spawn(sharder.clone().run()));
        Self { elector, sharder, running, departed: BTreeMap::new(), ailing_since: BTreeMap::new(), is_admitted: false }
    }

    /// Whether the controller is driven by shards here. The leader runs one whole for which its Lease has no room.
    pub fn splits(&self, manifest: &Manifest, leads: bool) -> bool {
        manifest.shards.is_some() && (!leads || self.elector.arrange(|layouts| layouts.has_room_for(&manifest.name)))
    }

    /// For the leader: whether any replica may be working on shards of it.
    pub fn has_layout(&self, controller: &str) -> bool {
        self.elector.arrange(|layouts| layouts.contains(controller))
    }

    pub fn obstacle(&self) -> Option<ShardError> {
        self.sharder.obstacle()
    }

    /// What keeps a controller from starting here, split or whole.
    pub fn obstacle_to_start(&self, controller: &str, is_split: bool, leads: bool) -> Option<Obstacle> {
        if is_split {
            return self.obstacle().map(Obstacle::from);
        }
        (leads && self.has_layout(controller)).then_some(Obstacle::StillSharded)
    }

    pub fn term_of(&self, controller: &str) -> Option<Term> {
        self.sharder.term_of(controller)
    }

    pub fn note_removal(&mut self, program: &Arc<Program>) {
        self.departed.insert(program.manifest.name.clone(), program.clone());
    }

    pub fn departed(&self) -> impl Iterator<Item = (&String, &Arc<Program>)> {
        self.departed.iter()
    }

    /// The controllers whose last layout has ended since the last call.
    pub fn take_vacated(&mut self, leads: bool, is_loaded: impl Fn(&str) -> bool) -> Vec<String> {
        self.elector.arrange(|layouts| {
            let vacated = layouts.take_vacated();
            self.departed.retain(|name, _| leads && layouts.contains(name) && !is_loaded(name));
            vacated
        })
    }

    /// Has the driver work on what is granted, as far as it can. `catch_up` returns the moment, no earlier than the one
    /// given, with which the caches have caught up.
    pub fn steer(&self, driver: &Driver, split: &mut Split, catch_up: impl FnOnce(Instant) -> Option<Instant>) {
        let name = driver.controller.name();
        let grants = self.sharder.grants(name);
        // Otherwise these may be the grants of a later term.
        if !driver.term.holds() {
            return;
        }
        let mut next = grants.shards.without(&grants.shards.without(&split.working));
        if next != grants.shards
            && let Some(moment) = grants.since.and_then(catch_up)
        {
            (next, split.caught_up) = (grants.shards, Some(moment));
        }
        if next != split.working {
            tracing::info!(controller = name, shards = ?next.indexes(), "works on shards");
            driver.controller.hold(&next);
            split.working = next;
        }
        split.is_leaving = !grants.recalled.is_empty() && !driver.controller.has_parted();
        if !split.is_leaving {
            self.sharder.give_back(name, &grants.recalled);
        }
    }

    pub fn status(&self, controller: &str, split: Option<&Split>) -> ShardStatus {
        let working = split.map(|split| split.working.clone()).unwrap_or_default();
        ShardStatus { holders: self.sharder.holders(controller).unwrap_or_default(), working }
    }

    /// Gives back the shards of controllers that have no plan under way here.
    pub fn give_back_unless(&self, is_busy: impl Fn(&str) -> bool) {
        for name in self.sharder.controllers().iter().filter(|name| !is_busy(name)) {
            self.sharder.give_back(name, &self.sharder.grants(name).recalled);
        }
    }

    /// For the leader, whose manifests decide. A controller that it cannot run keeps its layout unless it `is_removed`.
    pub fn arrange(&self, snapshot: &Snapshot, is_removed: impl Fn(&str) -> bool) {
        let wired = snapshot.members.iter().filter(|member| member.wiring.is_some());
        let wanted = BTreeMap::from_iter(wired.map(|member| (member.name(), member.program.manifest.shards)));
        self.elector.arrange(|layouts| {
            layouts.close_unless(|name, count| {
                wanted.get(name).map_or_else(|| !is_removed(name), |it| *it == Some(count))
            });
            for member in snapshot.members.iter().filter(|member| is_driven_by_shards(member)) {
                if let Some(count) = member.program.manifest.shards {
                    layouts.open(member.name(), count);
                }
            }
        });
    }

    /// Tells the others what this replica can run. `is_needed` says that a version which is not in use yet has shards.
    pub fn offer(&mut self, snapshot: &Snapshot, is_needed: bool, generation: impl Fn(&Member) -> Option<i64>) {
        self.is_admitted |= snapshot.shortfall.is_empty() && self.elector.has_tried();
        let (mut running, mut earlier) = (BTreeMap::new(), std::mem::take(&mut self.ailing_since));
        for member in snapshot.members.iter().filter(|member| is_driven_by_shards(member)) {
            let name = member.name().to_owned();
            let is_refused = snapshot.problems.iter().any(|problem| problem.controller.as_ref() == Some(&name));
            let mut fitness = Fitness::Fit;
            if member.is_broken || member.is_newer_broken || is_refused || !member.unserved.is_empty() {
                let since = earlier.remove(&name).unwrap_or_else(Instant::now);
                fitness = if since.elapsed() < GRACE { Fitness::Ailing } else { Fitness::Unfit };
                self.ailing_since.insert(name.clone(), since);
            }
            running.insert(
                name,
                self.is_admitted.then(|| Offer(fitness, generation(member).filter(|_| fitness == Fitness::Fit))),
            );
        }
        let has_layouts = snapshot.leading == Some(true) && self.elector.arrange(|layouts| !layouts.is_empty());
        let has_shards = snapshot.members.iter().any(|member| member.program.manifest.shards.is_some());
        self.sharder.want(is_needed || has_shards || has_layouts, running);
    }

    /// Whether time alone has changed what `offer` would say, within the last `tick`.
    pub fn has_news(&self, tick: std::time::Duration) -> bool {
        self.ailing_since.values().any(|since| (GRACE..GRACE + 3 * tick).contains(&since.elapsed()))
    }

    /// Takes no more shards, and keeps those that it has.
    pub fn withdraw(&self) {
        self.sharder.withdraw();
    }

    /// For good. Every write must have finished.
    pub async fn leave(&self) {
        self.running.abort();
        self.sharder.leave().await;
    }
}

fn is_driven_by_shards(member: &Member) -> bool {
    member.shards.is_some() && member.controller.is_some()
}
