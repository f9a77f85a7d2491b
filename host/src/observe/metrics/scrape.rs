//! The metrics that are read off the host at the moment of a scrape.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};

use super::labels::{Labels, labels, queue_labels};
use crate::cluster::Watch;
use crate::controller::Stats;
use crate::observe::candidates::{CandidateState, CandidateSummary};
use crate::observe::fault::FaultReason;
use crate::observe::roster::{Member, Snapshot};
use crate::observe::spool::{LOST_LINES, LOST_PLANS, LOST_RECORDS};

pub fn scrape(snapshot: &Snapshot, lease: &str) -> Registry {
    let mut scrape = Scrape::default();
    for member in &snapshot.members {
        scrape.controller(member);
    }
    scrape.faults(snapshot);
    scrape.labels.clear();
    for (name, help, losses) in [
        ("trimtab_log_lines_dropped", "Lines that standard error did not take", &LOST_LINES),
        ("trimtab_plans_dropped", "Plans of a dry run that standard output did not take", &LOST_PLANS),
        ("trimtab_records_dropped", "Decisions that could not be recorded", &LOST_RECORDS),
    ] {
        scrape.counter(name, help, losses.count() as f64);
    }
    for (account, watch) in &snapshot.watches {
        if !snapshot.missing.contains(&watch.informer.scope.kind) {
            scrape.watch(account, watch);
        }
    }
    if let Some(leading) = snapshot.leading {
        scrape.labels = labels([("name", lease)]);
        scrape.gauge("leader_election_master_status", "1 on the leader, 0 on a standby", leading.into());
    }
    let usage = crate::scheduler::SCHEDULER.usage();
    scrape.labels.clear();
    scrape.gauge("trimtab_call_memory_budget_bytes", "The memory for all policy calls", usage.budget_bytes as f64);
    scrape.gauge("trimtab_call_memory_used_bytes", "Held by calls, plans and idle instances", usage.used_bytes as f64);
    scrape.gauge("trimtab_call_memory_waiting_calls", "Calls that wait for memory", usage.waiting as f64);
    scrape.counter("trimtab_call_memory_reruns", "Calls that gave up their memory and ran again", usage.reruns as f64);
    for (reason, count) in crate::wasm::fallbacks() {
        scrape.labels = labels([("reason", reason)]);
        let help = "Calls after which the instance could not be rewound, by reason";
        scrape.counter("trimtab_rewind_fallbacks", help, count as f64);
    }
    scrape.labels = labels([("interface", crate::wasm::INTERFACE), ("version", env!("CARGO_PKG_VERSION"))]);
    scrape.gauge("trimtab_build_info", "The host's version", 1.0);
    #[cfg(target_os = "linux")]
    if let Err(cause) = scrape.process() {
        tracing::debug!(cause = cause.to_string(), "cannot read the process's metrics");
    }
    scrape.registry
}

#[derive(Default)]
struct Scrape {
    registry: Registry,
    gauges: HashMap<&'static str, Family<Labels, Gauge<f64, AtomicU64>>>,
    counters: HashMap<&'static str, Family<Labels, Counter<f64, AtomicU64>>>,
    /// Of the values that come next.
    labels: Labels,
}

pub fn register<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

impl Scrape {
    fn gauge(&mut self, name: &'static str, help: &str, value: f64) {
        let new = || register(&mut self.registry, name, help, Family::default());
        self.gauges.entry(name).or_insert_with(new).get_or_create(&self.labels).set(value);
    }

    fn counter(&mut self, name: &'static str, help: &str, value: f64) {
        let new = || register(&mut self.registry, name, help, Family::default());
        self.counters.entry(name).or_insert_with(new).get_or_create(&self.labels).inc_by(value);
    }

    /// These also have a series for each controller that did not load.
    fn faults(&mut self, snapshot: &Snapshot) {
        let faults = snapshot.faults();
        let is_broken =
            |reason| matches!(reason, FaultReason::LoadFailed | FaultReason::NotReady | FaultReason::Outdated);
        let broken = faults.iter().filter(|fault| is_broken(fault.reason));
        let broken = BTreeSet::from_iter(broken.filter_map(|fault| fault.controller.as_deref()));
        for name in snapshot.names() {
            let is_ready = snapshot.member(name).is_some_and(|member| member.waiting_for.is_none());
            self.labels = labels([("controller", name)]);
            self.gauge(
                "trimtab_controller_ready",
                "1 if the controller's caches are filled and watched",
                is_ready.into(),
            );
            let help = "1 if its newest version does not load, or lacks a kind or a right";
            self.gauge("trimtab_controller_broken", help, broken.contains(name).into());
        }
        self.labels.clear();
        let help = "1 while this replica cannot run a controller that the leader runs";
        let is_held = faults.iter().any(|fault| fault.reason == FaultReason::RolloutHeld);
        self.gauge("trimtab_rollout_held", help, is_held.into());
    }

    fn controller(&mut self, member: &Member) {
        let is_outdated = member.newer_waits_for.is_some();
        let Stats { queue, inbox, pending_calls, .. } = member.stats();
        let workers = member.program.manifest.workers;
        self.labels = labels([("controller", member.name())]);
        self.gauge("controller_runtime_active_workers", "Reconciles under way", queue.running as f64);
        self.gauge("controller_runtime_max_concurrent_reconciles", "Workers", workers as f64);
        self.gauge("trimtab_events_waiting", "Events that wait for predicates and mappers", inbox as f64);
        self.gauge("trimtab_http_calls_pending", "HTTP calls that have not ended", pending_calls as f64);
        let unserved = member.unserved.len() as f64;
        self.gauge("trimtab_controller_unserved_namespaces", "Namespaces that it names and cannot serve", unserved);
        self.gauge("trimtab_controller_outdated", "1 while a newer version waits for its caches", is_outdated.into());

        if let Some(shards) = &member.shards {
            self.gauge("trimtab_shards", "Shards into which the keys are split now", shards.holders.len() as f64);
            self.gauge("trimtab_shards_unheld", "Shards that no living replica holds", shards.unheld() as f64);
            for index in 0..shards.holders.len() {
                self.labels = labels([("controller", member.name()), ("shard", &index.to_string())]);
                self.gauge("trimtab_shard_held", "1 if this replica works on the shard", shards.works_on(index).into());
            }
        }

        let (unfinished, longest) = (queue.unfinished.as_secs_f64(), queue.longest_running.as_secs_f64());
        self.labels = queue_labels(member.name());
        self.gauge("workqueue_depth", "Keys that wait for a worker", queue.depth as f64);
        self.counter("workqueue_adds", "Keys put in the queue", queue.adds as f64);
        self.counter("workqueue_retries", "Keys tried again with backoff", queue.retries as f64);
        self.gauge("workqueue_unfinished_work_seconds", "Summed age of the reconciles under way", unfinished);
        self.gauge("workqueue_longest_running_processor_seconds", "Age of the oldest reconcile under way", longest);

        for policy in member.program.policies.values() {
            self.labels = labels([("controller", member.name()), ("policy", &policy.name), ("sha256", &policy.digest)]);
            self.gauge("trimtab_policy_info", "The module in use", 1.0);
        }
        for candidate in member.candidates(0) {
            self.candidate(member.name(), &candidate);
        }
    }

    fn candidate(&mut self, controller: &str, candidate: &CandidateSummary) {
        let CandidateSummary { ref policy, state, same, different, failed, pending, skipped, .. } = *candidate;
        self.labels = labels([("controller", controller), ("policy", policy)]);
        let is_broken = state == CandidateState::Broken;
        self.gauge("trimtab_candidate_broken", "1 if the candidate does not load", is_broken.into());
        if state != CandidateState::Comparing {
            return;
        }
        self.counter("trimtab_candidate_skipped", "Live decisions that the candidate had no room for", skipped as f64);
        for (result, count) in [("same", same), ("different", different), ("failed", failed), ("pending", pending)] {
            self.labels = labels([("controller", controller), ("policy", policy), ("result", result)]);
            self.gauge("trimtab_candidate_objects", "Objects, by how the candidate would treat them now", count as f64);
        }
    }

    fn watch(&mut self, account: &str, watch: &Watch) {
        let (kind, scope) = (&watch.informer.scope.kind, watch.informer.scope.to_string());
        self.labels = labels([("api_version", &kind.api_version), ("kind", &kind.kind), ("scope", &scope)]);
        if !account.is_empty() {
            self.labels.push(("account", account.to_owned()));
        }
        let age = watch.health().heard.elapsed().as_secs_f64();
        self.gauge("trimtab_watch_age_seconds", "Time since the API server last sent anything on a watch", age);
        let store = watch.informer.store();
        self.gauge("trimtab_cache_objects", "Objects in a watch's cache", store.objects().len() as f64);
        self.gauge("trimtab_cache_bytes", "JSON in a watch's cache", store.bytes() as f64);
        self.gauge("trimtab_cache_indexes", "Indexes of a watch's cache", store.index_count() as f64);
        self.counter("trimtab_watch_lists", "Complete lists", store.lists() as f64);
    }

    #[cfg(target_os = "linux")]
    fn process(&mut self) -> procfs::ProcResult<()> {
        let process = procfs::process::Process::myself()?;
        self.labels.clear();
        if let Some(kib) = process.status()?.vmrss {
            self.gauge("process_resident_memory_bytes", "Resident memory", kib as f64 * 1024.0);
        }
        let stat = process.stat()?;
        let seconds = (stat.utime + stat.stime) as f64 / procfs::ticks_per_second() as f64;
        self.counter("process_cpu_seconds", "CPU time", seconds);
        Ok(())
    }
}
