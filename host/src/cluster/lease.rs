//! Leader election on a Lease, by client-go's rules.
//!
//! The invariant is that no two terms overlap. A leader counts its renew deadline from before it sent the renewal. A
//! standby counts the longer lease duration from when it saw that renewal, and every write of the Lease names the
//! version that was read. So no clock is ever compared with another machine's.
//!
//! Beyond client-go, the replica that can run more is preferred. That changes only who tries and when, so the invariant
//! does not rest on it: one that falls short of the last leader lets the others try first, and a standby that outdoes
//! the leader asks it to step down.
//!
//! The leader also keeps the `layouts` of sharded controllers in the Lease; see `shards`.
//!
//! kube has no election. Of the crates that add one, `kube-lease-manager` writes with no precondition and compares
//! wall clocks, and the others need an older kube.

mod abilities;
mod layouts;
mod leader;
mod options;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use k8s_openapi::api::coordination::v1::Lease;
use kube::core::Resource;
use kube::core::params::{GetParams, PostParams};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

pub use self::abilities::{Abilities, FinalizerGrants};
pub use self::layouts::Layouts;
pub(super) use self::layouts::MOST_SHARDED;
use self::layouts::counts_in;
pub use self::leader::Leader;
pub(super) use self::leader::reservation_in;
use self::leader::{Note, RESERVED, Sighting, holder_of, set_successor};
pub use self::options::LeaseOptions;
use super::advice::ConnectError;
use super::api::Api;
use super::term::{RenewDeadline, Term};
use crate::model::{ApiError, Key};

pub(super) const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);
/// For how many of their tries a replica leaves a free Lease to the others.
const TRIES_CONCEDED: u32 = 3;
/// While there are layouts, a host that knows no shards waits so many lease durations. Shards outlive a leader by that.
const RESERVATION: u32 = 3;

/// Where the Lease is kept. A write with an old `resourceVersion` must fail with 409.
pub(super) trait LeaseLock: Send + Sync {
    /// Reads the Lease, or writes it: as a new one, unless it has a `resourceVersion`.
    fn send<'a>(&'a self, key: &'a Key, lease: Option<&'a Value>) -> BoxFuture<'a, LeaseReply>;
}

pub(super) type LeaseReply = Result<Value, ApiError>;

impl LeaseLock for Api {
    fn send<'a>(&'a self, key: &'a Key, lease: Option<&'a Value>) -> BoxFuture<'a, LeaseReply> {
        let (leases, params) = (kube::core::Request::new(Lease::url_path(&(), key.namespace())), PostParams::default());
        let request = match lease {
            None => leases.get(key.name(), &GetParams::default()),
            Some(lease) if exists(lease) => leases.replace(key.name(), &params, lease.to_string().into()),
            Some(lease) => leases.create(&params, lease.to_string().into()),
        };
        async { self.json(request?).await }.boxed()
    }
}

fn exists(lease: &Value) -> bool {
    lease["metadata"]["resourceVersion"].is_string()
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot use the Lease {lease}: {error}")]
pub struct LeaseError {
    lease: Key,
    error: ApiError,
}

/// This replica.
#[derive(Default)]
pub struct Replica {
    pub pod: Option<Key>,
    pub address: Option<SocketAddr>,
    /// Whether it leaves the Lease to a replica that can run more, and asks for it from one that can run less.
    pub compares: bool,
    /// While this is set, it neither renews the Lease nor tries for it.
    pub is_stuck: Arc<AtomicBool>,
}

pub struct Elector {
    pub(super) replica: Replica,
    /// Cuts the wait for the next try short.
    hurry: Notify,
    lock: Box<dyn LeaseLock>,
    pub(super) options: LeaseOptions,
    key: Key,
    pub(super) identity: String,
    changed: Arc<Notify>,
    state: Mutex<ElectionState>,
}

#[derive(Default)]
struct ElectionState {
    has_tried: bool,
    term: Option<Term>,
    /// The Lease had a holder when this host last tried to take it.
    was_held: bool,
    problem: Option<LeaseError>,
    sighting: Sighting,
    abilities: Abilities,
    /// Those of the leader before, until `take_inherited`.
    inherited: FinalizerGrants,
    /// They mean something only during a term.
    layouts: Layouts,
    is_stepping_down: bool,
    /// Whether the last try left a free Lease to the others.
    has_conceded: bool,
    /// The reply to the last write. It spares the next renewal a read.
    written: Option<Value>,
    /// The Lease's spec as last read; null if there was none.
    seen: Value,
    /// How long its last holder may count on it after a renewal, unless that is this host or nobody.
    claim: Duration,
    /// When that claim runs out, unless the spec changes first.
    free_at: Option<Instant>,
}

impl Elector {
    /// `changed` is told after the first try, and when a term or a problem starts or ends, and when the holder changes.
    pub fn new(
        api: &Api,
        options: LeaseOptions,
        namespace: &str,
        replica: Replica,
        changed: Arc<Notify>,
    ) -> Result<Arc<Self>, ConnectError> {
        Ok(Self::on(Box::new(api.dedicated()?), options, namespace, replica, changed))
    }

    pub(super) fn on(
        lock: Box<dyn LeaseLock>,
        options: LeaseOptions,
        namespace: &str,
        replica: Replica,
        changed: Arc<Notify>,
    ) -> Arc<Self> {
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
        let identity = format!("{}_{:016x}", host.as_deref().unwrap_or("trimtab").trim(), rand::random::<u64>());
        let (key, hurry, state) = (options.key(namespace), Notify::new(), Mutex::default());
        Arc::new(Self { replica, hurry, lock, key, options, identity, changed, state })
    }

    pub fn term(&self) -> Option<Term> {
        self.state.lock().term.clone().filter(Term::holds)
    }

    /// Who held the Lease when it was last read or written.
    pub fn leader(&self) -> Option<Leader> {
        self.state.lock().sighting.leader(&self.key)
    }

    /// With its UID, which is empty until it has been seen.
    pub fn lease(&self) -> (Key, String) {
        (self.key.clone(), self.state.lock().sighting.uid.clone())
    }

    pub fn set_abilities(&self, abilities: Abilities) {
        let mut state = self.state.lock();
        let had_conceded = state.has_conceded && state.abilities != abilities;
        state.abilities = abilities;
        if had_conceded && !self.falls_short(&state) {
            self.hurry.notify_one();
        }
    }

    /// What the leader runs and this replica does not. While none holds the Lease, a standby that runs anything may
    /// be about to.
    pub fn shortfall(&self) -> Vec<Option<String>> {
        let ElectionState { sighting, abilities, term, .. } = &*self.state.lock();
        if term.as_ref().is_some_and(Term::holds) {
            return Vec::new();
        }
        abilities.shortfall(sighting.abilities().filter(|_| sighting.holder.is_some()))
    }

    /// The grants of the leaders that this one has followed since the last call.
    pub fn take_inherited(&self) -> FinalizerGrants {
        let state = &mut *self.state.lock();
        // They stay on the Lease until `set_abilities` says otherwise.
        merge(&mut state.abilities.finalizers, &state.inherited);
        std::mem::take(&mut state.inherited)
    }

    /// Reads or changes the layouts. What it reads counts only if a term held before the call, and still does.
    pub fn arrange<T>(&self, work: impl FnOnce(&mut Layouts) -> T) -> T {
        let layouts = &mut self.state.lock().layouts;
        let result = work(layouts);
        if std::mem::take(&mut layouts.has_news) {
            self.hurry.notify_one();
        }
        result
    }

    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// Whether this leader should start nothing more, and `step_down` once its plans have ended.
    pub fn is_outbid(&self) -> bool {
        let state = self.state.lock();
        state.is_stepping_down
            || state.term.is_some() && state.sighting.successor.is_some() && state.abilities.is_impaired()
    }

    /// Releases the Lease and stands by. Every write must have finished.
    pub fn step_down(&self) {
        self.state.lock().is_stepping_down = true;
        self.hurry.notify_one();
    }

    /// Whether it is known yet who leads, or why that cannot be told.
    pub fn has_tried(&self) -> bool {
        self.state.lock().has_tried
    }

    /// Why the last try could not read or write the Lease.
    pub fn problem(&self) -> Option<LeaseError> {
        self.state.lock().problem.clone()
    }

    pub async fn run(self: Arc<Self>) {
        let LeaseOptions { leader_elect_renew_deadline: deadline, leader_elect_retry_period: period, .. } =
            self.options;
        loop {
            if self.state.lock().is_stepping_down {
                self.release().await;
                self.state.lock().is_stepping_down = false;
                self.changed.notify_one();
            }
            // Counted from before the request: a standby starts its own count later than that.
            let (started, until) = (Instant::now(), RenewDeadline::after(deadline));
            self.retire_lapsed_term();
            // A stuck host lets the Lease expire, and does not release it: its writes may still be on their way.
            if !self.replica.is_stuck.load(Ordering::Relaxed) {
                let silent = |_| Err(ApiError::no_reply("the API server did not answer in time"));
                let result = tokio::time::timeout_at(self.before_lapse(started + deadline / 2), self.try_to_hold());
                self.conclude(result.await.unwrap_or_else(silent), until);
            }
            let claim_ends = self.others_claim_ends().filter(|end| *end > started);
            let next = claim_ends.into_iter().fold(started + period, Instant::min);
            tokio::select! {
                () = tokio::time::sleep_until(self.before_lapse(next)) => {}
                () = self.hurry.notified() => {}
            }
        }
    }

    /// `None` for this host's own Lease, whose every renewal would otherwise call for the next at once.
    fn others_claim_ends(&self) -> Option<Instant> {
        let state = self.state.lock();
        state.free_at.filter(|_| !state.claim.is_zero())
    }

    fn before_lapse(&self, time: Instant) -> Instant {
        self.state.lock().term.iter().filter_map(Term::lapses_at).fold(time, Instant::min)
    }

    fn retire_lapsed_term(&self) {
        if self.state.lock().term.take_if(|term| !term.holds()).is_some() {
            tracing::warn!(lease = self.key.to_string(), identity = self.identity, "lost the lease; standing by");
            self.changed.notify_one();
        }
    }

    fn conclude(&self, result: Result<bool, ApiError>, until: RenewDeadline) {
        if result == Ok(true)
            && let Some(term) = self.term()
        {
            term.extend(until);
        }
        self.retire_lapsed_term();
        let mut state = self.state.lock();
        if state.term.is_none() && result == Ok(true) {
            state.term = Some(Term::until(until).after_lapse(state.was_held));
            tracing::info!(lease = self.key.to_string(), identity = self.identity, "became the leader");
            self.changed.notify_one();
        }
        // A conflict only means that another replica was quicker.
        let error = result.err().filter(|error| error.code() != Some(409));
        let problem = error.map(|error| LeaseError { lease: self.key.clone(), error });
        if problem != state.problem || !state.has_tried {
            if let Some(problem) = &problem {
                tracing::warn!(cause = problem.to_string(), "leader election failed; retrying");
            }
            (state.problem, state.has_tried) = (problem, true);
            self.changed.notify_one();
        }
    }

    async fn try_to_hold(&self) -> Result<bool, ApiError> {
        let written = self.state.lock().written.take();
        if let Some(lease) = written.filter(|_| self.term().is_some())
            && self.hold(lease).await.is_ok()
        {
            return Ok(true);
        }
        let lease = match self.request(None).await {
            Err(error) if error.code() == Some(404) => json!({"metadata": {"name": self.key.name()}}),
            lease => lease?,
        };
        self.state.lock().has_conceded = false;
        if !self.observe(&lease["spec"]) {
            return self.bid(lease).await.map(|()| false);
        }
        if exists(&lease) && self.concedes() {
            return Ok(false);
        }
        self.state.lock().was_held = holder_of(&lease["spec"]).is_some();
        self.hold(lease).await.map(|()| true)
    }

    fn falls_short(&self, state: &ElectionState) -> bool {
        let ElectionState { sighting, abilities, .. } = state;
        match &sighting.successor {
            Some(successor) => *successor != self.identity,
            None => !abilities.shortfall(sighting.abilities()).is_empty(),
        }
    }

    /// Whether to leave a free Lease to the others for now.
    fn concedes(&self) -> bool {
        let mut state = self.state.lock();
        let until = state.free_at.map(|free_at| free_at + self.options.leader_elect_retry_period * TRIES_CONCEDED);
        state.has_conceded = self.replica.compares
            && state.sighting.holder.as_ref() != Some(&self.identity)
            && until.is_some_and(|until| Instant::now() < until)
            && self.falls_short(&state);
        state.has_conceded
    }

    /// Asks the leader for the Lease, if this replica outdoes it and no other has asked.
    async fn bid(&self, mut lease: Value) -> Result<(), ApiError> {
        let is_better = {
            let ElectionState { sighting, abilities, .. } = &*self.state.lock();
            sighting.successor.is_none() && sighting.abilities().is_some_and(|leader| abilities.outdoes(leader))
        };
        if self.replica.compares && is_better && exists(&lease) {
            set_successor(&mut lease, Some(&self.identity));
            self.request(Some(&lease)).await?;
            tracing::info!(
                lease = self.key.to_string(),
                "asked for the lease: the leader cannot run all that this host can"
            );
        }
        Ok(())
    }

    fn write_note(&self, lease: &mut Value) {
        let state = self.state.lock();
        let mut abilities = state.abilities.clone();
        merge(&mut abilities.finalizers, &state.inherited);
        merge(&mut abilities.finalizers, &self.predecessor(&state));
        let Replica { pod, address, .. } = &self.replica;
        let seconds = (!counts_in(lease).is_empty()).then(|| self.options.lease_seconds());
        let (identity, controllers) = (self.identity.clone(), Some(abilities));
        Note { identity, pod: pod.clone(), address: *address, controllers, seconds }.write(lease);
    }

    /// The grants in the last note seen, if that is another's.
    fn predecessor(&self, state: &ElectionState) -> FinalizerGrants {
        let is_other = state.sighting.note.as_ref().is_some_and(|note| note.identity != self.identity);
        state
            .sighting
            .abilities()
            .filter(|_| is_other)
            .map_or_else(FinalizerGrants::new, |other| other.finalizers.clone())
    }

    /// Returns whether the Lease may be taken. Deleting it frees it no sooner, since its holder writes on.
    fn observe(&self, spec: &Value) -> bool {
        let mut state = self.state.lock();
        if !spec.is_null() {
            let holder = holder_of(spec).unwrap_or_default();
            let noted = state.sighting.note.as_ref().and_then(|note| note.seconds).map(u64::from);
            let seconds = noted.or(spec["leaseDurationSeconds"].as_u64()).unwrap_or(0).min(i32::MAX as u64);
            state.claim = Duration::from_secs(if holder.is_empty() || holder == self.identity { 0 } else { seconds });
            // Whoever had it meanwhile may have written, so this host starts afresh even if it gets it back.
            if holder != self.identity
                && let Some(term) = &state.term
            {
                term.end();
            }
        }
        if state.seen != *spec {
            (state.seen, state.free_at) = (spec.clone(), Some(Instant::now() + state.claim));
        }
        state.free_at.is_none_or(|free_at| free_at <= Instant::now())
    }

    /// The body keeps the `resourceVersion` that was read, so of two candidates one gets a conflict.
    async fn hold(&self, mut lease: Value) -> Result<(), ApiError> {
        let (exists, now) = (exists(&lease), micro_time());
        let is_new_term = self.term().is_none();
        let (closing, is_reserved) = self.arrange(|layouts| {
            if is_new_term {
                *layouts = Layouts::inherit(&lease);
            }
            (layouts.write(&mut lease), !layouts.is_empty())
        });
        let seconds = self.options.lease_seconds() * if is_reserved { RESERVATION } else { 1 };
        let spec = &mut lease["spec"];
        if spec["holderIdentity"] != *self.identity {
            spec["holderIdentity"] = self.identity.clone().into();
            spec["acquireTime"] = now.clone().into();
            spec["leaseTransitions"] = (spec["leaseTransitions"].as_i64().unwrap_or(0) + i64::from(exists)).into();
        }
        spec["leaseDurationSeconds"] = seconds.into();
        spec["renewTime"] = now.into();
        self.write_note(&mut lease);
        // A standby's request lapses with the term, or with its cause.
        if self.term().is_none() || !self.state.lock().abilities.is_impaired() {
            set_successor(&mut lease, None);
        }
        let written = self.request(Some(&lease)).await?;
        self.observe(&written["spec"]);
        self.state.lock().written = Some(written);
        if self.arrange(|layouts| layouts.written(closing, Duration::from_secs(seconds.into()))) {
            self.changed.notify_one();
        }
        Ok(())
    }

    /// Lets a standby take over at once. `run` must have been stopped, and every write finished.
    pub async fn release(&self) {
        if let Some(term) = self.state.lock().term.take() {
            term.end();
        }
        let release = async {
            loop {
                let mut lease = self.request(None).await?;
                if lease["spec"]["holderIdentity"] != *self.identity {
                    return Ok(());
                }
                self.write_note(&mut lease);
                if counts_in(&lease).is_empty() {
                    lease["spec"]["holderIdentity"] = "".into();
                    lease["spec"]["leaseDurationSeconds"] = 1.into();
                } else {
                    lease["spec"]["holderIdentity"] = RESERVED.into();
                }
                lease["spec"]["renewTime"] = micro_time().into();
                match self.request(Some(&lease)).await {
                    // The last renewal was still on its way.
                    Err(error) if error.code() == Some(409) => {}
                    result => {
                        return result.map(|_| tracing::info!(lease = self.key.to_string(), "released the lease"));
                    }
                }
            }
        };
        match tokio::time::timeout(RELEASE_TIMEOUT, release).await {
            Ok(Ok(()) | Err(ApiError::Status { code: 404, .. })) => {}
            _ => tracing::warn!(lease = self.key.to_string(), "could not release the lease; it will expire"),
        }
    }

    async fn request(&self, body: Option<&Value>) -> LeaseReply {
        let lease = self.lock.send(&self.key, body).await?;
        let is_map = |value: &Value| value.is_object() || value.is_null();
        if !(lease["metadata"].is_object() && is_map(&lease["spec"]) && is_map(&lease["metadata"]["annotations"])) {
            return Err(ApiError::no_reply("the reply is not a Lease"));
        }
        let (sighting, mut state) = (Sighting::of(&lease), self.state.lock());
        if state.sighting != sighting {
            if sighting.holder.as_ref() == Some(&self.identity) {
                let grants = self.predecessor(&state);
                merge(&mut state.inherited, &grants);
            }
            state.sighting = sighting;
            self.changed.notify_one();
        }
        Ok(lease)
    }
}

fn merge(grants: &mut FinalizerGrants, more: &FinalizerGrants) {
    for (controller, kinds) in more {
        grants.entry(controller.clone()).or_default().extend(kinds.iter().cloned());
    }
}

pub(super) fn micro_time() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
