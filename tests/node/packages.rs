//! From `trimtab push` to a Pod that runs the package, with all that the chart mounts for it.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use trimtab_testbed::prelude::*;
use trimtab_testbed::process::{Process, scratch_dir};
use trimtab_testbed::puppet;
use trimtab_testbed::registry::{HASH, PASSWORD, USER};

use crate::node::{REGISTRY, restarts};
use crate::release::{HOSTS, Release, commands_in};
use crate::shell;

/// It asks for a login, and its certificate is not among the image's roots.
const PRIVATE: &str = "10.1.0.1:5001";
/// Without the public services that cosign would otherwise ask.
const SIGN: &str = "cosign sign --yes --key cosign.key --use-signing-config=false --tlog-upload=false";

fn start_private_registry(release: &Release, files: &Path) -> Process {
    let pair = rcgen::generate_simple_self_signed(["10.1.0.1".to_owned()]).unwrap();
    let config = json!({
        "version": "0.1", "storage": {"inmemory": {}}, "auth": {"htpasswd": {"realm": "test", "path": "htpasswd"}},
        "http": {"addr": PRIVATE, "tls": {"certificate": "ca.crt", "key": "ca.key"}},
    });
    for (name, text) in [
        ("ca.crt", pair.cert.pem()),
        ("ca.key", pair.signing_key.serialize_pem()),
        ("htpasswd", format!("{USER}:{HASH}\n")),
        ("registry.json", config.to_string()),
    ] {
        fs::write(files.join(name), text).unwrap();
    }
    let mut command = shell::bash(&release.node.cluster.admin_kubeconfig(), "exec docker-registry serve registry.json");
    let process = Process::spawn(command.current_dir(files), files, "registry");
    eventually("the registry listens", || TcpStream::connect(PRIVATE).is_ok());
    process
}

/// A claim on a new directory. Unlike a `hostPath`, the kubelet gives it to the Pod's `fsGroup`.
fn create_claim(ns: &Namespace, name: &str) {
    let directory = format!("/var/lib/{}-{name}", ns.name);
    fs::create_dir(&directory).unwrap();
    let (modes, size) = (json!(["ReadWriteOnce"]), json!({"storage": "1Gi"}));
    let node = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]});
    let volume = json!({
        "accessModes": modes, "capacity": size, "local": {"path": directory},
        // Or another test's claim may take it first.
        "claimRef": {"namespace": ns.name, "name": name},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [node]}},
    });
    ns.create(Kind::new("v1", "PersistentVolume").object(&ns.name, json!({"spec": volume})));
    let claim = json!({"accessModes": modes, "resources": {"requests": size}, "volumeName": ns.name});
    ns.create(CLAIM.object(name, json!({"spec": claim})));
}

#[test]
fn a_signed_package_and_a_resource_run_and_a_new_pod_starts_while_the_registry_is_down() {
    let (release, directory) = (Release::new("packages"), scratch_dir("packages"));
    let (home, shop, files) = (&release.home, &release.shop, directory.path());
    let registry = start_private_registry(&release, files);
    create_claim(home, "cache");
    let run = |lines: &str| {
        let files = files.display();
        let setting = format!("DOCKER_CONFIG={files} SSL_CERT_DIR={files} COSIGN_PASSWORD=");
        release.node.run(&format!("cd {files}; export {setting}\n{lines}"))
    };

    let package = shop.host(puppet::controller("sizes", json!([puppet::copy_size()]), json!({})));
    let (dist, home_name, shop_name) = (package.directory().display(), &home.name, &shop.name);
    run(&format!(
        "oras login --username {USER} --password {PASSWORD} {PRIVATE}
        kubectl -n {home_name} create secret docker-registry login --from-file .dockerconfigjson=config.json
        trimtab rbac {dist} --name sizes --service-account {home_name}:trimtab | kubectl apply -f -
        cosign generate-key-pair
        pushed=$(trimtab push {dist} oci://{PRIVATE}/shop/sizes:1)
        {SIGN} ${{pushed#oci://}}"
    ));
    let text = |name: &str| fs::read_to_string(files.join(name)).unwrap();
    let values = json!({
        "replicaCount": 1,
        "packages": [format!("oci://{PRIVATE}/shop/sizes:1")],
        "registry": {"pullSecret": "login", "ca": text("ca.crt"), "verifyKeys": [text("cosign.pub")]},
        "cacheVolume": {"persistentVolumeClaim": {"claimName": "cache"}},
        "fromCluster": {"enabled": true, "namespaces": [shop.name], "registries": [format!("{REGISTRY}/shop")]},
    });
    let notes = release.upgrade("--wait", &values);

    // From a registry that the image's own roots cover. It runs only once it is signed.
    let module = run(&format!("trimtab push {dist}/puppet.wasm oci://{REGISTRY}/shop/puppet:1"));
    let mut resource = puppet::controller(
        "marks",
        json!([{"status": {"seen": true}}]),
        json!({
            "serviceAccount": "marks", "namespaces": [shop.name],
            "for": PROVIDER.with(json!({})), "writes": [PROVIDER.with(json!({"verbs": ["status"]}))],
        }),
    );
    resource["metadata"]["namespace"] = json!(shop.name);
    resource["spec"]["policies"]["puppet"]["module"] = module.trim().into();
    fs::write(files.join("marks.yaml"), resource.to_string()).unwrap();
    run(&format!(
        "kubectl -n {shop_name} create serviceaccount marks
        trimtab rbac marks.yaml --name marks --accounts-only | kubectl apply -f -
        kubectl apply -f marks.yaml"
    ));
    let list = commands_in(&notes).find(|command| command.contains("get controllers")).unwrap();
    let reason = || condition(&shop.get(CONTROLLER, "marks"), "Ready")["reason"].clone();
    eventually_eq("the unsigned module is refused", "PullFailed", reason);
    assert!(run(list).contains("PullFailed"));
    run(&format!(
        "{SIGN} {}
        kubectl -n {shop_name} wait controller/marks --for condition=Ready --timeout 3m",
        module.trim().trim_start_matches("oci://")
    ));

    let expect_both = |name: &str| {
        shop.create(puppet::widget(name, json!({"size": 3})));
        shop.create(PROVIDER.object(name, json!({})));
        shop.wait_for_field(WIDGET, name, "/status/size", 3);
        shop.wait_for_field(PROVIDER, name, "/status/seen", true);
    };
    expect_both("before");
    drop(registry);
    release.kubectl(&format!("delete pods --selector {HOSTS}"));
    assert_eq!(restarts(&release.wait_for_hosts(1)[0]), 0);
    expect_both("after");
}
