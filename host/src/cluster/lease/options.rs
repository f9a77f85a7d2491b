//! The flags of leader election.

use std::time::Duration;

use anyhow::ensure;

use crate::cluster::options::positive_duration;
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
    pub(in crate::cluster) leader_elect_lease_duration: Duration,
    /// How long the leader goes on writing without a renewal
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = positive_duration)]
    pub(in crate::cluster) leader_elect_renew_deadline: Duration,
    /// How often the Lease is renewed, or tried for
    #[arg(long, default_value = "2s", value_name = "DURATION", value_parser = positive_duration)]
    pub(in crate::cluster) leader_elect_retry_period: Duration,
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

    /// The lease duration as a Lease states it.
    pub(in crate::cluster) fn lease_seconds(&self) -> u32 {
        self.leader_elect_lease_duration.as_secs_f64().ceil() as u32
    }

    pub fn key(&self, namespace: &str) -> Key {
        let given = self.leader_election_namespace.as_deref().filter(|namespace| !namespace.is_empty());
        Key::new(given.or(Some(namespace)), &self.leader_election_id)
    }
}
