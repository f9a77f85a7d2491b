//! The example policies, from their own manifests, CRDs and samples, with only the rights that `trimtab rbac` prints.

mod cronjob;
mod podset;
mod webapp;

use std::fs;
use std::sync::LazyLock;

use trimtab_testbed::api::documents;
use trimtab_testbed::namespace::unique;
use trimtab_testbed::paths::repository;
use trimtab_testbed::prelude::*;

/// The shared control plane has a WebApp of its own, and this one must have the example's schema. It runs no
/// controller, so a test plays whichever it needs.
fn cluster() -> &'static Cluster {
    static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
        let cluster = Cluster::start(Options { controllers: false, definitions: false, ..Options::default() });
        let definitions = ["webapp", "podset", "cronjob"].map(|name| read(name, &format!("crd/{name}s.yaml")));
        cluster.install(definitions.iter().flat_map(|yaml| documents(yaml)));
        cluster
    });
    &CLUSTER
}

fn read(example: &str, file: &str) -> String {
    fs::read_to_string(repository(&format!("policies/examples/{example}/{file}"))).unwrap()
}

fn prepare(example: &str) -> (Namespace, Launch) {
    let ns = cluster().namespace(&unique(example));
    let launch = ns.host(read(example, &format!("{example}.yaml")));
    (ns, launch)
}

fn sample(example: &str) -> Value {
    documents(&read(example, &format!("crd/samples/{example}.yaml"))).remove(0)
}

#[track_caller]
fn assert_never_forbidden(host: &Host) {
    let forbidden = Vec::from_iter(host.requests(Match::any()).into_iter().filter(|one| one.code == Some(403)));
    assert!(forbidden.is_empty(), "{forbidden:#?}");
}

/// Lets the namespace hold none of a resource, such as `pods`, until the quota is deleted.
fn forbid(ns: &Namespace, resource: &str) {
    ns.create(QUOTA.object(resource, json!({"spec": {"hard": {resource: "0"}}})));
    ns.merge_status(QUOTA, resource, json!({"hard": {resource: "0"}, "used": {resource: "0"}}));
}

const QUOTA: Kind = Kind::new("v1", "ResourceQuota");
