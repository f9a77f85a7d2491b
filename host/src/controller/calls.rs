//! How far each key's HTTP calls have come.

mod review;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use self::review::Course;
use crate::controller::queue::Backoff;
use crate::decide::{Call, Destination};
use crate::model::CallHandle;
use crate::model::{Key, Progress, digest, limits};

#[derive(Default)]
pub(super) struct Calls {
    keys: BTreeMap<Key, OfKey>,
    /// By a digest of the Pod's UID.
    by_pod: BTreeSet<(u64, Key, String)>,
    tickets: u64,
    forgotten: Forgotten,
}

/// The failure counts of the results that were dropped last, so that `forget` and then `call` is no way round the delay.
#[derive(Default)]
struct Forgotten {
    newer: BTreeMap<u64, u32>,
    older: BTreeMap<u64, u32>,
}

impl Forgotten {
    fn insert(&mut self, call: u64, failures: u32) {
        if self.newer.len() >= limits::HTTP_CALLS_PER_KEY {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(call, failures);
    }

    fn take(&mut self, call: u64) -> Option<u32> {
        self.newer.remove(&call).or_else(|| self.older.remove(&call))
    }
}

#[derive(Default)]
struct OfKey {
    /// The UID of the reconciled object.
    owner: Option<String>,
    slots: BTreeMap<String, Slot>,
}

struct Slot {
    identity: u64,
    pod: Option<u64>,
    ticket: u64,
    progress: Progress,
    failures: u32,
    /// Until the call ends.
    flight: Option<Flight>,
}

struct Flight {
    course: Box<Course>,
    _handle: CallHandle,
}

impl Slot {
    /// How often in a row the id has failed, if it has ever ended. Replacing a pending call does not reset that.
    fn history(&self) -> Option<u32> {
        (self.progress != Progress::Pending || self.failures > 0).then_some(self.failures)
    }
}

/// The same request to a Pod that has a new address is another call.
fn identity(call: &Call) -> u64 {
    digest((&call.request, &call.destination))
}

fn pod_of(call: &Call) -> Option<u64> {
    if let Destination::Pod { uid, .. } = &call.destination { Some(digest(uid.as_str())) } else { None }
}

fn size(progress: &Progress) -> usize {
    let Progress::Answered(response) = progress else { return 0 };
    response.body.0.len() + response.headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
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
        self.keys
            .get(key)
            .and_then(|calls| calls.slots.get(id))
            .is_some_and(|slot| slot.identity == identity(call) && (seen_pending || slot.progress == Progress::Pending))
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
        let earlier = match self.forget(key, id) {
            Some(slot) => slot.history(),
            None => self.forgotten.take(digest((key, owner, id))),
        };
        let failures = earlier.unwrap_or(0);
        let delay = earlier.map_or(Duration::ZERO, |_| Backoff::CALL.after(failures.saturating_sub(1)));
        self.tickets += 1;
        let (identity, pod, ticket) = (identity(&call), pod_of(&call), self.tickets);
        self.by_pod.extend(pod.map(|pod| (pod, key.clone(), id.to_owned())));
        let calls = self.keys.entry(key.clone()).or_default();
        calls.owner = owner.map(str::to_owned);
        let flight = Some(Flight { course: Box::new(Course::of(&call)), _handle: send(call, ticket, delay) });
        calls
            .slots
            .insert(id.to_owned(), Slot { identity, pod, ticket, progress: Progress::Pending, failures, flight });
    }

    /// False if the call has been cancelled or replaced.
    pub fn finish(&mut self, key: &Key, id: &str, ticket: u64, progress: Progress) -> bool {
        let Some(OfKey { slots, .. }) = self.keys.get_mut(key) else { return false };
        let progress = match size(&progress) + slots.values().map(|slot| size(&slot.progress)).sum::<usize>() {
            bytes if bytes <= limits::HTTP_KEPT_BYTES_PER_KEY => progress,
            _ => Progress::Failed(format!(
                "the answer was dropped, as this key's would exceed {} MiB; forget those that have been read",
                limits::HTTP_KEPT_BYTES_PER_KEY >> 20
            )),
        };
        let Some(slot) = slots.get_mut(id).filter(|slot| slot.ticket == ticket && slot.flight.is_some()) else {
            return false;
        };
        let succeeded = matches!(&progress, Progress::Answered(response) if response.status < 400);
        slot.failures = if succeeded { 0 } else { slot.failures.saturating_add(1) };
        (slot.progress, slot.flight) = (progress, None);
        true
    }

    pub fn cancel(&mut self, key: &Key, id: &str) -> bool {
        let call = digest((key, self.keys.get(key).and_then(|calls| calls.owner.as_deref()), id));
        let Some(slot) = self.forget(key, id) else { return false };
        if let Some(failures) = slot.history() {
            self.forgotten.insert(call, failures);
        }
        true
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
        let calls = self.to_pod(uid);
        calls.iter().for_each(|(key, id)| drop(self.forget(key, id)));
        calls
    }

    fn to_pod(&self, uid: &str) -> Vec<(Key, String)> {
        let pod = digest(uid);
        let calls =
            self.by_pod.range((pod, Key::new(None, ""), String::new())..).take_while(|(found, ..)| *found == pod);
        calls.map(|(_, key, id)| (key.clone(), id.clone())).collect()
    }

    pub fn has_pending(&self, key: &Key) -> bool {
        self.keys.get(key).is_some_and(|calls| calls.slots.values().any(|slot| slot.flight.is_some()))
    }

    pub fn pending(&self) -> usize {
        self.keys.values().flat_map(|calls| calls.slots.values()).filter(|slot| slot.flight.is_some()).count()
    }

    pub fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.keys()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Weak};

    use super::*;
    use crate::manifest::{CallGrant, PeerGrant};
    use crate::model::{Body, Endpoint, Peer, Request, Response};

    struct Sent {
        ticket: u64,
        delay: Duration,
        handle: Weak<()>,
    }

    impl Sent {
        fn is_cancelled(&self) -> bool {
            self.handle.strong_count() == 0
        }
    }

    fn key() -> Key {
        Key::new(Some("shop"), "db")
    }

    fn call(pod: &str, ip: &str, path: &str) -> Call {
        let peer = Peer::Pod(Endpoint { key: Key::new(Some("shop"), "db-0"), port: 80 });
        let (method, path) = ("POST".into(), path.into());
        Call {
            request: Request {
                peer,
                tls: None,
                method,
                path,
                headers: Vec::new(),
                body: Body::default(),
                timeout_ms: 1,
            },
            destination: Destination::Pod {
                uid: pod.into(),
                ip: Some(ip.into()),
                port: 80,
                host_network: false,
                host_ip: None,
            },
            grant: CallGrant { peer: PeerGrant::Pod { port: None, labels: Default::default() }, max_concurrent: 1 },
        }
    }

    fn start(calls: &mut Calls, id: &str, pod: &str) -> Sent {
        let mut sent = None;
        calls.start(&key(), Some("owner"), id, call(pod, "10.1.0.1", "/"), |_, ticket, delay| {
            let handle = Arc::new(());
            sent = Some(Sent { ticket, delay, handle: Arc::downgrade(&handle) });
            Box::new(handle)
        });
        sent.unwrap()
    }

    fn answer(status: u16) -> Progress {
        Progress::Answered(Response { status, headers: Vec::new(), body: Body::default() })
    }

    /// Returns the call's delay in milliseconds.
    fn complete(calls: &mut Calls, status: u16) -> u128 {
        let sent = start(calls, "a", "pod");
        assert!(calls.finish(&key(), "a", sent.ticket, answer(status)));
        sent.delay.as_millis()
    }

    #[test]
    fn only_the_same_request_to_the_same_pod_and_address_is_under_way() {
        let mut calls = Calls::default();
        let sent = start(&mut calls, "a", "pod");
        let same = call("pod", "10.1.0.1", "/");
        assert!(calls.is_under_way(&key(), "a", &same, false));
        for other in [call("new", "10.1.0.1", "/"), call("pod", "10.1.0.2", "/"), call("pod", "10.1.0.1", "/b")] {
            assert!(!calls.is_under_way(&key(), "a", &other, true));
        }
        calls.finish(&key(), "a", sent.ticket, answer(200));
        assert!(calls.is_under_way(&key(), "a", &same, true), "the policy has not seen the result yet");
        assert!(!calls.is_under_way(&key(), "a", &same, false));
    }

    #[test]
    fn a_replaced_or_forgotten_call_is_cancelled_and_its_late_result_is_dropped() {
        let mut calls = Calls::default();
        let (first, second) = (start(&mut calls, "a", "pod"), start(&mut calls, "a", "pod"));
        assert!(first.is_cancelled() && !second.is_cancelled());
        assert!(!calls.finish(&key(), "a", first.ticket, answer(200)));
        assert_eq!(calls.progress(&key(), Some("owner"))["a"], Progress::Pending);
        assert!(calls.cancel(&key(), "a") && second.is_cancelled());
        assert!(!calls.finish(&key(), "a", second.ticket, answer(200)));
        assert_eq!((calls.keys().count(), calls.by_pod.len()), (0, 0));
    }

    #[test]
    fn calls_end_with_their_pod_or_their_owner() {
        let mut calls = Calls::default();
        let (a, b) = (start(&mut calls, "a", "one"), start(&mut calls, "b", "two"));
        assert_eq!(calls.pod_gone("one"), [(key(), "a".to_owned())]);
        calls.owner_gone(&key(), "an earlier owner");
        assert!(a.is_cancelled() && !b.is_cancelled() && calls.pending() == 1);
        calls.owner_gone(&key(), "owner");
        assert!(b.is_cancelled() && !calls.has_pending(&key()));

        let c = start(&mut calls, "c", "one");
        assert!(calls.progress(&key(), Some("a namesake")).is_empty() && c.is_cancelled());
        assert_eq!((calls.keys().count(), calls.by_pod.len()), (0, 0));
    }

    #[test]
    fn the_delay_of_an_id_doubles_with_its_failures_and_a_success_resets_it() {
        let mut calls = Calls::default();
        assert_eq!([500, 404, 500, 200, 200].map(|status| complete(&mut calls, status)), [0, 100, 200, 400, 100]);
        assert_eq!((0..40).map(|_| complete(&mut calls, 500)).max(), Some(60_000));
    }

    #[test]
    fn neither_forgetting_nor_replacing_a_call_shortens_its_delay() {
        let mut calls = Calls::default();
        complete(&mut calls, 500);
        calls.cancel(&key(), "a");
        assert_eq!(complete(&mut calls, 500), 100);
        start(&mut calls, "a", "pod");
        assert_eq!(complete(&mut calls, 500), 200);
    }

    #[test]
    fn the_answers_kept_for_a_key_are_bounded_and_forgetting_makes_room() {
        let mut calls = Calls::default();
        let body = Body(vec![0; limits::HTTP_BODY_BYTES].into());
        let fetch = |calls: &mut Calls, id: usize| {
            let (id, response) = (id.to_string(), Response { status: 200, headers: Vec::new(), body: body.clone() });
            let sent = start(calls, &id, "pod");
            assert!(calls.finish(&key(), &id, sent.ticket, Progress::Answered(response)));
            matches!(calls.progress(&key(), Some("owner"))[&id], Progress::Answered(_))
        };
        assert_eq!((0..70).filter(|id| fetch(&mut calls, *id)).count(), 64);
        calls.cancel(&key(), "0");
        assert!(fetch(&mut calls, 69));
    }

    #[test]
    fn what_is_kept_of_forgotten_calls_is_bounded() {
        let mut forgotten = Forgotten::default();
        (0..10_500).for_each(|call| forgotten.insert(call, 1));
        assert!(forgotten.newer.len() + forgotten.older.len() <= 2 * limits::HTTP_CALLS_PER_KEY);
        assert_eq!([0, 9_500, 10_499].map(|call| forgotten.take(call)), [None, Some(1), Some(1)]);
    }
}
