//! Ends the pending calls that could no longer be made: the Pod has left its address, or the grant has gone.

use crate::controller::queue::Cause;
use crate::controller::state::State;
use crate::decide::{Call, Destination};
use crate::manifest::{Manifest, PeerGrant};
use crate::model::{Endpoint, Key, Kind, Object, Peer, Progress, Time};

/// Where a call goes, and on what grounds.
pub(super) struct Course {
    peer: Peer,
    destination: Destination,
    grant: PeerGrant,
}

impl Course {
    pub fn of(call: &Call) -> Self {
        Self { peer: call.request.peer.clone(), destination: call.destination.clone(), grant: call.grant.peer.clone() }
    }

    /// A grant that still stands covers a Pod whose labels have changed, perhaps because of this very call.
    fn is_granted(&self, manifest: &Manifest, pod: Option<&Object>) -> bool {
        let in_bounds = match &self.peer {
            Peer::Pod(Endpoint { key, .. }) | Peer::Service(Endpoint { key, .. }) => {
                manifest.namespaces.is_empty() || manifest.namespaces.iter().any(|one| Some(&**one) == key.namespace())
            }
            Peer::Origin(_) => true,
        };
        let mut grants = manifest.calls.iter().map(|grant| &grant.peer);
        in_bounds && grants.any(|grant| *grant == self.grant || self.destination.is_under(grant, pod))
    }
}

impl State {
    /// For each change of a Pod, once the cache has it.
    pub fn review_calls_to(&mut self, pod: &Object, now: Time) {
        let calls = self.calls.to_pod(pod.uid());
        if calls.is_empty() {
            return;
        }
        if self.get(&Kind::pod(), pod.key()).is_some_and(|current| current.uid() == pod.uid()) {
            calls.into_iter().for_each(|(key, id)| self.review_call(&key, id, now));
        } else {
            self.calls.pod_gone(pod.uid()).into_iter().for_each(|(key, id)| self.wake(&key, Cause::Call(id), now));
        }
    }

    /// After a reload.
    pub fn review_all_calls(&mut self, now: Time) {
        let all =
            self.calls.keys.iter().flat_map(|(key, calls)| calls.slots.keys().map(|id| (key.clone(), id.clone())));
        all.collect::<Vec<_>>().into_iter().for_each(|(key, id)| self.review_call(&key, id, now));
    }

    fn review_call(&mut self, key: &Key, id: String, now: Time) {
        let Some(slot) = self.calls.keys.get(key).and_then(|calls| calls.slots.get(&id)) else { return };
        let Some(course) = slot.flight.as_ref().map(|flight| &flight.course) else { return };
        let pod = if let Peer::Pod(pod) = &course.peer { self.get(&Kind::pod(), &pod.key) } else { None };
        let cause = if pod.as_ref().is_some_and(|pod| !course.destination.leads_to(pod)) {
            "the Pod has ended, or has another address"
        } else if !course.is_granted(&self.wiring.program.manifest, pod.as_ref()) {
            "the manifest no longer grants it"
        } else {
            return;
        };
        let (ticket, failure) = (slot.ticket, Progress::Failed(format!("{}: cancelled: {cause}", course.peer)));
        self.calls.finish(key, &id, ticket, failure);
        self.wake(key, Cause::Call(id), now);
    }
}
