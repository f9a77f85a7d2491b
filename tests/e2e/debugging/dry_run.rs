//! `run --dry-run`.

use trimtab_testbed::prelude::*;
use trimtab_testbed::{paths, puppet};

use super::{Peer, assert_keeps_secrets, secret, shows};

#[test]
fn it_shows_only_what_would_change_of_a_converged_app() {
    let ns = Namespace::shared("dry");
    let launch = ns.host(std::fs::read_to_string(paths::repository("policies/examples/webapp/webapp.yaml")).unwrap());
    let real = launch.start();
    ns.create(WEB_APP.object("web", json!({"spec": {"image": "example.com/app:1", "replicas": 1, "port": 80}})));
    ns.wait_for(SERVICE, "web");
    ns.kubelet().wait_for_pods("app.kubernetes.io/instance=web", 1);
    real.settles();
    real.stop();

    let dry = launch.flags(["--dry-run", "-o", "json"]).start();
    dry.wait_for_count("controller_runtime_reconcile_total", &[], 1);
    dry.settles();
    assert_eq!(dry.process.stdout(), "", "what the server filled in looks like a change");
    ns.merge(WEB_APP, "web", json!({"spec": {"image": "example.com/app:2"}}));
    let printed = shows(&["app:2", "\n"], || dry.process.stdout());
    let plan: Value = serde_json::from_str(printed.lines().next().unwrap()).unwrap();
    let image = "spec.template.spec.containers[0].image";
    let change = json!({"path": image, "before": "example.com/app:1", "after": "example.com/app:2"});
    assert_eq!((&plan["actions"][0]["action"], &plan["actions"][0]["changes"]), (&json!("apply"), &json!([change])));
    assert_eq!(dry.requests(Match::writes()).len(), 0);
}

#[test]
fn it_sends_no_write_event_lease_or_call_and_shows_no_secret() {
    let (ns, peer) = (Namespace::shared("dry"), Peer::start());
    ns.create(secret("db"));
    ns.create(CONFIG_MAP.object("old", json!({})));
    let steps = json!([
        {"get": SECRET.with(json!({"as": "db", "name": "db"}))},
        {"get": CONFIG_MAP.with(json!({"as": "old", "name": "old"}))},
        puppet::copy_size(),
        {"apply": SECRET.object("copy", json!({"data": "$db/data"}))},
        {"patch": {"target": "$db", "body": {"stringData": {"password": "another-${key/name}-value"}}}},
        {"create": CONFIG_MAP.object("new", json!({"data": {"url": "pg://${db/data/password}@db"}}))},
        {"delete": "$old"},
        {"notify": {"reason": "Copied", "message": "it is ${db/data/password}"}},
        peer.call(),
        {"requeueAfterMs": 100},
    ]);
    let spec = json!({
        "reads": [SECRET.with(json!({})), CONFIG_MAP.with(json!({}))],
        "writes": [
            WIDGET.with(json!({"verbs": ["status"]})),
            SECRET.with(json!({"verbs": ["apply", "patch"]})),
            CONFIG_MAP.with(json!({"verbs": ["create", "delete"]})),
        ],
        "calls": [{"origin": peer.origin}],
    });
    ns.create(puppet::widget("a", json!({"size": 42})));
    ns.merge_status(WIDGET, "a", json!({"size": 1}));
    let flags = ["--dry-run", "--leader-elect", "--allow-loopback-calls"];
    let host = ns.host(puppet::controller("widgets", steps, spec)).flags(flags).start();
    host.wait_for_count("controller_runtime_reconcile_total", &[], 6);
    let explained = shows(&["withheld by the dry run: call"], || host.get("/explain?object=widget/a&limit=99").body);
    host.stop();

    let wanted = r#"controller widgets, for NS/a, would:
  patch Widget NS/a
    - status.size: 1
    + status.size: 42
  apply Secret NS/copy: a new object
    + data.password: "[redacted]"
  patch Secret NS/db
    - data.password: "[redacted]"
    + data.password: "[redacted]"
  create ConfigMap NS/new: a new object
    + data.url: "pg://[redacted]@db"
  delete ConfigMap NS/old
  notify Widget NS/a: Normal Copied: it is [redacted]
  call: ping: GET /ping on "#;
    let printed = host.process.stdout();
    assert!(printed.starts_with(&wanted.replace("NS", &ns.name)), "{printed}");
    assert_eq!(printed.matches("would:").count(), 2, "one plan with the call, and one while it is pending:\n{printed}");
    assert_keeps_secrets(&(printed + &explained));
    assert_eq!((host.requests(Match::writes()).len(), peer.requests()), (0, 0));
}

#[test]
fn a_condition_is_shown_again_when_more_than_its_time_changes() {
    let ns = Namespace::shared("dry");
    let condition = json!({"type": "Ready", "status": "$object/spec/ready", "reason": "Checked", "message": ""});
    let steps = json!([{"condition": condition}, {"requeueAfterMs": 600}]);
    let spec = json!({"for": WIDGET.with(json!({}))});
    ns.create(puppet::widget("a", json!({"ready": "False"})));
    let host = ns.host(puppet::controller("widgets", steps, spec)).flags(["--dry-run"]).start();
    host.wait_for_count("controller_runtime_reconcile_total", &[], 3);

    ns.merge(WIDGET, "a", json!({"spec": {"ready": "True"}}));

    let printed = shows(&["\"True\""], || host.process.stdout());
    assert_eq!(printed.matches("would:").count(), 2, "{printed}");
}
