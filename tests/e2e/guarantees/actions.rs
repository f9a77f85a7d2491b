//! Every action but `call` and `forget`, on the real API server.

use super::*;

const BUDGET: Kind = Kind::new("policy/v1", "PodDisruptionBudget");

/// A host that takes the steps in each Widget's `spec.do`.
struct Stage {
    ns: Namespace,
    host: Host,
    proxy: Proxy,
}

impl Stage {
    fn new(label: &str, grants: &[(Kind, &[&str])]) -> Self {
        let ns = Namespace::shared(label);
        let proxy = ns.proxy();
        let others = grants.iter().filter(|(kind, _)| *kind != WIDGET);
        let spec = json!({
            "for": WIDGET.with(json!({"predicates": ["once"]})),
            "policies": {"puppet": puppet::policy(json!({})), "once": {"module": "builtin:status-loop", "config": {"ignore": ["metadata"]}}},
            "reads": Vec::from_iter(others.map(|(kind, _)| kind.with(json!({"track": false})))),
            "writes": Vec::from_iter(grants.iter().map(|(kind, verbs)| grant(*kind, verbs))),
        });
        Self { host: puppet_host(&ns, Value::Null, spec).via(&proxy).start(), ns, proxy }
    }

    /// Has a new Widget take the steps, and waits until a plan of them has been carried out.
    #[track_caller]
    fn run(&self, name: &str, steps: Value) {
        let done = || self.host.count("controller_runtime_reconcile_total", &[("result", "success")]);
        let before = done();
        self.ns.create(puppet::widget(name, json!({"do": steps})));
        eventually(&format!("the plan of {name} succeeds"), || done() > before);
    }

    /// Creates an object, and waits until the host's cache has it.
    fn given(&self, object: Value) -> Value {
        let cached = || self.host.count("trimtab_cache_objects", &[("kind", Kind::of(&object).kind)]);
        let created = self.ns.create(object.clone());
        eventually("the cache has caught up", || cached() == self.ns.list(Kind::of(&object)).len() as u64);
        created
    }
}

/// Takes `steps` until the server refuses one, and then logs the refusal as `NAME CODE`.
fn until_refused(steps: Value) -> Value {
    json!([{"if": {"value": "$refusals", "then": [{"log": "${refusals/0/name} ${refusals/0/code}"}], "else": steps}}])
}

#[test]
fn apply_and_create_make_objects_and_a_refusal_reaches_the_policy() {
    let stage = Stage::new("apply", &[(CONFIG_MAP, &["apply", "create"]), (WIDGET, &["status"])]);
    let (ns, data) = (&stage.ns, |name: &str, data: Value| CONFIG_MAP.object(name, json!({"data": data})));
    let share =
        |manager: &str, fields: Value| json!({"applyWith": {"object": data("shared", fields), "manager": manager}});

    stage.run("parent", json!([{"applyChild": data("child", json!({"a": "1"}))}]));
    let child = ns.get(CONFIG_MAP, "child");
    assert_eq!(child["metadata"]["ownerReferences"], json!([owner_reference(&ns.get(WIDGET, "parent"))]));
    assert_eq!(child["metadata"]["managedFields"][0]["manager"], "trimtab/puppet");

    stage.run("managers", json!([share("one", json!({"a": "1", "b": "1"})), share("two", json!({"c": "2"}))]));
    stage.run("less", json!([share("one", json!({"a": "3"}))]));
    assert_eq!(ns.get(CONFIG_MAP, "shared")["data"], json!({"a": "3", "c": "2"}));

    let gently = json!({"applyWith": {"object": data("shared", json!({"c": "4"})), "force": false}});
    stage.run("gentle", until_refused(json!([gently])));
    wait_until_said(&stage.host, "shared 409");
    stage.run("forced", json!([{"apply": data("shared", json!({"c": "5"}))}]));
    assert_eq!(ns.get(CONFIG_MAP, "shared")["data"]["c"], "5");

    let status = WIDGET.object("$key/name", json!({"status": {"phase": "Applied"}}));
    stage.run("status", json!([{"applyWith": {"object": status, "subresource": "status"}}]));
    assert_eq!(ns.get(WIDGET, "status")["status"], json!({"phase": "Applied"}));

    stage.run("generated", json!([{"createChild": CONFIG_MAP.with(json!({"metadata": {"generateName": "made-"}}))}]));
    assert_eq!(ns.names(CONFIG_MAP).iter().filter(|name| name.starts_with("made-")).count(), 1);
    stage.run("taken", until_refused(json!([{"create": data("child", json!({}))}])));
    wait_until_said(&stage.host, "child 409");
}

#[test]
fn the_first_refusal_ends_a_plan_unless_it_keeps_going() {
    let stage = Stage::new("keep-going", &[(CONFIG_MAP, &["apply"])]);
    let apply = |name: &str, key: &str| json!({"apply": CONFIG_MAP.object(name, json!({"data": {key: ""}}))});

    stage
        .run("stops", until_refused(json!([apply("before", "a"), apply("bad-1", "not a key"), apply("skipped", "a")])));
    stage.run("goes-on", until_refused(json!(["keepGoing", apply("bad-2", "not a key"), apply("after", "a")])));

    eventually_eq("the policy hears of both", ["bad-1 422", "bad-2 422"], || said(&stage.host));
    assert_eq!(stage.ns.names(CONFIG_MAP), ["after", "before"]);
}

#[test]
fn patches_of_each_format_reach_an_object_and_its_subresources() {
    let stage = Stage::new(
        "patch",
        &[(DEPLOYMENT, &["patch", "scale"]), (PROVIDER, &["status"]), (PLAIN_WIDGET, &["status", "patch"])],
    );
    let ns = &stage.ns;
    let patch = |kind: Kind, name: &str, mut patch: Value| {
        patch["target"] = "$found".into();
        stage.run(name, json!([get(kind, "web"), {"patch": patch}]));
        ns.get(kind, "web")
    };
    stage.given(deployment("web", 0));

    let merged = patch(DEPLOYMENT, "merge", json!({"body": {"spec": {"minReadySeconds": 3}}}));
    assert_eq!(merged["spec"]["minReadySeconds"], 3);
    let operations = json!([{"op": "replace", "path": "/spec/revisionHistoryLimit", "value": 4}]);
    assert_eq!(
        patch(DEPLOYMENT, "json", json!({"format": "json", "body": operations}))["spec"]["revisionHistoryLimit"],
        4
    );
    let sidecar =
        json!({"spec": {"template": {"spec": {"containers": [{"name": "sidecar", "image": "example.com/side:1"}]}}}});
    let both = patch(DEPLOYMENT, "strategic", json!({"format": "strategic", "body": sidecar}));
    assert_eq!(items(&both["spec"]["template"]["spec"]["containers"]).len(), 2);
    let scaled = patch(DEPLOYMENT, "scale", json!({"subresource": "scale", "body": {"spec": {"replicas": 1}}}));
    assert_eq!(scaled["spec"]["replicas"], 1);

    for kind in [PROVIDER, PLAIN_WIDGET] {
        stage.given(kind.object("web", json!({})));
        let status = json!({"subresource": "status", "body": {"status": {"phase": "Up"}}});
        assert_eq!(patch(kind, &kind.kind.to_lowercase(), status)["status"], json!({"phase": "Up"}));
    }
}

#[test]
fn a_guarded_action_gives_way_to_a_change_that_the_policy_did_not_see() {
    let stage = Stage::new("guards", &[(CONFIG_MAP, &["patch", "delete"]), (WIDGET, &["status"])]);
    let ns = &stage.ns;
    let guarded = [
        ("patch", json!([{"patch": {"target": "$found", "ifUnchanged": true, "body": {"data": {"hit": "yes"}}}}])),
        ("require", json!([{"requireUnchanged": "$found"}, {"status": {"hit": true}}])),
        ("delete", json!([{"deleteWith": {"target": "$found", "ifUnchanged": true}}])),
    ];

    for (name, steps) in guarded {
        let changed = format!("{name}-changed");
        let if_old =
            |target: &str| json!([get(CONFIG_MAP, target), {"if": {"value": "$found/data/new", "else": steps}}]);
        stage.given(CONFIG_MAP.object(&changed, json!({})));
        let held = stage.proxy.on(Match::any().of("configmaps").named(&changed), Fault::Hold);
        std::thread::scope(|scope| {
            scope.spawn(|| stage.run(&changed, if_old(&changed)));
            held.wait_for_hits(1);
            ns.merge(CONFIG_MAP, &changed, json!({"data": {"new": "yes"}}));
            held.lift();
        });
        assert_eq!(ns.get(CONFIG_MAP, &changed)["data"], json!({"new": "yes"}), "{name}");
        assert_eq!(ns.get(WIDGET, &changed)["status"], Value::Null, "{name}");

        stage.given(CONFIG_MAP.object(name, json!({})));
        stage.run(name, if_old(name));
    }

    assert_eq!(ns.get(CONFIG_MAP, "patch")["data"]["hit"], "yes");
    assert!(!ns.exists(CONFIG_MAP, "delete"));
    assert_eq!(ns.get(WIDGET, "require")["status"]["hit"], true);
}

#[test]
fn a_deletion_propagates_as_the_policy_says() {
    let stage = Stage::new("delete", &[(CONFIG_MAP, &["delete"])]);
    let ns = &stage.ns;
    let names = ["background", "foreground", "orphan"];
    for name in names {
        let owner = stage.given(CONFIG_MAP.object(name, json!({})));
        ns.create(owned_by(&owner, SECRET.object(name, json!({"metadata": {"finalizers": ["example.com/hold"]}}))));
    }
    // Once it has collected a later Secret, the garbage collector knows of those.
    let gone = CONFIG_MAP.object("gone", json!({"metadata": {"uid": "gone"}}));
    ns.create(owned_by(&gone, SECRET.object("marker", json!({}))));
    ns.wait_until_gone(SECRET, "marker");

    for name in names {
        stage.run(name, json!([get(CONFIG_MAP, name), {"deleteWith": {"target": "$found", "propagation": name}}]));
    }

    let is_terminating = |name| ns.get(SECRET, name)["metadata"]["deletionTimestamp"].is_string();
    ns.wait_until_gone(CONFIG_MAP, "orphan");
    eventually_eq("the dependents follow", [true, true, false], || names.map(is_terminating));
    assert_eq!(ns.get(SECRET, "orphan")["metadata"]["ownerReferences"], Value::Null);
    assert_eq!(ns.names(CONFIG_MAP), ["foreground"], "only this one waits for its dependent");
}

#[test]
fn a_pod_is_deleted_with_a_grace_period_or_evicted_within_its_budget() {
    let stage = Stage::new("evict", &[(POD, &["delete", "evict"])]);
    let ns = &stage.ns;
    for name in ["graceful", "free", "protected"] {
        // On a node, so that it waits for a kubelet to end it.
        let mut scheduled = pod(name);
        scheduled["spec"]["nodeName"] = "node".into();
        stage.given(scheduled);
        ns.kubelet().run(name, true);
    }
    ns.create(
        BUDGET.object("all", json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "protected"}}}})),
    );
    let spent = json!({"observedGeneration": 1, "currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1, "disruptionsAllowed": 0});
    ns.merge_status(BUDGET, "all", spent);

    stage.run("graceful", json!([get(POD, "graceful"), {"deleteWith": {"target": "$found", "graceSeconds": 700}}]));
    stage.run("free", json!([get(POD, "free"), {"evict": "$found"}]));
    stage.run("protected", until_refused(json!([get(POD, "protected"), {"evict": "$found"}])));

    wait_until_said(&stage.host, "protected 429");
    let grace = |name| ns.get(POD, name)["metadata"]["deletionGracePeriodSeconds"].clone();
    assert_eq!(["graceful", "free", "protected"].map(grace), [json!(700), json!(30), Value::Null]);
}

#[test]
fn conditions_finalizers_and_events_change_only_their_own() {
    let stage = Stage::new("conditions", &[(WIDGET, &["status", "finalizers"])]);
    let ns = &stage.ns;
    let ready = |status: &str, reason: &str| json!({"condition": {"type": "Ready", "status": status, "reason": reason, "message": "Why."}});
    let plan = |steps: Value, reason: &str| {
        ns.merge(WIDGET, "a", json!({"spec": {"do": steps}}));
        eventually_some("Ready has its reason", || {
            Some(condition(&ns.get(WIDGET, "a"), "Ready")).filter(|ready| ready["reason"] == reason)
        })
    };
    let long_ago = "2020-01-01T00:00:00Z";
    ns.create(WIDGET.object("a", json!({"metadata": {"finalizers": ["example.com/theirs"]}, "spec": {}})));
    let theirs = json!({"type": "Theirs", "status": "False"});
    ns.merge_status(
        WIDGET,
        "a",
        json!({"conditions": [theirs, {"type": "Ready", "status": "True", "lastTransitionTime": long_ago}]}),
    );

    let same = plan(json!([{"addFinalizer": "example.com/ours"}, ready("True", "Still")]), "Still");
    assert_eq!([&same["lastTransitionTime"], &same["observedGeneration"]], [&json!(long_ago), &json!(2)]);
    assert_eq!(ns.get(WIDGET, "a")["metadata"]["finalizers"], json!(["example.com/theirs", "example.com/ours"]));

    let notices = [true, false]
        .map(|warning| json!({"notify": {"warning": warning, "reason": format!("Is{warning}"), "message": "Note."}}));
    let moved = plan(
        json!([{"removeFinalizer": "example.com/ours"}, ready("Unknown", "Lost"), notices[0], notices[1]]),
        "Lost",
    );
    assert!(moved["status"] == "Unknown" && moved["lastTransitionTime"].as_str() > Some(long_ago), "{moved}");
    let widget = ns.get(WIDGET, "a");
    assert_eq!(
        (&widget["metadata"]["finalizers"], condition(&widget, "Theirs")),
        (&json!(["example.com/theirs"]), theirs)
    );
    for (reason, kind) in [("Istrue", "Warning"), ("Isfalse", "Normal")] {
        let event = ns.wait_for_event(reason, "a");
        assert_eq!([&event["type"], &event["message"]], [kind, "Note."]);
        assert_eq!(event["involvedObject"]["uid"], widget["metadata"]["uid"]);
    }
}

#[test]
fn an_extension_is_carried_out_if_the_host_knows_it_and_else_refuses_the_whole_plan() {
    let stage = Stage::new("extension", &[(CONFIG_MAP, &["create"])]);
    let create = |name: &str| json!({"create": {"object": CONFIG_MAP.object(name, json!({"metadata": {"namespace": "$key/namespace"}}))}});

    stage.run("known", json!([{"extension": create("known")}]));
    stage.ns.create(puppet::widget(
        "unknown",
        json!({"do": [{"extension": create("early")}, {"extension": {"teleport": {}}}]}),
    ));

    stage.host.wait_for_log(&["policy failed", "teleport"]);
    assert_eq!(stage.ns.names(CONFIG_MAP), ["known"]);
}
