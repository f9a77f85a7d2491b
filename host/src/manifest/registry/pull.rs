//! From a reference to an artifact, by way of the cache.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::block_in_place;

use super::artifact::{Artifact, Files};
use super::cache::Cache;
use super::error::{PullError, RequestError};
use super::keys::Keys;
use super::layout::Layout;
use super::reference::{Reference, digest_of};
use super::session::Session;
use super::signature;
use super::transport::within;

/// For one pull, from when it has its turn.
const PULL_TIME: Duration = Duration::from_secs(300);
/// How long a start waits to hear where a tag points, if the cache has a version of it.
const START_PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Puller {
    pub reference: Reference,
    pub session: Session,
    pub cache: Cache,
    pub keys: Arc<Keys>,
    pub most_bytes: u64,
    /// Shared by all that pull from this registry, and by no others.
    pub turns: Arc<Semaphore>,
}

impl Puller {
    /// For one who has no version yet. The cache answers for a digest, and for a tag whose registry gives no verdict.
    pub async fn first(&mut self) -> Result<Artifact, PullError> {
        let Some(cached) = block_in_place(|| self.cache.artifact(&self.reference, &self.keys, self.most_bytes)) else {
            return match self.download().await {
                Err(PullError::Request(cause)) if cause.is_outage() && self.keys.are_required() => {
                    Err(PullError::NoSignedCopy(cause))
                }
                other => other,
            };
        };
        if self.reference.digest().is_some() {
            return Ok(cached);
        }
        let newest = match within(START_PATIENCE, self.points_at(&cached.digest)).await {
            Ok(true) => return Ok(cached),
            Ok(false) => self.download().await,
            Err(cause) => Err(cause.into()),
        };
        match newest {
            Err(cause) if cause.is_outage() => {
                let (reference, cause) = (self.reference.to_string(), cause.to_string());
                tracing::warn!(reference, digest = cached.digest, cause, "cannot pull; using the copy in the cache");
                Ok(cached)
            }
            other => other,
        }
    }

    /// `None` while the tag stays at this digest.
    pub async fn newer(&mut self, digest: &str) -> Result<Option<Artifact>, PullError> {
        if self.points_at(digest).await? { Ok(None) } else { self.download().await.map(Some) }
    }

    /// It asks with HEAD, which registries do not count as a pull.
    async fn points_at(&mut self, digest: &str) -> Result<bool, RequestError> {
        let _turn = self.turns.acquire().await;
        let (session, tag) = (&mut self.session, self.reference.version());
        within(PULL_TIME, async {
            let told = match session.head(&format!("manifests/{tag}")).await {
                Ok(response) => response.headers().get("docker-content-digest").cloned(),
                // Only the answer to a GET has the cause.
                Err(error @ RequestError::Status { .. }) if !error.is_outage() => None,
                Err(error) => return Err(error),
            };
            match told {
                Some(told) if told == digest => Ok(true),
                _ => Ok(digest_of(&session.manifest(tag).await?) == digest),
            }
        })
        .await
    }

    /// No layer is fetched before its size and the signature have been checked.
    async fn download(&mut self) -> Result<Artifact, PullError> {
        let Self { reference, session, cache, keys, most_bytes, turns } = self;
        let _turn = turns.acquire().await;
        within(PULL_TIME, async {
            let manifest = session.manifest(reference.version()).await?;
            let digest = digest_of(&manifest);
            let proof = if keys.are_required() { Some(signature::find(session, keys, &digest).await?) } else { None };
            let Layout { is_package, files: layers } = Layout::parse(&manifest, *most_bytes)?;
            let mut files = Files::new();
            for (path, layer) in layers {
                let content = match block_in_place(|| cache.blob(&layer.digest, layer.size)) {
                    Some(content) => content,
                    None => session.blob(&layer).await?,
                };
                files.insert(path, content);
            }
            let artifact = Artifact { digest, is_package, files };
            block_in_place(|| cache.keep(reference, &manifest, &artifact, proof.as_ref()));
            Ok(artifact)
        })
        .await
    }
}
