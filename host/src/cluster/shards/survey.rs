//! The Leases of replicas and shards as this replica has seen them, and what follows from that.
//!
//! A Lease counts as unchanged from when a reply first showed its version until a later list was asked for, so no
//! clock is compared with another machine's. One that is deleted has changed, and its holder may write on.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::balance::{Split, balance};
use super::leases::{Fitness, Names, ReplicaNote, ShardId, Stored};
use crate::cluster::lease::Leader;

/// A replica that lives and holds a shard.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Holder {
    /// With the Lease that it renews.
    pub replica: Leader,
    /// That it runs, of a resource.
    pub generation: Option<i64>,
}

/// For each shard of one controller.
pub type Holders = Arc<[Option<Arc<Holder>>]>;

#[derive(Clone, Debug)]
pub struct Seen {
    /// `None` if it has been deleted.
    pub version: Option<String>,
    pub holder: Option<String>,
    /// When its holder's term is over for sure, unless it changes.
    expires: Instant,
    duration: Duration,
}

impl Seen {
    fn of(lease: &Stored, earlier: Option<&Self>) -> Self {
        let version = Some(lease.metadata.resource_version.clone());
        let duration = Duration::from_secs(lease.spec.lease_duration_seconds.unwrap_or(0).into());
        let expires = earlier.filter(|it| it.version == version).map_or(Instant::now() + duration, |it| it.expires);
        Self { version, holder: lease.holder().map(str::to_owned), expires, duration }
    }

    fn note_deletion(&mut self) {
        if self.version.take().is_some() {
            self.expires = Instant::now() + self.duration;
        }
    }
}

#[derive(Default)]
pub struct Survey {
    /// By identity.
    replicas: BTreeMap<String, (Seen, ReplicaNote)>,
    /// When the last list of those was asked for.
    asked: Option<Instant>,
    pub shards: BTreeMap<ShardId, Seen>,
}

impl Survey {
    pub fn note_replicas(&mut self, leases: &[Stored], asked: Instant, names: &Names) {
        let mut earlier = std::mem::take(&mut self.replicas);
        for lease in leases {
            // One whose offers cannot be read still lives.
            let unread = || Some(ReplicaNote { identity: lease.holder()?.to_owned(), ..ReplicaNote::default() });
            if let Some(note) = lease.note::<ReplicaNote>().or_else(unread)
                && names.replica(&note.identity).name() == lease.metadata.name
            {
                let seen = Seen::of(lease, earlier.remove(&note.identity).map(|(seen, _)| seen).as_ref());
                self.replicas.insert(note.identity.clone(), (seen, note));
            }
        }
        for (identity, (mut seen, note)) in earlier {
            seen.note_deletion();
            if asked < seen.expires {
                self.replicas.insert(identity, (seen, note));
            }
        }
        self.asked = Some(asked);
    }

    /// `open` has the count of each open layout.
    pub fn note_shards(&mut self, leases: &[Stored], open: &BTreeMap<String, usize>, names: &Names) {
        let mut earlier = std::mem::take(&mut self.shards);
        for lease in leases {
            if let Some(id) = lease.note::<ShardId>().filter(|id| names.shard(id).name() == lease.metadata.name) {
                let seen = Seen::of(lease, earlier.remove(&id).as_ref());
                self.shards.insert(id, seen);
            }
        }
        for (id, mut seen) in earlier {
            if seen.holder.is_some() && open.get(&id.controller) == Some(&id.count) {
                seen.note_deletion();
                self.shards.insert(id, seen);
            }
        }
    }

    pub fn note_write(&mut self, id: ShardId, lease: &Stored) {
        self.shards.insert(id, Seen::of(lease, None));
    }

    fn has_expired(&self, seen: &Seen) -> bool {
        self.asked.is_some_and(|asked| seen.expires <= asked)
    }

    /// Whether nobody can be working under this version of a shard's Lease.
    pub fn is_free(&self, shard: &Seen) -> bool {
        match shard.holder.as_ref().map(|holder| self.replicas.get(holder)) {
            None => true,
            Some(Some((replica, _))) if replica.holder.is_none() => true,
            Some(replica) => self.has_expired(shard) && replica.is_none_or(|(replica, _)| self.has_expired(replica)),
        }
    }

    fn living(&self) -> Vec<&ReplicaNote> {
        let lives = |seen: &Seen| seen.version.is_some() && seen.holder.is_some() && !self.has_expired(seen);
        self.replicas.values().filter(|(seen, _)| lives(seen)).map(|(_, note)| note).collect()
    }

    /// The replicas whose Leases serve no purpose any more, each with its version.
    pub fn departed(&self) -> Vec<(String, String)> {
        let named = BTreeSet::from_iter(self.shards.values().filter_map(|shard| shard.holder.as_ref()));
        let gone =
            self.replicas.iter().filter(|(identity, (seen, _))| self.has_expired(seen) && !named.contains(identity));
        gone.filter_map(|(identity, (seen, _))| Some((identity.clone(), seen.version.clone()?))).collect()
    }

    fn holders_among(&self, controller: &str, count: usize, living: &[&ReplicaNote]) -> Vec<Option<usize>> {
        let holder = |index| {
            let holder =
                self.shards.get(&ShardId { controller: controller.to_owned(), count, index })?.holder.as_ref()?;
            living.iter().position(|replica| replica.identity == *holder)
        };
        (0..count).map(holder).collect()
    }

    /// The shards that this replica should hold, and whether every shard is where it should be.
    pub fn share_of(&self, identity: &str, open: &BTreeMap<String, usize>) -> (BTreeSet<ShardId>, bool) {
        let (living, mut splits) = (self.living(), Vec::new());
        for (controller, count) in open {
            let fitness = |replica: usize| living[replica].offers.get(controller).map(|offer| offer.0);
            let is_any_fit = (0..living.len()).any(|replica| fitness(replica) == Some(Fitness::Fit));
            let is_eligible = |replica: &usize| fitness(*replica).is_some_and(|it| it != Fitness::Unfit || !is_any_fit);
            let eligible = (0..living.len()).filter(is_eligible).collect();
            splits.push(Split { holders: self.holders_among(controller, *count, &living), eligible });
        }
        let (targets, mut share) = (balance(&splits, living.len()), BTreeSet::new());
        for ((controller, count), targets) in open.iter().zip(&targets) {
            for (index, target) in targets.iter().enumerate() {
                if target.is_some_and(|target| living[target].identity == identity) {
                    share.insert(ShardId { controller: controller.clone(), count: *count, index });
                }
            }
        }
        (share, splits.iter().map(|split| &split.holders).eq(&targets))
    }

    pub fn holders(&self, open: &BTreeMap<String, usize>, names: &Names) -> BTreeMap<String, Holders> {
        let (living, mut all) = (self.living(), BTreeMap::new());
        let contact = |ReplicaNote { identity, pod, address, .. }: &ReplicaNote| Leader {
            identity: identity.clone(),
            lease: names.replica(identity),
            pod: pod.clone(),
            address: *address,
        };
        let contacts = Vec::from_iter(living.iter().map(|note| contact(note)));
        for (controller, count) in open {
            let holder = |replica: usize| {
                let generation = living[replica].offers.get(controller).and_then(|offer| offer.1);
                Arc::new(Holder { replica: contacts[replica].clone(), generation })
            };
            let holders = self.holders_among(controller, *count, &living);
            all.insert(controller.clone(), holders.into_iter().map(|replica| replica.map(holder)).collect());
        }
        all
    }
}
