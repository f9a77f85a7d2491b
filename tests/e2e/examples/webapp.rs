use trimtab_testbed::namespace::unique;
use trimtab_testbed::prelude::*;

use super::{QUOTA, assert_never_forbidden, cluster, forbid, read, sample};

const IMAGE: &str = "/spec/template/spec/containers/0/image";
const REASON: &str = "/status/conditions/0/reason";

/// The example exists in Rust and in Go, under one manifest.
macro_rules! in_each_language {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            fn rust() {
                super::$test("webapp.wasm");
            }

            #[test]
            fn go() {
                super::$test("webapp-go.wasm");
            }
        }
    )*};
}

in_each_language!(
    children_are_made_repaired_and_pruned_and_the_password_stays,
    a_restart_wakes_the_app_and_its_own_status_does_not,
    a_refused_write_and_a_taken_name_show_in_status_until_they_pass,
    a_terminating_app_gets_no_new_child,
);

fn prepare(module: &str) -> (Namespace, Launch) {
    let ns = cluster().namespace(&unique("webapp"));
    let launch = ns.host(read("webapp", "webapp.yaml").replace("webapp.wasm", module));
    (ns, launch)
}

fn children_are_made_repaired_and_pruned_and_the_password_stays(module: &str) {
    let (ns, launch) = prepare(module);
    let host = launch.start();
    let app = ns.create(sample("webapp"));
    ns.wait_for_field(WEB_APP, "web", REASON, "Unavailable");
    let secret = ns.get(SECRET, "web-password");
    assert_eq!(secret["data"]["password"].as_str().map(str::len), Some(32));
    for child in [&secret, &ns.get(DEPLOYMENT, "web"), &ns.get(SERVICE, "web")] {
        assert_eq!(child["metadata"]["ownerReferences"], json!([owner_reference(&app)]));
    }

    let containers = json!([{"name": "app", "image": "other:1"}]);
    let spec = json!({"replicas": 9, "template": {"spec": {"containers": containers}}});
    ns.merge(DEPLOYMENT, "web", json!({"metadata": {"labels": null}, "spec": spec}));
    ns.delete(SERVICE, "web");
    ns.wait_for_field(DEPLOYMENT, "web", IMAGE, "nginx:1.29");
    let repaired = ns.get(DEPLOYMENT, "web");
    assert_eq!(repaired["spec"]["replicas"], 2);
    assert_eq!(repaired["metadata"]["labels"]["app.kubernetes.io/managed-by"], "webapp");
    ns.wait_for_field(SERVICE, "web", "/spec/ports/0/port", 80);

    ns.merge(WEB_APP, "web", json!({"spec": {"image": "nginx:1.30", "port": null}}));
    ns.wait_for_field(DEPLOYMENT, "web", IMAGE, "nginx:1.30");
    ns.wait_until_gone(SERVICE, "web");
    ns.wait_for_field(WEB_APP, "web", "/status/conditions/0/observedGeneration", 2);
    assert_never_forbidden(&host);

    host.stop();
    let converged = [ns.get(WEB_APP, "web"), ns.get(DEPLOYMENT, "web"), secret];
    let host = launch.start();
    host.wait_for_count("controller_runtime_reconcile_total", &[], 1);
    assert!(host.settles().writes <= 1, "{:#?}", host.requests(Match::writes()));
    assert_eq!([ns.get(WEB_APP, "web"), ns.get(DEPLOYMENT, "web"), ns.get(SECRET, "web-password")], converged);
}

fn a_restart_wakes_the_app_and_its_own_status_does_not(module: &str) {
    let (ns, launch) = prepare(module);
    let host = launch.start();
    ns.create(sample("webapp"));
    let deployment = ns.wait_for(DEPLOYMENT, "web");
    let (spec, template) = (&deployment["spec"], &deployment["spec"]["template"]);
    let spec = json!({"selector": spec["selector"], "template": template});
    let replicas = REPLICA_SET.object("web-1", json!({"metadata": template["metadata"], "spec": spec}));
    let replicas = ns.create(owned_by(&deployment, replicas));
    ns.create(owned_by(&replicas, POD.object("web-1-a", template.clone())));
    ns.merge_status(DEPLOYMENT, "web", json!({"conditions": [{"type": "Available", "status": "True"}]}));
    ns.wait_for_field(WEB_APP, "web", REASON, "Available");
    let before = host.settles();

    ns.kubelet().run("web-1-a", true);
    ns.merge_status(WEB_APP, "web", json!({"note": "from another controller"}));
    assert_eq!(host.settles(), before);

    ns.kubelet().restart_container("web-1-a");
    ns.wait_for_field(WEB_APP, "web", "/status/restarts", 1);
    assert_eq!(host.settles().writes, before.writes + 1);
    assert_never_forbidden(&host);
}

fn a_refused_write_and_a_taken_name_show_in_status_until_they_pass(module: &str) {
    let (ns, launch) = prepare(module);
    forbid(&ns, "services");
    let stranger = ns.create(deployment("web", 1));
    let _host = launch.start();
    ns.create(sample("webapp"));
    ns.wait_for_field(WEB_APP, "web", REASON, "NameTaken");
    assert_eq!(ns.get(DEPLOYMENT, "web"), stranger);

    ns.delete(DEPLOYMENT, "web");
    ns.wait_for_field(WEB_APP, "web", REASON, "WriteRefused");
    let message = condition(&ns.get(WEB_APP, "web"), "Ready")["message"].to_string();
    assert!(message.contains("Service") && message.contains("exceeded quota"), "{message}");

    ns.delete(QUOTA, "services");
    ns.wait_for_field(WEB_APP, "web", REASON, "Unavailable");
    assert!(ns.exists(SERVICE, "web"));
}

fn a_terminating_app_gets_no_new_child(module: &str) {
    let (ns, launch) = prepare(module);
    let host = launch.start();
    ns.create(sample("webapp"));
    ns.wait_for_field(WEB_APP, "web", REASON, "Unavailable");
    let before = host.settles();

    // What the garbage collector does in a foreground deletion.
    ns.delete_with(WEB_APP, "web", Propagation::Foreground);
    ns.delete(DEPLOYMENT, "web");
    ns.delete(SECRET, "web-password");

    host.wait_for_count("controller_runtime_reconcile_total", &[], before.reconciles + 1);
    assert_eq!(host.settles().writes, before.writes);
    assert!(!ns.exists(DEPLOYMENT, "web") && !ns.exists(SECRET, "web-password"));
}
