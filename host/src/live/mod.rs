//! `trimtab run`: the tasks that join controllers to a cluster.
//!
//! `run` starts three: `probes`, `reload`, which loads programs, and the `supervisor`. That gives each program its
//! `watches`, and once this host leads and they have caught up, a `driver`. From then on an event goes from its
//! watch to the controller's queue, the driver runs the job, and the job's writes leave through `environment`.

mod driver;
mod environment;
mod probes;
mod reload;
mod run;
mod supervisor;
mod watches;

pub use run::{RunOptions, run};
