use serde_json::{Value, json};
use trimtab::manifest::yaml::{self, Document, FileLimits};

use crate::support::{Scratch, controller};

fn objects(spec: &str, flags: &str) -> Vec<Value> {
    let manifest = controller("a", &format!("policies: {{p: {{module: absent.wasm}}}}\nreconciler: p\n{spec}"));
    let text = Scratch::new().write("a.yaml", manifest).run(format!("rbac . {flags}").trim()).succeeds();
    yaml::read(text.as_bytes(), FileLimits::MANIFEST).unwrap().into_iter().map(Document::into_value).collect()
}

/// A line for each rule: the role, where it holds, the resource, and the verbs.
fn rules(spec: &str, flags: &str) -> Vec<String> {
    let words = |list: &Value| {
        Vec::from_iter(list.as_array().into_iter().flatten().map(|word| word.as_str().unwrap())).join(" ")
    };
    let mut lines = Vec::new();
    for role in objects(spec, flags) {
        let name = role["metadata"]["name"].as_str().unwrap();
        let place = role["metadata"]["namespace"].as_str().unwrap_or("cluster");
        for rule in role["rules"].as_array().into_iter().flatten() {
            let [group, resource, object, verbs] =
                ["apiGroups", "resources", "resourceNames", "verbs"].map(|key| words(&rule[key]));
            lines.push(
                format!("{name} {place} {group} {resource} {object}: {verbs}").replace("  ", " ").replace(" :", ":"),
            );
        }
    }
    lines
}

#[test]
fn each_verb_gives_what_its_request_needs_and_no_more() {
    let spec = "\
for: {apiVersion: example.com/v1, kind: Cactus, resource: cacti}
reads:
  - {apiVersion: v1, kind: Pod}
  - {apiVersion: v1, kind: Secret, cache: false}
  - {apiVersion: apps/v1, kind: Deployment}
writes:
  - {apiVersion: example.com/v1, kind: Cactus, verbs: [status, finalizers]}
  - {apiVersion: v1, kind: Pod, verbs: [evict]}
  - {apiVersion: v1, kind: Secret, verbs: [create]}
  - {apiVersion: apps/v1, kind: Deployment, verbs: [apply, delete, scale]}";
    let expected = [
        "trimtab cluster events: create get patch",
        "trimtab cluster pods: get list watch",
        "trimtab cluster pods/eviction: create",
        "trimtab cluster secrets: create get",
        "trimtab cluster apps deployments: create delete get list patch watch",
        "trimtab cluster apps deployments/scale: patch",
        "trimtab cluster example.com cacti: get list patch watch",
        "trimtab cluster example.com cacti/finalizers: update",
        "trimtab cluster example.com cacti/status: patch",
    ];
    assert_eq!(rules(spec, ""), expected);
}

#[test]
fn only_shards_need_rights_to_other_leases_than_the_leaders() {
    let leases = |more: &str, flags: &str| {
        let flags = format!("--leader-elect --leader-election-id ours {flags}");
        let mut rules = rules(&format!("for: {{apiVersion: v1, kind: Pod}}\n{more}"), &flags);
        rules.retain(|rule| rule.contains("leases"));
        rules.join("; ").replace("trimtab default coordination.k8s.io ", "")
    };
    assert_eq!(leases("", ""), "leases: create; leases ours: get update");
    assert_eq!([leases("shards: 4", ""), leases("", "--shards")], ["leases: create delete get list update"; 2]);
}

#[test]
fn namespaces_give_roles_and_only_cluster_scoped_kinds_a_cluster_role() {
    let spec = "\
namespaces: [a, b]
for: {apiVersion: example.com/v1, kind: Zone}
reads: [{apiVersion: v1, kind: Pod, namespaces: [a]}]
writes: [{apiVersion: v1, kind: Pod, verbs: [patch, own]}]";
    let expected = [
        "r cluster example.com zones: get list watch",
        "r cluster example.com zones/finalizers: update",
        "r a events: create get patch",
        "r a pods: delete get list patch watch",
        "r a pods/finalizers: update",
        "r default events: create get patch",
    ];
    assert_eq!(rules(spec, "--name r --cluster-scoped Zone"), expected);
}

#[test]
fn a_controllers_own_account_gets_its_rules_and_the_host_may_impersonate_it() {
    let spec = "namespaces: [team]\nserviceAccount: bot\nfor: {apiVersion: v1, kind: Pod}";
    let flags = "--service-account ops:host --leader-elect --leader-election-id lock";
    let expected = [
        "trimtab ops coordination.k8s.io leases: create",
        "trimtab ops coordination.k8s.io leases lock: get update",
        "trimtab team serviceaccounts bot: impersonate",
        "trimtab:team:bot team events: create get patch",
        "trimtab:team:bot team pods: get list watch",
    ];
    assert_eq!(rules(spec, flags), expected);
    let bound = objects(spec, flags).into_iter().filter(|object| object["kind"] == "RoleBinding");
    let bound = bound.map(|binding| json!([binding["roleRef"]["name"], binding["subjects"][0]["name"]]));
    assert_eq!(Value::from_iter(bound), json!([["trimtab", "host"], ["trimtab", "host"], ["trimtab:team:bot", "bot"]]));
}

#[test]
fn names_that_yaml_could_misread_come_out_as_text() {
    let spec = "namespaces: ['no', 'y', '0644', '089', '1e3', '0x1f', 'null']\nfor: {apiVersion: v1, kind: Pod}";
    assert_eq!(objects(spec, ""), objects(spec, "-o json"));
}

#[test]
fn a_wrong_manifest_prints_no_rbac() {
    let ran = Scratch::new().write("a.yaml", controller("a", "fro: {}")).run("rbac .");
    ran.fails_with(&["a.yaml:5:3", "did you mean `for`?"]);
    assert_eq!(ran.stdout, "");
}

#[test]
fn check_warns_of_each_grant_that_amounts_to_more_than_it_seems() {
    let warnings = |kind: &str, verbs: &str| {
        let spec = format!(
            "for: {{apiVersion: example.com/v1, kind: Provider}}
watches: [{{apiVersion: apps/v1, kind: Deployment, mapper: health-check}}]
reads: [{{{kind}}}]
reconciler: health-check
writes: [{{apiVersion: example.com/v1, kind: Provider, verbs: [status]}}, {{{kind}, verbs: [{verbs}]}}]"
        );
        let ran = Scratch::new().write("a.yaml", controller("a", &spec)).run("check .");
        assert_eq!(ran.code, Some(0), "{ran:?}");
        ran.stderr
    };
    let (job, config_map) = ("apiVersion: batch/v1, kind: Job", "apiVersion: v1, kind: ConfigMap");
    for (kind, verbs, power) in [
        (job, "create", "run a workload as any service account"),
        ("apiVersion: v1, kind: Secret", "apply", "obtain a token"),
        ("apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding", "patch", "RBAC permissions to anyone"),
        (config_map, "patch, own", "`own` amounts to `delete`"),
    ] {
        assert!(warnings(kind, verbs).contains(power), "{kind}");
    }
    assert_eq!([warnings(job, "status"), warnings(config_map, "apply, delete, own")], ["", ""]);
}

#[test]
fn an_empty_directory_can_be_allowed_and_a_missing_one_cannot() {
    let scratch = Scratch::new();
    scratch.run("check .").fails_with(&["no controller here"]);
    scratch.run("check . --allow-empty").succeeds();
    scratch.run("check absent --allow-empty").fails_with(&["absent: cannot be read"]);
}

const HOLDING: &str = "\
namespaces: [a]
for: {apiVersion: example.com/v1, kind: Provider}
watches: [{apiVersion: apps/v1, kind: Deployment, mapper: health-check}]
writes:
  - {apiVersion: example.com/v1, kind: Provider, verbs: [status, finalizers]}
  - {apiVersion: apps/v1, kind: Deployment, verbs: [create, delete]}";

#[test]
fn check_and_rbac_warn_where_a_deleted_namespace_would_strand_finalizers() {
    let warns = |spec: &str, command: &str| {
        let manifest = controller("a", &format!("{spec}\nreconciler: health-check"));
        let ran = Scratch::new().write("a.yaml", manifest).run(command);
        assert_eq!(ran.code, Some(0), "{ran:?}");
        let parts = ["warning: ", "on a Provider", "rbac --outlive-namespaces", "trimtab release DIR --finalizer NAME"];
        parts.iter().all(|part| ran.stderr.contains(part))
    };
    let everywhere = HOLDING.replace("namespaces: [a]\n", "");
    for command in ["check .", "rbac ."] {
        assert!(warns(HOLDING, command));
        assert!(warns(&everywhere.replace("kind: Provider}", "kind: Provider, namespaces: [a]}"), command));
        assert!(!warns(&everywhere, command));
        assert!(!warns(&HOLDING.replace(", finalizers", ""), command));
    }
    assert!(!warns(HOLDING, "rbac . --outlive-namespaces"));
    assert!(!warns(HOLDING, "rbac . --cluster-scoped Provider"));
}

#[test]
fn only_what_a_cleanup_can_use_outlives_the_namespace() {
    let expected = [
        "trimtab cluster apps deployments: delete get list watch",
        "trimtab cluster example.com providers: get list patch watch",
        "trimtab cluster example.com providers/finalizers: update",
        "trimtab cluster example.com providers/status: patch",
        "trimtab a events: create get patch",
        "trimtab a apps deployments: create",
    ];
    assert_eq!(rules(HOLDING, "--outlive-namespaces"), expected);
    let impersonation = |account| rules(&format!("{HOLDING}\nserviceAccount: {account}"), "--outlive-namespaces");
    assert_eq!(impersonation("a:bot")[0], "trimtab cluster serviceaccounts bot: impersonate");
    assert_eq!(impersonation("ops:bot")[0], "trimtab ops serviceaccounts bot: impersonate");

    let without = HOLDING.replace(", finalizers", "");
    assert_eq!(objects(&without, "--outlive-namespaces"), objects(&without, ""));
}

#[test]
fn a_resource_gets_the_rights_of_its_account_and_none_for_a_host() {
    let resource = |spec: &str| {
        let scratch = Scratch::new();
        let spec = format!("for: {{apiVersion: v1, kind: Pod}}\nreconciler: pod-restart\n{spec}");
        scratch.write("a.yaml", controller("web, namespace: shop", &spec)).run("rbac a.yaml --accounts-only -o json")
    };
    let objects = resource("serviceAccount: bot").json()["items"].take();
    assert_eq!(objects.as_array().unwrap().len(), 2, "{objects}");
    assert_eq!(objects[1]["subjects"], json!([{"kind": "ServiceAccount", "namespace": "shop", "name": "bot"}]));
    resource("").fails_with(&["controller web has no `serviceAccount`"]);
}
