//! The chart's guard: what it holds is released wherever it stops working, and nowhere else.

use std::thread;

use trimtab_testbed::host::Output;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;
use trimtab_testbed::stories::claims::{Retention, Set};

use super::install::restricted;
use super::node::{self, Container};
use super::{helm, plain_helm};

const FINALIZER: &str = "trimtab.dev/pvc-retention";
const HOSTS: &str = "app.kubernetes.io/name=trimtab";
const JOB: Kind = Kind::new("batch/v1", "Job");
const RBAC: &str = "rbac.authorization.k8s.io/v1";

fn values(guard: bool, namespaces: &[&Namespace]) -> Value {
    let policy = json!({"enabled": true, "guard": guard, "for": STATEFUL_WIDGET.with(json!({}))});
    let namespaces = Vec::from_iter(namespaces.iter().map(|ns| &ns.name));
    json!({"replicaCount": 1, "namespaces": namespaces, "defaultPolicies": {"pvc-retention": policy}})
}

fn upgrade(home: &Namespace, values: &Value, timeout: &str) -> Output {
    let arguments = ["upgrade", "--install", "--namespace", &home.name, "--timeout", timeout, "trimtab"];
    helm(&home.cluster.admin_kubeconfig(), &arguments, values)
}

/// Gives the Pod's name too.
fn start_host(home: &Namespace) -> (String, Container) {
    let pod = home.kubelet().wait_for_pods(HOSTS, 1).remove(0);
    let container = Container::start(home, &home.get(POD, &pod), scratch_dir("volume").path());
    container.wait_for_probes();
    home.kubelet().run(&pod, true);
    (pod, container)
}

/// Whether the set `db` and its surplus Pod have the finalizer.
fn held(ns: &Namespace) -> [bool; 2] {
    [ns.get(STATEFUL_WIDGET, "db"), ns.get(POD, "db-1")].map(|object| {
        assert!(object.is_object(), "it is gone");
        items(&object["metadata"]["finalizers"]).contains(&FINALIZER.into())
    })
}

fn hold(ns: &Namespace) {
    let set = Set::create(ns, STATEFUL_WIDGET, "db", Retention::DELETE);
    set.scale(2);
    set.scale(1);
    set.wait_for_claims(0..1, Some("set"));
    set.wait_for_claims(1..2, Some("pod"));
    assert_eq!(held(ns), [true; 2]);
}

/// Waits for the Pod of a hook's Job. Gives it, and the selector of the Pods that keep it from being scheduled.
fn wait_for_hook(home: &Namespace, job: &str) -> (Value, String) {
    let pod = eventually_some("the hook's Job has a Pod", || {
        let uid = home.get(JOB, job)["metadata"]["uid"].as_str()?.to_owned();
        home.select(POD, &format!("batch.kubernetes.io/controller-uid={uid}")).pop()
    });
    let terms = &pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let selector = &terms[0]["labelSelector"];
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let labels = selector["matchLabels"].as_object().unwrap();
    let mut parts = Vec::from_iter(labels.iter().map(|(key, value)| format!("{key}={}", text(value))));
    for expression in items(&selector["matchExpressions"]) {
        parts.push(match text(&expression["operator"]).as_str() {
            "Exists" => text(&expression["key"]),
            "NotIn" => format!("{} notin ({})", text(&expression["key"]), text(&expression["values"][0])),
            other => panic!("the operator {other}"),
        });
    }
    (pod, parts.join(","))
}

/// Checks that the old host alone keeps the hook waiting. Then makes the new one ready, so that the old one goes.
fn replace_host(home: &Namespace, old: &str, blockers: &str) {
    let new = home.kubelet().wait_for_pods(HOSTS, 2).into_iter().find(|pod| pod != old).unwrap();
    assert_eq!(home.kubelet().wait_for_pods(blockers, 1), [old]);
    home.kubelet().run(&new, true);
    home.kubelet().wait_for_pods(blockers, 0);
}

#[test]
fn uninstalling_releases_what_this_release_holds_and_leaves_nothing() {
    let [home, shop, other_home, blog] = ["guard", "guard-shop", "guard-other", "guard-blog"].map(Namespace::shared);
    let home = restricted(home);
    let notes = upgrade(&home, &values(true, &[&shop]), "1m").success();
    assert!(notes.contains("WARNING") && notes.contains("rbac.outliveNamespaces=true"), "{notes}");
    let mut lasting = values(true, &[&blog]);
    lasting["rbac"] = json!({"outliveNamespaces": true});
    assert!(!upgrade(&other_home, &lasting, "1m").success().contains("WARNING"));
    let (host, other_host) = (start_host(&home), start_host(&other_home));
    hold(&shop);
    hold(&blog);
    // Or it would put back whatever was taken from it.
    drop(other_host);

    thread::scope(|scope| {
        let arguments = ["uninstall", "--namespace", &home.name, "--timeout", "2m", "trimtab"];
        let kubeconfig = home.cluster.admin_kubeconfig();
        let uninstall = scope.spawn(move || plain_helm(&kubeconfig, &arguments));
        let (pod, blockers) = wait_for_hook(&home, "trimtab-uninstall");
        home.kubelet().wait_for_pods(&blockers, 0);
        drop(host);
        node::complete(&home, &pod);
        uninstall.join().unwrap().success();
    });

    assert_eq!((held(&shop), held(&blog)), ([false; 2], [true; 2]));
    for kind in [JOB, POD, CONFIG_MAP, SERVICE_ACCOUNT] {
        eventually(&format!("no {} is left", kind.kind), || home.select(kind, "app.kubernetes.io/instance").is_empty());
    }
    for kind in ["ClusterRole", "ClusterRoleBinding"] {
        assert!(!home.exists(Kind::new(RBAC, kind), &format!("trimtab:{}:uninstall", home.name)));
    }
}

#[test]
fn an_upgrade_releases_where_it_takes_the_guard_away() {
    let [home, shop, blog] = ["unguard", "unguard-shop", "unguard-blog"].map(Namespace::shared);
    upgrade(&home, &values(true, &[&shop, &blog]), "1m").success();
    let (first, host) = start_host(&home);
    hold(&shop);
    hold(&blog);
    drop(host);

    let mut other_kind = values(true, &[&shop, &blog]);
    other_kind["defaultPolicies"]["pvc-retention"]["for"] = STATEFUL_SET.with(json!({}));
    assert!(upgrade(&home, &other_kind, "1m").stderr.contains("turn the guard off in one upgrade"));

    // A namespace that is stuck. Newer versions of Kubernetes wait for its Pods before they delete its Role.
    blog.delete(NAMESPACE, &blog.name);
    eventually("its Pods are deleted", || blog.get(POD, "db-1")["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(held(&blog), [true; 2]);
    thread::scope(|scope| {
        let helm = scope.spawn(|| upgrade(&home, &values(true, &[&shop]), "2m"));
        let (pod, blockers) = wait_for_hook(&home, "trimtab-unguard");
        replace_host(&home, &first, &blockers);
        node::complete(&home, &pod);
        helm.join().unwrap().success();
    });
    assert_eq!(held(&shop), [true; 2]);

    // The first try ends before the Job has run, and the second must not forget what was held.
    let second = home.kubelet().wait_for_pods(HOSTS, 1).remove(0);
    let off = values(false, &[&shop]);
    assert_eq!(upgrade(&home, &off, "1s").code, Some(1));
    let abandoned = home.wait_for(JOB, "trimtab-unguard")["metadata"]["uid"].clone();
    thread::scope(|scope| {
        let helm = scope.spawn(|| upgrade(&home, &off, "2m"));
        eventually("the Job is made anew", || home.get(JOB, "trimtab-unguard")["metadata"]["uid"] != abandoned);
        let (pod, blockers) = wait_for_hook(&home, "trimtab-unguard");
        replace_host(&home, &second, &blockers);
        node::complete(&home, &pod);
        helm.join().unwrap().success();
    });
    assert_eq!(held(&shop), [false; 2]);

    // With no Pod to play, a further hook would make this fail.
    upgrade(&home, &off, "1s").success();
    blog.wait_until_gone(NAMESPACE, &blog.name);
}
