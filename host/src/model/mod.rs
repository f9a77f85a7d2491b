//! Plain data, shared by every other module. Its serde form serves cases, recordings and `-o json`.

mod api;
mod appliers;
mod backoff;
mod call;
pub mod diff;
mod failure;
mod field_selector;
mod fields;
mod filter;
mod kind;
pub mod limits;
mod metric;
mod object;
pub mod patch;
mod path;
mod plan;
mod policy;
mod query;
mod review;
mod role;
pub mod scan;
mod search;
mod selector;
mod shard;
mod shown;
mod subtotal;
pub mod tree;
mod write;

pub use api::{ApiError, Finalized, Notice, Written};
pub use appliers::Applier;
pub use backoff::Backoff;
pub use call::{Body, CallHandle, CallRequest, Endpoint, Exec, Output, Peer, Polled, Progress, Request, Response, Tls};
pub use diff::{changed_paths, same_value};
pub use failure::{Failure, FailureKind};
pub use field_selector::{FieldSelector, FieldSelectorError};
pub use fields::Fields;
pub use filter::Filter;
pub use kind::{Key, Kind, KindInfo};
pub use metric::{Metric, MetricError, MetricType, Sample, SeriesId};
pub use object::{Change, Object, OwnerReference, once_for_siblings};
pub use path::{FieldPath, PathError, SearchPath};
pub use plan::{Action, Outcome, PatchFormat, Plan, Propagation, Refusal, Target};
pub use policy::{Event, Host, Level, Policy, SearchError, Searcher, Verdict};
pub use query::{NamePattern, Query, QueryError, QueryText};
pub use review::{AdmissionOperation, AdmissionRequest, Denial, FieldCause, Reply, Review, UserInfo, key_of};
pub use role::Role;
pub use search::{Follow, Order, Search, Walk};
pub use selector::{LabelError, Selector, SelectorError};
pub use shard::{Shards, shard_of};
pub use shown::{Cutter, Shown, check_read_bytes};
pub use subtotal::whole_sum;
pub use write::{Operation, Subresource, Write};

/// Monotonic time since some start. Cases and the simulation make it up.
pub type Time = std::time::Duration;

/// The longest start of `text` that fits in `bytes`.
pub fn truncated(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}

/// A moment as Kubernetes writes it, in whole seconds.
pub fn timestamp(unix_ms: u64) -> String {
    jiff::Timestamp::from_second((unix_ms / 1000) as i64).unwrap_or(jiff::Timestamp::MAX).to_string()
}

/// A 64-bit digest for in-memory indexes. It is keyed per process, so that nobody can craft collisions.
pub fn digest(value: impl std::hash::Hash) -> u64 {
    use std::hash::{BuildHasher, RandomState};
    static STATE: std::sync::LazyLock<RandomState> = std::sync::LazyLock::new(RandomState::new);
    STATE.hash_one(value)
}
