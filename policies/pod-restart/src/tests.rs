use super::*;
use crate::total::ANNOTATION;

const WEB_APP: Kind = Kind::new("example.com/v1", "WebApp");

/// A WebApp, its Deployment and that one's ReplicaSet.
fn chain(name: &str) -> [Object; 3] {
    let app = Object::new(WEB_APP, format!("shop/{name}"));
    let deployment = Object::new(DEPLOYMENT, name).owned_by(&app);
    let replicas = Object::new(REPLICA_SET, format!("{name}-1")).owned_by(&deployment);
    [app, deployment, replicas]
}

fn pod(name: &str, containers: Value) -> Object {
    Object::new(POD, name).owned_by(&chain("web")[2]).with("status.containerStatuses", containers)
}

fn restarted(name: &str, count: u32) -> Object {
    pod(name, json!([{"name": "app", "restartCount": count}]))
}

fn verdict(event: Event) -> Verdict {
    Context::fake([]).filter(&PodRestart::default(), &event).unwrap()
}

fn update(before: Value, after: Value) -> Verdict {
    verdict(Event::updated(&pod("a", before), &pod("a", after)))
}

#[test]
fn each_sign_of_a_restart_is_kept() {
    let exit = |id: &str, at: &str| json!([{"name": "app", "lastState": {"terminated": {"containerID": id, "finishedAt": at}}}]);
    let count = |count: u32| json!([{"name": "app", "restartCount": count}]);
    let waiting = |reason: &str| json!([{"name": "app", "state": {"waiting": {"reason": reason}}}]);
    for (before, after, sign) in [
        (count(0), count(3), "restarted"),
        (Value::Null, count(1), "restarted"),
        (count(3), count(0), "had its restart count reset"),
        (count(3), json!([]), "had its restart count reset"),
        (count(0), exit("a", "1"), "terminated"),
        (exit("a", "1"), exit("b", "1"), "terminated"),
        (exit("a", "1"), exit("a", "2"), "terminated"),
        (waiting("ContainerCreating"), waiting("CrashLoopBackOff"), "is in CrashLoopBackOff"),
    ] {
        assert_eq!(update(before, after), Verdict::keep(format!("container app {sign}")));
    }
    assert!(!update(waiting("CrashLoopBackOff"), count(0)).is_keep());
    assert!(!update(Value::Null, waiting("ContainerCreating")).is_keep());
}

#[test]
fn containers_pair_by_name_not_by_position() {
    let (a, b) = (json!({"name": "a", "restartCount": 2}), json!({"name": "b", "restartCount": 0, "ready": true}));
    assert!(!update(json!([a, b]), json!([b, a])).is_keep());
}

#[test]
fn init_containers_count_and_ephemeral_ones_do_not() {
    let before = restarted("a", 0);
    let with = |list: &str| before.clone().with(list, json!([{"name": "side", "restartCount": 1}]));
    assert!(verdict(Event::updated(&before, &with("status.initContainerStatuses"))).is_keep());
    assert!(!verdict(Event::updated(&before, &with("status.ephemeralContainerStatuses"))).is_keep());
}

#[test]
fn coming_going_and_changing_owners_matter_only_once_a_pod_has_restarted() {
    for count in [0, 2] {
        let pod = restarted("a", count);
        let orphan = pod.clone().with("metadata.ownerReferences", ());
        for event in [Event::created(&pod), Event::deleted(&pod), Event::updated(&pod, &orphan)] {
            assert_eq!(verdict(event).is_keep(), count > 0);
        }
    }
}

fn keys<'a>(policy: &PodRestart, objects: impl IntoIterator<Item = &'a Object>, event: Event) -> Vec<Key> {
    Context::fake(objects).with_primary(WEB_APP).keys(policy, &event).unwrap()
}

#[test]
fn a_pod_maps_to_its_old_and_its_new_top_owner() {
    let (web, api, before) = (chain("web"), chain("api"), restarted("a", 1));
    let after = before.clone().with("metadata.ownerReferences", ()).owned_by(&api[2]);
    let policy = PodRestart::default();
    assert_eq!(keys(&policy, web.iter().chain(&api), Event::updated(&before, &before)), ["shop/web"]);
    assert_eq!(keys(&policy, web.iter().chain(&api), Event::updated(&before, &after)), ["shop/api", "shop/web"]);
}

#[test]
fn a_namesake_of_an_owner_breaks_the_chain() {
    let [app, deployment, replicas] = chain("web");
    let objects = [app, deployment.with("metadata.uid", "new"), replicas];
    assert!(keys(&PodRestart::default(), &objects, Event::created(&restarted("a", 1))).is_empty());
}

#[test]
fn owners_all_follows_references_that_do_not_control() {
    let [app, _, replicas] = chain("web");
    let deployment = Object::new(DEPLOYMENT, "shop/web").with_owner(OwnerReference::to(&app));
    let objects = [app.clone(), deployment, replicas, restarted("a", 1)];
    let all = PodRestart { owners: Follow::All, ..PodRestart::default() };
    assert!(keys(&PodRestart::default(), &objects, Event::created(&objects[3])).is_empty());
    assert_eq!(keys(&all, &objects, Event::created(&objects[3])), ["shop/web"]);
    assert!(Context::fake(&objects).reconcile(&PodRestart::default(), &app).unwrap().is_empty());
    assert_eq!(Context::fake(&objects).reconcile(&all, &app).unwrap().notices().len(), 1);
}

fn reconcile(report: Report, app: &Object, pods: &[Object]) -> Plan {
    Context::fake(chain("web").iter().chain(pods))
        .reconcile(&PodRestart { owners: Follow::Controller, report }, app)
        .unwrap()
}

#[test]
fn the_total_is_written_and_a_rise_is_reported_once() {
    let [app, ..] = chain("web");
    let stranger = restarted("c", 9).with("metadata.ownerReferences", ());
    let pods = [restarted("a", 2), restarted("b", 1), stranger];
    let plan = reconcile(Report::Annotation, &app, &pods);
    assert!(matches!(plan.actions(), [Action::Patch(_), Action::Notify(notice)] if notice.warning));
    assert_eq!(plan.notices()[0].reason, "ContainerRestarted");
    let app = plan.patched(&app);
    assert_eq!(app.annotation(ANNOTATION).unwrap(), "3");
    assert!(reconcile(Report::Annotation, &app, &pods).is_empty());

    let fall = reconcile(Report::Annotation, &app, &pods[1..]);
    assert_eq!((fall.patched(&app).annotation(ANNOTATION).unwrap().as_str(), fall.notices().len()), ("1", 0));
    assert_eq!(reconcile(Report::Annotation, &app, &[]).patched(&app).annotation(ANNOTATION), None);
}

#[test]
fn report_status_gives_detail_per_container() {
    let [app, ..] = chain("web");
    let exit = json!({"reason": "OOMKilled", "exitCode": 137, "finishedAt": "2026-01-01T00:00:00Z"});
    let pods =
        [pod("a", json!([{"name": "app", "restartCount": 1, "lastState": {"terminated": exit}}])), restarted("b", 4)];
    let plan = reconcile(Report::Status, &app, &pods);
    assert_eq!(
        plan.notices()[0].message,
        "Restarts rose from 0 to 5; the latest is in container app of Pod a \
         (restart 1 at 2026-01-01T00:00:00Z, Pod UID uid:Pod:shop/a)"
    );
    let app = plan.patched(&app);
    let containers = json!([
        {"pod": "b", "container": "app", "restarts": 4},
        {"pod": "a", "container": "app", "restarts": 1, "reason": "OOMKilled", "exitCode": 137, "finishedAt": "2026-01-01T00:00:00Z"},
    ]);
    assert_eq!(app["status"]["restarts"], json!({"total": 5, "containers": containers}));
    assert_eq!(app.annotation(ANNOTATION), None);
    assert!(reconcile(Report::Status, &app, &pods).is_empty());
    assert!(reconcile(Report::Status, &app, &[]).patched(&app)["status"]["restarts"].is_null());
}

#[test]
fn status_lists_the_fifty_worst_containers_of_any_number_of_pods() {
    let [app, ..] = chain("web");
    let two = |index: u32| json!([{"name": "app", "restartCount": index}, {"name": "side", "restartCount": 1}]);
    let pods: Vec<_> = (1..=120).map(|index| pod(&format!("p{index}"), two(index))).collect();
    let status = &reconcile(Report::Status, &app, &pods).patched(&app)["status"]["restarts"];
    let counts: Vec<_> =
        status["containers"].as_array().unwrap().iter().map(|entry| entry["restarts"].clone()).collect();
    assert_eq!(status["total"], 120 * 121 / 2 + 120);
    assert_eq!(counts, Vec::from_iter((71..=120).rev()));
}

#[test]
fn a_chain_passes_through_pods() {
    let [app, ..] = chain("web");
    let leaders = Object::new(STATEFUL_SET, "web").owned_by(&app);
    let below = |owner: &Object, pod: Object| pod.with("metadata.ownerReferences", ()).owned_by(owner);
    let leader = below(&leaders, restarted("web-0", 1));
    let workers = Object::new(STATEFUL_SET, "web-0").owned_by(&leader);
    let objects = [below(&workers, restarted("web-0-1", 3)), leaders, leader, workers, app.clone()];
    assert_eq!(reconcile(Report::Annotation, &app, &objects).patched(&app).annotation(ANNOTATION).unwrap(), "4");
    assert_eq!(keys(&PodRestart::default(), &objects, Event::created(&objects[0])), ["shop/web"]);
}

/// The plan for an owner that has reported `reported`, has these Pods now, and is told of these changes.
fn told(report: Report, reported: u32, pods: &[Object], events: impl IntoIterator<Item = Event>) -> Plan {
    let [app, ..] = chain("web");
    let app = app.with_annotation(ANNOTATION, reported.to_string()).with("status.restarts.total", reported);
    let cx = Context::fake(chain("web").iter().chain(pods)).with_changes(events);
    cx.reconcile(&PodRestart { owners: Follow::Controller, report }, &app).unwrap()
}

const REPORTS: [Report; 3] = [Report::Annotation, Report::Status, Report::Events];

#[test]
fn namesakes_that_each_restart_once_get_an_event_each() {
    for report in REPORTS {
        let mut messages = Vec::new();
        for uid in ["one", "two", "three"] {
            let [before, after] = [0, 1].map(|count| restarted("a", count).with("metadata.uid", uid));
            let plan = told(report, 0, std::slice::from_ref(&after), [Event::updated(&before, &after)]);
            messages.extend(plan.notices().iter().map(|notice| notice.message.clone()));
        }
        messages.dedup();
        assert_eq!(messages.len(), 3);
    }
}

#[test]
fn a_restart_is_announced_though_the_total_falls_or_its_pod_is_gone() {
    let (old, before, after) = (restarted("old", 5), restarted("a", 0), restarted("a", 1));
    for report in REPORTS {
        let restart = || Event::updated(&before, &after);
        let with_a_fall = told(report, 5, std::slice::from_ref(&after), [Event::deleted(&old), restart()]);
        assert_eq!(with_a_fall.notices().len(), 1);
        assert_eq!(told(report, 0, &[], [restart(), Event::deleted(&after)]).notices().len(), 1);
    }
}

#[test]
fn a_restart_whose_change_is_on_its_way_is_left_to_that_change() {
    let pods = [restarted("a", 1)];
    assert!(told(Report::Annotation, 0, &pods, []).notices().is_empty());
    assert_eq!(told(Report::Annotation, 1, &pods, [Event::updated(&restarted("a", 0), &pods[0])]).notices().len(), 1);
}

#[test]
fn a_reset_count_is_a_restart_only_with_a_new_exit() {
    let exited = |count: u32, at: &str| {
        pod("a", json!([{"name": "app", "restartCount": count, "lastState": {"terminated": {"finishedAt": at}}}]))
    };
    let announced = |after| told(Report::Events, 0, &[], [Event::updated(&exited(5, "1"), &after)]).notices().len();
    assert_eq!([exited(0, "2"), exited(1, "1"), exited(1, "2")].map(announced), [0, 0, 1]);
}

#[test]
fn report_events_writes_nothing_and_announces_nothing_old() {
    let [app, ..] = chain("web");
    let exit = json!({"reason": "OOMKilled", "exitCode": 137});
    let pods = [pod("a", json!([{"name": "app", "restartCount": 3, "lastState": {"terminated": exit}}]))];
    assert!(reconcile(Report::Events, &app, &pods).is_empty());

    let plan = told(Report::Events, 0, &pods, [Event::updated(&restarted("a", 2), &pods[0])]);
    let [Action::Notify(notice)] = plan.actions() else { panic!("{plan:?}") };
    assert_eq!(
        notice.message,
        "A restart in container app of Pod a (restart 3, Pod UID uid:Pod:shop/a): OOMKilled with exit code 137"
    );
}

#[test]
fn report_events_needs_a_watch_on_pods() {
    let [app, ..] = chain("web");
    let policy = PodRestart { owners: Follow::Controller, report: Report::Events };
    assert!(Context::fake([]).reconcile(&policy, &app).unwrap_err().to_string().contains("under `watches`"));
}

#[test]
fn more_restarts_than_a_plan_holds_are_all_counted() {
    let containers: Value = (0..2_100).map(|index| json!({"name": format!("c{index}"), "restartCount": 1})).collect();
    let plan = told(Report::Events, 0, &[], [Event::created(&pod("a", containers))]);
    assert_eq!(plan.notices().len(), 2_000);
    assert!(plan.notices()[1_999].message.starts_with("101 restarts"));
}

#[test]
fn mapping_needs_a_for_kind() {
    let error = Context::fake([]).keys(&PodRestart::default(), &Event::created(&restarted("a", 1))).unwrap_err();
    assert!(error.to_string().contains("`for`"));
}
