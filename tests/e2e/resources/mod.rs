//! `Controller` resources, under `run --from-cluster`.

mod authors;
mod churn;
mod modules;
mod shards;
mod status;
mod tenants;

use std::fs;

use trimtab_testbed::api::documents;
use trimtab_testbed::namespace::Account;
use trimtab_testbed::paths::repository;
use trimtab_testbed::prelude::*;
use trimtab_testbed::wait::eventually_ok;

const DEFINITION: &str = "deploy/chart/crds/controllers.yaml";
/// Takes the directory out of the host's command line.
const WITHOUT_DIRECTORY: [&str; 4] = ["sh", "-c", r#"host=$1; shift 3; exec "$host" run "$@""#, "sh"];

fn definition() -> Value {
    documents(&fs::read_to_string(repository(DEFINITION)).unwrap()).remove(0)
}

fn rule(group: &str, resources: &[&str], verbs: &[&str]) -> Value {
    json!({"apiGroups": [group], "resources": resources, "verbs": verbs})
}

/// A namespace whose account `bot` may read and write the test kinds there, and send Events.
fn tenant(ns: Namespace) -> (Namespace, Account) {
    let bot = ns.account("bot");
    ns.grant_rule(&bot, rule("example.com", &["*"], &["*"]));
    ns.grant_rule(&bot, rule("apps", &["deployments"], &["get", "list", "watch"]));
    ns.grant_rule(&bot, rule("", &["events"], &["create", "get", "patch"]));
    (ns, bot)
}

/// A host in `home` for the resources of these namespaces, with the rights that the manual lists and no others.
fn host_for(home: &Namespace, name: &str, tenants: &[&Namespace]) -> Launch {
    home.install([definition()]);
    let account = home.account(name);
    for ns in tenants {
        ns.grant_rule(&account, rule("trimtab.dev", &["controllers"], &["get", "list", "watch"]));
        ns.grant_rule(&account, rule("trimtab.dev", &["controllers/status"], &["patch"]));
        ns.grant_rule(&account, rule("", &["serviceaccounts"], &["impersonate"]));
    }
    let names = Vec::from_iter(tenants.iter().map(|ns| ns.name.as_str())).join(",");
    let flags = ["--from-cluster", "--resource-namespaces", &names];
    Launch::new(home).as_account(&account).under(WITHOUT_DIRECTORY).flags(flags)
}

/// The default policy `health-check` on the namespace's Providers. `changes` is a merge patch of its spec.
fn health(ns: &Namespace, name: &str, changes: &Value) -> Value {
    let mut spec = json!({
        "serviceAccount": "bot",
        "namespaces": [ns.name],
        "for": PROVIDER.with(json!({})),
        "watches": [DEPLOYMENT.with(json!({"mapper": "health-check"}))],
        "reconciler": "health-check",
        "writes": [PROVIDER.with(json!({"verbs": ["status"]}))],
    });
    json_patch::merge(&mut spec, changes);
    CONTROLLER.object(name, json!({"spec": spec}))
}

/// Waits until `Ready` speaks of the newest generation with this reason and these words. Returns the status.
#[track_caller]
fn wait_for(ns: &Namespace, name: &str, reason: &str, parts: &[&str]) -> Value {
    eventually_ok(&format!("{name} is {reason} with {parts:?}"), || {
        let object = ns.get(CONTROLLER, name);
        let ready = condition(&object, "Ready");
        if ready["observedGeneration"] != object["metadata"]["generation"] {
            return Err(object["status"].to_string());
        }
        assert_eq!(ready["status"] == "True", object["status"]["conditions"][0]["reason"] == "Running", "{ready}");
        let has_parts = parts.iter().all(|part| ready["message"].as_str().unwrap().contains(part));
        if ready["reason"] == reason && has_parts { Ok(object["status"].clone()) } else { Err(ready.to_string()) }
    })
}

/// Makes a Provider, and waits until that controller has written its status.
#[track_caller]
fn assert_serves(ns: &Namespace, controller: &str, provider: &str) {
    // The server tracks no manager for an object that was created with no field at all.
    ns.create(PROVIDER.object(provider, json!({"metadata": {"labels": {"tier": "test"}}})));
    let manager = format!("trimtab/{}/{controller}", ns.name);
    eventually(&format!("{manager} writes to {provider}"), || {
        items(&ns.get(PROVIDER, provider)["metadata"]["managedFields"]).iter().any(|it| it["manager"] == *manager)
    });
}

fn status_writes(host: &Host) -> usize {
    host.requests(Match::writes().uri_contains("/controllers/")).len()
}
