//! Kubernetes Events.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::{controller, widget};

use super::support::{more_reconciles, uid};

#[test]
fn an_event_is_stored_once_despite_faults_repeats_and_a_restart() {
    let ns = Namespace::shared("event");
    let proxy = ns.proxy();
    let notify = json!({"notify": {"warning": true, "reason": "Odd", "message": "é".repeat(600)}});
    let launch = ns.host(controller("teller", json!([notify, {"requeueAfterMs": 100}]), json!({}))).via(&proxy);
    let widget = ns.create(widget("a", json!({})));
    let _refused = proxy.on_first(1, Match::any().of("events"), Fault::Refuse(503));
    let _lost = proxy.on_first(1, Match::writes(), Fault::LoseReply);

    for _ in 0..2 {
        let host = launch.start();
        ns.wait_for_event("Odd", "a");
        more_reconciles(&host, 3);
        assert!(host.stop().success());
    }

    let [event] = &ns.list(EVENT)[..] else { panic!("{:?}", ns.list(EVENT)) };
    assert_eq!((&event["involvedObject"]["uid"], &event["type"]), (&uid(&widget), &json!("Warning")));
    assert_eq!(event["message"], "é".repeat(512));
    assert_eq!(proxy.requests(Match::writes()).len(), 1);
}

#[test]
fn an_event_that_follows_a_change_takes_one_request_and_is_not_doubled() {
    let ns = Namespace::shared("news");
    let proxy = ns.proxy();
    let label = json!({"patch": {"body": {"metadata": {"labels": {"seen": "yes"}}}}});
    let spec = json!({"writes": [WIDGET.with(json!({"verbs": ["patch"]}))]});
    let launch = ns.host(controller("teller", json!([label, {"notify": {"reason": "Seen"}}]), spec)).via(&proxy);
    ns.create(widget("a", json!({})));
    let about_events = || proxy.requests(Match::any().of("events")).len();

    let host = launch.start();
    ns.wait_for_event("Seen", "a");
    assert!(host.stop().success());
    assert_eq!(about_events(), 1);

    ns.merge(WIDGET, "a", json!({"metadata": {"labels": null}}));
    let host = launch.start();
    eventually_eq("it has tried to create the Event, and read it", 3, about_events);
    assert!(host.stop().success());
    assert_eq!(ns.list(EVENT).len(), 1);
}

#[test]
fn a_cluster_scoped_object_with_an_odd_name_gets_its_event() {
    let ns = Namespace::shared("wide-event");
    let role = Kind::new("rbac.authorization.k8s.io/v1", "ClusterRole");
    let name = format!("::Odd_{}:", ns.name);
    ns.create(role.object(&name, json!({"metadata": {"labels": {"test": ns.name}}})));
    let spec =
        json!({"for": role.with(json!({"labels": format!("test={}", ns.name)})), "writes": null, "namespaces": null});

    let _host = ns.host(controller("teller", json!([{"notify": {"reason": "Seen"}}]), spec)).start();

    assert_eq!(ns.in_namespace("default").wait_for_event("Seen", &name)["involvedObject"]["kind"], "ClusterRole");
}
