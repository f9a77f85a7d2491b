//! `health-check`.

use std::thread;

use trimtab_testbed::prelude::*;
use trimtab_testbed::stories::health::{
    FLEET, SHOP, add_condition, install_provider, play, strict_definition, wait_for, wait_until_mirrored, watch_fleets,
};
use trimtab_testbed::stories::shipped_manifest;

use super::{configured, tell};

#[test]
fn ready_follows_available_and_is_looked_at_again_without_a_write() {
    let ns = Namespace::shared("health");
    play(&ns, &ns.host(shipped_manifest("health-check")).start(), &tell);
}

#[test]
fn a_concurrent_writer_loses_no_condition() {
    let ns = Namespace::shared("health-race");
    let proxy = ns.proxy();
    let _host = ns.host(shipped_manifest("health-check")).via(&proxy).start();
    let pod = install_provider(&ns, "aws");
    wait_until_mirrored(&ns, "aws", "False");

    // First at the worst moment: after the host has read the list, and before its write arrives.
    let held = proxy.on(Match::writes().of("providers"), Fault::Hold);
    ns.kubelet().run(&pod, true);
    held.wait_for_hits(1);
    add_condition(&ns, "aws", "Between");
    held.lift();
    wait_until_mirrored(&ns, "aws", "True");

    let others: Vec<_> = (0..30).map(|number| format!("Other{number}")).collect();
    thread::scope(|scope| {
        scope.spawn(|| others.iter().for_each(|name| add_condition(&ns, "aws", name)));
        for (ready, status) in [(false, "False"), (true, "True")].repeat(3) {
            ns.kubelet().run(&pod, ready);
            wait_until_mirrored(&ns, "aws", status);
        }
    });

    let provider = ns.get(PROVIDER, "aws");
    assert_eq!(items(&provider["status"]["conditions"]).len(), others.len() + 3, "{provider}");
    for name in others.iter().map(String::as_str).chain(["Installed", "Between"]) {
        let untouched = json!({"type": name, "status": "True", "reason": "Done", "message": "Not trimtab's."});
        assert_eq!(condition(&provider, name), untouched);
    }
}

#[test]
fn the_first_unhealthy_workload_speaks_for_all_and_none_is_not_ready() {
    let ns = Namespace::shared("health-all");
    let mut controller = configured("health-check", json!({"condition": "Up", "requires": "Installed", "retry": "1h"}));
    controller["spec"]["watches"] =
        [DEPLOYMENT, STATEFUL_SET].map(|kind| kind.with(json!({"mapper": "health-check"}))).into();
    let host = ns.host(controller).start();
    let up = |gist| wait_for(&ns, PROVIDER, "aws", "Up", gist);

    let provider = ns.create(PROVIDER.object("aws", json!({"spec": {}})));
    host.wait_for_count("controller_runtime_reconcile_total", &[], 1);
    assert_eq!(ns.get(PROVIDER, "aws")["status"], Value::Null, "it waits for Installed");
    add_condition(&ns, "aws", "Installed");
    up(["False", "NoWorkloads"]);

    ns.create(owned_by(&provider, deployment("api", 1)));
    ns.kubelet().run(&ns.kubelet().wait_for_pods("app=api", 1)[0], true);
    up(["True", "MinimumReplicasAvailable"]);
    ns.create(owned_by(&provider, STATEFUL_SET.with(deployment("db", 1))));
    up(["False", "PodsNotReady"]);
    ns.kubelet().run("db-0", true);
    up(["True", "MinimumReplicasAvailable"]);
    ns.delete(DEPLOYMENT, "api");
    up(["True", "PodsReady"]);
    ns.delete(STATEFUL_SET, "db");
    up(["False", "NoWorkloads"]);
}

#[test]
fn rolled_out_is_healthy_only_once_every_replica_is_updated_and_available() {
    const STRICT: Kind = Kind::new("health.example.com/v1", "StrictProvider");
    let ns = Namespace::shared("health-rollout");
    let text = json!({"type": "string", "minLength": 1});
    let entry = json!({
        "type": "object", "x-kubernetes-preserve-unknown-fields": true,
        "required": ["reason", "message"], "properties": {"reason": text, "message": text},
    });
    let status = json!({"type": "object", "properties": {"conditions": {"type": "array", "items": entry}}});
    let mut definition = STRICT.definition();
    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"] = json!({"status": status});
    ns.install([definition]);
    let mut controller = configured("health-check", json!({"rule": "rolled-out", "label": "provider"}));
    controller["spec"]["for"] = STRICT.with(json!({"predicates": ["status-loop"]}));
    controller["spec"]["writes"] = json!([STRICT.with(json!({"verbs": ["status"]}))]);
    let host = ns.host(controller).start();
    let (kubelet, ready) = (ns.kubelet(), |gist| wait_for(&ns, STRICT, "aws", "Ready", gist));

    ns.create(STRICT.object("aws", json!({"spec": {}})));
    let mut workload = deployment("api", 3);
    workload["metadata"]["labels"] = json!({"provider": "aws"});
    ns.create(workload);
    let mut started = kubelet.wait_for_pods("app=api", 3);
    for pod in &started {
        kubelet.run(pod, true);
    }
    ready(["True", "MinimumReplicasAvailable"]);

    let containers = json!([{"name": "main", "image": "example.com/app:2"}]);
    ns.merge(DEPLOYMENT, "api", json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    ready(["False", "RolloutInProgress"]);
    for updated in 1..=3 {
        ns.wait_for_field(DEPLOYMENT, "api", "/status/updatedReplicas", updated);
        let pod = eventually_some("a new Pod comes", || ns.names(POD).into_iter().find(|pod| !started.contains(pod)));
        assert_eq!(condition(&ns.get(DEPLOYMENT, "api"), "Available")["status"], "True");
        assert_eq!(condition(&ns.get(STRICT, "aws"), "Ready")["status"], "False", "with {updated} Pods updated");
        kubelet.run(&pod, true);
        started.push(pod);
    }
    ready(["True", "MinimumReplicasAvailable"]);
    assert_eq!(ns.get(DEPLOYMENT, "api")["status"]["replicas"], 3);
    assert!(host.requests(Match::writes()).iter().all(|write| write.code != Some(422)));
}

/// An owner named `books`, and its Fleet `tills`.
fn open_shop(ns: &Namespace, kind: Kind) {
    let owner = ns.create(kind.object("books", json!({"spec": {}})));
    ns.create(owned_by(&owner, FLEET.object("tills", json!({"spec": {}}))));
    report(ns, "True", "Open", "Serving");
}

fn report(ns: &Namespace, status: &str, reason: &str, message: &str) {
    let available = json!({"type": "Available", "status": status, "reason": reason, "message": message});
    ns.merge_status(FLEET, "tills", json!({"conditions": [available]}));
}

#[test]
fn whatever_a_workload_reports_the_owners_schema_takes_it() {
    let ns = Namespace::shared("health-valid");
    ns.install([strict_definition(SHOP, 32768)]);
    let host = watch_fleets(&ns, SHOP, json!({}));
    let ready = |gist| wait_for(&ns, SHOP, "books", "Ready", gist);
    open_shop(&ns, SHOP);

    let (long, cut) = ("A".repeat(2000), "A".repeat(1024));
    for (reason, valid) in [("no-power", "NoPower"), ("503", "Unspecified"), ("Late:", "Late"), (&long, &cut)] {
        report(&ns, "True", "Open", "Serving");
        ready(["True", "Open"]);
        report(&ns, "False", reason, &"é".repeat(40_000));
        assert!(ready(["False", valid])["message"].as_str().unwrap().starts_with(&format!("{reason}: é")));
    }
    assert!(host.requests(Match::writes()).iter().all(|write| write.code != Some(422)));
}

#[test]
fn a_stricter_schema_keeps_no_stale_true() {
    const KIOSK: Kind = Kind::new("health.example.com/v1", "Kiosk");
    let ns = Namespace::shared("health-refused");
    ns.install([strict_definition(KIOSK, 16)]);
    let _host = watch_fleets(&ns, KIOSK, json!({}));
    let ready = |gist| wait_for(&ns, KIOSK, "books", "Ready", gist);
    open_shop(&ns, KIOSK);
    ready(["True", "Open"]);

    report(&ns, "False", "Closed", "This is more than the schema allows");
    ready(["False", "Unhealthy"]);
    report(&ns, "False", "Closed", "This fits");
    ready(["False", "Closed"]);
}

#[test]
fn ready_vouches_for_no_generation_that_requires_has_not_seen() {
    let ns = Namespace::shared("health-requires");
    let host = watch_fleets(&ns, WIDGET, json!({"requires": "Installed", "retry": "1h"}));
    let ready = |gist| wait_for(&ns, WIDGET, "books", "Ready", gist)["observedGeneration"].clone();
    let install = |status: &str, generation: u32| {
        let mut conditions = vec![json!({"type": "Installed", "status": status, "observedGeneration": generation})];
        conditions.extend(Some(condition(&ns.get(WIDGET, "books"), "Ready")).filter(Value::is_object));
        ns.merge_status(WIDGET, "books", json!({"conditions": conditions}));
    };
    open_shop(&ns, WIDGET);
    install("True", 1);
    assert_eq!(ready(["True", "Open"]), 1);

    host.settles();
    let reconciles = host.reconciles();
    ns.merge(WIDGET, "books", json!({"spec": {"edition": 2}}));
    eventually("the edit is reconciled", || host.reconciles() > reconciles);
    host.settles();
    assert_eq!(ready(["True", "Open"]), 1);

    report(&ns, "False", "Closed", "Down");
    ready(["False", "Closed"]);
    report(&ns, "True", "Open", "Serving");
    install("True", 2);
    assert_eq!(ready(["True", "Open"]), 2);
    install("False", 2);
    ready(["False", "RequirementNotMet"]);
}
