//! Whether one workload is healthy.

use trimtab_sdk::prelude::*;

pub const KNOWN: [Kind; 4] = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, JOB];

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    #[default]
    Available,
    RolledOut,
}

/// The fields that `health` reads.
pub fn fields(kind: Kind, rule: Rule) -> impl Iterator<Item = &'static str> {
    const CONDITIONS: &[&str] = &[
        "status.conditions[].type",
        "status.conditions[].status",
        "status.conditions[].reason",
        "status.conditions[].message",
    ];
    let (available, rolled_out): (&[&str], &[&str]) = match kind {
        DEPLOYMENT => {
            (CONDITIONS, &["spec.replicas", "status.replicas", "status.updatedReplicas", "status.availableReplicas"])
        }
        STATEFUL_SET => (
            &["spec.replicas", "status.readyReplicas"],
            &["spec.updateStrategy", "status.replicas", "status.updatedReplicas"],
        ),
        DAEMON_SET => (
            &["status.desiredNumberScheduled", "status.numberAvailable", "status.observedGeneration"],
            &["spec.updateStrategy", "status.updatedNumberScheduled"],
        ),
        _ => (CONDITIONS, &[]),
    };
    let generations = ["metadata.generation", "status.observedGeneration"];
    let rolled_out = rolled_out.iter().copied().chain(generations).filter(move |_| rule == Rule::RolledOut);
    available.iter().copied().chain(rolled_out)
}

/// A condition of any type, with a reason and a message.
pub fn health(workload: &Object, rule: Rule) -> Result<Condition> {
    let workload = Workload(workload);
    if workload.0.is_terminating() {
        return Ok(workload.says(false, "Terminating", "is being deleted"));
    }
    let available = workload.availability()?;
    Ok(match rule {
        Rule::RolledOut if workload.0.kind() != JOB => workload.unfinished_rollout()?.unwrap_or(available),
        _ => available,
    })
}

struct Workload<'a>(&'a Object);

impl Workload<'_> {
    fn says(&self, status: impl Into<Option<bool>>, reason: &str, what: &str) -> Condition {
        Condition::new("", status, reason).with_message(format!("{} {} {what}", self.0.kind().name(), self.0.name()))
    }

    /// The workload's own reason and message, where it gives them.
    fn quoting(&self, condition: Condition, mut fallback: Condition) -> Condition {
        if !condition.reason.is_empty() {
            fallback.reason = condition.reason;
        }
        if condition.message.is_empty() { fallback } else { fallback.with_message(condition.message) }
    }

    fn count(&self, path: &str) -> Result<i64> {
        self.0.field_or_default(path)
    }

    fn replicas(&self) -> Result<i64> {
        Ok(self.0.field::<Option<i64>>("spec.replicas")?.unwrap_or(1))
    }

    /// Argo Rollouts writes it as a string.
    fn observed_generation(&self) -> Result<Option<i64>> {
        let stated: Value = self.0.field("status.observedGeneration")?;
        Ok(stated.as_i64().or_else(|| stated.as_str()?.parse().ok()))
    }

    fn not_observed(&self) -> Condition {
        self.says(false, "GenerationNotObserved", "has changed, and its controller has not caught up")
    }

    fn availability(&self) -> Result<Condition> {
        let counted = |ready: i64, wanted: i64| {
            let reason = if ready >= wanted { "PodsReady" } else { "PodsNotReady" };
            self.says(ready >= wanted, reason, &format!("has {ready} of {wanted} Pods ready"))
        };
        let holding = |name: &str| self.0.condition(name).filter(Condition::is_true);
        Ok(match self.0.kind() {
            STATEFUL_SET => counted(self.count("status.readyReplicas")?, self.replicas()?),
            // Until its controller has seen it, a DaemonSet claims to want no Pods.
            DAEMON_SET
                if self.observed_generation()?.is_none() && self.count("status.desiredNumberScheduled")? == 0 =>
            {
                self.not_observed()
            }
            DAEMON_SET => counted(self.count("status.numberAvailable")?, self.count("status.desiredNumberScheduled")?),
            JOB => match (holding("Failed"), holding("Complete")) {
                (Some(failed), _) => self.quoting(failed, self.says(false, "JobFailed", "failed")),
                (_, Some(complete)) => self.quoting(complete, self.says(true, "JobComplete", "is complete")),
                _ => self.says(false, "JobNotComplete", "has not completed"),
            },
            kind => match self.0.condition("Available") {
                None => self.says(false, "NoAvailableCondition", "has no Available condition"),
                Some(condition) => {
                    let (word, what) = if condition.is_true() {
                        ("Available", "is available")
                    } else {
                        ("NotAvailable", "is not available")
                    };
                    let fallback = self.says(condition.status, &format!("{}{word}", kind.name()), what);
                    self.quoting(condition, fallback)
                }
            },
        })
    }

    fn unfinished_rollout(&self) -> Result<Option<Condition>> {
        // Other kinds may not report a generation at all.
        let observed = self.observed_generation()?.or(KNOWN.contains(&self.0.kind()).then_some(0));
        if observed.zip(self.0.generation()).is_some_and(|(observed, current)| observed < current) {
            return Ok(Some(self.not_observed()));
        }
        if let Some(stuck) = self.0.condition("Progressing").filter(|found| found.reason == "ProgressDeadlineExceeded")
        {
            return Ok(Some(self.quoting(stuck, self.says(false, "", "is past its progress deadline"))));
        }
        let short = |path: &str, wanted: i64, what: &str| -> Result<Option<String>> {
            let count = self.count(path)?;
            Ok((count < wanted).then(|| format!("has {count} of {wanted} Pods {what}")))
        };
        let surplus = || -> Result<Option<String>> {
            let (count, wanted) = (self.count("status.replicas")?, self.replicas()?);
            Ok((count > wanted).then(|| format!("still has {count} Pods, and wants {wanted}")))
        };
        let on_delete =
            self.0.field::<Option<String>>("spec.updateStrategy.type")?.is_some_and(|name| name == "OnDelete");
        let lacking = match self.0.kind() {
            DEPLOYMENT => short("status.updatedReplicas", self.replicas()?, "updated")?.or(surplus()?).or(short(
                "status.availableReplicas",
                self.replicas()?,
                "available",
            )?),
            STATEFUL_SET if on_delete => surplus()?,
            STATEFUL_SET => {
                let held_back = self.count("spec.updateStrategy.rollingUpdate.partition")?;
                short("status.updatedReplicas", self.replicas()? - held_back, "updated")?.or(surplus()?)
            }
            DAEMON_SET if !on_delete => {
                short("status.updatedNumberScheduled", self.count("status.desiredNumberScheduled")?, "updated")?
            }
            _ => None,
        };
        Ok(lacking.map(|what| self.says(false, "RolloutInProgress", &what)))
    }
}
