//! Starts Jobs on a schedule, and keeps a bounded history of them. A timer brings each run; nothing polls.

mod schedule;
#[cfg(test)]
mod tests;

use trimtab_sdk::prelude::*;

use crate::schedule::Schedule;

const SCHEDULED_AT: &str = "example.com/scheduled-at";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct CronJobs {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    schedule: String,
    job_template: Value,
    #[serde(default)]
    suspend: bool,
    #[serde(default)]
    concurrency_policy: Concurrency,
    starting_deadline_seconds: Option<u64>,
    successful_jobs_history_limit: Option<usize>,
    failed_jobs_history_limit: Option<usize>,
}

#[derive(Default, PartialEq, Deserialize)]
enum Concurrency {
    #[default]
    Allow,
    Forbid,
    Replace,
}

impl Policy for CronJobs {
    fn needs(&self, _: &Setup) -> Needs {
        let of_jobs = [
            r#"metadata.annotations."example.com/scheduled-at""#,
            "status.conditions[].type",
            "status.conditions[].status",
        ];
        Needs::new().fields(JOB, of_jobs).owner_chains()
    }
}

impl Reconciler for CronJobs {
    fn reconcile(&self, cx: &Context, cron: &Object) -> Result<Plan> {
        if cx.is_leaving(cron) {
            return Ok(Plan::new());
        }
        let spec: Spec = cron.field("spec").map_err(Error::permanent)?;
        let schedule: Schedule = match spec.schedule.parse() {
            Ok(schedule) => schedule,
            Err(error) => return Ok(unschedulable(cron, &error.to_string())),
        };
        let Some(next) = schedule.next(cx.now()) else { return Ok(unschedulable(cron, "that date never comes")) };

        let mut jobs = cx.children(cron, JOB)?;
        jobs.sort_by_key(scheduled_at);
        // The Jobs count too, in case the host stopped between creating one and recording it.
        let mut last =
            cron.field::<Option<Timestamp>>("status.lastScheduleTime")?.max(jobs.last().and_then(scheduled_at));
        jobs.retain(|job| !job.is_terminating());
        let running: Vec<_> = jobs.iter().filter(|job| !job.is("Complete") && !job.is("Failed")).collect();
        let mut active: Vec<_> = running.iter().map(|job| job.name().to_owned()).collect();

        let mut plan = Plan::new();
        let held = spec.suspend || spec.concurrency_policy == Concurrency::Forbid && !running.is_empty();
        let in_time = |due: &Timestamp| {
            spec.starting_deadline_seconds.is_none_or(|limit| cx.now().since(*due).as_secs() <= limit)
        };
        // Of several missed runs, only the latest is made up.
        if let Some(due) =
            schedule.latest(cx.now()).filter(|due| !held && Some(*due) > last.max(cron.created_at()) && in_time(due))
        {
            if spec.concurrency_policy == Concurrency::Replace {
                plan = running.into_iter().fold(plan, Plan::delete);
                active.clear();
            }
            let job = job(cron, &spec.job_template, due);
            active.push(job.name().into());
            (plan, last) = (plan.create(job), Some(due));
        }
        plan = plan.set_status(cron, json!({"lastScheduleTime": last, "active": active}));

        // History goes only after status has recorded the last run.
        let limits = [
            ("Complete", spec.successful_jobs_history_limit.unwrap_or(3)),
            ("Failed", spec.failed_jobs_history_limit.unwrap_or(1)),
        ];
        for (ending, limit) in limits {
            plan = jobs.iter().rev().filter(|job| job.is(ending)).skip(limit).fold(plan, Plan::delete);
        }

        Ok(if spec.suspend {
            plan.set_condition_or_refusal(cx, cron, Condition::no("Scheduled", "Suspended"))
        } else {
            let condition = Condition::yes("Scheduled", "OnSchedule");
            plan.requeue_after(next.since(cx.now())).set_condition_or_refusal(cx, cron, condition)
        })
    }
}

fn unschedulable(cron: &Object, why: &str) -> Plan {
    let message = format!("spec.schedule: {why}");
    Plan::new()
        .set_condition(cron, Condition::no("Scheduled", "InvalidSchedule").with_message(&message))
        .give_up(message)
}

fn scheduled_at(job: &Object) -> Option<Timestamp> {
    job.annotation(SCHEDULED_AT)?.parse().ok()
}

/// Its name follows from its time, so the API server refuses a second Job for one run.
fn job(cron: &Object, template: &Value, due: Timestamp) -> Object {
    Object::new(JOB, format!("{}-{}", cron.name(), due.unix_millis() / 1000))
        .with("metadata.labels", &template["metadata"]["labels"])
        .with("metadata.annotations", &template["metadata"]["annotations"])
        .with_annotation(SCHEDULED_AT, due.to_string())
        .with("spec", &template["spec"])
        .owned_by(cron)
}

export!(CronJobs: Reconciler);
