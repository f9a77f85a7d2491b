//! Leader election on a Lease, by client-go's rules. No clock is ever compared with another machine's.

use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use http::Method;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::api::Request;
use super::{Api, Resource, positive_duration};
use crate::controller::ApiError;
use crate::model::Key;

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
            self.leader_elect_retry_period < deadline,
            "--leader-elect-retry-period must be shorter than the renew deadline"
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

/// One unbroken spell of leadership. Once it has lapsed it never holds again.
#[derive(Clone)]
pub struct Term(Option<Arc<Mutex<Instant>>>);

impl Term {
    /// For a host that needs no lease.
    pub const ENDLESS: Self = Self(None);

    pub fn holds(&self) -> bool {
        self.until().is_none_or(|until| Instant::now() < until)
    }

    fn until(&self) -> Option<Instant> {
        self.0.as_ref().map(|until| *until.lock())
    }

    fn move_end(&self, to: Instant) -> bool {
        let Some(mut until) = self.0.as_ref().map(|until| until.lock()) else { return false };
        (Instant::now() < *until).then(|| *until = to).is_some()
    }
}

pub struct Elector {
    api: Api,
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
    /// The Lease's spec, and when it was first seen like this.
    observed: Option<(Value, Instant)>,
}

impl Elector {
    /// `changed` is told when a term starts or ends.
    pub fn new(api: Api, options: LeaseOptions, namespace: &str, changed: Arc<Notify>) -> Arc<Self> {
        let host = std::env::var("HOSTNAME").or_else(|_| std::fs::read_to_string("/proc/sys/kernel/hostname"));
        let identity = format!("{}_{:016x}", host.as_deref().unwrap_or("trimtab").trim(), rand::random::<u64>());
        Arc::new(Self { api, key: options.key(namespace), options, identity, changed, state: Mutex::default() })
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
            let started = Instant::now();
            let before_lapse =
                |time: Instant| self.term().and_then(|term| term.until()).map_or(time, |lapse| lapse.min(time));
            self.retire_lapsed_term();
            let silent = |_| Err(ApiError::no_reply("the API server did not answer in time"));
            let result = tokio::time::timeout_at(before_lapse(started + deadline / 2), self.try_to_hold()).await;
            self.conclude(result.unwrap_or_else(silent), started + deadline);
            tokio::time::sleep_until(before_lapse(started + period)).await;
        }
    }

    fn retire_lapsed_term(&self) {
        if self.state.lock().term.take_if(|term| !term.holds()).is_some() {
            tracing::warn!(lease = self.key.to_string(), identity = self.identity, "lost the lease; standing by");
            self.changed.notify_one();
        }
    }

    fn conclude(&self, result: Result<bool, ApiError>, until: Instant) {
        if let (Some(term), Ok(held)) = (self.term(), &result) {
            term.move_end(if *held { until } else { Instant::now() });
        }
        self.retire_lapsed_term();
        let mut state = self.state.lock();
        let lease = self.key.to_string();
        if state.term.is_none() && result == Ok(true) && Instant::now() < until {
            state.term = Some(Term(Some(Arc::new(Mutex::new(until)))));
            tracing::info!(lease, identity = self.identity, "became the leader");
            self.changed.notify_one();
        }
        // A conflict only means that another replica was quicker.
        let problem = result
            .err()
            .filter(|error| error.code != 409)
            .map(|error| format!("cannot use the Lease {lease}: {error}"));
        if problem != state.problem {
            problem.iter().for_each(|cause| tracing::warn!(cause, "leader election failed; retrying"));
            state.problem = problem;
            self.changed.notify_one();
        }
    }

    async fn try_to_hold(&self) -> Result<bool, ApiError> {
        let mut lease = match self.request(Method::GET, None).await {
            Err(error) if error.code == 404 => json!({"metadata": {"name": self.key.name()}}),
            lease => lease?,
        };
        let (exists, spec) = (lease["metadata"]["resourceVersion"].is_string(), lease["spec"].clone());
        if self.is_anothers(exists.then_some(&spec)) {
            return Ok(false);
        }
        let now = micro_time();
        if spec["holderIdentity"] != *self.identity {
            lease["spec"]["acquireTime"] = now.clone().into();
            lease["spec"]["leaseTransitions"] =
                (spec["leaseTransitions"].as_i64().unwrap_or(0) + i64::from(exists)).into();
        }
        lease["spec"]["holderIdentity"] = self.identity.clone().into();
        lease["spec"]["leaseDurationSeconds"] =
            (self.options.leader_elect_lease_duration.as_secs_f64().ceil() as u64).into();
        lease["spec"]["renewTime"] = now.into();
        // The body keeps the `resourceVersion` that was read, so of two candidates one gets a conflict.
        let written = self.request(if exists { Method::PUT } else { Method::POST }, Some(&lease)).await?;
        self.state.lock().observed = Some((written["spec"].clone(), Instant::now()));
        Ok(true)
    }

    /// A deleted Lease still counts as last seen, since its holder goes on writing until its own deadline.
    fn is_anothers(&self, spec: Option<&Value>) -> bool {
        let observed = &mut self.state.lock().observed;
        if let Some(spec) = spec.filter(|spec| observed.as_ref().is_none_or(|(known, _)| known != *spec)) {
            *observed = Some((spec.clone(), Instant::now()));
        }
        observed.as_ref().is_some_and(|(spec, since)| {
            let duration = Duration::from_secs(spec["leaseDurationSeconds"].as_u64().unwrap_or(0));
            spec["holderIdentity"].as_str().is_some_and(|holder| !holder.is_empty() && holder != self.identity)
                && since.elapsed() < duration
        })
    }

    /// Lets a standby take over at once. `run` must have been stopped, and every write finished.
    pub async fn release(&self) {
        self.state.lock().term.take().inspect(|term| _ = term.move_end(Instant::now()));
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
                    Err(error) if error.code == 409 => {}
                    result => {
                        return result.map(|_| tracing::info!(lease = self.key.to_string(), "released the lease"));
                    }
                }
            }
        };
        match tokio::time::timeout(Duration::from_secs(3), release).await {
            Ok(Ok(()) | Err(ApiError { code: 404, .. })) => {}
            _ => tracing::warn!(lease = self.key.to_string(), "could not release the lease; it will expire"),
        }
    }

    async fn request(&self, method: Method, body: Option<&Value>) -> Result<Value, ApiError> {
        let leases = Resource::builtin("coordination.k8s.io/v1", "leases");
        let path =
            if method == Method::POST { leases.collection(self.key.namespace()) } else { leases.object(&self.key) };
        let request = match body {
            Some(body) => Request::with_body(method, path, body, None),
            None => Request::get(path),
        };
        let lease = self.api.json(Request { urgent: true, ..request }).await?;
        let is_lease = lease["metadata"].is_object() && (lease["spec"].is_object() || lease["spec"].is_null());
        if is_lease { Ok(lease) } else { Err(ApiError::no_reply("the reply is not a Lease")) }
    }
}

fn micro_time() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_lapsed_term_cannot_be_renewed() {
        let later = |seconds| Instant::now() + Duration::from_secs(seconds);
        let term = Term(Some(Arc::new(Mutex::new(later(10)))));
        tokio::time::advance(Duration::from_secs(9)).await;
        assert!(term.holds() && term.move_end(later(10)));
        tokio::time::advance(Duration::from_secs(10)).await;
        assert!(!term.move_end(later(10)) && !term.holds());
    }
}
