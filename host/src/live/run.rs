//! The start and the end of the process.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use tokio::runtime::{Handle, Runtime};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;

use super::announcer::{Announcer, OwnPod};
use super::environment::Permissions;
use super::leadership::Leadership;
use super::probes::Probes;
use super::pulse::Pulse;
use super::reload::Reloader;
use super::resources::{ResourceOptions, Resources};
use super::server;
use super::shards::Sharding;
use super::supervisor::Supervisor;
use super::webhooks::{Home, WebhookOptions, Webhooks};
use crate::cluster::{self, ClusterOptions, ConnectError, Connection, Elector, LeaseOptions, Replica, Sharder};
use crate::manifest::load::{self, Loader};
use crate::model::Backoff;
use crate::observe::{Observability, ObserveOptions, Snapshot, Stderr};
use crate::scheduler::{MOST_THREADS, SCHEDULER};

/// Beside those for policies: for name look-ups, credential plugins and questions to the host.
const OTHER_THREADS: usize = 16;

#[derive(clap::Args)]
#[group(id = "live")]
pub struct RunOptions {
    /// Directories of manifests, or packages as oci://REPO:TAG or oci://REPO@sha256:…
    #[arg(required_unless_present = "from_cluster", value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Where /healthz, /readyz and /metrics are served
    #[arg(long, default_value = ":8081", value_name = "ADDR")]
    listen: String,
    /// Start with the controllers that load, and report the rest; /readyz then fails only for the whole host
    #[arg(long)]
    keep_going: bool,
    /// Show what each plan would change, and send no write, Event, lease or call
    #[arg(long)]
    dry_run: bool,
    /// Let policies call loopback addresses, for tests and laptops
    #[arg(long)]
    allow_loopback_calls: bool,
    /// The memory for all policy calls at once [default: 128Mi, or the largest limits.memory if that is more]
    #[arg(long, value_name = "SIZE", value_parser = super::environment::call_memory)]
    call_memory: Option<usize>,
    /// How often to look for changed manifests and modules; 0 never does
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = cluster::duration)]
    reload_interval: Duration,
    /// How often to ask a registry where a tag points; 0 never does, and neither does --reload-interval 0
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = cluster::duration)]
    pull_interval: Duration,
    /// How long plans under way may take to finish after SIGTERM
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = cluster::duration)]
    shutdown_timeout: Duration,
    /// How long work may stand still before /healthz fails and the Lease is left to expire; 0 never does that
    #[arg(long, default_value = "20s", value_name = "DURATION", value_parser = cluster::duration)]
    stall_timeout: Duration,
    #[command(flatten)]
    load: load::LoadOptions,
    #[command(flatten)]
    observe: ObserveOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
    #[command(flatten)]
    lease: LeaseOptions,
    #[command(flatten)]
    resources: ResourceOptions,
    #[command(flatten)]
    webhooks: WebhookOptions,
}

/// Returns after SIGTERM or SIGINT, once the plans under way have finished.
pub fn run(mut options: RunOptions) -> anyhow::Result<()> {
    if !options.reload_interval.is_zero() {
        options.load.pull_interval = options.pull_interval;
    }
    options.lease.validate()?;
    SCHEDULER.set_call_memory(options.call_memory);
    Stderr::never_block()?;
    let observability =
        Arc::new(Observability::new(&options.observe, options.dry_run, &options.lease.leader_election_id)?);
    // Probes and the lease have a thread of their own, so that no long list holds them up.
    let (work, vitals) = (runtime("work")?, runtime("vitals")?);
    // So have the webhooks, for which the API server's clients wait.
    let reviews = options.webhooks.is_on().then(|| runtime("webhooks")).transpose()?;
    let threads = Threads { vitals: vitals.handle(), reviews: reviews.as_ref().map(Runtime::handle) };
    let pulse = Arc::new(Pulse::default());
    vitals.spawn(pulse.clone().watch(options.stall_timeout));
    let signals = StopSignals::on(&work)?;
    vitals.spawn(exit_if_stuck(StopSignals::on(&vitals)?, pulse.clone()));
    let result = work.block_on(async {
        tokio::select! {
            result = serve(&options, signals, &observability, &pulse, threads) => result,
            never = pulse.beat() => match never {},
        }
    });
    // A module that is still compiling must not hold up the exit.
    [work, vitals].into_iter().chain(reviews).for_each(Runtime::shutdown_background);
    observability.finish();
    result
}

#[derive(Clone, Copy)]
struct Threads<'a> {
    vitals: &'a Handle,
    reviews: Option<&'a Handle>,
}

/// Policies run on its blocking threads. A second worker would pass each piece of a watch between two cores.
fn runtime(name: &str) -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_multi_thread()
        .thread_name(name)
        .worker_threads(1)
        .max_blocking_threads(MOST_THREADS + OTHER_THREADS)
        .thread_keep_alive(Duration::from_secs(1))
        .enable_all()
        .build()
}

struct StopSignals(Signal, Signal);

impl StopSignals {
    fn on(runtime: &Runtime) -> std::io::Result<Self> {
        let _entered = runtime.enter();
        Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

/// Stopping in order takes the very thread that is stuck.
async fn exit_if_stuck(mut stop: StopSignals, pulse: Arc<Pulse>) {
    stop.next().await;
    pulse.until_stuck().await;
    tracing::error!("stopped without finishing, since work is stuck");
    Stderr::finish();
    std::process::exit(1);
}

async fn serve(
    options: &RunOptions,
    mut signals: StopSignals,
    observability: &Arc<Observability>,
    pulse: &Pulse,
    threads: Threads<'_>,
) -> anyhow::Result<()> {
    let mut stop = async || signals.next().await;
    let mut supervisor = tokio::select! {
        started = start(options, observability, pulse, threads) => started?,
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
    tracing::info!("stopped");
    Ok(())
}

async fn start(
    options: &RunOptions,
    observability: &Arc<Observability>,
    pulse: &Pulse,
    Threads { vitals, reviews }: Threads<'_>,
) -> anyhow::Result<Supervisor> {
    // Probes are answered from the start, since a large module can take a while to compile.
    let listener = vitals.spawn(server::bind(options.listen.clone())).await?;
    let listener = listener.with_context(|| format!("cannot listen on {}", options.listen))?;
    let (address, keep_going) = (listener.local_addr()?, options.keep_going);
    let (is_stuck, is_cut_off) = (pulse.is_stuck.clone(), Arc::<AtomicBool>::default());
    let probes = Probes { roster: observability.roster.clone(), keep_going, is_stuck, is_cut_off: is_cut_off.clone() };
    vitals.spawn(server::serve(listener, probes.into_router(), observability.routes()));
    tracing::info!(address = address.to_string(), "listening");

    let (loader, dirs, changed) = (Loader::new(options.load.clone())?, options.dirs.clone(), Arc::new(Notify::new()));
    let for_resources = options.resources.from_cluster.then(|| loader.beside());
    let reloader = tokio::task::spawn_blocking(move || Reloader::new(loader, dirs, keep_going)).await??;
    let loads = reloader.spawn(options.reload_interval, observability.metrics.clone(), changed.clone())?;
    let first = loads.borrow().clone();
    observability.roster.publish(Snapshot { problem: Some("connecting".into()), ..first.before_watches() });
    let connection = connect(&options.cluster, observability, &is_cut_off).await?;
    let (api, namespace) = (connection.api(None)?, connection.namespace());
    // A kubeconfig that was named may be of another cluster than the Pod's.
    let pod = OwnPod::from_environment().filter(|_| !options.cluster.is_explicit());

    let home = Home { namespace, is_in_pod: pod.is_some(), lease: options.lease.key(namespace) };
    let webhooks = match reviews {
        Some(reviews) => Webhooks::start(&options.webhooks, api.clone(), home, reviews, changed.clone()).await?,
        None if options.dry_run => Webhooks::Ignored,
        None => Webhooks::Off,
    };

    let (mut leadership, mut sharding) = (Leadership::unopposed(), None);
    if options.lease.leader_elect && !options.dry_run {
        let (pod, is_stuck) = (pod.as_ref().map(|pod| pod.key.clone()), pulse.is_stuck.clone());
        let replica = Replica { pod, address: Some(address), compares: keep_going, is_stuck };
        let elector = {
            // The Lease's connections must live on the thread that renews it.
            let _entered = vitals.enter();
            let elector = Elector::new(&api, options.lease.clone(), namespace, replica, changed.clone())?;
            let sharder = Sharder::new(&api, elector.clone(), changed.clone())?;
            sharding = Some(Sharding::start(elector.clone(), sharder, vitals));
            elector
        };
        leadership.stand(elector, first.before_watches(), vitals, &changed).await;
    }
    let announcer = (!options.dry_run).then(|| Announcer::start(api, pod, namespace));
    let permissions = Permissions { dry_run: options.dry_run, loopback_calls: options.allow_loopback_calls };
    let resources = for_resources
        .map(|loader| {
            Resources::new(&options.resources, loader, options.load.clone(), &connection, options.dry_run, &changed)
        })
        .transpose()?;
    let supervisor =
        Supervisor::new(connection, loads, observability.clone(), permissions, leadership, announcer, changed)?;
    let supervisor = supervisor.with_candidates(options.load.clone()).with_resources(resources);
    Ok(supervisor.with_webhooks(webhooks).with_sharding(sharding))
}

/// `is_cut_off` says from then on whether the last request got no reply, or was not let in.
async fn connect(
    options: &ClusterOptions,
    observability: &Observability,
    is_cut_off: &Arc<AtomicBool>,
) -> Result<Arc<Connection>, ConnectError> {
    let mut failures = 0;
    loop {
        let (metrics, is_cut_off) = (observability.metrics.clone(), is_cut_off.clone());
        let count = Box::new(move |host: &str, method: &_, code| {
            is_cut_off.store(matches!(code, None | Some(401)), Ordering::Relaxed);
            metrics.count_request(host, method, code);
        });
        match Connection::new(options, count).await {
            Err(error @ ConnectError::NoCluster(_)) => {
                let cause = format!("no cluster: {error}");
                tracing::warn!(cause, "cannot connect; retrying");
                observability.roster.hold(cause);
            }
            result => return result,
        }
        tokio::time::sleep(Backoff::WATCH.after(failures)).await;
        failures = failures.saturating_add(1);
    }
}
