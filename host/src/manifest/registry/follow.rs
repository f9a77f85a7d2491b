//! Pulling in the background, for as long as somebody wants the result.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::task::AbortOnDropHandle;

use super::artifact::{Artifact, TOTAL_BYTES};
use super::cache::Cache;
use super::credentials::Credentials;
use super::error::PullError;
use super::keys::Keys;
use super::pull::Puller;
use super::reference::Reference;
use super::session::Session;
use super::transport::{RUNTIME, wait_for};
use crate::model::Backoff;

const PULLS_PER_REGISTRY: usize = 8;
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// All that a process pulls. It starts no thread until it is first asked.
#[derive(Clone)]
pub struct Registries {
    cache_directory: Option<PathBuf>,
    keys: Arc<Keys>,
    /// How often a tag is looked at. Zero keeps what it first gave.
    interval: Duration,
    most_bytes: u64,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    tasks: HashMap<(Reference, Credentials, u64), Weak<Task>>,
    turns: HashMap<String, Weak<Semaphore>>,
}

struct Task {
    pulls: watch::Receiver<Pull>,
    _running: AbortOnDropHandle<()>,
}

/// With neither, the first pull is under way.
#[derive(Clone, Debug, Default)]
pub struct Pull {
    /// The last good version. Once there is one, there always is.
    pub artifact: Option<Arc<Artifact>>,
    /// Why there is none, or why a newer one is refused. An outage is no error for one who has a version.
    pub error: Option<Arc<PullError>>,
}

/// The pulling ends when the last of these is dropped.
#[derive(Clone)]
pub struct Followed {
    pulls: watch::Receiver<Pull>,
    _task: Arc<Task>,
}

impl Followed {
    pub fn now(&mut self) -> Pull {
        self.pulls.borrow_and_update().clone()
    }

    /// Since the last call of `now` or `changed`.
    pub fn has_changed(&self) -> bool {
        self.pulls.has_changed().unwrap_or(false)
    }

    pub async fn changed(&mut self) {
        if self.pulls.changed().await.is_err() {
            std::future::pending::<()>().await;
        }
    }
}

impl Registries {
    pub fn new(cache_directory: Option<PathBuf>, keys: Keys, interval: Duration) -> Self {
        Self { cache_directory, keys: Arc::new(keys), interval, most_bytes: TOTAL_BYTES, shared: Arc::default() }
    }

    /// The same, but it refuses a larger artifact before it fetches any of its files.
    pub fn with_most_bytes(&self, most_bytes: u64) -> Self {
        Self { most_bytes: most_bytes.min(self.most_bytes), ..self.clone() }
    }

    /// One try, which blocks.
    pub fn pull(&self, reference: &Reference, credentials: &Credentials) -> Result<Arc<Artifact>, PullError> {
        let mut puller = self.puller(&mut self.shared.lock(), reference, credentials);
        wait_for(async move { puller.first().await.map(Arc::new) })
    }

    /// Returns at once. Those who ask for the same artifact with the same credentials share one pull.
    pub fn follow(&self, reference: &Reference, credentials: &Credentials) -> Followed {
        let (mut shared, key) = (self.shared.lock(), (reference.whole(), credentials.clone(), self.most_bytes));
        let task = shared.tasks.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let (sender, pulls) = watch::channel(Pull::default());
            let work = keep_pulling(self.puller(&mut shared, reference, credentials), self.interval, sender);
            let task = Arc::new(Task { pulls, _running: AbortOnDropHandle::new(RUNTIME.spawn(work)) });
            shared.tasks.retain(|_, task| task.strong_count() > 0);
            shared.tasks.insert(key, Arc::downgrade(&task));
            task
        });
        Followed { pulls: task.pulls.clone(), _task: task }
    }

    fn puller(&self, shared: &mut Shared, reference: &Reference, credentials: &Credentials) -> Puller {
        let turns = shared.turns.get(reference.registry()).and_then(Weak::upgrade);
        let turns = turns.unwrap_or_else(|| Arc::new(Semaphore::new(PULLS_PER_REGISTRY)));
        shared.turns.retain(|_, turns| turns.strong_count() > 0);
        shared.turns.insert(reference.registry().to_owned(), Arc::downgrade(&turns));
        Puller {
            reference: reference.whole(),
            session: Session::new(reference, credentials, "pull"),
            cache: Cache::new(self.cache_directory.as_deref(), reference, credentials),
            keys: self.keys.clone(),
            most_bytes: self.most_bytes,
            turns,
        }
    }
}

async fn keep_pulling(mut puller: Puller, interval: Duration, sender: watch::Sender<Pull>) {
    let (reference, mut failures, mut is_down) = (puller.reference.to_string(), 0, false);
    loop {
        let Pull { artifact: held, error: told } = sender.borrow().clone();
        let result = match &held {
            Some(held) => puller.newer(&held.digest).await,
            None => puller.first().await.map(Some),
        };
        failures = if result.is_ok() { 0 } else { failures + 1 };
        let was_down =
            std::mem::replace(&mut is_down, held.is_some() && result.as_ref().is_err_and(PullError::is_outage));
        if was_down && !is_down {
            tracing::info!(reference, "the registry answers again");
        }
        match result {
            Ok(Some(artifact)) => {
                tracing::info!(reference, digest = artifact.digest, "pulled");
                sender.send_replace(Pull { artifact: Some(Arc::new(artifact)), error: None });
            }
            Ok(None) if told.is_some() => sender.send_modify(|pull| pull.error = None),
            Err(cause) if is_down && !was_down => {
                tracing::warn!(reference, cause = cause.to_string(), "cannot look at the tag; its last version stays");
            }
            Err(cause) if !is_down && told.is_none_or(|told| told.to_string() != cause.to_string()) => {
                tracing::warn!(reference, cause = cause.to_string(), "cannot pull; trying again");
                sender.send_modify(|pull| pull.error = Some(Arc::new(cause)));
            }
            Ok(None) | Err(_) => {}
        }
        drop(held);

        let has_version = sender.borrow().artifact.is_some();
        if has_version && (interval.is_zero() || puller.reference.digest().is_some()) {
            // A closed channel would hide the last news from `has_changed`.
            return sender.closed().await;
        }
        let pause = match has_version {
            true => Backoff { first: interval, longest: interval.max(LONGEST_RETRY) }.after(failures),
            false => Backoff { first: FIRST_RETRY, longest: LONGEST_RETRY }.after(failures - 1),
        };
        tokio::time::sleep(pause).await;
    }
}
