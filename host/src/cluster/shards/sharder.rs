//! The requests that keep this replica's shards: one loop renews its Lease, and one claims and releases.
//!
//! They are apart so that no number of claims can delay a renewal. Neither makes a request while no controller has
//! shards, so a host without them needs no further rights.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::{join, ready};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::leases::{LeaseStore, Names, Offer, ReplicaNote, Role, ShardId, Stored};
use super::survey::{Holders, Survey};
use super::tenure::{Grants, Tenure};
use crate::cluster::advice::ConnectError;
use crate::cluster::api::Api;
use crate::cluster::lease::{Elector, MOST_SHARDED, RELEASE_TIMEOUT};
use crate::cluster::term::{RenewDeadline, Term};
use crate::model::{ApiError, Key};

/// While every shard is where it should be, their Leases are listed so seldom that a try reads this many on average.
const LISTED_PER_TRY: usize = 250;
const WRITES_AT_ONCE: usize = 8;
/// However much news there is, a loop makes at most this many rounds in a retry period.
const ROUNDS_PER_PERIOD: u32 = 8;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ShardError {
    #[error("joining the replicas that share its shards")]
    Joining,
    #[error("cannot use the Leases of shards in namespace {namespace}: {error}{}", advice(error))]
    Leases { namespace: String, error: ApiError },
}

fn advice(error: &ApiError) -> &'static str {
    match error.code() {
        Some(403) => "; `trimtab rbac --leader-elect --shards` grants that, and so does the chart's `rbac.shards`",
        _ => "",
    }
}

pub struct Sharder {
    store: Box<dyn LeaseStore>,
    elector: Arc<Elector>,
    names: Names,
    changed: Arc<Notify>,
    renew_soon: Notify,
    share_soon: Notify,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    is_needed: bool,
    /// The controllers that are ready to take shards, and what the others are told of each.
    running: BTreeMap<String, Option<Offer>>,
    /// Whether this replica may have a Lease.
    has_joined: bool,
    /// Of the last renewal. It spares the next a read.
    written: Option<(String, ReplicaNote)>,
    tenure: Tenure,
    survey: Survey,
    tries_since_list: usize,
    holders: BTreeMap<String, Holders>,
    /// How the last round of each loop ended.
    outcomes: [Option<Result<(), ApiError>>; 2],
}

/// A write of a shard's Lease, with the version that it must have.
enum Step {
    Claim(Option<String>, Term),
    Release(String),
    Delete(String),
}

impl Sharder {
    /// `changed` is told when `grants`, `holders` or `obstacle` may have a new answer, or a layout is vacated.
    pub fn new(api: &Api, elector: Arc<Elector>, changed: Arc<Notify>) -> Result<Arc<Self>, ConnectError> {
        Ok(Self::on(Box::new(api.dedicated()?), elector, changed))
    }

    pub(super) fn on(store: Box<dyn LeaseStore>, elector: Arc<Elector>, changed: Arc<Notify>) -> Arc<Self> {
        let (names, renew_soon, share_soon) = (Names::new(elector.lease().0), Notify::new(), Notify::new());
        Arc::new(Self { store, elector, names, changed, renew_soon, share_soon, state: Mutex::default() })
    }

    /// `is_needed` says that some controller has shards, even if it does not run yet.
    pub fn want(&self, is_needed: bool, running: BTreeMap<String, Option<Offer>>) {
        let mut state = self.state.lock();
        if state.is_needed != is_needed || state.running != running {
            (state.is_needed, state.running) = (is_needed, running);
            self.renew_soon.notify_one();
        }
    }

    /// Takes no more shards.
    pub fn withdraw(&self) {
        self.state.lock().running.clear();
        self.renew_soon.notify_one();
    }

    /// Why this replica can take no shard now.
    pub fn obstacle(&self) -> Option<ShardError> {
        let outcomes = &self.state.lock().outcomes;
        let namespace = self.names.leader.namespace().unwrap_or_default().to_owned();
        match outcomes.iter().flatten().find_map(|outcome| outcome.clone().err()) {
            Some(error) => Some(ShardError::Leases { namespace, error }),
            None => outcomes.contains(&None).then_some(ShardError::Joining),
        }
    }

    /// The term within which the controller may work on whatever `grants` gives it while that term holds.
    pub fn term_of(&self, controller: &str) -> Option<Term> {
        let mut state = self.state.lock();
        self.retire_lapsed(&mut state);
        state.tenure.term_of(controller)
    }

    pub fn grants(&self, controller: &str) -> Grants {
        self.state.lock().tenure.grants(controller)
    }

    /// Those that may have grants.
    pub fn controllers(&self) -> Vec<String> {
        self.state.lock().tenure.controllers()
    }

    /// Every write for these recalled shards must have finished.
    pub fn give_back(&self, controller: &str, shards: &[(usize, usize)]) {
        if !shards.is_empty() {
            self.state.lock().tenure.give_back(controller, shards);
            self.share_soon.notify_one();
        }
    }

    /// `None` while the controller has no open layout.
    pub fn holders(&self, controller: &str) -> Option<Holders> {
        self.state.lock().holders.get(controller).cloned()
    }

    pub async fn run(self: Arc<Self>) {
        join(self.keep_renewing(), self.keep_sharing()).await;
    }

    async fn keep_renewing(&self) {
        loop {
            let started = Instant::now();
            if !self.is_in_use() {
                self.clear_out(false).await;
                self.renew_soon.notified().await;
                continue;
            }
            // A stuck host lets its Lease expire: its writes may still be on their way.
            if !self.elector.replica.is_stuck.load(Ordering::Relaxed) {
                let outcome = self.renew().await;
                self.conclude(0, outcome);
            }
            self.retire_lapsed(&mut self.state.lock());
            self.rest(started, self.period(), &self.renew_soon).await;
        }
    }

    async fn keep_sharing(&self) {
        loop {
            let (started, mut pause) = (Instant::now(), self.period());
            if self.state.lock().outcomes[0].is_none() {
                self.share_soon.notified().await;
                continue;
            }
            if !self.elector.replica.is_stuck.load(Ordering::Relaxed) {
                let outcome = self.share().await;
                if outcome == Ok(true) {
                    pause /= 4;
                }
                self.conclude(1, outcome.map(drop));
            }
            self.rest(started, pause, &self.share_soon).await;
        }
    }

    fn is_in_use(&self) -> bool {
        let state = self.state.lock();
        state.is_needed || state.tenure.claims().next().is_some()
    }

    async fn rest(&self, started: Instant, pause: Duration, hurry: &Notify) {
        sleep(self.period() / ROUNDS_PER_PERIOD).await;
        _ = timeout_at(started + pause, hurry.notified()).await;
    }

    fn conclude(&self, which: usize, outcome: Result<(), ApiError>) {
        let mut state = self.state.lock();
        if state.has_joined && state.outcomes[which].as_ref() != Some(&outcome) {
            if let Err(error) = &outcome {
                tracing::warn!(cause = error.to_string(), "cannot use the Leases of shards; retrying");
            }
            state.outcomes[which] = Some(outcome);
            self.changed.notify_one();
            self.share_soon.notify_one();
        }
    }

    fn retire_lapsed(&self, state: &mut State) {
        for controller in state.tenure.retire_lapsed(self.margin()) {
            tracing::warn!(controller, "lost its shards");
            self.changed.notify_one();
        }
    }

    async fn renew(&self) -> Result<(), ApiError> {
        // Counted from before the requests: the others start their own counts later than that.
        let asked = RenewDeadline::after(Duration::ZERO);
        let until = asked.later_by(self.elector.options.leader_elect_renew_deadline);
        let note = self.note();
        self.state.lock().has_joined = true;
        let leader = self.in_time(self.store.send(&self.names.leader, None));
        let (renewed, leader) = join(self.in_time(self.write_own(&note, true)), leader).await;
        let version = renewed?;
        let leader = leader.or_else(|error| if error.code() == Some(404) { Ok(Value::Null) } else { Err(error) });

        let State { tenure, running, written, .. } = &mut *self.state.lock();
        let before = tenure.open.clone();
        let reserved = leader.as_ref().ok().and_then(|lease| tenure.read(lease, asked));
        if tenure.renew(until, (asked.at, reserved), |controller| running.contains_key(controller)) {
            self.changed.notify_one();
        }
        if tenure.open != before || written.as_ref().is_none_or(|(_, earlier)| *earlier != note) {
            self.share_soon.notify_one();
        }
        *written = Some((version, note));
        leader.map(drop)
    }

    fn note(&self) -> ReplicaNote {
        let (state, replica) = (self.state.lock(), &self.elector.replica);
        let mut offers =
            Vec::from_iter(state.running.iter().filter_map(|(name, offer)| Some((name.clone(), (*offer)?))));
        offers.sort_by_key(|(name, _)| !state.tenure.open.contains_key(name));
        let (identity, offers) = (self.elector.identity.clone(), offers.into_iter().take(MOST_SHARDED).collect());
        ReplicaNote { identity, pod: replica.pod.clone(), address: replica.address, offers }
    }

    /// Returns the Lease's new version.
    async fn write_own(&self, note: &ReplicaNote, lives: bool) -> Result<String, ApiError> {
        let key = self.names.replica(&note.identity);
        let mut version = self.state.lock().written.as_ref().map(|(version, _)| version.clone());
        loop {
            let body = self.names.body((&key, Role::Replica), version.as_deref(), lives.then(|| self.holder()), note);
            match self.send(&key, Some(&body)).await {
                // An earlier write was late, or the Lease was deleted.
                Err(error) if error.code() == Some(409) || error.code() == Some(404) && version.is_some() => {
                    sleep(self.period() / ROUNDS_PER_PERIOD).await;
                }
                result => return result.map(|lease| lease.metadata.resource_version),
            }
            version = match self.send(&key, None).await {
                Err(error) if error.code() == Some(404) => None,
                lease => Some(lease?.metadata.resource_version),
            };
        }
    }

    /// Returns whether to look again soon.
    async fn share(&self) -> Result<bool, ApiError> {
        let (started, identity) = (Instant::now(), &self.elector.identity);
        let is_leader = self.elector.term().is_some();
        let has_closed = is_leader && self.elector.arrange(|layouts| layouts.has_closed());
        let replicas = self.list(Role::Replica).await?;
        let lists = {
            let State { tenure, survey, tries_since_list, .. } = &mut *self.state.lock();
            survey.note_replicas(&replicas, started, &self.names);
            *tries_since_list += 1;
            *tries_since_list * LISTED_PER_TRY >= survey.shards.len()
                || has_closed
                || !survey.share_of(identity, &tenure.open).1
        };
        if lists {
            self.list_shards().await?;
        }

        let (steps, is_waiting) = self.plan(is_leader);
        // A long round would act on an old survey.
        let ends = Instant::now() + self.period();
        let steps = stream::iter(steps).take_while(|_| ready(Instant::now() < ends));
        let outcomes: Vec<_> =
            steps.map(|(id, step)| self.take(id, step)).buffer_unordered(WRITES_AT_ONCE).collect().await;
        if is_leader && lists {
            self.tidy(started).await;
        }
        let State { tenure, survey, holders, .. } = &mut *self.state.lock();
        let found = survey.holders(&tenure.open, &self.names);
        if found != *holders {
            *holders = found;
            self.changed.notify_one();
        }
        outcomes.into_iter().collect::<Result<(), _>>()?;
        Ok((is_waiting || has_closed) && survey.shards.len() <= LISTED_PER_TRY)
    }

    async fn list_shards(&self) -> Result<(), ApiError> {
        let leases = self.list(Role::Shard).await?;
        let state = &mut *self.state.lock();
        state.survey.note_shards(&leases, &state.tenure.open, &self.names);
        state.tries_since_list = 0;
        for id in state.tenure.claims() {
            let seen = state.survey.shards.get(&id).filter(|seen| seen.version.is_some());
            if seen.is_none_or(|seen| seen.holder.as_ref() != Some(&self.elector.identity)) {
                state.tenure.end(&id.controller);
            }
        }
        self.retire_lapsed(state);
        Ok(())
    }

    /// Also says whether a shard of this replica's share is still another's.
    fn plan(&self, is_leader: bool) -> (Vec<(ShardId, Step)>, bool) {
        let State { tenure, survey, .. } = &mut *self.state.lock();
        let identity = &self.elector.identity;
        let (share, _) = survey.share_of(identity, &tenure.open);
        if tenure.recall_all_but(&share) {
            self.changed.notify_one();
        }
        let (mut steps, mut is_waiting) = (Vec::new(), false);
        let is_abandoned = |id, holder: &Option<String>| holder.as_ref() == Some(identity) && tenure.is_done_with(id);
        for (id, seen) in survey.shards.iter().filter(|(id, _)| !share.contains(id) && !tenure.has_claim(id)) {
            let Some(version) = seen.version.clone() else { continue };
            let is_outdated =
                is_leader && self.elector.arrange(|layouts| layouts.count(&id.controller) != Some(id.count));
            if is_outdated && (survey.is_free(seen) || is_abandoned(id, &seen.holder)) {
                steps.push((id.clone(), Step::Delete(version)));
            } else if is_abandoned(id, &seen.holder) {
                steps.push((id.clone(), Step::Release(version)));
            }
        }
        for id in share.iter().filter(|id| !tenure.has_claim(id)) {
            let seen = survey.shards.get(id);
            if !seen.is_none_or(|seen| survey.is_free(seen) || is_abandoned(id, &seen.holder)) {
                is_waiting = true;
            } else if let Some(term) = tenure.current_term(&id.controller) {
                steps.push((id.clone(), Step::Claim(seen.and_then(|seen| seen.version.clone()), term)));
            }
        }
        (steps, is_waiting)
    }

    async fn take(&self, id: ShardId, step: Step) -> Result<(), ApiError> {
        let key = self.names.shard(&id);
        let write = async |version: Option<&str>, holder| {
            let body = self.names.body((&key, Role::Shard), version, holder, &id);
            let lease = self.in_time(self.send(&key, Some(&body))).await?;
            self.state.lock().survey.note_write(id.clone(), &lease);
            Ok(())
        };
        let result = match step {
            Step::Claim(version, term) => write(version.as_deref(), Some(self.holder())).await.map(|()| {
                self.state.lock().tenure.note_claim(&id, &term);
                self.renew_soon.notify_one();
            }),
            Step::Release(version) => write(Some(&version), None).await,
            Step::Delete(version) => {
                let deleted = self.in_time(self.store.delete(&key, &version)).await;
                deleted.map(|()| drop(self.state.lock().survey.shards.remove(&id)))
            }
        };
        let Err(error) = result else { return Ok(()) };
        self.state.lock().tries_since_list = usize::from(u16::MAX);
        // Another replica was quicker.
        if matches!(error.code(), Some(404 | 409)) { Ok(()) } else { Err(error) }
    }

    /// The leader's part. The shards have been listed since `started`.
    async fn tidy(&self, started: Instant) {
        let (departed, claimed) = {
            let survey = &self.state.lock().survey;
            (survey.departed(), BTreeSet::from_iter(survey.shards.keys().map(|id| id.controller.clone())))
        };
        if self.elector.arrange(|layouts| layouts.vacate(started, |controller| !claimed.contains(controller))) {
            self.changed.notify_one();
        }
        for (identity, version) in departed.into_iter().take(WRITES_AT_ONCE) {
            // The next round finds it again.
            _ = self.in_time(self.store.delete(&self.names.replica(&identity), &version)).await;
        }
    }

    /// Lets the others take over at once. `run` must have been stopped, and every write finished.
    pub async fn leave(&self) {
        self.clear_out(true).await;
    }

    async fn clear_out(&self, is_for_good: bool) {
        let own = {
            let mut state = self.state.lock();
            if !std::mem::take(&mut state.has_joined) {
                return;
            }
            state.tenure.end_all();
            (state.outcomes, state.holders) = Default::default();
            let own =
                state.survey.shards.iter().filter(|(_, seen)| seen.holder.as_ref() == Some(&self.elector.identity));
            Vec::from_iter(own.filter_map(|(id, seen)| Some((id.clone(), seen.version.clone()?))))
        };
        let note = ReplicaNote { identity: self.elector.identity.clone(), ..ReplicaNote::default() };
        let leaving = async {
            // One write frees all shards, however many they are. A replica that may come back must not say that.
            let version = self.write_own(&note, !is_for_good).await?;
            let releases = stream::iter(own).map(|(id, version)| self.take(id, Step::Release(version)));
            let outcomes: Vec<_> = releases.buffer_unordered(WRITES_AT_ONCE).collect().await;
            outcomes.into_iter().collect::<Result<(), _>>()?;
            self.store.delete(&self.names.replica(&note.identity), &version).await
        };
        if timeout(RELEASE_TIMEOUT, leaving).await != Ok(Ok(())) {
            tracing::warn!("could not release all Leases of shards; they will expire");
        }
        let mut state = self.state.lock();
        *state = State { is_needed: state.is_needed, running: std::mem::take(&mut state.running), ..State::default() };
    }

    async fn list(&self, role: Role) -> Result<Vec<Stored>, ApiError> {
        self.in_time(self.store.list(self.names.leader.namespace(), &self.names.selector(role))).await
    }

    async fn send(&self, key: &Key, body: Option<&Value>) -> Result<Stored, ApiError> {
        serde_json::from_value(self.store.send(key, body).await?)
            .or(Err(ApiError::no_reply("the reply is not a Lease")))
    }

    async fn in_time<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let reply = timeout(self.elector.options.leader_elect_renew_deadline / 2, request).await;
        reply.unwrap_or_else(|_| Err(ApiError::no_reply("the API server did not answer in time")))
    }

    fn holder(&self) -> (&str, u32) {
        (&self.elector.identity, self.elector.options.lease_seconds())
    }

    fn period(&self) -> Duration {
        self.elector.options.leader_elect_retry_period
    }

    fn margin(&self) -> Duration {
        self.elector
            .options
            .leader_elect_lease_duration
            .saturating_sub(self.elector.options.leader_elect_renew_deadline)
    }
}
