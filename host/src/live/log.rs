//! The log's account of each controller. Text from policies and objects goes only into quoted fields.

use crate::controller::{Effect, End, Observer, Reconciled, Routed};
use crate::decide::Decision;
use crate::model::{Key, Level, Outcome, limits, truncated};

pub(super) struct Log;

fn policy_lines(controller: &str, key: &Key, decision: &Decision) {
    let policy = &*decision.policy;
    for (level, text) in &decision.logs {
        let key = key.to_string();
        match level {
            Level::Debug => tracing::debug!(controller, policy, key, text, "policy says"),
            Level::Info => tracing::info!(controller, policy, key, text, "policy says"),
            Level::Warn => tracing::warn!(controller, policy, key, text, "policy says"),
            Level::Error => tracing::error!(controller, policy, key, text, "policy says"),
        }
    }
}

fn bounded(text: &str) -> &str {
    truncated(text, limits::LOG_LINE_BYTES)
}

impl Observer for Log {
    fn routed(&self, report: &Routed<'_>) {
        let (controller, key) = (&*report.program.manifest.name, report.change.object().key());
        for decision in &report.route.decisions {
            policy_lines(controller, key, decision);
            if let Err(failure) = &decision.answer {
                let (policy, role, object) =
                    (&*decision.policy, decision.input.role().name(), format!("{} {key}", report.source.kind.kind));
                let (kind, cause) = (failure.kind.name(), bounded(&failure.message));
                tracing::warn!(controller, policy, role, object, kind, cause, "policy failed");
            }
        }
    }

    fn reconciled(&self, report: &Reconciled<'_>) {
        let manifest = &report.program.manifest;
        let (controller, policy, key) = (&*manifest.name, &*manifest.reconciler, report.turn.key.to_string());
        report.pass.decision.iter().for_each(|decision| policy_lines(controller, &report.turn.key, decision));
        for step in &report.pass.steps {
            let (action, object) = (step.action, || step.target.as_ref().map(ToString::to_string));
            match &step.effect {
                Effect::Written(_) => tracing::info!(controller, key, action, object = object(), "wrote"),
                Effect::Refused(refusal) => {
                    let (code, reason, cause) = (refusal.code, &refusal.reason, refusal.public_message());
                    tracing::warn!(controller, key, action, object = object(), code, reason, cause, "write refused");
                }
                Effect::Stale(cause) => tracing::info!(controller, key, action, cause, "plan is out of date"),
                _ => {}
            }
        }
        match &report.pass.end {
            End::Failed(failure) => {
                let (kind, cause) = (failure.kind.name(), bounded(&failure.message));
                tracing::warn!(controller, policy, role = "reconciler", key, kind, cause, "policy failed");
            }
            End::Planned(Outcome::Retry(cause)) => {
                tracing::warn!(controller, key, cause = bounded(cause), "policy asked for a retry")
            }
            End::Planned(Outcome::GiveUp(cause)) => {
                tracing::warn!(controller, key, cause = bounded(cause), "policy gave up")
            }
            End::Planned(_) => tracing::debug!(controller, key, took = ?report.took, "reconciled"),
            End::Skipped(cause) => tracing::debug!(controller, key, cause, "skipped"),
        }
        if let Some(hot) = report.hot_loop {
            tracing::warn!(controller, key, cause = hot.message(), delay = ?hot.delay, "hot loop");
        }
    }
}
