//! What the host knows of the cluster, and who wants to hear when that changes.

mod dependents;
mod informer;
mod overlay;
mod page;
mod shape;
mod store;

pub use dependents::Dependents;
pub use informer::{EventHandler, Informer, Scope, Subscription};
pub use overlay::{Known, Overlay, OverlayQuery, Unechoed};
pub use page::{Page, PageReader};
pub use store::Store;
