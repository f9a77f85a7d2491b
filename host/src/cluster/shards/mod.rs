//! Shares the shards of controllers among the replicas.
//!
//! The invariant: at no time may two replicas write for one key. It rests on three kinds of Lease.
//!
//! | Lease | is written | says |
//! |---|---|---|
//! | The leader's | At each renewal | Into how many shards each controller is split: its *layout* |
//! | A replica's | At each renewal | That the replica lives, and which controllers it can run |
//! | A shard's | When it changes hands | Who holds it |
//!
//! So the load on the API server follows the number of replicas, and not that of controllers or shards.
//!
//! **One shard has one holder.** Each write of its Lease names the version that was read. It is taken only if it was
//! released, if its holder has left, or if neither it nor its holder's Lease has changed for the lease duration. The
//! holder's term ends at the shorter renew deadline, and a lapsed term's shards must be claimed anew.
//!
//! **One controller has one layout.** A replica writes its claim, and then reads that the layout is open. The leader
//! writes that it is closed, and then lists the claims. So one of the two sees the other, and the leader opens another
//! layout, or runs the controller whole, only once no claim stands.
//!
//! **A leader that knows no shards runs nothing beside them.** While there is a layout, the leader's Lease states a
//! longer duration to such a host, and is never released to it. No term for a shard outlasts that reservation.
//!
//! Nobody assigns shards. Each replica works out the same `balance` from its `survey`, and claims or gives back its
//! own. That decides only who tries, so the invariant does not rest on it. `tenure` is what this replica holds, and
//! `sharder` makes the requests.

mod balance;
mod leases;
mod sharder;
mod survey;
mod tenure;
#[cfg(test)]
mod tests;

pub use leases::{Fitness, Offer};
pub use sharder::{ShardError, Sharder};
pub use survey::{Holder, Holders};
pub use tenure::Grants;
