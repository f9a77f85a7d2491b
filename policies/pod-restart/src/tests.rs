use super::*;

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
    assert_eq!(plan.notices()[0].message, "Restarts rose from 0 to 5; the latest is in container app of Pod a");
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
fn mapping_needs_a_for_kind() {
    let error = Context::fake([]).keys(&PodRestart::default(), &Event::created(&restarted("a", 1))).unwrap_err();
    assert!(error.to_string().contains("`for`"));
}
