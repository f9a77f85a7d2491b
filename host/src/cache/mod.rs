//! What the host knows of the cluster, and who wants to hear when that changes.

mod dependents;
mod feed;
mod overlay;
mod page;
mod shape;
mod store;

pub use dependents::Dependents;
pub use feed::{Feed, Listener, Scope, Subscription};
pub use overlay::{Known, Overlay, Unechoed};
pub use page::{Page, PageReader};
pub use store::Store;
