//! Leader election on a Lease, by client-go's rules. No clock is ever compared with another machine's.

mod term;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

use self::term::Deadline;
pub use self::term::Term;
use super::api::Request;
use super::{Api, Resource, positive_duration};
use crate::model::ApiError;
use crate::model::Key;

const RELEASE_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, clap::Args)]
#[group(id = "lease")]
#[command(next_help_heading = "Leader election")]
pub struct LeaseOptions {
    /// Write only while holding a Lease, so that several replicas can run
    #[arg(long, num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", action = clap::ArgAction::Set)]
    pub leader_elect: bool,
    /// The Lease's namespace [default: the Pod's, or the context's]
    #[arg(long, value_name = "NAMESPACE")]
    leader_election_namespace: Option<String>,
    /// The Lease's name
    #[arg(long, default_value = "trimtab", value_name = "NAME")]
    pub leader_election_id: String,
    /// How long a standby waits after the last renewal that it saw
    #[arg(long, default_value = "15s", value_name = "DURATION", value_parser = positive_duration)]
    leader_elect_lease_duration: Duration,
    /// How long the leader goes on writing without a renewal
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = positive_duration)]
    leader_elect_renew_deadline: Duration,
    /// How often the Lease is renewed, or tried for
    #[arg(long, default_value = "2s", value_name = "DURATION", value_parser = positive_duration)]
    leader_elect_retry_period: Duration,
}

impl LeaseOptions {
    pub fn validate(&self) -> anyhow::Result<()> {
        let deadline = self.leader_elect_renew_deadline;
        ensure!(
            self.leader_elect_retry_period.mul_f64(1.2) < deadline,
            "--leader-elect-renew-deadline must be more than 1.2 times the retry period"
        );
        ensure!(
            deadline < self.leader_elect_lease_duration,
            "--leader-elect-renew-deadline must be shorter than the lease duration"
        );
        let key = self.key("default");
        ensure!(key.is_address(), "{key:?} cannot be a Lease's namespace and name");
        Ok(())
    }

    fn key(&self, namespace: &str) -> Key {
        let given = self.leader_election_namespace.as_deref().filter(|namespace| !namespace.is_empty());
        Key::new(given.or(Some(namespace)), &self.leader_election_id)
    }
}

/// Where the Lease is kept. A write with an old `resourceVersion` must fail with 409.
trait Register: Send + Sync {
    fn send<'a>(&'a self, method: Method, key: &'a Key, body: Option<&'a Value>) -> BoxFuture<'a, Reply>;
}

type Reply = Result<Value, ApiError>;

impl Register for Api {
    fn send<'a>(&'a self, method: Method, key: &'a Key, body: Option<&'a Value>) -> BoxFuture<'a, Reply> {
        let leases = Resource::builtin("coordination.k8s.io/v1", "leases");
        let path = if method == Method::POST { leases.collection(key.namespace()) } else { leases.object(key) };
        let request = match body {
            Some(body) => Request::with_body(method, path, body, None),
            None => Request::get(path),
        };
        self.json(Request { urgent: true, ..request }).boxed()
    }
}

pub struct Elector {
    register: Box<dyn Register>,
    options: LeaseOptions,
    key: Key,
    identity: String,
    changed: Arc<Notify>,
    state: Mutex<Standing>,
}

#[derive(Default)]
struct Standing {
    term: Option<Term>,
    problem: Option<String>,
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
    /// `changed` is told when a term starts or ends.
    pub fn new(api: Api, options: LeaseOptions, namespace: &str, changed: Arc<Notify>) -> Arc<Self> {
        Self::on(Box::new(api), options, namespace, changed)
    }

    fn on(register: Box<dyn Register>, options: LeaseOptions, namespace: &str, changed: Arc<Notify>) -> Arc<Self> {
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
        let identity = format!("{}_{:016x}", host.as_deref().unwrap_or("trimtab").trim(), rand::random::<u64>());
        Arc::new(Self { register, key: options.key(namespace), options, identity, changed, state: Mutex::default() })
    }

    pub fn term(&self) -> Option<Term> {
        self.state.lock().term.clone().filter(Term::holds)
    }

    /// Why the last try could not read or write the Lease.
    pub fn problem(&self) -> Option<String> {
        self.state.lock().problem.clone()
    }

    pub async fn run(self: Arc<Self>) {
        let LeaseOptions { leader_elect_renew_deadline: deadline, leader_elect_retry_period: period, .. } =
            self.options;
        loop {
            // Counted from before the request: a standby starts its own count later than that.
            let (started, until) = (Instant::now(), Deadline::after(deadline));
            self.retire_lapsed_term();
            let silent = |_| Err(ApiError::no_reply("the API server did not answer in time"));
            let result = tokio::time::timeout_at(self.before_lapse(started + deadline / 2), self.try_to_hold()).await;
            self.conclude(result.unwrap_or_else(silent), until);
            let free_at = self.state.lock().free_at.filter(|free_at| *free_at > started);
            let next = free_at.into_iter().fold(started + period, Instant::min);
            tokio::time::sleep_until(self.before_lapse(next)).await;
        }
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

    fn conclude(&self, result: Result<bool, ApiError>, until: Deadline) {
        if result == Ok(true) {
            self.term().inspect(|term| term.extend(until));
        }
        self.retire_lapsed_term();
        let mut state = self.state.lock();
        let lease = self.key.to_string();
        if state.term.is_none() && result == Ok(true) {
            state.term = Some(Term::until(until));
            tracing::info!(lease, identity = self.identity, "became the leader");
            self.changed.notify_one();
        }
        // A conflict only means that another replica was quicker.
        let problem = result
            .err()
            .filter(|error| error.code() != Some(409))
            .map(|error| format!("cannot use the Lease {lease}: {error}"));
        if problem != state.problem {
            problem.iter().for_each(|cause| tracing::warn!(cause, "leader election failed; retrying"));
            state.problem = problem;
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
        let lease = match self.request(Method::GET, None).await {
            Err(error) if error.code() == Some(404) => json!({"metadata": {"name": self.key.name()}}),
            lease => lease?,
        };
        if !self.observe(&lease["spec"]) {
            return Ok(false);
        }
        self.hold(lease).await.map(|()| true)
    }

    /// Returns whether the Lease may be taken. Deleting it frees it no sooner, since its holder writes on.
    fn observe(&self, spec: &Value) -> bool {
        let mut state = self.state.lock();
        if !spec.is_null() {
            let holder = spec["holderIdentity"].as_str().unwrap_or_default();
            let seconds = spec["leaseDurationSeconds"].as_u64().unwrap_or(0).min(i32::MAX as u64);
            state.claim = Duration::from_secs(if holder.is_empty() || holder == self.identity { 0 } else { seconds });
            // Whoever had it meanwhile may have written, so this host starts afresh even if it gets it back.
            state.term.iter().filter(|_| holder != self.identity).for_each(Term::end);
        }
        if state.seen != *spec {
            (state.seen, state.free_at) = (spec.clone(), Some(Instant::now() + state.claim));
        }
        state.free_at.is_none_or(|free_at| free_at <= Instant::now())
    }

    /// The body keeps the `resourceVersion` that was read, so of two candidates one gets a conflict.
    async fn hold(&self, mut lease: Value) -> Result<(), ApiError> {
        let (exists, now) = (lease["metadata"]["resourceVersion"].is_string(), micro_time());
        let spec = &mut lease["spec"];
        if spec["holderIdentity"] != *self.identity {
            spec["holderIdentity"] = self.identity.clone().into();
            spec["acquireTime"] = now.clone().into();
            spec["leaseTransitions"] = (spec["leaseTransitions"].as_i64().unwrap_or(0) + i64::from(exists)).into();
        }
        spec["leaseDurationSeconds"] = (self.options.leader_elect_lease_duration.as_secs_f64().ceil() as u64).into();
        spec["renewTime"] = now.into();
        let written = self.request(if exists { Method::PUT } else { Method::POST }, Some(&lease)).await?;
        self.observe(&written["spec"]);
        self.state.lock().written = Some(written);
        Ok(())
    }

    /// Lets a standby take over at once. `run` must have been stopped, and every write finished.
    pub async fn release(&self) {
        self.state.lock().term.take().iter().for_each(Term::end);
        let release = async {
            loop {
                let mut lease = self.request(Method::GET, None).await?;
                if lease["spec"]["holderIdentity"] != *self.identity {
                    return Ok(());
                }
                lease["spec"]["holderIdentity"] = "".into();
                lease["spec"]["leaseDurationSeconds"] = 1.into();
                lease["spec"]["renewTime"] = micro_time().into();
                match self.request(Method::PUT, Some(&lease)).await {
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

    async fn request(&self, method: Method, body: Option<&Value>) -> Reply {
        let lease = self.register.send(method, &self.key, body).await?;
        let is_lease = lease["metadata"].is_object() && (lease["spec"].is_object() || lease["spec"].is_null());
        if is_lease { Ok(lease) } else { Err(ApiError::no_reply("the reply is not a Lease")) }
    }
}

fn micro_time() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
