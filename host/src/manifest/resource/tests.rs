use clap::Parser;
use serde_json::json;

use super::*;

#[derive(Parser)]
struct Flags {
    #[arg(long)]
    from_cluster: bool,
    #[command(flatten)]
    ceilings: Ceilings,
}

fn ceilings(flags: &str) -> Result<Ceilings, clap::Error> {
    let words = ["run", "--from-cluster"].into_iter().chain(flags.split_whitespace());
    Flags::try_parse_from(words).map(|flags| flags.ceilings)
}

/// In the namespace `shop`.
fn read(flags: &str, changes: &Value) -> Result<Manifest, String> {
    let mut spec = json!({
        "serviceAccount": "bot", "namespaces": ["shop"], "for": {"apiVersion": "v1", "kind": "Pod"},
        "reconciler": "app", "policies": {"app": {"module": "builtin:health-check"}},
    });
    json_patch::merge(&mut spec, changes);
    let object = json!({"metadata": {"name": "web"}, "spec": spec});
    Resource::read(object, "shop", &ceilings(flags).unwrap()).map(|it| it.manifest).map_err(|error| error.to_string())
}

#[track_caller]
fn is_refused(flags: &str, changes: &Value, cause: &str) {
    let error = read(flags, changes).expect_err(&changes.to_string());
    assert!(error.contains(cause), "{changes}: {error}");
}

fn app(fields: &Value) -> Value {
    json!({"policies": {"app": fields}})
}

#[test]
fn it_acts_as_an_account_of_its_own_namespace_however_that_is_written() {
    let forms = |namespace: &str| {
        let texts = [":", "/"].map(|mark| json!(format!("{namespace}{mark}bot")));
        let others =
            [json!(format!("system:serviceaccount:{namespace}:bot")), json!({"namespace": namespace, "name": "bot"})];
        [texts, others].concat()
    };
    for account in forms("shop").into_iter().chain([json!("bot")]) {
        for namespaces in [json!(null), json!(["other"]), json!(["shop", "other"])] {
            let manifest = read("", &json!({"serviceAccount": account, "namespaces": namespaces})).unwrap();
            assert_eq!((&*manifest.name, manifest.service_account), ("shop/web", Some(("shop".into(), "bot".into()))));
        }
    }
    for account in forms("other") {
        is_refused("", &json!({"serviceAccount": account}), "own namespace");
    }
    is_refused("", &json!({"serviceAccount": null}), "must name a service account of shop");
    is_refused("", &json!({"serviceAccount": ""}), "is not a service account");
}

#[test]
fn a_module_comes_from_no_file_and_only_from_a_listed_registry() {
    let listed = "--resource-registries oci://GHCR.io/team/,example.org:5000";
    for (flags, module, cause) in [
        ("", "app.wasm", Some("no file")),
        ("--resource-registries *", "/etc/app.wasm", Some("no file")),
        ("", "oci://127.0.0.1:5000/app:v1", None),
        ("", "oci://localhost:5000/app:v1", None),
        ("", "oci://localhost.example.org/app:v1", Some("--resource-registries")),
        ("", "oci://ghcr.io/team/app:v1", Some("--resource-registries")),
        ("--resource-registries *", "oci://ghcr.io/team/app:v1", None),
        (listed, "oci://ghcr.io/team/app:v1", None),
        (listed, "oci://example.org:5000/app:v1", None),
        (listed, "oci://ghcr.io/teamwork/app:v1", Some("only from ghcr.io/team, example.org:5000")),
        (listed, "oci://127.0.0.1:5000/app:v1", Some("--resource-registries")),
    ] {
        for changes in [app(&json!({"module": module})), app(&json!({"candidate": {"module": module}}))] {
            match cause {
                Some(cause) => is_refused(flags, &changes, cause),
                None => drop(read(flags, &changes).unwrap()),
            }
        }
    }
}

#[test]
fn a_call_needs_its_grant_and_stays_in_the_namespace() {
    let all = "--resource-calls pod,service,https://dns.example.org";
    let calls = |call: Value| json!({"calls": [call]});
    let service = json!({"service": {"name": "db", "port": 80}});
    for call in [json!({"pod": {}}), service.clone(), json!({"origin": "https://DNS.example.org:443"})] {
        read(all, &calls(call.clone())).unwrap();
        is_refused("", &calls(call), "--resource-calls");
    }
    let exec = calls(json!({"exec": {"labels": "app=db", "container": "main", "command": ["pg_ctl"]}}));
    is_refused(all, &exec, "--resource-calls");
    read("--resource-calls exec", &exec).unwrap();
    is_refused(all, &calls(json!({"origin": "http://dns.example.org"})), "--resource-calls");
    let outside = json!({"service": {"namespace": "other", "name": "db", "port": 80}});
    for call in [json!({"pod": {}}), service, outside] {
        is_refused(all, &json!({"namespaces": null, "calls": [call]}), "only within its namespace");
    }
}

#[test]
fn each_ceiling_admits_its_own_value_and_no_more() {
    let policies = |count: usize| {
        let names = Vec::from_iter((1..count).map(|number| format!("p{number}")));
        let entries =
            Value::from_iter(names.iter().map(|name| (name.clone(), json!({"module": "builtin:status-loop"}))));
        json!({"policies": entries, "for": {"predicates": names}})
    };
    type Spec<'a> = &'a dyn Fn(usize) -> Value;
    let cases: [(&str, usize, &str, Spec<'_>); 7] = [
        ("memory", 256, "Mi", &|most| app(&json!({"limits": {"memory": format!("{most}Mi")}}))),
        ("time", 30, "s", &|most| app(&json!({"limits": {"time": format!("{most}s")}}))),
        ("policies", 16, "", &policies),
        ("workers", 32, "", &|most| json!({"workers": most})),
        ("shards", 16, "", &|most| json!({"shards": most})),
        ("watches", 64, "", &|most| json!({"namespaces": Value::from_iter((0..most).map(|it| format!("n{it}")))})),
        (
            "calls",
            100,
            "",
            &|most| json!({"calls": [{"pod": {}, "maxConcurrent": most - 1}, {"pod": {}, "maxConcurrent": 1}]}),
        ),
    ];
    for (name, most, unit, asking) in cases {
        read("--resource-calls pod", &asking(most)).unwrap();
        is_refused("--resource-calls pod", &asking(most + 1), &format!("--resource-limits {name}={most}{unit})"));
        read(&format!("--resource-calls pod --resource-limits {name}={}{unit}", most + 1), &asking(most + 1)).unwrap();
    }
    assert_eq!(Ceilings::default().module_bytes(), 32 << 20);
}

#[test]
fn a_flag_that_could_be_misread_is_refused() {
    for flags in
        ["limits memory=64", "limits worker=1", "limits workers", "limits time=0", "calls all", "registries a_b/?"]
    {
        assert!(ceilings(&format!("--resource-{flags}")).is_err(), "{flags}");
    }
}

#[test]
fn a_field_that_manifests_gain_is_refused_until_it_is_listed() {
    for (spec, path) in [
        (json!({"admission": []}), "spec.admission"),
        (json!({"calls": [{"pod": {}}, {"exec": {"tty": true}}]}), "spec.calls[1].exec.tty"),
        (json!({"calls": [{"origin": {"caFile": "x"}}]}), "spec.calls[0].origin.caFile"),
        (json!({"policies": {"config": {"limits": {"fuel": 1}}}}), "spec.policies.config.limits.fuel"),
        (json!({"policies": {"labels": {"key": "x"}}}), "spec.policies.labels.key"),
    ] {
        assert_eq!(fields::check(&spec).unwrap_err().path.to_string(), path);
    }
    fields::check(&json!({"policies": {"a": {"config": {"any": {"thing": 1}}}}, "for": {"labels": {"a": "b"}}}))
        .unwrap();
}
