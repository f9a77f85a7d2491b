//! Policies that would write for ever under a naive host.

use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet::{controller, widget};

use super::support::{gaps, grant, more_reconciles, parent_of, resize, uid};

/// A Deployment `web` with no Pods, whose container has these fields too.
fn web(container: Value) -> Value {
    let mut web = deployment("web", 0);
    for (name, value) in container.as_object().unwrap() {
        web["spec"]["template"]["spec"]["containers"][0][name] = value.clone();
    }
    web
}

#[test]
fn a_transition_time_moves_only_with_the_status() {
    let ns = Namespace::shared("stamp");
    let proxy = ns.proxy();
    // Times have whole seconds, so quick passes would hide a loop.
    let _slow = proxy.on(Match::writes(), Fault::Delay(Duration::from_millis(1100)));
    let ready = json!({"type": "Ready", "status": "$object/spec/ready", "reason": "$object/spec/reason"});
    let manifest = controller("stamper", json!([{"condition": ready}]), json!({"for": WIDGET.with(json!({}))}));
    let host = ns.host(manifest).via(&proxy).start();

    let times = [("False", "First"), ("False", "Second"), ("True", "Third")].map(|(ready, reason)| {
        ns.apply(widget("a", json!({"ready": ready, "reason": reason})));
        ns.wait_for_field(WIDGET, "a", "/status/conditions/0/reason", reason);
        condition(&ns.get(WIDGET, "a"), "Ready")["lastTransitionTime"].clone()
    });

    assert!(times[0] == times[1] && times[1] != times[2], "{times:?}");
    assert_eq!(host.settles().writes, 3);
}

#[test]
fn an_observed_generation_with_no_status_subresource_is_refused_with_the_remedy() {
    let ns = Namespace::shared("no-subresource");
    let steps = json!([{"status": {"observedGeneration": "$object/metadata/generation"}}]);
    let spec = json!({"for": PLAIN_WIDGET.with(json!({})), "writes": [grant(PLAIN_WIDGET, &["status"])]});
    let host = ns.host(controller("observer", steps, spec)).start();

    let created = ns.create(PLAIN_WIDGET.object("a", json!({"spec": {}})));

    host.wait_for_log(&["has no status subresource", "subresources: {status: {}}"]);
    more_reconciles(&host, 1);
    assert_eq!(ns.get(PLAIN_WIDGET, "a"), created);
}

#[test]
fn its_own_status_writes_never_shorten_a_backoff_but_an_edit_does() {
    let ns = Namespace::shared("backoff");
    let proxy = ns.proxy();
    let invalid = CONFIG_MAP.object("child", json!({"data": {"not a key": ""}}));
    let steps = json!([{"status": {"message": "$random", "size": "$object/spec/size"}}, {"applyChild": invalid}]);
    let mut manifest = parent_of(&[CONFIG_MAP], steps);
    manifest["spec"]["for"] = WIDGET.with(json!({}));
    ns.create(widget("a", json!({"size": 0})));
    let _host = ns.host(manifest).via(&proxy).start();

    let tries = || proxy.requests(Match::writes().of("configmaps"));
    eventually("it has failed nine times", || tries().len() >= 9);
    let gaps = gaps(&tries());
    assert!(gaps.iter().zip(0..).all(|(gap, earlier)| *gap >= 0.005 * 2_f64.powi(earlier)), "{gaps:?}");

    // By the last of these the backoff is a quarter of an hour, far beyond any test's patience.
    (1..=15).for_each(|size| resize(&ns, "a", size));
}

#[test]
fn what_the_server_defaults_or_normalises_is_not_written_again_but_drift_is() {
    let ns = Namespace::shared("normalised");
    let env = json!([{"name": "EMPTY", "value": ""}, {"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]);
    let mut web = web(json!({"env": env, "resources": {"requests": {"cpu": "1000m"}}}));
    web["spec"]["template"]["metadata"]["annotations"] = json!({});
    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1024Mi"}}});
    let mut db = STATEFUL_SET.with(deployment("db", 0));
    db["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": claim}]);
    let secret = SECRET.object("key", json!({"stringData": {"key": "right"}}));
    let config = CONFIG_MAP.object("config", json!({"metadata": {"creationTimestamp": null}, "data": {}}));
    let mut steps = Vec::from([web, db, secret, config].map(|child| json!({"applyChild": child})));
    steps.push(json!({"requeueAfterMs": 100}));
    let proxy = ns.proxy();
    let host = ns.host(parent_of(&[DEPLOYMENT, STATEFUL_SET, SECRET, CONFIG_MAP], steps.into())).via(&proxy).start();
    ns.create(widget("a", json!({})));
    ns.wait_for(CONFIG_MAP, "config");
    ns.wait_for_field(DEPLOYMENT, "web", "/status/observedGeneration", 1);

    // A repair may race with the Deployment controller, and then it is sent again.
    let writes = || proxy.requests(Match::writes()).iter().filter(|write| write.code != Some(409)).count();
    more_reconciles(&host, 20);
    assert_eq!(proxy.requests(Match::writes()).len(), 4);

    let image = "/spec/template/spec/containers/0/image";
    let edit = json!([{"op": "replace", "path": image, "value": "example.com/by-hand"}]);
    ns.send("PATCH", &ns.path(DEPLOYMENT, "web"), trimtab_testbed::api::JSON_PATCH, &edit);
    ns.merge(SECRET, "key", json!({"stringData": {"key": "wrong"}}));
    ns.wait_for_field(DEPLOYMENT, "web", image, "example.com/app:1");
    ns.wait_for_field(SECRET, "key", "/data/key", "cmlnaHQ=");
    more_reconciles(&host, 5);
    assert_eq!(writes(), 6);
}

#[test]
fn restarts_reorder_no_list_and_so_replace_nothing() {
    let ns = Namespace::shared("order");
    for name in ["c", "a", "d", "b"] {
        ns.create(PROVIDER.object(name, json!({})));
    }
    let names = ["Z".to_owned()].into_iter().chain((0..4).map(|index| format!("$all/{index}/metadata/name")));
    let web = web(json!({"env": names.map(|name| json!({"name": name})).collect::<Vec<_>>()}));
    let mut tolerant = pod("tolerant");
    tolerant["spec"]["tolerations"] = json!([{"key": "example.com/spot", "operator": "Exists"}]);
    let find = json!({"find": PROVIDER.with(json!({"as": "all"}))});
    let mut manifest = parent_of(&[DEPLOYMENT, POD], json!([find, {"applyChild": web}, {"applyChild": tolerant}]));
    manifest["spec"]["reads"] = json!([PROVIDER.with(json!({}))]);
    ns.create(widget("a", json!({})));
    let launch = ns.host(manifest);

    let pods = [(); 6].map(|()| {
        let host = launch.start();
        host.wait_for_count("controller_runtime_reconcile_total", &[("result", "success")], 1);
        assert_eq!(host.count("controller_runtime_reconcile_errors_total", &[]), 0);
        uid(&ns.get(POD, "tolerant"))
    });

    assert!(pods.iter().all(|uid| uid.is_string() && *uid == pods[0]), "{pods:?}");
    let web = ns.get(DEPLOYMENT, "web");
    let env = items(&web["spec"]["template"]["spec"]["containers"][0]["env"]);
    assert_eq!(env.iter().map(|entry| entry["name"].clone()).collect::<Vec<_>>(), ["Z", "a", "b", "c", "d"]);
    assert_eq!(web["metadata"]["generation"], 1);
    eventually_eq("there is one ReplicaSet", 1, || ns.list(REPLICA_SET).len());
}
