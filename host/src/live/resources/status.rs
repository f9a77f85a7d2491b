//! What a resource's status says.
//!
//! The invariant: `Ready` is true only while the very program that this generation gave is driven on working caches.
//! With `shards`, each of them must also be held by a replica that runs this generation.

use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::progress::{CAUSE_BYTES, Failure, Progress, Reason, Version};
use crate::manifest::load::Printable;
use crate::model::truncated;
use crate::observe::{Member, Unserved};

/// Of the objects that a candidate treats differently, and of the lines on each.
const EXAMPLES: usize = 3;

pub(super) struct Verdict {
    pub reason: Reason,
    pub message: String,
}

impl Verdict {
    /// `member` is what the supervisor has of it, and `running` the version that this drives.
    pub fn of(
        generation: Option<i64>,
        progress: &Progress,
        member: Option<&Member>,
        running: Option<&Version>,
    ) -> Self {
        let (reason, mut message) = match (&progress.failure, &progress.version, member) {
            (Some(Failure { reason, cause }), ..) => (*reason, cause.clone()),
            (None, Some(version), Some(member)) if version.generation == generation => Self::of_member(version, member),
            _ => (Reason::Starting, "its modules are being pulled, compiled and configured".to_owned()),
        };
        message.truncate(truncated(&message, CAUSE_BYTES).len());
        if reason == Reason::Running {
            message.extend(progress.stale.iter().map(|stale| format!("; it keeps the module it has: {}", stale.cause)));
        } else if let Some(running) = running.filter(|it| it.generation != generation || progress.failure.is_some()) {
            message += &format!("; the last good version, of generation {}, still runs", json!(running.generation));
        }
        Self { reason, message: Printable(&message).to_string() }
    }

    fn of_member(version: &Version, member: &Member) -> (Reason, String) {
        let manifest = &version.program.manifest;
        let is_newest = Arc::ptr_eq(&member.program, &version.program);
        let (obstacle, is_broken) = match is_newest {
            true => (&member.waiting_for, member.is_broken),
            false => (&member.newer_waits_for, member.is_newer_broken),
        };
        match (obstacle, member.unserved.first(), &manifest.service_account) {
            (Some(cause), ..) if is_broken && manifest.namespaces.is_empty() => {
                (Reason::WatchFailed, format!("{cause} (it lists no `namespaces`, so it watches all of them)"))
            }
            (Some(cause), ..) => (if is_broken { Reason::WatchFailed } else { Reason::Starting }, cause.clone()),
            (None, Some(Unserved { namespace, cause }), _) if is_newest => {
                (Reason::NamespaceNotServed, format!("namespace {namespace} is not served: {cause}"))
            }
            (None, None, Some((namespace, name))) if is_newest && member.controller.is_some() => {
                match member.shards.as_ref().and_then(|shards| shards.lack(manifest.shards, version.generation)) {
                    Some(lack) => (Reason::Starting, lack),
                    None => (Reason::Running, format!("it runs as {namespace}:{name}")),
                }
            }
            _ => (Reason::Starting, "it is about to start".to_owned()),
        }
    }

    /// Whether it may well be over in a moment, and is then not worth a write.
    pub fn is_passing(&self) -> bool {
        matches!(self.reason, Reason::Starting | Reason::WatchFailed | Reason::NamespaceNotServed)
    }

    /// Without the conditions' times. `stored` is the status that the object has.
    pub fn status(&self, generation: Option<i64>, stored: &Value) -> Value {
        let condition = |name: &str, status: &str| {
            json!({
                "type": name, "status": status, "reason": self.reason, "message": self.message,
                "observedGeneration": generation,
            })
        };
        let conditions = match self.reason {
            Reason::Running => vec![condition("Ready", "True")],
            Reason::Starting => vec![condition("Ready", "Unknown")],
            // kstatus then says Failed, where it would otherwise go on waiting.
            Reason::Refused | Reason::LoadFailed => vec![condition("Ready", "False"), condition("Stalled", "True")],
            _ => vec![condition("Ready", "False")],
        };
        // As for Flux's own kinds, a generation counts as observed once there is an outcome.
        let observed = if self.reason == Reason::Starting { stored["observedGeneration"].as_i64() } else { generation };
        json!({"observedGeneration": observed.unwrap_or(-1), "conditions": conditions})
    }
}

/// Adds what runs.
pub(super) fn describe(status: &mut Value, running: &Version, member: &Member) {
    let mut policies = Map::new();
    for (name, policy) in &running.program.policies {
        let module = running.program.manifest.policies[name].module.to_string();
        let mut entry = json!({"module": module, "sha256": policy.digest});
        if let Some(digest) = running.digests.get(name) {
            entry["digest"] = json!(digest);
        }
        policies.insert(name.clone(), entry);
    }
    status["runningGeneration"] = json!(running.generation);
    status["policies"] = policies.into();

    let mut candidates = Vec::new();
    for mut summary in member.candidates(EXAMPLES) {
        summary.cause = summary.cause.map(|cause| truncated(&cause, CAUSE_BYTES).to_owned());
        for example in &mut summary.examples {
            example.how.truncate(EXAMPLES);
        }
        let mut summary = json!(summary);
        if let Some(members) = summary.as_object_mut() {
            // `skipped` only ever grows, so it would be a reason to write for ever.
            members.retain(|name, value| !value.is_null() && name != "skipped");
        }
        candidates.push(summary);
    }
    if !candidates.is_empty() {
        status["candidates"] = candidates.into();
    }
}
