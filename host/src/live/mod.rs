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
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use self::metrics::Metrics;
use self::reload::Reloader;
use self::supervisor::Supervisor;
use crate::cluster::{self, Connection, LeaseOptions, Task};
use crate::load::{self, Loader};
use crate::queue::Backoff;

/// Policies run on these. Past this many at once, calls wait their turn.
const POLICY_THREADS: usize = 64;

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
    let runtime = tokio::runtime::Builder::new_multi_thread()
        // Policies run elsewhere. With two, a long list holds up neither the lease nor a probe.
        .worker_threads(2)
        .max_blocking_threads(POLICY_THREADS)
        .thread_keep_alive(Duration::from_secs(5))
        .enable_all()
        .build()?;
    let result = runtime.block_on(serve(options));
    // A module that is still compiling must not hold up the exit.
    runtime.shutdown_background();
    result
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = async || {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    };
    let (mut supervisor, _server, insight) = tokio::select! {
        started = start(&options) => started?,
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

async fn start(options: &Options) -> anyhow::Result<(Supervisor, Task, insight::Insight)> {
    let (roster, changed) = (Arc::new(Roster::default()), Arc::new(Notify::new()));
    let metrics = Arc::new(Metrics::new(&options.lease.leader_election_id));
    let insight = insight::Insight::new(&options.insight, options.dry_run, &roster)?;
    // Probes are answered from the start, since a large module can take a while to compile.
    let listener =
        server::bind(&options.listen).await.with_context(|| format!("cannot listen on {}", options.listen))?;
    let address = listener.local_addr()?.to_string();
    let server = Task::spawn(server::serve(listener, roster.clone(), metrics.clone(), insight.routes()));
    tracing::info!(address, "listening");

    let (loader, dirs) = (Loader::new(options.load.clone())?, options.dirs.clone());
    let reloader = tokio::task::spawn_blocking(|| Reloader::new(loader, dirs)).await??;
    let programs = reloader.spawn(options.reload_interval, metrics.clone(), changed.clone())?;
    let connection = connect(&options.cluster, &roster, &metrics).await?;
    let supervisor = Supervisor::new(options, connection, programs, roster, metrics, insight.observers(), changed)?;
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
