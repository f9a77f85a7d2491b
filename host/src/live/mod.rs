//! `trimtab run`: the tasks that join controllers to a cluster.

mod driver;
mod insight;
mod log;
mod metrics;
mod readings;
mod reload;
mod roster;
mod server;
mod supervisor;
mod watches;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
pub use roster::{Member, Roster};
use tokio::runtime::{Handle, Runtime};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use self::metrics::Metrics;
use self::reload::Reloader;
use self::supervisor::Supervisor;
use crate::cluster::{self, Connection, LeaseOptions, Task};
use crate::manifest::load::{self, Loader};
use crate::model::Backoff;
use crate::wasm::Threads;

/// Beside those for policies: for name look-ups, credential plugins and questions to the host.
const OTHER_THREADS: usize = 16;

#[derive(clap::Args)]
#[group(id = "live")]
pub struct Options {
    /// Directories of manifests
    #[arg(required = true, value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, default_value = ":8081", value_name = "ADDR")]
    listen: String,
    /// Show what each plan would change, and send no write, Event, lease or call
    #[arg(long)]
    dry_run: bool,
    /// Let policies call loopback addresses, for tests and laptops
    #[arg(long)]
    allow_loopback_calls: bool,
    /// How often to look for changed manifests and modules; 0 never does
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = cluster::duration)]
    reload_interval: Duration,
    /// How long plans under way may take to finish after SIGTERM
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = cluster::duration)]
    shutdown_timeout: Duration,
    #[command(flatten)]
    load: load::Options,
    #[command(flatten)]
    insight: insight::Options,
    #[command(flatten)]
    cluster: cluster::Options,
    #[command(flatten)]
    lease: LeaseOptions,
}

/// Returns after SIGTERM or SIGINT, once the plans under way have finished.
pub fn run(options: Options) -> anyhow::Result<()> {
    options.lease.validate()?;
    // Probes and the lease have a thread of their own, so that no long list holds them up.
    let (work, vitals) = (runtime("work")?, runtime("vitals")?);
    let result = work.block_on(serve(options, vitals.handle()));
    // A module that is still compiling must not hold up the exit.
    [work, vitals].into_iter().for_each(Runtime::shutdown_background);
    result
}

/// Policies run on its blocking threads. A second worker would pass each piece of a watch between two cores.
fn runtime(name: &str) -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .thread_name(name)
        .worker_threads(1)
        .max_blocking_threads(Threads::MOST + OTHER_THREADS)
        .thread_keep_alive(Duration::from_secs(5))
        .enable_all()
        .build()
}

async fn serve(options: Options, vitals: &Handle) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let (mut supervisor, _server, insight) = tokio::select! {
        started = start(&options, vitals) => started?,
        () = stop() => return Ok(()),
    };
    tokio::select! {
        () = supervisor.run() => {}
        () = stop() => {}
    }
    tracing::info!("stopping");
    tokio::select! {
        () = supervisor.stop(options.shutdown_timeout) => {}
        () = stop() => tracing::warn!("stopping at once"),
    }
    insight.finish();
    tracing::info!("stopped");
    Ok(())
}

async fn start(options: &Options, vitals: &Handle) -> anyhow::Result<(Supervisor, Task, insight::Insight)> {
    let (roster, changed) = (Arc::new(Roster::default()), Arc::new(Notify::new()));
    let metrics = Arc::new(Metrics::new(&options.lease.leader_election_id));
    let insight = insight::Insight::new(&options.insight, options.dry_run, &roster)?;
    // Probes are answered from the start, since a large module can take a while to compile.
    let listener = vitals.spawn(server::bind(options.listen.clone())).await?;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    let address = listener.local_addr()?.to_string();
    let server = Task::spawn_on(vitals, server::serve(listener, roster.clone(), metrics.clone(), insight.routes()));
    tracing::info!(address, "listening");

    let (loader, dirs) = (Loader::new(options.load.clone())?, options.dirs.clone());
    let reloader = tokio::task::spawn_blocking(|| Reloader::new(loader, dirs)).await??;
    let programs = reloader.spawn(options.reload_interval, metrics.clone(), changed.clone())?;
    let connection = connect(&options.cluster, &roster, &metrics).await?;
    let mut supervisor =
        Supervisor::new(options, connection.clone(), programs, roster, metrics, insight.observers(), changed)?;
    if options.lease.leader_elect && !options.dry_run {
        supervisor.stand_for_election(&options.lease, connection.namespace(), vitals)?;
    }
    Ok((supervisor, server, insight))
}

async fn connect(
    options: &cluster::Options,
    roster: &Roster,
    metrics: &Arc<Metrics>,
) -> anyhow::Result<Arc<Connection>> {
    let mut failures = 0;
    loop {
        let metrics = metrics.clone();
        match Connection::new(options, Box::new(move |host, method, code| metrics.count_request(host, method, code)))
            .await
        {
            Err(error) if !options.is_explicit() => {
                let cause = format!("no cluster: {error:#}");
                tracing::warn!(cause, "cannot connect; retrying");
                roster.hold(cause);
            }
            result => return result,
        }
        tokio::time::sleep(Backoff::WATCH.after(failures)).await;
        failures = failures.saturating_add(1);
    }
}
