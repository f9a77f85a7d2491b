//! Everything that talks to the API server, and the only user of kube.
//!
//! `kubeconfig` finds the cluster, and `api` sends every request, with `credentials` and through a `pool`. On that stand
//! `discovery`, which turns a kind into a resource, `watch`, which fills the caches, and `write`, `events`, `finalizers`,
//! `lease` and `shards`.

mod advice;
mod api;
mod credentials;
mod direct;
mod discovery;
mod documents;
mod events;
mod exec;
mod finalizers;
mod kubeconfig;
mod lease;
mod managers;
pub mod open_files;
mod options;
mod paging;
mod pool;
mod rate;
mod renewable;
mod reply;
mod resources;
mod shards;
mod term;
mod watch;
mod write;

pub use advice::ConnectError;
pub use api::{Api, Connection};
pub use direct::DirectApi;
pub use discovery::{Discovery, DiscoveryError, ServedResource};
pub use events::Notifier;
pub use finalizers::{HeldObject, Removal};
pub use lease::{Abilities, Elector, FinalizerGrants, Leader, LeaseError, LeaseOptions, Replica};
pub use options::{ClusterOptions, duration};
pub use shards::{Fitness, Grants, Holder, Holders, Offer, ShardError, Sharder};
pub use term::Term;
pub use watch::{Freshness, Watch, WatchError, WatchHealth};
