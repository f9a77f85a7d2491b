//! What a sharded controller does about other replicas' keys, and when a shard comes or goes.
//!
//! A shard that comes is started like a controller: each of its keys that any cached object leads to is woken. So an
//! event for another replica's key can be dropped. Only a key with no object may be in no list, and is remembered.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::time::Duration;

use super::parts::State;
use crate::controller::queue::{Arrival, Cause, Waiting};
use crate::decide::{controlling_owner, keep_keys_of};
use crate::manifest::{Section, Source};
use crate::model::{Change, Key, Object, Shards, Time};

/// For how long the queued keys that have no object may still start, since their next holder may not know of them.
const PARTING: Duration = Duration::from_secs(3);

impl State {
    /// Whether the event is known to concern only other replicas, with no policy asked.
    pub fn passes_over(&mut self, event: &Waiting, now: Time) -> bool {
        let Some(held) = self.schedule.portion.held() else { return false };
        let wiring = self.wiring.clone();
        let source = &wiring.sources()[event.source];
        let Some(keys) = self.plain_keys(source, &event.change) else {
            let may_be_last_of_key = event.change.after().is_none() || wiring.program.manifest.primary().is_none();
            return held.is_empty() && (event.is_listed || !may_be_last_of_key);
        };
        // With no key it is routed all the same, on one replica, so that its history says why.
        let has_ours = match &keys[..] {
            [] => self.is_meant(event.change.object().key(), event),
            keys => keys.iter().any(|key| self.is_meant(key, event)),
        };
        let readers = || self.readers_of(&source.kind, event, &[]);
        if has_ours || source.wakes_readers_after_predicates() && !readers().is_empty() {
            return false;
        }
        for key in &keys {
            self.note_missed(key, event, now);
        }
        true
    }

    /// Those of an event's keys that it is to wake here.
    pub fn held_of<'a>(&mut self, keys: &'a [Key], event: &Waiting, now: Time) -> Cow<'a, [Key]> {
        if self.schedule.portion.held().is_none() {
            return Cow::Borrowed(keys);
        }
        let (ours, others): (Vec<_>, Vec<_>) = keys.iter().cloned().partition(|key| self.is_meant(key, event));
        for key in &others {
            self.note_missed(key, event, now);
        }
        Cow::Owned(ours)
    }

    fn is_meant(&self, key: &Key, event: &Waiting) -> bool {
        let portion = &self.schedule.portion;
        if event.arrival == Arrival::Start { portion.is_starting(key) } else { portion.holds(key) }
    }

    fn note_missed(&mut self, key: &Key, event: &Waiting, now: Time) {
        if !event.is_listed && self.subject(key).is_none() {
            self.schedule.portion.note_missed(key, now);
        }
    }

    /// The keys that `decide::route` would give, if no predicate dropped the event. `None` where a mapper decides.
    pub fn plain_keys(&self, source: &Source, change: &Change) -> Option<Vec<Key>> {
        if source.mapper.is_some() {
            return None;
        }
        let primary = self.wiring.program.manifest.primary();
        let Some(primary) = primary.filter(|_| source.section != Section::For) else {
            return Some(vec![change.object().key().clone()]);
        };
        let sides = [change.before(), change.after()].into_iter().flatten();
        let mut keys = Vec::from_iter(sides.filter_map(|side| controlling_owner(side, primary).ok()));
        keep_keys_of(primary, self.primary_info, &mut keys);
        keys.dedup();
        Some(keys)
    }

    /// The cached objects of each source, but for those under `reads`.
    pub fn listed(&self) -> Vec<Vec<Object>> {
        let mut listed = vec![Vec::new(); self.wiring.sources().len()];
        for (index, informers) in self.wiring.informers.iter().enumerate() {
            for informer in informers.iter().filter(|_| self.wiring.sources()[index].section != Section::Reads) {
                listed[index].extend(informer.store().objects().cloned());
            }
        }
        listed
    }

    /// Wakes every key of these shards, which must be held.
    pub fn start_shards(&mut self, shards: &Shards, listed: Vec<Vec<Object>>, now: Time) {
        let is_starting = self.schedule.may_route_backlog();
        self.schedule.portion.start(shards, is_starting);
        for (source, mut objects) in listed.into_iter().enumerate() {
            if self.wiring.sources()[source].section == Section::For {
                objects.retain(|object| shards.has_key(object.key()));
            }
            self.enqueue_all(source, objects, Arrival::Start, now);
        }
        for key in self.schedule.portion.take_missed(shards, now) {
            self.schedule.wake(&key, Cause::Start, now);
        }
    }

    /// Forgets the keys of these shards, which must be held no longer, but for those that are parting.
    pub fn leave_shards(&mut self, shards: &Shards, now: Time) {
        let mut known = BTreeSet::new();
        let remembered = self.schedule.queue().keys().chain(self.records.waiting()).chain(self.calls.keys());
        let remembered = remembered.chain(self.series.keys()).chain(self.runaways.keys());
        let remembered = remembered.chain(self.troubles.all().map(|(key, _)| key));
        known.extend(remembered.filter(|key| shards.has_key(key)).cloned());
        for informer in self.wiring.informers[0].iter().filter(|_| self.wiring.program.manifest.primary().is_some()) {
            known.extend(informer.store().objects().map(Object::key).filter(|key| shards.has_key(key)).cloned());
        }
        self.schedule.portion.parting.append(&mut known);
        self.schedule.portion.parting_ends = now + PARTING;
        self.has_parted(now);
    }

    /// Forgets the parting keys that are done. Returns whether all are.
    pub fn has_parted(&mut self, now: Time) -> bool {
        for key in std::mem::take(&mut self.schedule.portion.parting) {
            let waits = self.schedule.queue().waits(&key);
            let is_objectless = (waits.queued || waits.due.is_some()) && self.subject(&key).is_none();
            if waits.running || waits.queued && is_objectless && now < self.schedule.portion.parting_ends {
                self.schedule.portion.parting.insert(key);
            } else if !self.schedule.portion.holds(&key) {
                if is_objectless {
                    self.schedule.portion.note_missed(&key, now);
                }
                self.forget_key(&key);
            }
        }
        self.schedule.portion.parting.is_empty()
    }

    fn forget_key(&mut self, key: &Key) {
        self.schedule.forget(key);
        self.records.forget(key);
        self.journal.forget(key);
        self.calls.forget_all(key);
        self.series.forget(key);
        self.forget_loops(key);
        self.troubles.mended(key);
        for (target, _) in self.own_writes.ambiguous(key) {
            self.own_writes.resolved(key, &target);
        }
    }
}
