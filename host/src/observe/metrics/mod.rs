//! `/metrics`: controller-runtime's metrics under their own names, and ours under `trimtab_`.
//!
//! This file has those that are counted as things happen, `scrape` those that are read when they are asked for, and
//! `own` those of the policies.

mod labels;
mod own;
mod scrape;
mod series;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::routing::get;
use http::{StatusCode, header};
use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use self::labels::{Labels, labels, queue_labels};
use self::scrape::{register, scrape};
use self::series::Series;
use super::redact::{CacheReport, ComparisonReport, DecisionReport, PassReport, ReviewReport, RouteReport, Sink};
use super::roster::Roster;
use crate::controller::{Agreement, Effect, End};
use crate::decide::RouteEnd;
use crate::manifest::Program;
use crate::model::{Failure, Kind, KindInfo, Outcome, Role};

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";

type Counters = Series<Counter>;
type Histograms = Series<Histogram>;
type CallSeries = (Counter, Histogram);

pub struct Metrics {
    registry: Registry,
    lease: String,
    reconciles: Counters,
    errors: Counters,
    terminal_errors: Counters,
    reconcile_time: Histograms,
    queue_time: Histograms,
    work_time: Histograms,
    requests: Counters,
    events: Counters,
    unchanged: Counters,
    dropped: Counters,
    dropped_lines: Counters,
    calls: Counters,
    call_time: Histograms,
    failures: Counters,
    writes: Counters,
    hot_loops: Counters,
    comparisons: Counters,
    reviews: Counters,
    reloads: Counters,
    switches: Counters,
    load_problems: Gauge,
}

fn counters(registry: &mut Registry, name: &str, help: &str) -> Counters {
    Series::new(register(registry, name, help, Family::default()))
}

fn durations(registry: &mut Registry, name: &str, help: &str) -> Histograms {
    let new: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_025, 4.0, 12));
    Series::new(register(registry, name, help, Family::new_with_constructor(new)))
}

fn gauge(registry: &mut Registry, name: &str, help: &str) -> Gauge {
    register(registry, name, help, Gauge::default())
}

impl Metrics {
    pub(super) fn new(lease: &str) -> Self {
        let mut registry = Registry::default();
        let r = &mut registry;
        let started = gauge(r, "process_start_time_seconds", "When the host started, in Unix time");
        started.set(jiff::Timestamp::now().as_second());
        let dropped = "Events that a policy dropped, or that changed no field it needs";
        let reconcile_time = "Time for a reconcile with its writes";
        let metrics = Self {
            lease: lease.to_owned(),
            reconciles: counters(r, "controller_runtime_reconcile", "Reconciles by result"),
            errors: counters(r, "controller_runtime_reconcile_errors", "Reconciles that failed"),
            terminal_errors: counters(r, "controller_runtime_terminal_reconcile_errors", "Reconciles that gave up"),
            reconcile_time: durations(r, "controller_runtime_reconcile_time_seconds", reconcile_time),
            queue_time: durations(r, "workqueue_queue_duration_seconds", "Time that a key waited for a worker"),
            work_time: durations(r, "workqueue_work_duration_seconds", "Time that a key held a worker"),
            requests: counters(r, "rest_client_requests", "Requests to the API server"),
            events: counters(r, "trimtab_events", "Changes of the cache that reached a controller's sources"),
            unchanged: counters(r, "trimtab_events_unchanged", "Events that changed no cached field"),
            dropped: counters(r, "trimtab_events_dropped", dropped),
            dropped_lines: counters(r, "trimtab_policy_log_lines_dropped", "Lines past a controller's rate"),
            calls: counters(r, "trimtab_policy_calls", "Calls of a policy"),
            call_time: durations(r, "trimtab_policy_call_duration_seconds", "Time for a call of a policy"),
            failures: counters(r, "trimtab_policy_failures", "Calls that gave no usable result, by kind of failure"),
            writes: counters(r, "trimtab_writes", "Actions on objects, by what came of them"),
            hot_loops: counters(r, "trimtab_hot_loops", "Reconciles after which the hot-loop breaker slowed the key"),
            comparisons: counters(r, "trimtab_candidate_decisions", "Decisions of a candidate beside its live policy"),
            reviews: counters(r, "trimtab_webhook_reviews", "Admissions and conversions that a policy was asked about"),
            reloads: counters(r, "trimtab_reloads", "Loads of changed manifests or modules"),
            switches: counters(r, "trimtab_controller_reloads", "Switches of a controller to a new version"),
            load_problems: gauge(r, "trimtab_load_problems", "Manifests and modules that failed the last load"),
            registry,
        };
        for result in ["success", "failure"] {
            metrics.reloads.get(&labels([("result", result)]));
        }
        metrics
    }

    pub fn count_request(&self, host: &str, method: &http::Method, code: Option<u16>) {
        let code = code.map_or_else(|| "<error>".to_owned(), |code| code.to_string());
        self.requests.get(&labels([("code", &code), ("host", host), ("method", method.as_str())])).inc();
    }

    pub fn set_load_problems(&self, problems: usize) {
        self.load_problems.set(problems as i64);
    }

    pub fn count_reload(&self, is_success: bool) {
        self.reloads.get(&labels([("result", if is_success { "success" } else { "failure" })])).inc();
    }

    /// Ends the series of all other controllers and policies.
    pub(super) fn retain(&self, in_use: &[&Arc<Program>]) {
        let mut wanted = HashSet::new();
        for Program { manifest, policies, .. } in in_use.iter().map(|program| &***program) {
            wanted.insert((&*manifest.name, None));
            wanted.extend(policies.keys().map(|policy| (&*manifest.name, Some(&**policy))));
        }
        let is_wanted = |labels: &Labels| {
            let label = |wanted| labels.iter().find(|(name, _)| *name == wanted).map(|(_, value)| &**value);
            label("controller").is_none_or(|controller| wanted.contains(&(controller, label("policy"))))
        };
        // No `..`, so that a new family cannot be forgotten.
        let Self {
            registry: _,
            lease: _,
            requests: _,
            reloads: _,
            load_problems: _,
            reconciles,
            errors,
            terminal_errors,
            reconcile_time,
            queue_time,
            work_time,
            events,
            unchanged,
            dropped,
            dropped_lines,
            calls,
            call_time,
            failures,
            writes,
            hot_loops,
            comparisons,
            reviews,
            switches,
        } = self;
        for counters in [
            reconciles,
            errors,
            terminal_errors,
            events,
            unchanged,
            dropped,
            dropped_lines,
            calls,
            failures,
            writes,
            hot_loops,
            comparisons,
            reviews,
            switches,
        ] {
            counters.retain(is_wanted);
        }
        for histograms in [reconcile_time, queue_time, work_time, call_time] {
            histograms.retain(is_wanted);
        }
    }

    pub fn count_switch(&self, controller: &str) {
        self.switches.get(&labels([("controller", controller)])).inc();
    }

    pub(super) fn dropped_lines(&self, controller: &str) -> Counter {
        self.dropped_lines.get(&labels([("controller", controller)]))
    }

    /// Starts the controller's counters at zero, so that `rate` sees their first rise.
    pub(super) fn sink(self: &Arc<Self>, controller: &str) -> Arc<dyn Sink> {
        for result in ["success", "error", "requeue", "requeue_after"] {
            self.reconciles.get(&labels([("controller", controller), ("result", result)]));
        }
        let own = labels([("controller", controller)]);
        Arc::new(ControllerMetrics {
            all: self.clone(),
            controller: controller.to_owned(),
            events: self.events.get(&own),
            unchanged: self.unchanged.get(&own),
            errors: self.errors.get(&own),
            terminal_errors: self.terminal_errors.get(&own),
            hot_loops: self.hot_loops.get(&own),
            times: OnceLock::new(),
            calls: Mutex::default(),
            dropped: Mutex::default(),
        })
    }

    pub(super) fn into_router(self: Arc<Self>, roster: Arc<Roster>) -> Router {
        let render = move || {
            let mut text = String::new();
            let snapshot = roster.snapshot();
            for registry in [&self.registry, &scrape(&snapshot, &self.lease), &own::of_policies(&snapshot)] {
                prometheus_text::encode(&mut text, registry).or(Err(StatusCode::INTERNAL_SERVER_ERROR))?;
            }
            Ok::<_, StatusCode>(([(header::CONTENT_TYPE, TEXT_FORMAT)], text))
        };
        // A scrape waits for the caches' locks, which the thread of the probes must not.
        let answer = || async { tokio::task::spawn_blocking(render).await.or(Err(StatusCode::INTERNAL_SERVER_ERROR)) };
        Router::new().route("/metrics", get(answer))
    }
}

struct ControllerMetrics {
    all: Arc<Metrics>,
    controller: String,
    events: Counter,
    unchanged: Counter,
    errors: Counter,
    terminal_errors: Counter,
    hot_loops: Counter,
    /// Of a reconcile, of its wait in the queue, and of its work. They begin with the first reconcile.
    times: OnceLock<[Histogram; 3]>,
    /// By policy. Making labels and finding them in a family costs several times as much as counting an event.
    calls: Mutex<BTreeMap<(Arc<str>, Role), CallSeries>>,
    dropped: Mutex<BTreeMap<String, Counter>>,
}

impl ControllerMetrics {
    /// `failure` is the policy's own, or the host's verdict on its answer.
    fn count_call(&self, DecisionReport { policy, role, took, .. }: DecisionReport<'_>, failure: Option<&Failure>) {
        let own = || labels([("controller", &self.controller), ("policy", policy), ("role", role.name())]);
        let find = || (self.all.calls.get(&own()), self.all.call_time.get(&own()));
        let mut known = self.calls.lock();
        let (calls, call_time) = known.entry((policy.clone(), role)).or_insert_with(find);
        calls.inc();
        call_time.observe(took.as_secs_f64());
        if let Some(failure) = failure {
            self.all.failures.get(&[own(), labels([("kind", failure.kind.name())])].concat()).inc();
        }
    }

    fn comparisons(&self, policy: &str, agreement: Agreement) -> Counter {
        let labels = labels([("controller", &self.controller), ("policy", policy), ("result", agreement.name())]);
        self.all.comparisons.get(&labels)
    }

    fn count_drop(&self, policy: &str) {
        let find = || self.all.dropped.get(&labels([("controller", &self.controller), ("policy", policy)]));
        let mut known = self.dropped.lock();
        match known.get(policy) {
            Some(dropped) => dropped.inc(),
            None => known.entry(policy.to_owned()).or_insert_with(find).inc(),
        };
    }
}

impl Sink for ControllerMetrics {
    /// A policy that comes back must not count into series that ended when it left.
    fn wired(&self, program: &Arc<Program>, _: &dyn Fn(&Kind) -> KindInfo) {
        self.calls.lock().clear();
        self.dropped.lock().clear();
        for policy in program.candidates.keys() {
            for agreement in Agreement::ALL {
                self.comparisons(policy, agreement);
            }
        }
    }

    fn compared(&self, report: &ComparisonReport<'_>) {
        self.comparisons(report.policy, report.agreement).inc();
    }

    fn reviewed(&self, report: &ReviewReport<'_>) {
        self.count_call(report.decision, report.failure().as_deref());
        let (policy, result) = (&**report.decision.policy, report.result().name());
        self.all.reviews.get(&labels([("controller", &self.controller), ("policy", policy), ("result", result)])).inc();
    }

    fn changed(&self, report: &CacheReport<'_>) {
        self.events.inc();
        if !report.noticed {
            self.unchanged.inc();
            if let Some(policy) = report.source.predicates.first() {
                self.count_drop(policy);
            }
        }
    }

    fn routed(&self, report: &RouteReport<'_>) {
        for decision in report.decisions() {
            self.count_call(decision, decision.failure().as_deref());
        }
        if let RouteEnd::Unchanged { policy } | RouteEnd::Dropped { policy, .. } = &*report.end {
            self.count_drop(policy);
        }
    }

    fn reconciled(&self, report: &PassReport<'_>) {
        let (all, controller) = (&self.all, &*self.controller);
        let (result, failure) = match &*report.end {
            End::Skipped(_) => return,
            End::Failed(failure) => ("error", Some(failure)),
            End::Planned(_) if report.failed => ("error", None),
            End::Planned(Outcome::GiveUp(_)) => {
                self.terminal_errors.inc();
                ("error", None)
            }
            End::Planned(Outcome::RequeueAfterMs(_)) => ("requeue_after", None),
            End::Planned(_) => ("success", None),
        };
        if let Some(decision) = report.decision {
            self.count_call(decision, failure);
        }
        for action in report.actions().filter(|action| action.target.is_some()) {
            let result = match *action.effect() {
                Effect::Written(_) => "written",
                Effect::Suppressed => "suppressed",
                Effect::Refused(_) => "refused",
                Effect::Withheld { .. } => "withheld",
                Effect::Stale(_) => "stale",
                Effect::Done => continue,
            };
            let labels = labels([("action", action.name), ("controller", controller), ("result", result)]);
            all.writes.get(&labels).inc();
        }
        self.errors.inc_by(u64::from(result == "error"));
        self.hot_loops.inc_by(u64::from(report.hot_loop.is_some()));
        let [reconcile_time, queue_time, work_time] = self.times.get_or_init(|| {
            let (own, queue) = (labels([("controller", controller)]), queue_labels(controller));
            [all.reconcile_time.get(&own), all.queue_time.get(&queue), all.work_time.get(&queue)]
        });
        reconcile_time.observe(report.took.as_secs_f64());
        queue_time.observe(report.waited.as_secs_f64());
        work_time.observe(report.took.as_secs_f64());
        all.reconciles.get(&labels([("controller", controller), ("result", result)])).inc();
    }
}
