use trimtab_testbed::prelude::*;

use super::{assert_never_forbidden, prepare, sample};

const CRON_JOB: Kind = Kind::new("example.com/v1", "CronJob");
const JOB: Kind = Kind::new("batch/v1", "Job");

fn create(ns: &Namespace, spec: Value) {
    let mut cron = sample("cronjob");
    cron["spec"].as_object_mut().unwrap().extend(spec.as_object().unwrap().clone());
    ns.create(cron);
}

fn complete(ns: &Namespace, job: &str) {
    let now = format!("{:.0}", jiff::Timestamp::now());
    let conditions = ["SuccessCriteriaMet", "Complete"].map(|name| json!({"type": name, "status": "True"}));
    ns.merge_status(JOB, job, json!({"startTime": now, "completionTime": now, "conditions": conditions}));
}

#[test]
fn timers_alone_bring_each_run_and_history_is_bounded() {
    let (ns, launch) = prepare("cronjob");
    let host = launch.start();
    create(&ns, json!({"schedule": "@every 1s", "concurrencyPolicy": "Allow", "successfulJobsHistoryLimit": 2}));
    eventually("four Jobs have started", || ns.list(JOB).len() >= 4);

    ns.merge(CRON_JOB, "report", json!({"spec": {"suspend": true}}));
    ns.wait_for_field(CRON_JOB, "report", "/status/conditions/0/reason", "Suspended");
    let jobs = ns.names(JOB);
    jobs.iter().for_each(|job| complete(&ns, job));

    eventually_eq("only the two latest are left", jobs[jobs.len() - 2..].to_vec(), || ns.names(JOB));
    ns.wait_for_field(CRON_JOB, "report", "/status/active", json!([]));
    host.settles();
    assert_eq!(host.requests(Match::verbs(&["create"]).of("jobs")).len(), jobs.len());
    assert_never_forbidden(&host);
}

#[test]
fn a_running_job_holds_back_the_next_across_a_restart() {
    let (ns, launch) = prepare("cronjob");
    let host = launch.start();
    create(&ns, json!({"schedule": "every day"}));
    ns.wait_for_field(CRON_JOB, "report", "/status/conditions/0/reason", "InvalidSchedule");
    ns.merge(CRON_JOB, "report", json!({"spec": {"schedule": "@every 1s"}}));
    let first = eventually_some("a Job starts", || ns.names(JOB).pop());

    host.process.kill();
    let host = launch.start();
    host.wait_for_count("controller_runtime_reconcile_total", &[], 3);
    assert_eq!(ns.names(JOB), [first.as_str()]);

    complete(&ns, &first);
    eventually_eq("the next one starts", 2, || ns.list(JOB).len());
    assert_never_forbidden(&host);
}
