//! What the host knows of the cluster, and who wants to hear when that changes.

mod dependents;
mod index;
mod informer;
mod overlay;
mod page;
mod scan;
mod shape;
mod sieve;
mod store;
mod trail;

pub use dependents::Dependents;
pub use index::IndexUser;
pub use informer::{EventHandler, Informer, Origin, Scope, Subscription};
pub use overlay::{Known, Overlay, OverlayQuery, Unechoed};
pub use page::{Page, PageReader};
pub use store::Store;
