//! `trimtab fake`.

use std::fs::File;

use serde_json::{Value, json};

use crate::support::{Ran, Scratch};

fn run(request: &str) -> Ran {
    let scratch = Scratch::new();
    let input = File::open(scratch.write("request", request).path("request")).unwrap();
    let output = scratch.command("fake").stdin(input).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Ran { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn reply(world: &Value, ask: &str, arguments: Value) -> Value {
    let ran = run(&json!({"world": world, "ask": ask, "arguments": arguments}).to_string());
    assert_eq!((ran.code, &*ran.stderr), (Some(0), ""));
    ran.json()
}

#[track_caller]
fn results(world: &Value, ask: &str, arguments: Value) -> Value {
    let reply = reply(world, ask, arguments);
    reply.get("results").unwrap_or_else(|| panic!("{reply}")).clone()
}

fn kind(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": name})
}

fn pod(name: &str, weight: u32) -> Value {
    let metadata = json!({"namespace": "shop", "name": name, "labels": {"app": name}});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"weight": weight, "nodeName": "one"}})
}

fn world() -> Value {
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one", "uid": "n-1"}});
    let needs = json!([{"apiVersion": "v1", "kind": "Pod", "fields": ["spec.weight"], "changes": true}]);
    json!({"objects": [pod("b", 2), pod("a", 1), pod("c", 4), node], "needs": needs})
}

fn shown(name: &str, weight: u32) -> Value {
    let metadata = json!({"namespace": "shop", "name": name, "uid": format!("uid:Pod:shop/{name}")});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"weight": weight}})
}

#[test]
fn objects_get_a_uid_and_are_cut_down_to_the_needs() {
    let world = world();
    assert_eq!(results(&world, "get", json!([kind("Pod"), "shop/a"])), json!([shown("a", 1)]));
    assert_eq!(results(&world, "show", json!([pod("z", 9)])), json!([shown("z", 9)]));
    let found = results(&world, "find", json!([kind("Pod"), {"labels": "app notin (c)"}]));
    assert_eq!(found, json!([shown("a", 1), shown("b", 2)]));
    assert_eq!(results(&world, "get", json!([kind("Node"), "shop/one"]))[0]["metadata"]["uid"], "n-1");
    assert_eq!(results(&world, "get", json!([kind("Secret"), "shop/a"])), json!([]));
}

#[test]
fn searches_are_the_hosts_own() {
    let (world, pods) = (world(), kind("Pod"));
    let search =
        json!({"filter": {"greater": ["spec.weight", 1]}, "order": {"paths": ["spec.weight"], "descending": true}});
    assert_eq!(results(&world, "count", json!([pods, search])), json!([2]));
    assert_eq!(results(&world, "sum", json!([pods, search, ["spec.weight"]])), json!([6.0]));
    assert_eq!(results(&world, "keys", json!([pods, search, 0, 9])), json!(["shop/c", "shop/b"]));
    assert_eq!(results(&world, "objects", json!([pods, search, 1, u32::MAX])), json!([shown("b", 2)]));
}

#[test]
fn an_error_goes_to_the_policy_and_a_failure_would_end_the_call() {
    let mut world = world();
    let unneeded = reply(&world, "find", json!([kind("Pod"), {"fields": [["spec.nodeName", "one"]]}]));
    assert!(unneeded["error"].as_str().unwrap().contains("not among the fields"));
    assert!(reply(&world, "count", json!([kind("Pod"), {"limit": 1}]))["error"].is_string());
    assert!(reply(&world, "steal", json!([]))["failure"].as_str().unwrap().starts_with("invalid: "));
    world["readable"] = json!([kind("Node")]);
    let ungranted = reply(&world, "get", json!([kind("Pod"), "shop/a"]));
    assert!(ungranted["failure"].as_str().unwrap().starts_with("ungranted: read v1 Pod"));
}

#[test]
fn the_key_has_the_memory_that_the_test_gave_it() {
    let empty = json!({});
    assert_eq!(results(&empty, "now", json!([])), json!([1_767_225_600_000_u64]));
    assert_eq!(results(&empty, "changes", json!([])), json!([{"complete": false}]));
    assert_eq!(results(&empty, "log", json!(["info", "hello"])), json!([]));
    let random = |seed| results(&json!({"seed": seed}), "random", json!([12]));
    assert!(random(1) == random(1) && random(1) != random(2) && random(1)[0].as_str().unwrap().len() == 16);

    let target = json!({"apiVersion": "v1", "kind": "Pod", "key": "shop/a"});
    let refusals = json!([{"target": target, "code": 403, "reason": "Forbidden", "message": "no"}]);
    let exited = json!({"exited": {"exitCode": 1, "stdout": {"base64": "/w=="}, "stderr": "full", "truncated": false}});
    let polled = json!({"last": {"failed": "no route"}, "ageMs": 1, "unchangedMs": 2, "failingMs": 3});
    let world = json!({
        "needs": world()["needs"], "nowMs": 7, "released": true, "refusals": refusals, "polls": {"p": polled},
        "calls": {"b": exited, "a": "pending", "c": "unsent"},
        "changes": [{"after": pod("a", 1)}, {"before": world()["objects"][3]}],
    });
    for (ask, arguments, wanted) in [
        ("now", json!([]), json!([7])),
        ("released", json!([]), json!([true])),
        ("refusals", json!([]), refusals),
        ("callIds", json!([]), json!(["a", "b"])),
        ("progress", json!(["b"]), json!([exited])),
        ("progress", json!(["z"]), json!(["unsent"])),
        ("polled", json!(["p"]), json!([polled])),
        ("polled", json!(["z"]), json!([])),
        ("changes", json!([]), json!([{"complete": true}, target, null, shown("a", 1)])),
    ] {
        assert_eq!(results(&world, ask, arguments), wanted, "{ask}");
    }
}

#[test]
fn finish_reads_a_plan_as_the_host_does() {
    let world = json!({"metrics": [{"name": "lag", "type": "gauge", "help": "Lag"}]});
    let head = json!({"outcomes": [{"requeueAfterMs": 9}, {"requeueAfterMs": 5}]});
    assert_eq!(
        results(&world, "finish", json!([head, {"gauge": {"name": "lag", "value": 1.5}}])),
        json!([{"keepGoing": false, "outcome": {"requeueAfterMs": 5}}, {"gauge": {"name": "lag", "labels": {}, "value": 1.5}}])
    );
    for (action, cause) in
        [(json!({"count": {"name": "a_total", "by": 1}}), "no metric"), (json!({"a": {}}), "action 1")]
    {
        assert!(reply(&world, "finish", json!([{}, action]))["failure"].as_str().unwrap().contains(cause));
    }
}

#[test]
fn a_malformed_request_is_the_commands_own_error() {
    run("").fails_with(&["not a question for a fake context"]);
    run(r#"{"ask": "now", "world": {"now": 1}}"#).fails_with(&["unknown field `now`"]);
    run(r#"{"ask": "now", "world": {"objects": [{"kind": "Pod"}]}}"#).fails_with(&["needs `apiVersion`"]);
    run(r#"{"ask": "now", "world": {"changes": [{}]}}"#).fails_with(&["`before` or `after`"]);
    let needs = json!([{"apiVersion": "v1", "kind": "Pod", "fields": ["a..b"]}]);
    run(&json!({"ask": "now", "world": {"needs": needs}}).to_string()).fails_with(&["the policy's needs", "a..b"]);
}
