//! The metrics that are read off the host at the moment of a scrape.

use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::{Labels, labels, queue_labels};
use crate::cluster::Watch;
use crate::controller::Stats;
use crate::observe::roster::Snapshot;

pub(super) fn readings(snapshot: &Snapshot, lease: &str) -> Registry {
    let mut readings = Readings::default();
    readings.controllers(snapshot);
    readings.watches(snapshot);
    let leader = snapshot.leading.map(|leading| (labels([("name", lease)]), f64::from(leading)));
    readings.gauge("leader_election_master_status", "1 on the leader, 0 on a standby", leader.into_iter());
    let build = labels([("interface", crate::wasm::INTERFACE), ("version", env!("CARGO_PKG_VERSION"))]);
    readings.gauge("trimtab_build_info", "The host's version", std::iter::once((build, 1.0)));
    readings.process();
    readings.0
}

#[derive(Default)]
struct Readings(Registry);

impl Readings {
    fn gauge(&mut self, name: &str, help: &str, rows: impl Iterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Gauge<f64, AtomicU64>>::default();
        rows.for_each(|(labels, value)| _ = family.get_or_create(&labels).set(value));
        self.0.register(name, help, family);
    }

    fn counter(&mut self, name: &str, help: &str, rows: impl Iterator<Item = (Labels, f64)>) {
        let family = Family::<Labels, Counter<f64, AtomicU64>>::default();
        rows.for_each(|(labels, value)| _ = family.get_or_create(&labels).inc_by(value));
        self.0.register(name, help, family);
    }

    fn controllers(&mut self, Snapshot { members, outdated, .. }: &Snapshot) {
        let stats: Vec<_> = members
            .iter()
            .map(|member| member.controller.as_ref().map(|one| one.stats()).unwrap_or_default())
            .collect();
        let rows = |labels: fn(&str) -> Labels, value: fn(&Stats) -> f64| {
            members.iter().zip(&stats).map(move |(member, stats)| (labels(&member.program.manifest.name), value(stats)))
        };
        let own: fn(&str) -> Labels = |name| labels([("controller", name)]);
        self.gauge(
            "controller_runtime_active_workers",
            "Reconciles under way",
            rows(own, |stats| stats.queue.running as f64),
        );
        self.gauge(
            "workqueue_depth",
            "Keys that wait for a worker",
            rows(queue_labels, |stats| stats.queue.depth as f64),
        );
        self.counter("workqueue_adds", "Keys put in the queue", rows(queue_labels, |stats| stats.queue.adds as f64));
        self.counter(
            "workqueue_retries",
            "Keys tried again with backoff",
            rows(queue_labels, |stats| stats.queue.retries as f64),
        );
        let unfinished = rows(queue_labels, |stats| stats.queue.unfinished.as_secs_f64());
        self.gauge("workqueue_unfinished_work_seconds", "Summed age of the reconciles under way", unfinished);
        let longest = rows(queue_labels, |stats| stats.queue.longest_running.as_secs_f64());
        self.gauge("workqueue_longest_running_processor_seconds", "Age of the oldest reconcile under way", longest);
        self.gauge(
            "trimtab_events_waiting",
            "Events that wait for predicates and mappers",
            rows(own, |stats| stats.inbox as f64),
        );
        self.gauge(
            "trimtab_http_calls_pending",
            "HTTP calls that have not ended",
            rows(own, |stats| stats.pending_calls as f64),
        );

        let manifests = || members.iter().map(|member| (member, &member.program.manifest));
        let workers = manifests().map(|(_, manifest)| (own(&manifest.name), manifest.workers as f64));
        self.gauge("controller_runtime_max_concurrent_reconciles", "Workers", workers);
        let ready =
            manifests().map(|(member, manifest)| (own(&manifest.name), f64::from(member.waiting_for.is_none())));
        self.gauge("trimtab_controller_ready", "1 if the controller's caches are filled and watched", ready);
        let outdated =
            manifests().map(|(_, manifest)| (own(&manifest.name), f64::from(outdated.contains(&manifest.name))));
        self.gauge("trimtab_controller_outdated", "1 while a newer version waits for its caches", outdated);
        let modules = manifests().flat_map(|(member, manifest)| {
            let policies = member.program.policies.values();
            policies.map(|policy| {
                (labels([("controller", &manifest.name), ("policy", &policy.name), ("sha256", &policy.digest)]), 1.0)
            })
        });
        self.gauge("trimtab_policy_info", "The module in use", modules);
    }

    fn watches(&mut self, Snapshot { watches, missing, .. }: &Snapshot) {
        let each = |value: fn(&Watch) -> f64| {
            watches.iter().filter(|(_, watch)| !missing.contains(&watch.informer.scope.kind)).map(
                move |(account, watch)| {
                    let scope = &watch.informer.scope;
                    let mut labels = labels([
                        ("api_version", &scope.kind.api_version),
                        ("kind", &scope.kind.kind),
                        ("scope", &scope.to_string()),
                    ]);
                    labels.extend((!account.is_empty()).then(|| ("account", account.clone())));
                    (labels, value(watch))
                },
            )
        };
        self.gauge(
            "trimtab_cache_objects",
            "Objects in a watch's cache",
            each(|watch| watch.informer.store().objects().len() as f64),
        );
        self.gauge(
            "trimtab_cache_bytes",
            "JSON in a watch's cache",
            each(|watch| watch.informer.store().bytes() as f64),
        );
        self.counter("trimtab_watch_lists", "Complete lists", each(|watch| watch.informer.store().lists() as f64));
        let age = each(|watch| watch.health().heard.elapsed().as_secs_f64());
        self.gauge("trimtab_watch_age_seconds", "Time since the API server last sent anything on a watch", age);
    }

    /// Nothing where there is no `/proc`.
    fn process(&mut self) {
        let read = |file: &str| std::fs::read_to_string(format!("/proc/self/{file}")).unwrap_or_default();
        let status = read("status");
        let kib =
            status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok());
        self.gauge(
            "process_resident_memory_bytes",
            "Resident memory",
            kib.map(|kib| (Labels::new(), kib * 1024.0)).into_iter(),
        );
        // User and system time are fields 14 and 15, in hundredths of a second; field 2 ends at the last parenthesis.
        let stat = read("stat");
        let times = stat
            .rsplit_once(')')
            .map(|(_, rest)| rest.split_whitespace().skip(11).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()));
        self.counter(
            "process_cpu_seconds",
            "CPU time",
            times.map(|times| (Labels::new(), times.sum::<f64>() / 100.0)).into_iter(),
        );
    }
}
