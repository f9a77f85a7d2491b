//! Keeps one module of one resource pulled, with that resource's logins and no others.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};

use super::logins::{self, Logins};
use super::turns::Turns;
use crate::cluster::Api;
use crate::manifest::rbac::Account;
use crate::manifest::registry::{ArtifactError, Pull, PullError, Reference, Registries};
use crate::model::Backoff;

/// How soon after a failure the pull Secrets are read again. The registry is tried on a schedule of its own.
const RETRY: Backoff = Backoff { first: Duration::from_secs(2), longest: Duration::from_secs(60) };

#[derive(Clone)]
pub(super) struct PulledModule {
    pub bytes: Bytes,
    /// Of the artifact, as `trimtab push` printed it.
    pub digest: String,
}

/// Has neither until the first pull ends.
#[derive(Clone, Default)]
pub(super) struct Pulled {
    /// The last good one.
    pub module: Option<PulledModule>,
    /// Why there is none, or may be a newer one.
    pub error: Option<String>,
}

pub(super) struct Puller<'a> {
    pub registries: &'a Registries,
    pub turns: &'a Turns,
    /// It acts as the account.
    pub api: &'a Api,
    pub account: &'a Account,
}

impl Puller<'_> {
    /// Never returns.
    pub async fn follow(&self, reference: &Reference, tell: impl Fn(Result<PulledModule, String>)) {
        // Held from one round to the next, so that the same logins join the pull that is already there.
        let mut held = None;
        for round in 0.. {
            let mut turn = Some(self.turns.take(&self.account.0).await);
            let Logins { credentials, gaps } = match logins::read(self.api, self.account).await {
                Ok(logins) => logins,
                Err(error) => {
                    drop(turn);
                    tell(Err(error.to_string()));
                    sleep(RETRY.after(round)).await;
                    continue;
                }
            };
            let followed = held.insert(self.registries.follow(reference, &credentials));
            loop {
                let Pull { artifact, error } = followed.now();
                if artifact.is_some() || error.is_some() {
                    drop(turn.take());
                }
                if let Some(artifact) = artifact {
                    let module = |bytes| PulledModule { bytes, digest: artifact.digest().to_owned() };
                    tell(artifact.module(reference.file()).map(module).map_err(|error| error.to_string()));
                }
                if let Some(error) = error {
                    tell(Err(explained(&error, &gaps)));
                    break;
                }
                followed.changed().await;
            }
            _ = timeout(RETRY.after(round), followed.changed()).await;
        }
    }
}

fn explained(error: &PullError, gaps: &[String]) -> String {
    match error {
        PullError::Artifact(ArtifactError::Large(_)) => format!("{error} (--resource-limits modules)"),
        _ => [&[error.to_string()], gaps].concat().join("; "),
    }
}
