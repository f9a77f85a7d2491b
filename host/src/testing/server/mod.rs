//! An API server in memory. It is exact where the host depends on the real one, and knows no schema.

mod commit;
mod kinds;
mod managers;
mod refusals;
mod rules;
mod store;
#[cfg(test)]
mod tests;
mod watch;
mod write;

pub use commit::Commit;
pub use kinds::Kinds;
pub use store::Server;
pub use watch::MemoryWatch;
