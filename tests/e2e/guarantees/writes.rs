//! Guarantees 5 and 7: which writes are sent, and what they hit.

use super::*;

#[test]
fn guarantee_5_a_converged_cluster_costs_no_writes() {
    let ns = Namespace::shared("converged");
    // The server defaults, normalises or moves something in each of these.
    let mut workload = deployment("web", 0);
    workload["spec"]["template"]["spec"]["containers"][0]["resources"] = json!({"limits": {"cpu": "1000m"}});
    let children = [
        workload,
        SERVICE.object("web", json!({"spec": {"ports": [{"port": 80}]}})),
        SECRET.object("web", json!({"stringData": {"greeting": "hello"}})),
    ];
    let mut steps = Vec::from_iter(children.iter().map(|child| json!({"applyChild": child})));
    steps.extend([
        json!({"addFinalizer": "example.com/hold"}),
        json!({"removeFinalizer": "example.com/absent"}),
        json!({"merge": {"metadata": {"labels": {"seen": "yes"}, "annotations": {"absent": null}}}}),
        puppet::copy_size(),
        json!({"condition": {"type": "Ready", "status": "True", "reason": "Made", "message": "All is made."}}),
        json!({"notify": {"reason": "Made", "message": "All is made."}}),
        json!({"requeueAfterMs": 100}),
    ]);
    let kinds = [DEPLOYMENT, SERVICE, SECRET];
    let mut writes = kinds.map(|kind| grant(kind, &["apply"])).to_vec();
    writes.push(grant(WIDGET, &["patch", "status", "finalizers"]));
    let launch = puppet_host(&ns, steps.into(), json!({"watches": kinds.map(source), "writes": writes}));
    let writes_after_more_passes = |host: &Host| {
        host.wait_for_count("controller_runtime_reconcile_total", &[], host.reconciles() + 10);
        host.requests(Match::writes())
    };
    let state = || {
        let versions = [(WIDGET, "a"), (SERVICE, "web"), (SECRET, "web")];
        let versions = versions.map(|(kind, name)| ns.get(kind, name)["metadata"]["resourceVersion"].clone());
        (versions, ns.get(DEPLOYMENT, "web")["spec"].clone())
    };

    let first = launch.start();
    ns.create(sized("a", 1));
    ns.wait_for_event("Made", "a");
    ns.wait_for_field(DEPLOYMENT, "web", "/metadata/annotations/deployment.kubernetes.io~1revision", "1");
    let sent = writes_after_more_passes(&first);
    assert_eq!(sent.iter().filter(|write| write.code < Some(300)).count(), 8, "one for each change: {sent:#?}");
    assert_eq!(writes_after_more_passes(&first).len(), sent.len());
    let converged = state();
    assert!(first.stop().success());

    let second = launch.start();
    let sent = writes_after_more_passes(&second);
    assert!(sent.len() <= children.len() && sent.iter().all(|write| write.name == "web"), "{sent:#?}");
    assert_eq!(writes_after_more_passes(&second).len(), sent.len());
    assert_eq!(state(), converged);

    ns.merge(DEPLOYMENT, "web", json!({"spec": {"template": {"spec": pod_template("web")["spec"]}}}));
    ns.wait_for_field(DEPLOYMENT, "web", "/spec/template/spec/containers/0/resources/limits/cpu", "1");
}

#[test]
fn guarantee_7_writes_hit_what_the_policy_saw() {
    let ns = Namespace::shared("namesakes");
    let proxy = ns.proxy();
    let (label, status) = (json!({"metadata": {"labels": {"hit": "yes"}}}), json!({"status": {"hit": true}}));
    let patch = |format, subresource: Option<&str>, body: &Value| {
        let mut patch = json!({"target": "$found", "format": format, "body": body});
        subresource.inspect(|name| patch["subresource"] = json!(name));
        json!({"patch": patch})
    };
    let replicas = json!({"spec": {"replicas": 7}});
    let ways = [
        (PROVIDER, json!({"apply": PROVIDER.object("$key/name", label.clone())})),
        (
            PROVIDER,
            json!({"applyWith": {"object": PROVIDER.object("$key/name", status.clone()), "subresource": "status"}}),
        ),
        (PROVIDER, patch("merge", None, &label)),
        (PROVIDER, patch("merge", Some("status"), &status)),
        (PROVIDER, patch("json", Some("status"), &json!([{"op": "add", "path": "/status", "value": {"hit": true}}]))),
        (PROVIDER, json!({"condition": {"target": "$found", "type": "Hit", "status": "True", "reason": "Hit"}})),
        (PROVIDER, json!({"delete": "$found"})),
        (STATEFUL_WIDGET, patch("merge", Some("scale"), &replicas)),
        (POD, json!({"apply": POD.object("$key/name", label.clone())})),
        (POD, patch("strategic", None, &label)),
        (POD, json!({"evict": "$found"})),
    ];
    let target = |kind: Kind, name: &str| match kind {
        POD => pod(name),
        _ => kind.object(name, json!({"spec": {"replicas": 1}})),
    };
    let mut cases = Vec::new();
    for (index, (kind, step)) in ways.iter().enumerate() {
        for fate in ["deleted", "replaced"] {
            // It acts only on the object that the test made first.
            let name = format!("{fate}-{index}");
            let first = ns.create(target(*kind, &name));
            let is_first = json!({"value": "$found/metadata/uid", "equals": first["metadata"]["uid"], "then": [step]});
            ns.create(puppet::widget(&name, json!({"do": [get(*kind, &name), {"if": is_first}]})));
            cases.push((*kind, name));
        }
    }
    let spec = json!({
        "workers": cases.len(),
        "reads": [source(PROVIDER), source(STATEFUL_WIDGET), source(POD)],
        "writes": [
            grant(PROVIDER, &["apply", "patch", "status", "delete"]),
            grant(STATEFUL_WIDGET, &["scale"]),
            grant(POD, &["apply", "patch", "evict"]),
        ],
    });
    let held = proxy.on(Match::writes(), Fault::Hold);
    let host = puppet_host(&ns, Value::Null, spec).via(&proxy).start();
    held.wait_for_hits(cases.len());

    let remove = |(kind, name): &(Kind, String)| {
        ns.delete(*kind, name);
        ns.wait_until_gone(*kind, name);
        if name.starts_with("replaced") { ns.create(target(*kind, name)) } else { Value::Null }
    };
    let left: Vec<_> = cases.iter().map(remove).collect();
    held.lift();

    host.settles();
    assert!(host.requests(Match::writes()).len() >= cases.len(), "every held write reached the server");
    for ((kind, name), left) in cases.iter().zip(left) {
        assert_eq!(ns.get(*kind, name), left, "{name}");
    }
}

#[test]
fn guarantee_7_an_object_that_only_left_a_selector_is_never_shown_as_deleted() {
    let ns = Namespace::shared("left");
    let steps = json!([
        {"log": "${key/name}: size ${object/spec/size}, released ${released}"},
        {"finalizer": {"name": "example.com/hold", "cleanup": [{"log": "${key/name}: cleaned up"}]}},
    ]);
    let spec = json!({"for": WIDGET.with(json!({"labels": "ours=yes"})), "writes": [grant(WIDGET, &["finalizers"])]});
    let host = puppet_host(&ns, steps, spec).start();
    for name in ["leaves", "dies"] {
        ns.create(WIDGET.object(name, json!({"metadata": {"labels": {"ours": "yes"}}, "spec": {"size": 1}})));
        ns.wait_for_field(WIDGET, name, "/metadata/finalizers", json!(["example.com/hold"]));
    }

    ns.merge(WIDGET, "leaves", json!({"metadata": {"labels": {"ours": "no"}}}));
    ns.delete(WIDGET, "dies");

    for line in ["leaves: size 1, released true", "dies: cleaned up", "dies: size , released false"] {
        wait_until_said(&host, line);
    }
    host.settles();
    let left = ns.get(WIDGET, "leaves");
    assert!(left.is_object() && left["metadata"]["finalizers"].is_null(), "{left}");
    let lines = said(&host);
    assert!(lines.iter().filter(|line| line.starts_with("leaves")).all(|line| line.contains("size 1")), "{lines:?}");
}
