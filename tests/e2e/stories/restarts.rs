//! `pod-restart`.

use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::restarts::{RESTARTS, announced, play};
use trimtab_testbed::stories::shipped_manifest;

use super::{configured, tell};

/// A WebApp with a Deployment of its name, and the names of the Pods.
fn web_app(ns: &Namespace, name: &str, replicas: u32) -> Vec<String> {
    let app = ns.create(WEB_APP.object(name, json!({"spec": {}})));
    ns.create(owned_by(&app, deployment(name, replicas)));
    ns.kubelet().wait_for_pods(&format!("app={name}"), replicas as usize)
}

#[test]
fn a_restart_in_a_pod_that_is_not_ready_reconciles_the_resource_and_other_updates_do_not() {
    let ns = Namespace::shared("restarts");
    play(&ns, &ns.host(shipped_manifest("pod-restart")).start(), &tell);
}

#[test]
fn the_total_covers_all_pods_falls_silently_and_is_absent_at_zero() {
    let ns = Namespace::shared("restart-total");
    let host = ns.host(shipped_manifest("pod-restart")).start();
    let (pods, kubelet) = (web_app(&ns, "shop", 2), ns.kubelet());
    web_app(&ns, "blog", 1);

    kubelet.restart_container(&pods[0]);
    ns.wait_for_field(WEB_APP, "shop", RESTARTS, "1");
    kubelet.restart_container(&pods[1]);
    ns.wait_for_field(WEB_APP, "shop", RESTARTS, "2");
    ns.delete(POD, &pods[0]);
    ns.wait_for_field(WEB_APP, "shop", RESTARTS, "1");
    ns.delete(DEPLOYMENT, "shop");
    ns.wait_for_field(WEB_APP, "shop", RESTARTS, Value::Null);

    host.settles();
    eventually_eq("each rise has its Event, and no fall has", 2, || ns.events("ContainerRestarted").len());
    assert!(host.requests(Match::writes().named("blog")).is_empty());
}

#[test]
fn a_host_restart_and_a_new_list_report_nothing_again() {
    let ns = Namespace::shared("restart-again");
    let proxy = ns.proxy();
    let first = ns.host(shipped_manifest("pod-restart")).via(&proxy).start();
    let pod = &web_app(&ns, "shop", 1)[0];
    ns.kubelet().restart_container(pod);
    let event = ns.wait_for_event("ContainerRestarted", "shop");
    assert!(first.stop().success());

    let second = first.launch.start();
    second.wait_for_count("controller_runtime_reconcile_total", &[], 1);
    eventually_eq("every kind is watched", 4, || proxy.open_watches(Match::any()));
    proxy.on(Match::watches(), Fault::Gone).lift();
    second.wait_for_count("trimtab_watch_lists_total", &[], 8);

    assert_eq!(second.settles().writes, 0);
    assert_eq!(ns.events("ContainerRestarted"), [event]);
    ns.kubelet().restart_container(pod);
    ns.wait_for_field(WEB_APP, "shop", RESTARTS, "2");
}

#[test]
fn its_settings_follow_every_owner_and_report_in_status() {
    let ns = Namespace::shared("restart-settings");
    let mut controller = configured("pod-restart", json!({"owners": "all", "report": "status"}));
    controller["spec"]["writes"][0]["verbs"] = json!(["status"]);
    let _host = ns.host(controller).start();
    let app = ns.create(WEB_APP.object("shop", json!({"spec": {}})));
    let mut workload = owned_by(&app, deployment("shop", 1));
    workload["metadata"]["ownerReferences"][0]["controller"] = false.into();
    ns.create(workload);
    let pod = &ns.kubelet().wait_for_pods("app=shop", 1)[0];

    let restarted = ns.kubelet().restart_container(pod);

    let finished = &restarted["status"]["containerStatuses"][0]["lastState"]["terminated"]["finishedAt"];
    let detail = json!({"pod": pod, "container": "main", "restarts": 1, "reason": "Error", "exitCode": 1, "finishedAt": finished});
    ns.wait_for_field(WEB_APP, "shop", "/status/restarts", json!({"total": 1, "containers": [detail]}));
    ns.wait_for_event("ContainerRestarted", "shop");
    assert_eq!(ns.get(WEB_APP, "shop").pointer(RESTARTS), None);
    ns.delete(POD, pod);
    ns.wait_for_field(WEB_APP, "shop", "/status/restarts", Value::Null);
}

/// The shipped manifest with this `report`, and only the grant that it needs.
fn reporting(report: &str) -> Value {
    let mut controller = configured("pod-restart", json!({"report": report}));
    match report {
        "status" => controller["spec"]["writes"][0]["verbs"] = json!(["status"]),
        "events" => controller["spec"]["writes"] = json!([]),
        _ => {}
    }
    controller
}

#[test]
fn restarts_count_through_a_pod_that_owns_a_stateful_set() {
    let ns = Namespace::shared("restart-chain");
    let mut controller = reporting("annotation");
    controller["spec"]["reads"] = json!([STATEFUL_SET.with(json!({}))]);
    let (_host, kubelet) = (ns.host(controller).start(), ns.kubelet());
    let set = |name| STATEFUL_SET.object(name, json!({"spec": deployment(name, 1)["spec"]}));
    let app = ns.create(WEB_APP.object("shop", json!({"spec": {}})));
    ns.create(owned_by(&app, set("leader")));
    ns.create(owned_by(&kubelet.restart_container("leader-0"), set("worker")));

    for _ in 0..3 {
        kubelet.restart_container("worker-0");
    }

    ns.wait_for_field(WEB_APP, "shop", RESTARTS, "4");
}

#[test]
fn a_restart_is_announced_though_the_total_falls_and_its_pod_is_gone_before_the_host_looks() {
    for report in ["annotation", "status", "events"] {
        let ns = Namespace::shared("restart-hidden");
        let (host, kubelet) = (ns.host(reporting(report)).start(), ns.kubelet());
        let app = ns.create(WEB_APP.object("shop", json!({"spec": {}})));
        for name in ["old", "stays", "goes"] {
            ns.create(owned_by(&app, pod(name)));
        }
        for count in 1..=3 {
            kubelet.restart_container("old");
            eventually_eq("the restart is announced", count, || announced(&ns));
        }

        host.process.signal(Signal::STOP);
        ns.delete(POD, "old");
        kubelet.restart_container("stays");
        kubelet.restart_container("goes");
        ns.delete(POD, "goes");
        host.process.signal(Signal::CONT);

        eventually_eq("both restarts are announced", 5, || announced(&ns));
        host.settles();
        assert_eq!(announced(&ns), 5, "{report}");
    }
}

#[test]
fn report_events_writes_nothing_and_a_start_a_reload_or_a_new_leader_announces_nothing_old() {
    let ns = Namespace::shared("restart-events");
    let (pod, kubelet) = (&web_app(&ns, "shop", 1)[0], ns.kubelet());
    let version = || ns.get(WEB_APP, "shop")["metadata"]["resourceVersion"].clone();
    let untouched = version();
    kubelet.restart_container(pod);
    let restart_is_the_only_news = |host: &Host, earlier: u64| {
        host.wait_for_count("controller_runtime_reconcile_total", &[], 1);
        host.settles();
        assert_eq!(announced(&ns), earlier);
        kubelet.restart_container(pod);
        eventually_eq("the new restart is announced", earlier + 1, || announced(&ns));
    };

    let flags = ["--leader-elect", "--leader-elect-retry-period=200ms", "--leader-election-namespace", &ns.name];
    let first = Launch::new(&ns).manifest("restarts.yaml", reporting("events")).flags(flags).start();
    restart_is_the_only_news(&first, 0);

    let mut edited = reporting("events");
    edited["spec"]["policies"]["pod-restart"]["config"]["owners"] = "all".into();
    first.launch.write_manifest("restarts.yaml", edited);
    first.wait_for_count("trimtab_controller_reloads_total", &[], 1);
    restart_is_the_only_news(&first, 1);

    let second = first.launch.start();
    assert!(first.stop().success());
    restart_is_the_only_news(&second, 2);

    assert_eq!(version(), untouched);
}

#[test]
fn restarts_past_the_rate_limit_of_events_are_counted_and_not_lost() {
    let ns = Namespace::shared("restart-flood");
    let pod = &web_app(&ns, "shop", 1)[0];
    let host = ns.host(reporting("events")).start();
    host.settles();

    let status =
        |number| json!({"name": format!("c{number}"), "image": "i", "imageID": "", "ready": false, "restartCount": 1});
    ns.merge_status(POD, pod, json!({"containerStatuses": Vec::from_iter((0..130).map(status))}));
    eventually_eq("every restart is counted", 130, || announced(&ns));
}
