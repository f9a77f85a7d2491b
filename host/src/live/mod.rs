//! `trimtab run`: the tasks that join controllers to a cluster.
//!
//! `run` starts three: `probes`, `reload`, which loads programs, and the `supervisor`. That gives each program its
//! `watches`, and once this host leads and they have caught up, a `driver`. From then on an event goes from its
//! watch to the controller's queue, the driver runs the job, and the job's writes leave through `environment`.
//!
//! A second thread has the `server` of the probes, the Leases, and the `pulse` that tells whether the first is stuck.

mod announcer;
mod aside;
mod candidates;
mod driver;
mod environment;
mod leadership;
mod probes;
mod pulse;
mod reload;
mod removals;
mod resources;
mod run;
mod server;
mod shards;
mod strays;
mod supervisor;
mod watches;
mod webhooks;

pub use run::{RunOptions, run};
