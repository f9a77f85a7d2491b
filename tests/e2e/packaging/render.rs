//! What the chart renders, with no cluster.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use trimtab_testbed::api::documents;
use trimtab_testbed::host::Output;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;

use super::{all_default_policies, helm};

fn template(values: &Value) -> Output {
    helm(Path::new("/dev/null"), &["template", "trimtab", "--namespace=operators"], values)
}

#[track_caller]
fn only<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    let [object] = Vec::from_iter(objects.iter().filter(|object| object["kind"] == kind))[..] else {
        panic!("there is not exactly one {kind}")
    };
    object
}

/// Each verb on each resource in each namespace, however the rules are grouped.
fn permissions(objects: &[Value]) -> BTreeSet<String> {
    let mut all = BTreeSet::new();
    for (role, rule) in objects.iter().flat_map(|role| items(&role["rules"]).iter().map(move |rule| (role, rule))) {
        let (namespace, names) = (&role["metadata"]["namespace"], &rule["resourceNames"]);
        for group in items(&rule["apiGroups"]) {
            for resource in items(&rule["resources"]) {
                let verbs = items(&rule["verbs"]).iter();
                all.extend(verbs.map(|verb| format!("{verb} {group} {resource} {names} in {namespace}")));
            }
        }
    }
    all
}

#[test]
fn it_passes_lint_and_is_hardened_by_default() {
    let monitoring = json!({
        "serviceMonitor": {"enabled": true}, "prometheusRule": {"enabled": true}, "grafanaDashboard": {"enabled": true},
    });
    for values in [json!({}), all_default_policies(), monitoring] {
        helm(Path::new("/dev/null"), &["lint", "--strict"], &values).success();
    }
    let objects = documents(&template(&json!({})).success());
    let deployment = &only(&objects, "Deployment")["spec"];
    let (pod, budget) = (&deployment["template"]["spec"], &only(&objects, "PodDisruptionBudget")["spec"]);
    assert_eq!(deployment["replicas"], 2);
    assert_eq!((&budget["maxUnavailable"], &budget["selector"]), (&json!(1), &deployment["selector"]));
    assert_eq!(pod["securityContext"]["runAsNonRoot"], true);
    assert_eq!(pod["containers"][0]["securityContext"]["readOnlyRootFilesystem"], true);
    assert_eq!(pod["containers"][0]["image"], concat!("trimtab:", env!("CARGO_PKG_VERSION")));
    let is_own =
        |right: &String| (right.contains("leases") || right.contains("events")) && right.ends_with("in \"operators\"");
    assert!(permissions(&objects).iter().all(is_own));
    assert!(pod["containers"][0]["resources"]["limits"].is_null());
}

#[test]
fn rollouts_are_held_unless_that_is_turned_off_and_the_users_variables_stay() {
    let container = |values| {
        only(&documents(&template(&values).success()), "Deployment")["spec"]["template"]["spec"]["containers"][0]
            .clone()
    };
    for values in [json!({}), json!({"holdRollouts": null})] {
        assert_eq!(container(values)["startupProbe"]["httpGet"]["path"], "/startupz");
    }
    let variable = json!({"name": "RUST_LOG", "value": "debug"});
    let unheld = container(json!({"holdRollouts": false, "env": [variable]}));
    assert!(unheld["startupProbe"].is_null() && items(&unheld["env"]).contains(&variable), "{unheld}");
}

#[test]
fn its_manifests_load_and_its_rbac_is_what_trimtab_rbac_prints() {
    let mut confined = all_default_policies();
    confined["namespaces"] = json!(["shop", "123"]);
    let gateway = json!({"apiVersion": "example.com/v1", "kind": "Gateway", "labels": "tier=a"});
    let goose = json!({"apiVersion": "example.com/v1", "kind": "Goose", "resource": "geese"});
    let policy = json!({"apiVersion": "example.com/v1", "kind": "Policy", "clusterScoped": true});
    let kruise = json!({"apiVersion": "apps.kruise.io/v1beta1", "kind": "StatefulSet"});
    let unusual = json!({"namespaces": ["shop"], "defaultPolicies": {
        "status-loop": {"config": {"ignore": ["metadata.annotations"]}},
        "pod-restart": {"enabled": true, "for": gateway, "config": {"report": "status"}},
        "health-check": {"enabled": true, "for": policy, "workloads": [STATEFUL_SET.with(json!({})), goose]},
        "pvc-retention": {"enabled": true, "for": kruise},
    }});
    let audit = json!({"defaultPolicies": {
        "status-loop": {"enabled": false},
        "pvc-retention": {"enabled": true, "config": {"audit": true}},
    }});
    let events = json!({"defaultPolicies": {"pod-restart": {"enabled": true, "config": {"report": "events"}}}});

    for values in [all_default_policies(), confined, unusual, audit, events] {
        assert_rbac_is_as_printed(&values, &[]);
    }
}

#[track_caller]
fn assert_rbac_is_as_printed(values: &Value, more_flags: &[&str]) {
    let (mut objects, manifests) = (documents(&template(values).success()), scratch_dir("rendered"));
    objects.retain(|object| !is_hook(object));
    for (file, text) in only(&objects, "ConfigMap")["data"].as_object().unwrap() {
        fs::write(manifests.path().join(file), text.as_str().unwrap()).unwrap();
    }
    let directory = manifests.path().to_str().unwrap();
    trimtab(["check", directory]).success();
    let flags =
        "--service-account=operators:trimtab --leader-elect --leader-election-id=trimtab --cluster-scoped=Policy";
    let arguments = ["rbac", directory].into_iter().chain(flags.split(' ')).chain(more_flags.iter().copied());
    let printed = permissions(&documents(&trimtab(arguments.chain(["--host-events"])).success()));
    // `trimtab rbac` leaves out of a Role what its ClusterRole grants.
    let mut rendered = permissions(&objects);
    rendered
        .retain(|right| printed.contains(right) || !printed.contains(&right.replace("in \"operators\"", "in null")));
    assert_eq!(rendered, printed, "{values}");
}

fn is_hook(object: &Value) -> bool {
    object["metadata"]["annotations"]["helm.sh/hook"].is_string()
}

fn guarded() -> Value {
    json!({"defaultPolicies": {"pvc-retention": {"enabled": true, "guard": true}}})
}

#[test]
fn the_guard_is_off_unless_set_and_gets_the_rbac_that_trimtab_rbac_prints() {
    let unguarded = template(&all_default_policies()).success();
    assert!(!unguarded.contains("guard") && !unguarded.contains("helm.sh/hook"), "{unguarded}");
    let by_config = json!({"defaultPolicies": {"pvc-retention": {"enabled": true, "config": {"guard": true}}}});
    assert_eq!(template(&by_config).success(), template(&guarded()).success());

    let mut values = guarded();
    helm(Path::new("/dev/null"), &["lint", "--strict"], &values).success();
    assert_rbac_is_as_printed(&values, &[]);
    values["namespaces"] = json!(["shop", "blog"]);
    assert_rbac_is_as_printed(&values, &[]);
    values["rbac"] = json!({"outliveNamespaces": true});
    assert_rbac_is_as_printed(&values, &["--outlive-namespaces"]);
}

#[test]
fn shards_get_the_rights_to_leases_that_trimtab_rbac_prints() {
    let mut values = json!({"defaultPolicies": {"pod-restart": {"enabled": true}}, "rbac": {"shards": true}});
    assert_rbac_is_as_printed(&values, &["--shards"]);
    (values["defaultPolicies"]["pod-restart"]["shards"], values["rbac"]) = (json!(12), json!({}));
    assert_rbac_is_as_printed(&values, &[]);
}

#[test]
fn with_rbac_of_the_users_own_the_release_runs_under_the_hosts_account() {
    for (account, hooks) in [
        (json!({"name": "mine"}), &["ConfigMap", "Job", "ServiceAccount"][..]),
        (json!({"name": "mine", "create": false}), &["ConfigMap", "Job"]),
    ] {
        let mut values = guarded();
        (values["rbac"], values["serviceAccount"]) = (json!({"create": false}), account);
        let mut objects = documents(&template(&values).success());
        objects.retain(is_hook);
        let kinds = BTreeSet::from_iter(objects.iter().map(|object| object["kind"].as_str().unwrap()));
        assert_eq!(Vec::from_iter(kinds), hooks);
        assert_eq!(only(&objects, "Job")["spec"]["template"]["spec"]["serviceAccountName"], "mine");
    }
}

#[test]
fn the_host_may_impersonate_only_in_the_listed_namespaces_where_authors_are_checked() {
    let mut values = json!({"fromCluster": {"namespaces": ["shop", "123"], "limits": {"modules": 33_554_432}}});
    let off = template(&values).success();
    assert_eq!(off, template(&json!({})).success());

    values["fromCluster"]["enabled"] = true.into();
    let objects = documents(&template(&values).success());
    let gained = &permissions(&objects) - &permissions(&documents(&off));
    assert!(gained.iter().all(|right| right.ends_with("in \"shop\"") || right.ends_with("in \"123\"")), "{gained:?}");
    assert_eq!(gained.iter().filter(|right| right.starts_with(r#""impersonate" "" "serviceaccounts""#)).count(), 2);
    let checked = &only(&objects, "ValidatingAdmissionPolicyBinding")["spec"]["matchResources"]["namespaceSelector"];
    assert_eq!(checked["matchExpressions"][0]["values"], json!(["shop", "123"]));
    let arguments = &only(&objects, "Deployment")["spec"]["template"]["spec"]["containers"][0]["args"];
    for flag in ["--from-cluster", "--resource-namespaces=shop,123", "--resource-limits=modules=33554432"] {
        assert!(items(arguments).contains(&flag.into()), "{arguments}");
    }

    let on_old_cluster = |values| helm(Path::new("/dev/null"), &["template", "a", "--kube-version=1.29.9-eks"], values);
    assert!(on_old_cluster(&values).stderr.contains("needs Kubernetes 1.30"));
    let mut unchecked = values.clone();
    unchecked["fromCluster"]["admissionPolicy"] = false.into();
    assert!(!on_old_cluster(&unchecked).success().contains("ValidatingAdmissionPolicy"));
}

#[test]
fn a_cache_volume_is_writable_and_a_new_key_replaces_the_pods() {
    let pod = |values| only(&documents(&template(&values).success()), "Deployment")["spec"]["template"].clone();
    let claim = json!({"persistentVolumeClaim": {"claimName": "cache"}});
    let kept = pod(json!({"cacheVolume": claim}))["spec"].take();
    assert_eq!(kept["volumes"][0], json!({"name": "cache", "persistentVolumeClaim": {"claimName": "cache"}}));
    assert_eq!(kept["securityContext"]["fsGroup"], kept["securityContext"]["runAsGroup"]);
    assert_eq!(kept["securityContext"]["fsGroupChangePolicy"], "OnRootMismatch");
    let own = pod(json!({"cacheVolume": claim, "podSecurityContext": {"fsGroup": 7}}));
    assert_eq!(own["spec"]["securityContext"]["fsGroup"], 7);

    let with_key = |text: &str| pod(json!({"registry": {"verifyKeys": [text]}}));
    assert_ne!(with_key("-----BEGIN PUBLIC KEY-----\na"), with_key("-----BEGIN PUBLIC KEY-----\nb"));
    assert_eq!(with_key("-----BEGIN PUBLIC KEY-----\na"), with_key("\u{feff}-----BEGIN PUBLIC KEY-----\na"));
}

#[test]
fn wrong_values_are_refused_with_their_cause() {
    for (values, cause) in [
        (json!({"defaultPolicies": {"health-check": {"enabled": true}}}), "health-check.for needs an apiVersion"),
        (json!({"defaultPolicies": {"podRestart": {"enabled": true}}}), "podRestart"),
        (json!({"defaultPolicies": {"pod-restart": {"enable": true}}}), "enable"),
        (json!({"policyVolumes": {"shop": {"path": "a"}}}), "policyVolumes.shop needs exactly one volume source"),
        (json!({"defaultPolicies": {"pod-restart": {"enabled": true, "guard": true}}}), "pod-restart has no guard"),
        (
            json!({"defaultPolicies": {"pvc-retention": {"enabled": true, "guard": true, "config": {"audit": true}}}}),
            "the guard needs config.audit: false",
        ),
        (json!({"namespaces": ["Shop"]}), "Shop"),
        (json!({"namespace": "shop"}), "namespace"),
        (json!({"rbac": {"enabled": false}}), "enabled"),
        (json!({"image": {"tag": 1.1}}), "tag"),
        (json!({"packages": ["registry.example.org/shop:1"]}), "oci://"),
        (json!({"registry": {"verifyKeys": ["cosign.pub"]}}), "verifyKeys[0] must be the text of a public key"),
        (json!({"registry": {"verifyKeys": [""]}}), "verifyKeys[0] must be the text of a public key"),
        (json!({"registry": {"ca": "-----BEGIN PRIVATE KEY-----"}}), "registry.ca holds a private key"),
        (json!({"cacheVolume": {"claimName": "cache"}}), "cacheVolume"),
        (json!({"callMemory": "256 MB"}), "callMemory"),
        (json!({"fromCluster": {"enabled": true}}), "fromCluster.namespaces must list"),
        (json!({"fromCluster": {"enabled": true, "namespaces": ["operators"]}}), "the host's own account"),
        (json!({"fromCluster": {"limits": {"memroy": "1Gi"}}}), "memroy"),
        (
            json!({"fromCluster": {"enabled": true, "namespaces": ["a"]}, "extraArgs": ["--expose-status"]}),
            "every tenant",
        ),
        (json!({"serviceMonitor": {"enabled": true}, "service": {"enabled": false}}), "needs service.enabled"),
        (json!({"prometheusRule": {"enabled": true, "disabled": ["Down"]}}), "no alert named Down"),
    ] {
        let Output { code, stderr, .. } = template(&values);
        assert!(code == Some(1) && stderr.contains(cause), "{values}: {stderr}");
    }
}

#[test]
fn its_rights_for_webhooks_are_those_that_the_command_prints_and_name_each_object() {
    let directory = scratch_dir("webhooks");
    let spec = json!({
        "policies": {"doorman": {"module": "doorman.wasm"}},
        "conversion": [{"group": "example.com", "kind": "Herd", "converter": "doorman"}],
    });
    let manifest = directory.path().join("herds.yaml");
    fs::write(&manifest, CONTROLLER.object("herds", json!({"spec": spec})).to_string()).unwrap();
    let without = permissions(&documents(&template(&json!({})).success()));

    for secret in ["", "given"] {
        let values = json!({"webhooks": {"enabled": true, "conversion": ["herds.example.com"], "secret": secret}});
        let objects = documents(&template(&values).success());
        let mut arguments =
            vec!["rbac", manifest.to_str().unwrap(), "--service-account=operators:trimtab", "--webhooks"];
        arguments.extend((!secret.is_empty()).then_some("--webhook-secret=given"));
        let printed = documents(&trimtab(arguments).success());

        let added = &permissions(&objects) - &without;
        assert_eq!(added, permissions(&printed));
        assert!(added.iter().all(|right| right.contains('[') && !right.starts_with("create")), "{added:#?}");
        let kind = "ValidatingWebhookConfiguration";
        assert_eq!(name_of(only(&objects, kind)), name_of(only(&printed, kind)));
        let services = objects.iter().filter(|object| object["spec"]["ports"][0]["name"] == "webhooks");
        let services = Vec::from_iter(services.map(|it| (name_of(it), it["spec"]["publishNotReadyAddresses"] == true)));
        assert_eq!(services, [("trimtab-admission", false), ("trimtab-conversion", true)]);
    }
}
