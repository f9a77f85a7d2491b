//! Modules that misbehave before their first call, and large ones.

use std::fs;

use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;
use trimtab_testbed::puppet;

use super::{assert_served, limited, modules};

const RELOADS: &str = "trimtab_reloads_total";

/// Copies the size, and shows which version of it runs.
fn controller(module: &str, version: u32, start: Option<&str>, time: &str) -> Value {
    let config = json!({"do": [puppet::copy_size(), {"status": {"version": version}}], "start": start});
    let mut policy = limited(config, json!({"time": time}));
    policy["module"] = module.into();
    puppet::controller("loaded", Value::Null, json!({"policies": {"puppet": policy}}))
}

#[test]
fn a_module_that_cannot_start_is_refused_and_the_last_good_one_serves_on() {
    let ns = Namespace::shared("bad-start");
    let launch = ns.host(controller("puppet.wasm", 1, None, "20s")).flags(["--reload-interval=100ms"]);
    let launch = launch.file("forbidden.wasm", modules::with_forbidden_import());
    let host = launch.file("endless.wasm", modules::with_start(modules::ENDLESS, 0)).start();
    ns.create(puppet::widget("a", json!({"size": 1})));

    let flawed = [
        ("puppet.wasm", Some("spin"), "201ms", "failed to start: timeout: ran for longer than its limit of 201ms"),
        ("endless.wasm", None, "202ms", "failed to start: timeout: ran for longer than its limit of 202ms"),
        ("puppet.wasm", Some("allocate"), "20s", "failed to start: memory"),
        ("puppet.wasm", Some("recurse"), "20s", "failed to start: stack-overflow"),
        ("forbidden.wasm", None, "20s", "imports `example:system/secrets@1.0.0`, which trimtab does not provide"),
    ];
    for (index, (module, start, time, cause)) in flawed.into_iter().enumerate() {
        host.launch.write_manifest("controllers.yaml", controller(module, 2, start, time));
        host.wait_for_log(&["cannot reload", "controllers.yaml:", cause]);
        host.wait_for_count(RELOADS, &[("result", "failure")], index as u64 + 1);
        assert_served(&ns, "a");
        assert_eq!(ns.get(WIDGET, "a")["status"]["version"], 1);
        assert_eq!((host.count("trimtab_load_problems", &[]), host.get("/readyz").status), (1, 200));

        let check = trimtab(["check".as_ref(), host.launch.directory()]);
        assert!(check.code == Some(1) && (check.stdout + &check.stderr).contains(cause), "{cause}");
    }
    host.launch.write_manifest("controllers.yaml", controller("puppet.wasm", 3, None, "20s"));
    ns.wait_for_field(WIDGET, "a", "/status/version", 3);
    assert_eq!(host.count("trimtab_load_problems", &[]), 0);
}

#[test]
fn a_large_module_with_a_start_function_is_compiled_once_and_no_load_holds_up_traffic() {
    let (ns, cache, large) =
        (Namespace::shared("large"), scratch_dir("cache"), modules::with_start(modules::EMPTY, 3_000));
    assert!(large.len() > 3_000_000);
    let launch = Launch::new(&ns).file("large.wasm", &large).file("copy.wasm", &large);
    let launch = launch.manifest("controllers.yaml", controller("large.wasm", 1, None, "20s"));
    let host = launch.flags(["--reload-interval=100ms", "--cache-dir", cache.path().to_str().unwrap()]).start();
    ns.create(puppet::widget("a", json!({"size": 1})));
    assert_served(&ns, "a");

    // Whatever is compiled from here on leaves a file.
    let compiled =
        || Vec::from_iter(fs::read_dir(cache.path().join("compiled")).unwrap().map(|file| file.unwrap().path()));
    assert_eq!(compiled().into_iter().map(|file| fs::remove_file(file).unwrap()).count(), 2, "it and status-loop");
    for (version, module) in [(2, "large.wasm"), (3, "copy.wasm")] {
        host.launch.write_manifest("controllers.yaml", controller(module, version, None, "20s"));
        eventually_eq("the new version runs", version, || {
            assert_served(&ns, "a");
            ns.get(WIDGET, "a")["status"]["version"].clone()
        });
    }
    assert_eq!(compiled().len(), 0);

    // This load outlasts the test, so all that follows happens during it.
    host.launch.write_file("endless.wasm", modules::with_start(modules::ENDLESS, 0));
    host.launch.write_manifest("controllers.yaml", controller("endless.wasm", 4, None, "10m"));
    eventually("it has been compiled", || {
        assert_served(&ns, "a");
        !compiled().is_empty()
    });
    (0..3).for_each(|_| assert_served(&ns, "a"));
    assert_eq!((host.get("/readyz").status, host.count(RELOADS, &[("result", "failure")])), (200, 0));
    assert!(host.stop().success());
}
