use trimtab_testbed::puppet;

use super::*;

#[test]
fn every_verb_works_under_the_printed_rights_alone() {
    let ns = Namespace::shared("verbs");
    let at = |kind: Kind, name: &str| kind.with(json!({"name": name}));
    let read = |kind: Kind, name: &str| json!({"get": kind.with(json!({"as": name, "name": name}))});
    let owner = json!({
        "apiVersion": WIDGET.api_version, "kind": "Widget", "name": "a", "uid": "$object/metadata/uid",
        "blockOwnerDeletion": true,
    });
    let steps = json!([
        read(SECRET, "made"), read(POD, "evicted"), read(DEPLOYMENT, "scaled"), read(SERVICE_ACCOUNT, "adopted"),
        read(PROVIDER, "deleted"),
        {"addFinalizer": "example.com/hold"},
        {"applyChild": CONFIG_MAP.object("applied", json!({"data": {"size": "${object/spec/size}"}}))},
        {"if": {"value": "$made", "else": [{"createChild": SECRET.object("made", json!({}))}]}},
        {"if": {"value": "$evicted", "then": [{"evict": at(POD, "evicted")}]}},
        {"if": {"value": "$deleted", "then": [{"delete": at(PROVIDER, "deleted")}]}},
        {"patch": {"target": at(DEPLOYMENT, "scaled"), "subresource": "scale", "body": {"spec": {"replicas": 0}}}},
        {"patch": {"target": at(SERVICE_ACCOUNT, "adopted"), "body": {"metadata": {"ownerReferences": [owner]}}}},
        {"notify": {"reason": "Done", "message": "All verbs."}},
        {"status": {"size": "$object/spec/size", "version": 1}},
    ]);
    let grants = [
        (WIDGET, json!(["status", "finalizers"])),
        (CONFIG_MAP, json!(["apply"])),
        (SECRET, json!(["create"])),
        (POD, json!(["evict"])),
        (PROVIDER, json!(["delete"])),
        (DEPLOYMENT, json!(["scale"])),
        (SERVICE_ACCOUNT, json!(["patch", "own"])),
    ];
    let reads = grants[1..].iter().map(|(kind, _)| kind.with(json!({"cache": *kind != SECRET})));
    let writes = grants.iter().map(|(kind, verbs)| kind.with(json!({"verbs": verbs})));
    let spec = json!({"reads": Value::from_iter(reads), "writes": Value::from_iter(writes)});
    let bare = |kind: Kind, name| kind.object(name, json!({}));
    for object in [pod("evicted"), deployment("scaled", 1), bare(SERVICE_ACCOUNT, "adopted"), bare(PROVIDER, "deleted")]
    {
        ns.create(object);
    }
    let host = ns.host(puppet::controller("all-verbs", steps, spec)).start();

    resize(&ns, "a", 1, 1);
    resize(&ns, "a", 2, 1);
    ns.wait_for_event("Done", "a");
    let uid = ns.get(WIDGET, "a")["metadata"]["uid"].take();
    for (kind, name) in [(CONFIG_MAP, "applied"), (SECRET, "made"), (SERVICE_ACCOUNT, "adopted")] {
        assert_eq!(ns.get(kind, name)["metadata"]["ownerReferences"][0]["uid"], uid);
    }
    assert!(!ns.exists(POD, "evicted") && !ns.exists(PROVIDER, "deleted"));
    assert_eq!(ns.get(DEPLOYMENT, "scaled")["spec"]["replicas"], 0);
    assert_eq!(host.count("rest_client_requests_total", &[("code", "403")]), 0);
    let may = |verb, resource, namespace: &str| {
        ns.allows(&host.account, &json!({"verb": verb, "resource": resource, "namespace": namespace}))
    };
    assert!(may("list", "pods", &ns.name));
    assert!(!may("list", "pods", "default") && !may("list", "secrets", &ns.name) && !may("delete", "pods", &ns.name));
}

#[test]
fn each_team_acts_as_its_own_account_and_shares_no_cache() {
    let [home, red, blue] = ["teams", "red", "blue"].map(Namespace::shared);
    let (red_bot, blue_bot) = (red.account("bot"), blue.account("bot"));
    let controller = |name, account: &Namespace, place: &Namespace| {
        let mut controller = versioned(name, 1, json!({"namespaces": [place.name]}));
        controller["spec"]["serviceAccount"] = format!("{}:bot", account.name).into();
        let steps = controller["spec"]["policies"]["puppet"]["config"]["do"].as_array_mut().unwrap();
        steps.push(json!({"notify": {"reason": "Sized", "message": name}}));
        controller
    };
    let account = home.account("host");
    let launch = Launch::new(&home).flags(QUICK_RELOAD).as_account(&account);
    launch.write_manifest("red.yaml", controller("red", &red, &red));
    launch.write_manifest("blue.yaml", controller("blue", &blue, &blue));
    home.apply_yaml(&launch.rbac(&account));
    let host = launch.start();
    let access = |place: &Namespace| json!({"verb": "list", "group": "example.com", "resource": "widgets", "namespace": place.name});
    assert!(red.allows(&red_bot, &access(&red)));
    assert!(!red.allows(&host.account, &access(&red)) && !red.allows(&blue_bot, &access(&red)));

    for team in [&red, &blue] {
        resize(team, "a", 1, 1);
        team.wait_for_event("Sized", "a");
    }

    // The red team's cache holds just what this one asks for.
    host.launch.write_manifest("stray.yaml", controller("stray", &blue, &red));
    let why = host.wait_until_unready(&["controller stray", "cannot list widgets", &blue_bot.user()]);
    assert_eq!(why.lines().count(), 1, "{why}");
    resize(&red, "a", 2, 1);
    assert_eq!(host.count("controller_runtime_reconcile_total", &[("controller", "stray")]), 0);

    // A controller that changes its account keeps nothing of the old one.
    red.grant_all(&blue_bot);
    let mut moved = controller("red", &blue, &red);
    moved["spec"]["policies"]["puppet"]["config"]["do"][0]["status"]["version"] = 2.into();
    std::fs::remove_file(host.launch.directory().join("stray.yaml")).unwrap();
    red.delete(
        Kind::new("rbac.authorization.k8s.io/v1", "Role"),
        &format!("{}-{}:{}:bot", home.name, host.account.name, red.name),
    );
    eventually("the old account has no rights", || !red.allows(&red_bot, &access(&red)));
    host.launch.write_manifest("red.yaml", moved);
    resize(&red, "a", 3, 2);
}

#[test]
fn a_secret_that_a_policy_quotes_stays_out_of_the_log() {
    let ns = Namespace::shared("quoted");
    let secret = ns.create(SECRET.object("login", json!({"stringData": {"password": "correct-horse"}})));
    let steps = json!([
        {"get": SECRET.with(json!({"as": "login", "name": "login"}))},
        {"log": "found ${login/data/password}"},
        {"giveUp": "correct-horse is wrong"},
    ]);
    let host = ns.host(puppet::controller("chatty", steps, json!({"reads": [SECRET.with(json!({}))]}))).start();

    ns.create(puppet::widget("a", json!({})));

    host.wait_for_log(&["policy says", "found [redacted]"]);
    host.wait_for_log(&["policy gave up", "[redacted] is wrong"]);
    assert!(
        !host.log().contains("correct-horse") && !host.log().contains(secret["data"]["password"].as_str().unwrap())
    );
}
