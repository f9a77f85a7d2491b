use super::*;

fn time(text: &str) -> Timestamp {
    format!("{text}:00Z").parse().unwrap()
}

/// Hourly since half past midnight.
fn cron() -> Object {
    Object::new(Kind::new("example.com/v1", "CronJob"), "shop/report")
        .with("metadata.creationTimestamp", time("2026-01-01T00:30"))
        .with("spec", json!({"schedule": "0 * * * *", "jobTemplate": {"spec": {"backoffLimit": 1}}}))
}

fn run(hour: u8) -> Object {
    job(&cron(), &Value::Null, time(&format!("2026-01-01T{hour:02}:00")))
}

fn plan(now: &str, cron: &Object, jobs: &[Object]) -> Plan {
    Context::fake(jobs).with_now(time(&format!("2026-01-01T{now}"))).reconcile(&CronJobs {}, cron).unwrap()
}

fn started(plan: &Plan) -> Vec<Timestamp> {
    plan.created(JOB).into_iter().filter_map(scheduled_at).collect()
}

#[test]
fn it_sleeps_until_the_first_run_after_its_creation() {
    let plan = plan("00:45", &cron(), &[]);
    assert_eq!(started(&plan), []);
    assert_eq!(plan.outcome(), &Outcome::RequeueAfter(Duration::from_secs(15 * 60)));
}

#[test]
fn a_run_starts_once_whether_its_job_or_its_record_survives() {
    let first = plan("01:00", &cron(), &[]);
    assert_eq!(started(&first), [time("2026-01-01T01:00")]);
    assert_eq!(first.created(JOB)[0]["spec"]["backoffLimit"], 1);
    assert_eq!(started(&plan("01:01", &first.patched(&cron()), &[])), []);
    assert_eq!(started(&plan("01:01", &cron(), &[run(1)])), []);
}

#[test]
fn only_the_latest_missed_run_is_made_up_and_only_within_the_deadline() {
    assert_eq!(started(&plan("05:10", &cron(), &[])), [time("2026-01-01T05:00")]);
    assert_eq!(started(&plan("05:10", &cron().with("spec.startingDeadlineSeconds", 599), &[])), []);
}

#[test]
fn the_concurrency_policy_decides_about_a_job_that_still_runs() {
    for (policy, created, deleted) in [("Allow", 1, 0), ("Forbid", 0, 0), ("Replace", 1, 1)] {
        let plan = plan("02:00", &cron().with("spec.concurrencyPolicy", policy), &[run(1)]);
        assert_eq!((plan.created(JOB).len(), plan.deleted(JOB).len()), (created, deleted), "{policy}");
    }
}

#[test]
fn history_keeps_the_newest_of_each_ending() {
    let ended = |hour, ending: &str| run(hour).with_condition(Condition::yes(ending, ""));
    let jobs = [ended(1, "Complete"), ended(2, "Failed"), ended(3, "Failed"), ended(4, "Complete"), run(5)];
    let plan = plan("05:10", &cron().with("spec.successfulJobsHistoryLimit", 1), &jobs);
    assert_eq!(plan.deleted(JOB), [run(1).key().clone(), run(2).key().clone()]);
    assert_eq!(plan.patched(&cron())["status"]["active"], json!([run(5).name()]));
}

#[test]
fn a_suspended_one_starts_nothing_and_sets_no_timer() {
    let plan = plan("01:00", &cron().with("spec.suspend", true), &[]);
    assert_eq!((started(&plan), plan.outcome()), (vec![], &Outcome::Done));
}

#[test]
fn a_wrong_schedule_is_reported_and_not_retried() {
    for schedule in ["", "60 * * * *", "*/0 * * * *", "5-1 * * * *", "0 0 30 2 *", "@every 0s", "@every 1500ms"] {
        let plan = plan("01:00", &cron().with("spec.schedule", schedule), &[]);
        assert_eq!(plan.condition(&cron(), "Scheduled").reason, "InvalidSchedule", "{schedule}");
        assert!(matches!(plan.outcome(), Outcome::GiveUp(_)));
    }
}

#[test]
fn schedules_find_the_times_on_both_sides() {
    // A Thursday.
    let now = time("2026-01-01T10:20");
    for (text, latest, next) in [
        ("* * * * *", "2026-01-01T10:20", "2026-01-01T10:21"),
        ("*/15 9-17 * * *", "2026-01-01T10:15", "2026-01-01T10:30"),
        ("5,50 3/12 * * *", "2026-01-01T03:50", "2026-01-01T15:05"),
        ("0 0 * * 7", "2025-12-28T00:00", "2026-01-04T00:00"),
        ("0 0 2 * 1", "2025-12-29T00:00", "2026-01-02T00:00"),
        ("0 0 */2 * 1", "2025-12-29T00:00", "2026-01-05T00:00"),
        ("0 0 29 2 *", "2024-02-29T00:00", "2028-02-29T00:00"),
        ("@every 6h", "2026-01-01T06:00", "2026-01-01T12:00"),
    ] {
        let schedule: Schedule = text.parse().unwrap();
        assert_eq!((schedule.latest(now), schedule.next(now)), (Some(time(latest)), Some(time(next))), "{text}");
    }
}
