//! How far each key's HTTP calls have come.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::CallHandle;
use crate::decide::{Call, Destination};
use crate::model::{Key, Progress, digest};
use crate::queue::Backoff;

#[derive(Default)]
pub(super) struct Calls {
    keys: BTreeMap<Key, OfKey>,
    /// By a digest of the Pod's UID.
    by_pod: BTreeSet<(u64, Key, String)>,
    tickets: u64,
}

#[derive(Default)]
struct OfKey {
    /// The UID of the reconciled object.
    owner: Option<String>,
    slots: BTreeMap<String, Slot>,
}

struct Slot {
    request: u64,
    pod: Option<u64>,
    ticket: u64,
    progress: Progress,
    failures: u32,
    handle: Option<CallHandle>,
}

fn pod_of(call: &Call) -> Option<u64> {
    if let Destination::Pod { uid, .. } = &call.destination { Some(digest(uid.as_str())) } else { None }
}

impl Calls {
    /// Drops the calls that were made for another object of this key, and tells of the rest.
    pub fn progress(&mut self, key: &Key, owner: Option<&str>) -> BTreeMap<String, Progress> {
        if self.keys.get(key).is_some_and(|calls| calls.owner.as_deref() != owner) {
            self.forget_all(key);
        }
        let slots = self.keys.get(key).into_iter().flat_map(|calls| &calls.slots);
        slots.map(|(id, slot)| (id.clone(), slot.progress.clone())).collect()
    }

    /// Whether this very call is pending, or was when the policy looked: then its result must not be lost.
    pub fn is_under_way(&self, key: &Key, id: &str, call: &Call, seen_pending: bool) -> bool {
        self.keys.get(key).and_then(|calls| calls.slots.get(id)).is_some_and(|slot| {
            (slot.request, slot.pod) == (digest(&call.request), pod_of(call))
                && (seen_pending || slot.progress == Progress::Pending)
        })
    }

    /// `send` gets a ticket for `finish`, and how long to wait: sending an id again as soon as it ends would
    /// otherwise be a hot loop on the peer.
    pub fn start(
        &mut self,
        key: &Key,
        owner: Option<&str>,
        id: &str,
        call: Call,
        send: impl FnOnce(Call, u64, Duration) -> CallHandle,
    ) {
        let earlier = self.forget(key, id).filter(|slot| slot.progress != Progress::Pending);
        let failures = earlier.as_ref().map_or(0, |slot| slot.failures);
        let delay = earlier.map_or(Duration::ZERO, |_| Backoff::CALL.after(failures.saturating_sub(1)));
        self.tickets += 1;
        let (request, pod, ticket) = (digest(&call.request), pod_of(&call), self.tickets);
        self.by_pod.extend(pod.map(|pod| (pod, key.clone(), id.to_owned())));
        let calls = self.keys.entry(key.clone()).or_default();
        calls.owner = owner.map(str::to_owned);
        let handle = Some(send(call, ticket, delay));
        calls.slots.insert(id.to_owned(), Slot { request, pod, ticket, progress: Progress::Pending, failures, handle });
    }

    /// False if the call has been cancelled or replaced.
    pub fn finish(&mut self, key: &Key, id: &str, ticket: u64, progress: Progress) -> bool {
        let slot = self.keys.get_mut(key).and_then(|calls| calls.slots.get_mut(id));
        let Some(slot) = slot.filter(|slot| slot.ticket == ticket) else { return false };
        let succeeded = matches!(&progress, Progress::Answered(response) if response.status < 400);
        slot.failures = if succeeded { 0 } else { slot.failures.saturating_add(1) };
        (slot.progress, slot.handle) = (progress, None);
        true
    }

    pub fn cancel(&mut self, key: &Key, id: &str) -> bool {
        self.forget(key, id).is_some()
    }

    fn forget(&mut self, key: &Key, id: &str) -> Option<Slot> {
        let calls = self.keys.get_mut(key)?;
        let slot = calls.slots.remove(id)?;
        if calls.slots.is_empty() {
            self.keys.remove(key);
        }
        if let Some(pod) = slot.pod {
            self.by_pod.remove(&(pod, key.clone(), id.to_owned()));
        }
        Some(slot)
    }

    pub fn forget_all(&mut self, key: &Key) {
        let ids: Vec<_> = self.keys.get(key).into_iter().flat_map(|calls| calls.slots.keys().cloned()).collect();
        ids.iter().for_each(|id| drop(self.forget(key, id)));
    }

    pub fn owner_gone(&mut self, key: &Key, uid: &str) {
        if self.keys.get(key).is_some_and(|calls| calls.owner.as_deref() == Some(uid)) {
            self.forget_all(key);
        }
    }

    /// Returns the calls that it cancelled or whose results it dropped.
    pub fn pod_gone(&mut self, uid: &str) -> Vec<(Key, String)> {
        let pod = digest(uid);
        let calls =
            self.by_pod.range((pod, Key::new(None, ""), String::new())..).take_while(|(found, ..)| *found == pod);
        let calls: Vec<_> = calls.map(|(_, key, id)| (key.clone(), id.clone())).collect();
        calls.iter().for_each(|(key, id)| drop(self.forget(key, id)));
        calls
    }

    pub fn has_pending(&self, key: &Key) -> bool {
        self.keys.get(key).is_some_and(|calls| calls.slots.values().any(|slot| slot.handle.is_some()))
    }

    pub fn pending(&self) -> usize {
        self.keys.values().flat_map(|calls| calls.slots.values()).filter(|slot| slot.handle.is_some()).count()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.keys()
    }
}
