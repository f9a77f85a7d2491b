//! The log's account of each controller. Text from policies and objects goes only into quoted fields.

use std::cell::OnceCell;

use crate::controller::{Effect, End, Observer, Reconciled, Routed};
use crate::decide::Decision;
use crate::manifest::Program;
use crate::model::{Key, Level, Outcome, limits, truncated};
use crate::observe::redact::Secrets;

/// Users filter on it.
const TARGET: &str = "trimtab::live::log";

pub(super) struct Log;

/// Makes fit for the log any text that one call of a policy had a hand in.
struct Censor<'a> {
    program: &'a Program,
    decision: Option<&'a Decision>,
    secrets: OnceCell<Secrets>,
}

impl<'a> Censor<'a> {
    fn new(program: &'a Program, decision: Option<&'a Decision>) -> Self {
        Self { program, decision, secrets: OnceCell::new() }
    }

    fn pass(&self, text: &str) -> String {
        let secrets = || self.decision.map(|decision| Secrets::of(self.program, decision)).unwrap_or_default();
        truncated(&self.secrets.get_or_init(secrets).scrub(text), limits::LOG_LINE_BYTES).to_owned()
    }

    fn log_policy_lines(&self, key: &Key) {
        let Some(decision) = self.decision else { return };
        let (controller, policy) = (&*self.program.manifest.name, &*decision.policy);
        for (level, text) in &decision.logs {
            let (key, text) = (key.to_string(), self.pass(text));
            match level {
                Level::Debug => tracing::debug!(target: TARGET, controller, policy, key, text, "policy says"),
                Level::Info => tracing::info!(target: TARGET, controller, policy, key, text, "policy says"),
                Level::Warn => tracing::warn!(target: TARGET, controller, policy, key, text, "policy says"),
                Level::Error => tracing::error!(target: TARGET, controller, policy, key, text, "policy says"),
            }
        }
    }
}

impl Observer for Log {
    fn routed(&self, report: &Routed<'_>) {
        let (controller, key) = (&*report.program.manifest.name, report.change.object().key());
        for decision in &report.route.decisions {
            let censor = Censor::new(report.program, Some(decision));
            censor.log_policy_lines(key);
            if let Err(failure) = &decision.answer {
                let (policy, role, object) =
                    (&*decision.policy, decision.input.role().name(), format!("{} {key}", report.source.kind.kind));
                let (kind, cause) = (failure.kind.name(), censor.pass(&failure.message));
                tracing::warn!(target: TARGET, controller, policy, role, object, kind, cause, "policy failed");
            }
        }
    }

    fn reconciled(&self, report: &Reconciled<'_>) {
        let manifest = &report.program.manifest;
        let (controller, policy, key) = (&*manifest.name, &*manifest.reconciler, report.turn.key.to_string());
        let censor = Censor::new(report.program, report.pass.decision.as_ref());
        censor.log_policy_lines(&report.turn.key);
        for step in &report.pass.steps {
            let (action, object) = (step.action, || step.target.as_ref().map(ToString::to_string));
            match &step.effect {
                Effect::Written(_) => {
                    tracing::info!(target: TARGET, controller, key, action, object = object(), "wrote")
                }
                Effect::Refused(refusal) => {
                    let (code, reason, cause) = (refusal.code, &refusal.reason, censor.pass(refusal.public_message()));
                    tracing::warn!(target: TARGET, controller, key, action, object = object(), code, reason, cause, "write refused");
                }
                Effect::Stale(cause) => {
                    tracing::info!(target: TARGET, controller, key, action, cause, "plan is out of date")
                }
                _ => {}
            }
        }
        match &report.pass.end {
            End::Failed(failure) => {
                let (kind, cause) = (failure.kind.name(), censor.pass(&failure.message));
                tracing::warn!(target: TARGET, controller, policy, role = "reconciler", key, kind, cause, "policy failed");
            }
            End::Planned(Outcome::Retry(cause)) => {
                tracing::warn!(target: TARGET, controller, key, cause = censor.pass(cause), "policy asked for a retry")
            }
            End::Planned(Outcome::GiveUp(cause)) => {
                tracing::warn!(target: TARGET, controller, key, cause = censor.pass(cause), "policy gave up")
            }
            End::Planned(_) => tracing::debug!(target: TARGET, controller, key, took = ?report.took, "reconciled"),
            End::Skipped(cause) => tracing::debug!(target: TARGET, controller, key, cause, "skipped"),
        }
        if let Some(hot) = report.hot_loop {
            tracing::warn!(target: TARGET, controller, key, cause = hot.message(), delay = ?hot.delay, "hot loop");
        }
    }
}
