//! What is asked of a watch, and how it fares.

use std::sync::Arc;

use tokio::time::Instant;

use super::freshness::Freshness;
use crate::cluster::discovery::DiscoveryError;
use crate::model::{ApiError, Fields};

#[derive(Clone)]
pub(super) struct Demand {
    /// What the informer must keep of every object.
    pub fields: Arc<Fields>,
    /// It must hold all that the server had stored at this moment.
    pub fresh_as_of: Instant,
}

#[derive(Clone, Debug)]
pub struct WatchHealth {
    /// What the informer keeps of every object, once it is filled and watched.
    pub synced: Option<Arc<Fields>>,
    pub problem: Option<WatchError>,
    /// When the server last sent anything.
    pub heard: Instant,
    pub(super) freshness: Freshness<Instant>,
}

impl WatchHealth {
    pub(super) fn unsynced() -> Self {
        Self { synced: None, problem: None, heard: Instant::now(), freshness: Freshness::UNKNOWN }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WatchError {
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
    #[error("cannot list {resource}: {error}{}", advice(error))]
    List { resource: String, error: ApiError },
    #[error("cannot watch {resource}: {error}{}", advice(error))]
    Watch { resource: String, error: ApiError },
}

fn advice(error: &ApiError) -> &'static str {
    if error.code() == Some(405) { "; put the kind under `reads` with `cache: false`" } else { "" }
}
