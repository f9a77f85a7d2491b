//! The rounds on a real API server. Contestants take turns, and each finds the same objects.

use std::collections::BTreeSet;
use std::thread::{self, sleep};
use std::time::Instant;

use trimtab_testbed::api::JSON;
use trimtab_testbed::namespace::{Account, unique};
use trimtab_testbed::prelude::*;

use crate::Arguments;
use crate::contestant::{Contestant, Job, Running, Variant};
use crate::objects::{self, PODS_PER_OWNER, availability, first_restarts, owner_name, pod_name};
use crate::observer::Observer;
use crate::results::{Measure, Results, Scenario, quantile};

/// How many changes are made while the start-up backlog is being worked off.
const EARLY_CHANGES: usize = 9;

pub fn control_plane(results: &mut Results) -> Namespace {
    let cluster = Cluster::start(Options { controllers: false, ..Options::default() });
    let (version, etcd) = (cluster.send("GET", "/version", JSON, &Value::Null), cluster.etcd_version());
    assert!(!etcd.starts_with("3.4."), "etcd {etcd} turns off streaming lists; the benchmark needs 3.5 or later");
    results.note(format!("Kubernetes is {}, on etcd {etcd}.", version["gitVersion"].as_str().expect("a version")));
    cluster.namespace("shop")
}

pub fn in_parallel(indexes: impl IntoIterator<Item = usize>, work: impl Fn(usize) + Sync) {
    let indexes: Vec<_> = indexes.into_iter().collect();
    thread::scope(|scope| {
        for share in indexes.chunks(indexes.len().div_ceil(8).max(1)) {
            scope.spawn(|| share.iter().copied().for_each(&work));
        }
    });
}

pub fn run(arguments: &Arguments, results: &mut Results) {
    let (on_providers, on_pods): (Vec<_>, Vec<_>) = arguments.jobs.iter().partition(|job| **job == Job::HealthCheck);
    if !on_pods.is_empty() {
        results.progress(format_args!("creating {} Pods", arguments.pods));
        let (ns, owners) = (control_plane(results), arguments.pods / PODS_PER_OWNER);
        in_parallel(0..owners, |owner| {
            let name = owner_name(owner);
            let [.., set] = objects::create_chain(&ns, &name);
            for slot in 0..PODS_PER_OWNER {
                let pod = objects::create_pod(&ns, &name, &set, &pod_name(&name, slot));
                objects::report_pod(&ns, name_of(&pod), true, first_restarts(owner * PODS_PER_OWNER + slot));
            }
        });
        on_pods.into_iter().for_each(|job| Field::new(&ns, job, owners).play(arguments, results));
    }
    if !on_providers.is_empty() {
        results.progress(format_args!("creating {} providers", arguments.providers));
        let ns = control_plane(results);
        in_parallel(0..arguments.providers, |owner| {
            objects::create_provider(&ns, &owner_name(owner));
            objects::reset_provider(&ns, &owner_name(owner));
            objects::report_deployment(&ns, &owner_name(owner), true);
        });
        Field::new(&ns, Job::HealthCheck, arguments.providers).play(arguments, results);
    }
}

/// A job's objects, and what has been done to them.
struct Field<'a> {
    ns: &'a Namespace,
    job: Job,
    owners: usize,
    observer: Observer,
    /// Owners whose second Pod has restarted, or whose Deployment has become unavailable.
    changed: BTreeSet<usize>,
}

fn conditions(provider: &Value) -> String {
    let gist = |name| {
        let condition = condition(provider, name);
        ["status", "reason", "message"].map(|field| condition[field].as_str().unwrap_or_default()).join(" ")
    };
    format!("{} {}", gist("Installed"), gist("Ready"))
}

impl<'a> Field<'a> {
    fn new(ns: &'a Namespace, job: Job, owners: usize) -> Self {
        let observer = match job {
            Job::HealthCheck => Observer::start(ns, PROVIDER, conditions),
            _ => Observer::start(ns, WEB_APP, move |app| {
                app["metadata"]["annotations"][job.annotation()].as_str().unwrap_or("none").to_owned()
            }),
        };
        Self { ns, job, owners, observer, changed: BTreeSet::new() }
    }

    fn expected(&self, owner: usize) -> String {
        let changed = self.changed.contains(&owner);
        match self.job.share(first_restarts(owner * PODS_PER_OWNER)) + u32::from(changed) {
            _ if self.job == Job::HealthCheck => format!("True Done Done. {}", availability(!changed).join(" ")),
            0 => "none".to_owned(),
            sum => sum.to_string(),
        }
    }

    fn mistake(&self) -> Option<String> {
        (0..self.owners).find_map(|owner| {
            let (name, expected) = (owner_name(owner), self.expected(owner));
            let found = self.observer.result(&name);
            (found.as_ref() != Some(&expected)).then(|| format!("{name} has {found:?}, not {expected:?}"))
        })
    }

    /// The owners with restarts and no Event.
    fn unreported(&self) -> Vec<String> {
        let events = self.ns.events("ContainerRestarted");
        let reported: BTreeSet<_> =
            events.iter().filter_map(|event| event["involvedObject"]["name"].as_str()).collect();
        let restarted = (0..self.owners).filter(|owner| self.expected(*owner) != "none").map(owner_name);
        restarted.filter(|name| !reported.contains(name.as_str())).collect()
    }

    fn set(&self, owner: usize, changed: bool) {
        match self.job {
            Job::HealthCheck => objects::report_deployment(self.ns, &owner_name(owner), !changed),
            _ => objects::report_pod(self.ns, &pod_name(&owner_name(owner), 1), true, changed.into()),
        }
    }

    fn change(&mut self, owner: usize) -> Instant {
        self.changed.insert(owner);
        let sent = Instant::now();
        self.set(owner, true);
        sent
    }

    fn milliseconds_until_written(&self, owner: usize, sent: Instant) -> f64 {
        (self.observer.wait_for(&owner_name(owner), &self.expected(owner)) - sent).as_secs_f64() * 1e3
    }

    fn reset(&mut self) {
        let written = (0..self.owners).filter(|owner| self.expected(*owner) != "none");
        let erasure = json!({"metadata": {"annotations": {self.job.annotation(): null}}});
        in_parallel(written, |owner| match self.job {
            Job::HealthCheck => objects::reset_provider(self.ns, &owner_name(owner)),
            _ => drop(self.ns.merge(WEB_APP, &owner_name(owner), erasure.clone())),
        });
        in_parallel(std::mem::take(&mut self.changed), |owner| self.set(owner, false));
        self.ns.send("DELETE", &self.ns.collection(EVENT), JSON, &Value::Null);
    }

    fn play(mut self, arguments: &Arguments, results: &mut Results) {
        let objects = if self.job == Job::HealthCheck { self.owners } else { self.owners * PODS_PER_OWNER };
        let scenario = Scenario { replayed: false, job: self.job, variant: Variant::Usual, objects };
        let mut rounds = Vec::new();
        for repetition in 0..arguments.repetitions {
            let plays = |one: &Contestant| match one {
                _ if !arguments.short || one.is_close() => true,
                // Its wait in the backlog, on which a target rests, varies severalfold.
                Contestant::Typed if self.job == Job::HealthCheck => true,
                _ => repetition == 0 && *one != Contestant::Kopf,
            };
            rounds.extend(arguments.contestants.iter().copied().filter(plays).map(|one| (repetition, one)));
        }
        for (index, (repetition, contestant)) in rounds.into_iter().enumerate() {
            if index > 0 {
                self.reset();
            }
            let with_idling = repetition == 0 && (!arguments.short || contestant == Contestant::Trimtab);
            let figures = self.round(contestant, with_idling, arguments);
            results.add(scenario, contestant, &figures);
        }
        // The next job on these Pods expects them as they were.
        in_parallel(std::mem::take(&mut self.changed), |owner| self.set(owner, false));
    }

    fn round(&mut self, contestant: Contestant, with_idling: bool, arguments: &Arguments) -> Vec<(Measure, f64)> {
        let (ns, job) = (self.ns, self.job);
        let account = ns.account(&unique("contestant"));
        ns.grant_all(&account);
        let kubeconfig = ns.cluster.kubeconfig(&ns.cluster.url(), &account.token, &ns.name);
        let start = || contestant.start(job, Variant::Usual, &kubeconfig, arguments);

        let running = start();
        let mut figures = vec![(Measure::StartUp, running.start_up.as_secs_f64() * 1e3)];
        // Only here does every owner need a write at the start.
        if job == Job::HealthCheck {
            let spread = (1..=EARLY_CHANGES).map(|index| self.owners * index / EARLY_CHANGES - 1).collect::<Vec<_>>();
            let sent: Vec<_> = spread.into_iter().map(|owner| (owner, self.change(owner))).collect();
            let waits: Vec<_> = sent.iter().map(|(owner, at)| self.milliseconds_until_written(*owner, *at)).collect();
            figures.push((Measure::InBacklog, quantile(&waits, 0.5)));
        }
        running.finish(|| self.mistake());
        figures.extend(running.memory_at_rest());
        if with_idling {
            figures.extend(self.idle(&running, &account, arguments));
        }

        let unchanged = (0..self.owners).filter(|owner| !self.changed.contains(owner));
        let (cpu, mut waits) = (running.cpu(), Vec::new());
        for owner in unchanged.take(arguments.changes).collect::<Vec<_>>() {
            let sent = self.change(owner);
            waits.push(self.milliseconds_until_written(owner, sent));
            // Lets the Event go out, so that it does not delay the next change.
            sleep(Duration::from_millis(5));
        }
        running.finish(|| self.mistake());
        figures.extend([
            (Measure::Median, quantile(&waits, 0.5)),
            (Measure::Tail, quantile(&waits, 0.99)),
            (Measure::CpuPerChange, (running.cpu() - cpu).as_secs_f64() * 1e6 / waits.len() as f64),
        ]);
        if job == Job::PodRestart {
            eventually_eq("each rise has its Event", Vec::<String>::new(), || self.unreported());
        }

        drop(running);
        if with_idling {
            let before = self.writes(&account);
            start().finish(|| self.mistake());
            figures.push((Measure::WritesAfterRestart, self.writes(&account) - before));
        }
        figures
    }

    fn idle(&self, running: &Running, account: &Account, arguments: &Arguments) -> [(Measure, f64); 2] {
        let (writes, cpu, since) = (self.writes(account), running.cpu(), Instant::now());
        sleep(Duration::from_secs(arguments.idle_seconds as u64));
        let percent = 100.0 * (running.cpu() - cpu).div_duration_f64(since.elapsed());
        [(Measure::Idle, percent), (Measure::WritesConverged, self.writes(account) - writes)]
    }

    /// By the API server's audit log.
    fn writes(&self, account: &Account) -> f64 {
        let writes = self.ns.cluster.requests_of(&account.user(), &Match::writes()).len();
        assert!(writes > 0, "the audit log misses the contestant's first writes");
        writes as f64
    }
}
