//! WebApps for `pod-restart`, Providers for `health-check`, and Widgets that each have one child of a random name.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use trimtab_testbed::api::{MERGE_PATCH, Refused};
use trimtab_testbed::namespace::unique;
use trimtab_testbed::prelude::*;
use trimtab_testbed::puppet;
use trimtab_testbed::stories::restarts::RESTARTS;

const OF_EACH_KIND: usize = 8;

/// It never removes a surplus child, so that one stays to be found.
pub fn parent_controller(version: u32) -> Value {
    let child = json!({"metadata": {"generateName": "child-", "labels": {"app": "$key/name"}}});
    let steps = json!([
        {"find": CONFIG_MAP.with(json!({"as": "children", "labels": "app=${key/name}"}))},
        {"if": {"value": "$children", "else": [{"createChild": CONFIG_MAP.with(child)}]}},
        {"status": {"size": "$object/spec/size", "version": version, "updated": "$now"}},
    ]);
    let writes = [WIDGET.with(json!({"verbs": ["status"]})), CONFIG_MAP.with(json!({"verbs": ["create"]}))];
    puppet::controller("parent", steps, json!({"watches": [CONFIG_MAP.with(json!({}))], "writes": writes}))
}

pub struct Workloads<'a> {
    ns: &'a Namespace,
    owners: Vec<(Kind<'static>, String)>,
}

impl<'a> Workloads<'a> {
    pub fn new(ns: &'a Namespace) -> Self {
        let kinds = [WEB_APP, PROVIDER, WIDGET].repeat(OF_EACH_KIND);
        Self { ns, owners: kinds.into_iter().map(|kind| (kind, create(ns, kind))).collect() }
    }

    /// Returns whether it found something to change.
    pub fn change(&mut self, random: &mut StdRng) -> bool {
        let (ns, index) = (self.ns, random.random_range(0..self.owners.len()));
        let (kind, name) = &mut self.owners[index];
        let below = if *kind == WIDGET { children(ns, name) } else { ns.select(POD, &format!("app={name}")) };
        match (random.random_range(0..40), below.choose(random)) {
            (0, _) => {
                ns.delete(*kind, name);
                *name = create(ns, *kind);
            }
            (1..10, Some(one)) => send(ns, "DELETE", &ns.path(Kind::of(one), name_of(one)), Value::Null),
            _ if *kind == WIDGET => drop(ns.merge(WIDGET, name, json!({"spec": {"size": random.random::<u16>()}}))),
            (10..14, _) => drop(ns.merge(DEPLOYMENT, name, json!({"spec": {"replicas": random.random_range(1..3)}}))),
            (_, Some(pod)) => {
                let ready = random.random_bool(0.7);
                let container = json!({
                    "name": "main", "image": "example.com/app:1", "imageID": "", "ready": ready,
                    "restartCount": restarts(pod) + u64::from(random.random_bool(0.5)), "state": {"running": {}},
                });
                let conditions = json!([{"type": "Ready", "status": if ready { "True" } else { "False" }}]);
                let status = json!({"phase": "Running", "conditions": conditions, "containerStatuses": [container]});
                send(ns, "PATCH", &ns.path(POD, &format!("{}/status", name_of(pod))), json!({"status": status}));
            }
            (_, None) => return false,
        }
        true
    }

    /// Returns how many owners it checked.
    pub fn check(&self, version: u32) -> Result<usize, String> {
        let ns = self.ns;
        for (kind, name) in &self.owners {
            let owner = ns.get(*kind, name);
            let (seen, wanted) = if *kind == WEB_APP {
                let total: u64 = ns.select(POD, &format!("app={name}")).iter().map(restarts).sum();
                (json!(owner.pointer(RESTARTS)), json!((total > 0).then(|| total.to_string())))
            } else if *kind == PROVIDER {
                let gist = |condition: Value| json!([condition["status"], condition["reason"], condition["message"]]);
                (gist(condition(&owner, "Ready")), gist(condition(&ns.get(DEPLOYMENT, name), "Available")))
            } else {
                let parents =
                    children(ns, name).into_iter().map(|child| child["metadata"]["ownerReferences"][0]["uid"].clone());
                let seen = json!([owner["status"]["size"], owner["status"]["version"], Value::from_iter(parents)]);
                (seen, json!([owner["spec"]["size"], version, [owner["metadata"]["uid"]]]))
            };
            if seen != wanted {
                return Err(format!("{} {name} has {seen}, and should have {wanted}", kind.kind));
            }
        }
        Ok(self.owners.len())
    }
}

fn create(ns: &Namespace, kind: Kind) -> String {
    let name = unique(&kind.kind.to_lowercase());
    let owner = ns.create(kind.object(&name, json!({"spec": {"size": 0}})));
    if kind != WIDGET {
        ns.create(owned_by(&owner, deployment(&name, 1)));
    }
    name
}

fn children(ns: &Namespace, widget: &str) -> Vec<Value> {
    let children = ns.select(CONFIG_MAP, &format!("app={widget}"));
    assert!(children.len() <= 1, "the child of {widget} is doubled: {:#}", json!(children));
    children
}

fn restarts(pod: &Value) -> u64 {
    pod["status"]["containerStatuses"][0]["restartCount"].as_u64().unwrap_or(0)
}

/// The cluster's own controllers may have removed the object meanwhile.
fn send(ns: &Namespace, method: &str, path: &str, body: Value) {
    let result = ns.try_send(method, path, MERGE_PATCH, &body);
    assert!(matches!(result, Ok(_) | Err(Refused { code: 404, .. })), "{method} {path}: {result:?}");
}
