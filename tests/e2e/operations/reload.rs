use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use sha2::{Digest, Sha256};
use trimtab_testbed::process::scratch_dir;
use trimtab_testbed::{paths, puppet};

use super::*;

const PROBLEMS: &str = "trimtab_load_problems";
const SWITCHES: &str = "trimtab_controller_reloads_total";

fn puppet_module() -> Vec<u8> {
    fs::read(paths::built_policies().join("puppet.wasm")).unwrap()
}

/// The same code under another digest: it gains an empty custom section.
fn rebuilt_module() -> Vec<u8> {
    [&puppet_module()[..], b"\x00\x02\x01x"].concat()
}

fn digest(module: &[u8]) -> String {
    format!("{:x}", Sha256::digest(module))
}

/// Updates a directory the way the kubelet updates a ConfigMap volume.
fn swap(volume: &Path, generation: u32, files: &[(&str, &[u8])]) {
    let (data, content) = (volume.join("..data"), format!("..{generation}"));
    let earlier = fs::read_link(&data);
    fs::create_dir(volume.join(&content)).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(volume.join(&content).join(name), bytes).unwrap());
    symlink(&content, volume.join("..data_tmp")).unwrap();
    fs::rename(volume.join("..data_tmp"), data).unwrap();
    match earlier {
        Ok(earlier) => fs::remove_dir_all(volume.join(earlier)).unwrap(),
        Err(_) => files.iter().for_each(|(name, _)| symlink(format!("..data/{name}"), volume.join(name)).unwrap()),
    }
}

#[test]
fn a_config_map_swap_is_seen_and_a_broken_version_is_passed_over() {
    let ns = Namespace::shared("swap");
    let launch = Launch::new(&ns).flags(QUICK_RELOAD);
    let here = || json!({"namespaces": [ns.name]});
    let bystander = puppet::controller("bystander", json!([]), here()).to_string();
    let publish = |generation, manifest: String| {
        let files =
            [("a.yaml", manifest.as_bytes()), ("b.yaml", bystander.as_bytes()), ("puppet.wasm", &puppet_module())];
        swap(launch.directory(), generation, &files);
    };
    publish(1, versioned("sizer", 1, here()).to_string());
    let host = launch.start();
    resize(&ns, "a", 1, 1);

    publish(2, versioned("sizer", 2, here()).to_string().replace("\"writes\"", "\"wirtes\""));
    host.wait_for_log(&["cannot reload", "a.yaml:1:", "did you mean `writes`?"]);
    host.wait_for_count("trimtab_reloads_total", &[("result", "failure")], 1);
    assert_eq!((host.count(PROBLEMS, &[]), host.get("/readyz").status), (1, 200));
    resize(&ns, "a", 2, 1);
    host.settles();
    let disturbances = || host.count("controller_runtime_reconcile_total", &[("controller", "bystander")]);
    let before = disturbances();

    publish(3, versioned("sizer", 3, here()).to_string());
    ns.wait_for_field(WIDGET, "a", "/status/version", 3);
    host.settles();
    assert_eq!((host.count(PROBLEMS, &[]), host.count(SWITCHES, &[]), disturbances()), (0, 1, before));
    assert_eq!((host.requests(Match::lists()).len(), host.requests(Match::watches()).len()), (1, 1));
}

#[test]
fn a_module_is_replaced_only_by_a_whole_one_that_matches_its_pin() {
    let ns = Namespace::shared("pin");
    let pinned = |version, module: &[u8]| {
        let mut controller = versioned("sizer", version, json!({}));
        controller["spec"]["policies"]["puppet"]["sha256"] = digest(module).into();
        controller
    };
    let (first, second) = (puppet_module(), rebuilt_module());
    let host = ns.host(pinned(1, &first)).flags(QUICK_RELOAD).start();
    let runs = |module: &[u8]| host.count("trimtab_policy_info", &[("policy", "puppet"), ("sha256", &digest(module))]);

    host.launch.write_file("puppet.wasm", &second);
    host.wait_for_log(&["cannot reload", "is not the pinned module", &digest(&second)]);
    resize(&ns, "a", 1, 1);
    host.launch.write_manifest("controllers.yaml", pinned(2, &second));
    resize(&ns, "a", 2, 2);
    eventually_eq("the metrics name the new module", (0, 1), || (runs(&first), runs(&second)));

    host.launch.write_file("puppet.wasm", &first[..first.len() / 2]);
    host.launch.write_manifest("controllers.yaml", versioned("sizer", 3, json!({})));
    host.wait_for_log(&["cannot reload", "puppet.wasm", "cut short"]);
    resize(&ns, "a", 3, 2);
    assert_eq!(host.get("/readyz").status, 200);
    host.launch.write_file("puppet.wasm", &second);
    resize(&ns, "a", 3, 3);

    host.launch.write_file("puppet.wasm", &first);
    eventually_eq("a module alone is reloaded", (1, 0), || (runs(&first), runs(&second)));
}

#[test]
fn controllers_come_and_go_in_any_of_the_directories() {
    let ns = Namespace::shared("come-and-go");
    let (proxy, second) = (ns.proxy(), scratch_dir("second"));
    let launch = Launch::new(&ns).flags([second.path().display()]).flags(QUICK_RELOAD).flags(["--allow-empty"]);
    let host = launch.flags(["--log-format", "json"]).via(&proxy).as_admin().start();
    let manifest = second.path().join("sizer.json");

    fs::write(second.path().join("puppet.wasm"), puppet_module()).unwrap();
    fs::write(&manifest, versioned("sizer", 1, json!({"namespaces": [ns.name]})).to_string()).unwrap();
    resize(&ns, "a", 1, 1);

    fs::remove_file(&manifest).unwrap();
    host.wait_for_log(&["removed", "sizer"]);
    ns.merge(WIDGET, "a", json!({"spec": {"size": 2}}));
    eventually_eq("its watch is closed", 0, || proxy.open_watches(Match::any()));
    assert_eq!(ns.get(WIDGET, "a")["status"]["size"], 1);
    assert_eq!((host.count(PROBLEMS, &[]), host.get("/readyz").status), (0, 200));

    host.launch.write_manifest("sizer.yaml", versioned("sizer", 2, json!({})));
    ns.wait_for_field(WIDGET, "a", "/status", json!({"size": 2, "version": 2}));

    assert_eq!(host.stop().code(), Some(0));
    let lines = Vec::from_iter(host.log().lines().map(|line| serde_json::from_str::<Value>(line).expect(line)));
    assert!(lines.iter().any(|line| line["message"] == "removed" && line["controller"] == "sizer"));
}

#[test]
fn a_version_that_needs_more_waits_for_it_while_the_old_one_runs() {
    let ns = Namespace::shared("needs-more");
    let needing = |version, fields: &[&str], spec| {
        let mut controller = versioned("sizer", version, spec);
        controller["spec"]["for"] = WIDGET.with(json!({}));
        let config = &mut controller["spec"]["policies"]["puppet"]["config"];
        config["needs"] = json!([WIDGET.with(json!({"fields": fields}))]);
        config["do"][0]["status"]["colour"] = "$object/spec/colour".into();
        controller
    };
    ns.create(puppet::widget("painted", json!({"colour": "red"})));
    let host = ns.host(needing(1, &["spec.size"], json!({}))).flags(QUICK_RELOAD).start();
    ns.wait_for_field(WIDGET, "painted", "/status", json!({"version": 1}));

    let reads = json!({"reads": [CONFIG_MAP.with(json!({}))]});
    host.launch.write_manifest("controllers.yaml", needing(2, &["spec.size", "spec.colour"], reads));
    host.wait_for_log(&["waiting", "configmaps", "403"]);
    host.wait_for_count("trimtab_controller_outdated", &[("controller", "sizer")], 1);
    resize(&ns, "a", 1, 1);
    assert_eq!(host.get("/readyz").status, 200);

    ns.grant(&host.account, &host.launch.rbac(&host.account));
    ns.wait_for_field(WIDGET, "painted", "/status", json!({"version": 2, "colour": "red"}));
    eventually_eq("it is up to date", 0, || host.count("trimtab_controller_outdated", &[]));
}

/// A reload enqueues every object, so only a deletion can show that an event was lost.
#[test]
fn no_deletion_is_lost_in_a_reload() {
    let ns = Namespace::shared("no-loss");
    let mourner = |version: usize| {
        let steps = json!([
            {"get": CONFIG_MAP.with(json!({"as": "it", "name": "$key/name"}))},
            {"if": {"value": "$it", "else": [{"apply": WIDGET.object("$key/name", json!({}))}]}},
        ]);
        let mut spec = json!({
            "for": null, "watches": [CONFIG_MAP.with(json!({"labels": "mortal", "predicates": ["puppet"]}))],
            "reads": [WIDGET.with(json!({"track": false}))], "writes": [WIDGET.with(json!({"verbs": ["apply"]}))],
        });
        // Slow, so that events are waiting at the switch, and with no key for an object that still exists.
        let filter =
            json!([{"repeat": {"times": 3_000 + version}}, {"if": {"value": "$after", "then": [{"drop": "alive"}]}}]);
        spec["policies"] = json!({"puppet": puppet::policy(json!({"do": steps, "filter": filter}))});
        puppet::controller("mourner", json!([]), spec)
    };
    let names: Vec<_> = (10..70).map(|number| format!("m{number}")).collect();
    for name in &names {
        ns.create(CONFIG_MAP.object(name, json!({"metadata": {"labels": {"mortal": "yes"}}})));
    }
    let host = ns.host(mourner(0)).flags(["--reload-interval", "5ms"]).start();

    for (version, batch) in (1..).zip(names.chunks(4)) {
        host.launch.write_manifest("controllers.yaml", mourner(version));
        batch.iter().for_each(|name| ns.delete(CONFIG_MAP, name));
        host.wait_for_count(SWITCHES, &[], version as u64);
    }
    eventually_eq("every deletion was reconciled", names.clone(), || ns.names(WIDGET));
    assert_eq!(host.requests(Match::lists()).len(), 2);
}
