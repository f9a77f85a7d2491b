//! What is counted as it happens: controller-runtime's metrics under their own names, and ours under `trimtab_`.

mod readings;

use std::sync::Arc;

use parking_lot::Mutex;
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use self::readings::readings;
use super::roster::Snapshot;
use crate::controller::{Changed, Effect, End, Observer, Reconciled, Routed};
use crate::decide::{Decision, RouteEnd};
use crate::model::{Failure, Outcome};

pub(super) type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter>;
type Histograms = Family<Labels, Histogram>;

pub(super) fn labels<const N: usize>(pairs: [(&'static str, &str); N]) -> Labels {
    pairs.map(|(name, value)| (name, value.to_owned())).into()
}

pub(super) fn queue_labels(controller: &str) -> Labels {
    labels([("controller", controller), ("name", controller)])
}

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
    calls: Counters,
    call_time: Histograms,
    failures: Counters,
    writes: Counters,
    hot_loops: Counters,
    reloads: Counters,
    switches: Counters,
    load_problems: Gauge,
}

impl Metrics {
    pub fn new(lease: &str) -> Self {
        let registry = Mutex::new(Registry::default());
        let counters = |name, help| {
            let family = Counters::default();
            registry.lock().register(name, help, family.clone());
            family
        };
        let histograms = |name, help| {
            let family: Histograms =
                Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_025, 4.0, 12)));
            registry.lock().register(name, help, family.clone());
            family
        };
        let load_problems = Gauge::default();
        registry.lock().register(
            "trimtab_load_problems",
            "Manifests and modules that failed the last load",
            load_problems.clone(),
        );
        let started = Gauge::<i64>::default();
        started.set(jiff::Timestamp::now().as_second());
        registry.lock().register("process_start_time_seconds", "When the host started, in Unix time", started);
        let metrics = Self {
            lease: lease.to_owned(),
            reconciles: counters("controller_runtime_reconcile", "Reconciles by result"),
            errors: counters("controller_runtime_reconcile_errors", "Reconciles that failed"),
            terminal_errors: counters("controller_runtime_terminal_reconcile_errors", "Reconciles that gave up"),
            reconcile_time: histograms(
                "controller_runtime_reconcile_time_seconds",
                "Time for a reconcile with its writes",
            ),
            queue_time: histograms("workqueue_queue_duration_seconds", "Time that a key waited for a worker"),
            work_time: histograms("workqueue_work_duration_seconds", "Time that a key held a worker"),
            requests: counters("rest_client_requests", "Requests to the API server"),
            events: counters("trimtab_events", "Changes of the cache that reached a controller's sources"),
            unchanged: counters("trimtab_events_unchanged", "Events that changed no cached field"),
            dropped: counters(
                "trimtab_events_dropped",
                "Events that a policy dropped, or that changed no field it needs",
            ),
            calls: counters("trimtab_policy_calls", "Calls of a policy"),
            call_time: histograms("trimtab_policy_call_duration_seconds", "Time for a call of a policy"),
            failures: counters("trimtab_policy_failures", "Calls that gave no usable result, by kind of failure"),
            writes: counters("trimtab_writes", "Actions on objects, by what came of them"),
            hot_loops: counters("trimtab_hot_loops", "Reconciles after which the hot-loop breaker slowed the key"),
            reloads: counters("trimtab_reloads", "Loads of changed manifests or modules"),
            switches: counters("trimtab_controller_reloads", "Switches of a controller to a new version"),
            load_problems,
            registry: registry.into_inner(),
        };
        ["success", "failure"]
            .iter()
            .for_each(|result| drop(metrics.reloads.get_or_create(&labels([("result", result)]))));
        metrics
    }

    pub fn count_request(&self, host: &str, method: &http::Method, code: Option<u16>) {
        let code = code.map_or_else(|| "<error>".to_owned(), |code| code.to_string());
        self.requests.get_or_create(&labels([("code", &code), ("host", host), ("method", method.as_str())])).inc();
    }

    pub fn count_reload(&self, problems: usize) {
        self.load_problems.set(problems as i64);
        self.reloads.get_or_create(&labels([("result", if problems == 0 { "success" } else { "failure" })])).inc();
    }

    pub fn count_switch(&self, controller: &str) {
        self.switches.get_or_create(&labels([("controller", controller)])).inc();
    }

    /// Starts the controller's counters at zero, so that `rate` sees their first rise.
    pub fn meter(self: &Arc<Self>, controller: &str) -> Arc<dyn Observer> {
        let own = labels([("controller", controller)]);
        for result in ["success", "error", "requeue", "requeue_after"] {
            drop(self.reconciles.get_or_create(&labels([("controller", controller), ("result", result)])));
        }
        [&self.errors, &self.terminal_errors, &self.hot_loops]
            .iter()
            .for_each(|family| drop(family.get_or_create(&own)));
        let (events, unchanged) = (self.events.get_or_create_owned(&own), self.unchanged.get_or_create_owned(&own));
        Arc::new(Meter { metrics: self.clone(), controller: controller.to_owned(), events, unchanged })
    }

    pub fn render(&self, snapshot: &Snapshot) -> String {
        let mut text = String::new();
        for registry in [&self.registry, &readings(snapshot, &self.lease)] {
            _ = prometheus_text::encode(&mut text, registry);
        }
        text
    }
}

struct Meter {
    metrics: Arc<Metrics>,
    controller: String,
    events: Counter,
    unchanged: Counter,
}

impl Meter {
    fn count_call(&self, decision: &Decision, failure: Option<&Failure>) {
        let mut labels = labels([
            ("controller", &self.controller),
            ("policy", &decision.policy),
            ("role", decision.input.role().name()),
        ]);
        self.metrics.calls.get_or_create(&labels).inc();
        self.metrics.call_time.get_or_create(&labels).observe(decision.took.as_secs_f64());
        if let Some(failure) = failure {
            labels.push(("kind", failure.kind.name().to_owned()));
            self.metrics.failures.get_or_create(&labels).inc();
        }
    }

    fn count_drop(&self, policy: &str) {
        self.metrics.dropped.get_or_create(&labels([("controller", &self.controller), ("policy", policy)])).inc();
    }
}

impl Observer for Meter {
    fn changed(&self, report: &Changed<'_>) {
        self.events.inc();
        if !report.noticed {
            self.unchanged.inc();
            report.source.predicates.first().inspect(|policy| self.count_drop(policy));
        }
    }

    fn routed(&self, report: &Routed<'_>) {
        report.route.decisions.iter().for_each(|decision| self.count_call(decision, decision.answer.as_ref().err()));
        if let RouteEnd::Unchanged { policy } | RouteEnd::Dropped { policy, .. } = &report.route.end {
            self.count_drop(policy);
        }
    }

    fn reconciled(&self, report: &Reconciled<'_>) {
        let (metrics, controller, pass) = (&self.metrics, &*self.controller, report.pass);
        let own = labels([("controller", controller)]);
        let result = match pass.end {
            End::Skipped(_) => return,
            _ if pass.failed() => "error",
            End::Planned(Outcome::GiveUp(_)) => {
                metrics.terminal_errors.get_or_create(&own).inc();
                "error"
            }
            End::Planned(Outcome::RequeueAfterMs(_)) => "requeue_after",
            _ => "success",
        };
        let failure = if let End::Failed(failure) = &pass.end { Some(failure) } else { None };
        pass.decision.iter().for_each(|decision| self.count_call(decision, failure));
        for step in pass.steps.iter().filter(|step| step.target.is_some()) {
            let result = match step.effect {
                Effect::Written(_) => "written",
                Effect::Suppressed => "suppressed",
                Effect::Refused(_) => "refused",
                Effect::Withheld { .. } => "withheld",
                Effect::Stale(_) => "stale",
                Effect::Done => continue,
            };
            metrics
                .writes
                .get_or_create(&labels([("action", step.action), ("controller", controller), ("result", result)]))
                .inc();
        }
        metrics.errors.get_or_create(&own).inc_by(u64::from(result == "error"));
        metrics.hot_loops.get_or_create(&own).inc_by(u64::from(report.hot_loop.is_some()));
        metrics.reconcile_time.get_or_create(&own).observe(report.took.as_secs_f64());
        metrics.queue_time.get_or_create(&queue_labels(controller)).observe(report.turn.waited.as_secs_f64());
        metrics.work_time.get_or_create(&queue_labels(controller)).observe(report.took.as_secs_f64());
        metrics.reconciles.get_or_create(&labels([("controller", controller), ("result", result)])).inc();
    }
}
