//! How the host starts, waits and stops.

use std::fs;

use trimtab_testbed::host::{command, listening_address};
use trimtab_testbed::http;
use trimtab_testbed::paths;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::{Process, free_port, scratch_dir};
use trimtab_testbed::puppet::{controller, copy_size, widget};
use trimtab_testbed::stories::shipped_manifest;

fn copier() -> Value {
    controller("copier", json!([copy_size()]), json!({}))
}

#[test]
fn an_api_server_that_is_down_is_named_and_waited_for() {
    let ns = Namespace::shared("no-cluster");
    let port = free_port();
    ns.create(widget("a", json!({"size": 1})));

    let host = ns.host(copier()).server(&format!("http://127.0.0.1:{port}")).spawn();
    let address = format!("127.0.0.1:{port}");
    host.wait_until_unready(&["copier", &address, "refused"]);
    host.wait_for_log(&["WARN", &address, "refused"]);
    assert_eq!(host.get("/healthz").status, 200);

    let _server = Proxy::start_on(&ns.cluster, port);
    host.wait_until_ready();
    ns.wait_for_field(WIDGET, "a", "/status/size", 1);
}

#[test]
fn with_no_kubeconfig_it_says_so_and_starts_once_there_is_one() {
    let ns = Namespace::shared("no-kubeconfig");
    let (launch, account, files) = (ns.host(copier()), ns.account("host"), scratch_dir("late"));
    ns.grant(&account, &launch.rbac(&account));
    ns.create(widget("a", json!({"size": 1})));
    let kubeconfig = files.path().join("kubeconfig");

    let mut run = command();
    run.arg("run").arg(launch.directory()).args(["--listen", "127.0.0.1:0"]).env("KUBECONFIG", &kubeconfig);
    let host = Process::spawn(&mut run, files.path(), "trimtab");
    let address = eventually_some("the host listens", || listening_address(&host.stderr()));
    let get = |path| http::request(address, "GET", path, "").unwrap();
    eventually("the log names the cause", || host.stderr().contains("no cluster"));
    eventually("/readyz names the cause", || get("/readyz").body.contains("no cluster"));
    assert_eq!([get("/readyz").status, get("/healthz").status], [503, 200]);

    let staging = files.path().join("staging");
    fs::write(&staging, ns.cluster.kubeconfig(&ns.cluster.url(), &account.token, &ns.name)).unwrap();
    fs::rename(staging, kubeconfig).unwrap();
    ns.wait_for_field(WIDGET, "a", "/status/size", 1);
    eventually_eq("the host is ready", 200, || get("/readyz").status);
}

#[test]
fn a_missing_crd_is_named_holds_back_only_its_controller_and_is_picked_up() {
    const LATECOMER: Kind = Kind::new("late.example.com/v1", "Latecomer");
    let ns = Namespace::shared("no-crd");
    let spec = json!({"for": LATECOMER.with(json!({})), "writes": [LATECOMER.with(json!({"verbs": ["status"]}))]});

    let host = ns.host(copier()).manifest("late.yaml", controller("late", json!([copy_size()]), spec)).spawn();
    host.wait_until_unready(&["controller late", "Latecomer", "CRD"]);
    host.wait_for_log(&["WARN", "Latecomer", "CRD"]);
    ns.create(widget("a", json!({"size": 1})));
    ns.wait_for_field(WIDGET, "a", "/status/size", 1);
    assert!(!host.wait_until_unready(&["controller late"]).contains("copier"));

    ns.install([LATECOMER.definition()]);
    ns.create(LATECOMER.object("a", json!({"spec": {"size": 2}})));
    host.wait_until_ready();
    ns.wait_for_field(LATECOMER, "a", "/status/size", 2);
}

#[test]
fn bad_input_exits_1_with_file_line_and_cause() {
    let directory = scratch_dir("bad-input");
    let write = |name: &str, content: &[u8]| fs::write(directory.path().join(name), content).unwrap();
    let mut future = fs::read(paths::repository("host/builtin/health-check.wasm")).unwrap();
    for at in 0..future.len() {
        if matches!(future[at..], [b'@', b'1', b'.', _, b'.', b'0', ..]) {
            future[at..at + 4].copy_from_slice(b"@9.0");
        }
    }
    write("future.wasm", &future);
    write("text.wasm", b"hello");
    let good = shipped_manifest("health-check");
    let module = |module: &str| format!("  policies: {{health-check: {{module: {module}}}}}\n  watches:");

    // Each case replaces a text. The error must point at the line that has the third.
    for (old, new, culprit, cause) in [
        ("  watches:", "  wacthes:", "wacthes", "unknown field"),
        ("kind: Provider\n", "kind: Provider: x\n", "Provider: x", "mapping values are not allowed"),
        ("  watches:", &module("text.wasm"), "text.wasm", "is not WebAssembly"),
        ("  watches:", &module("future.wasm"), "future.wasm", "is built for trimtab:policy@9.0.0"),
        ("reconciler: health-check", "reconciler: status-loop", "status-loop", "is not a reconciler"),
        ("[status]", "[patch]", "mapper: health-check", "needs `status`"),
    ] {
        let manifest = good.replacen(old, new, 1);
        write("app.yaml", manifest.as_bytes());
        let place = format!("app.yaml:{}:", 1 + manifest.lines().position(|line| line.contains(culprit)).unwrap());
        for arguments in [&["run", "--listen", "127.0.0.1:0"][..], &["check"]] {
            let ended = trimtab(arguments.iter().copied().chain(directory.path().to_str()));
            let is_named = ended.stderr.contains(&place) && ended.stderr.contains(cause);
            assert!(
                ended.code == Some(1) && is_named && !ended.stderr.contains("panicked"),
                "{place} {cause}: {ended:?}"
            );
        }
    }
}

#[test]
fn sigterm_lets_the_plan_under_way_finish_and_exits_0() {
    let ns = Namespace::shared("sigterm");
    let proxy = ns.proxy();
    let steps = json!([copy_size(), {"status": {"finished": true}}]);
    let launch = ns.host(controller("copier", steps, json!({}))).flags(["--shutdown-timeout", "3m"]);
    let host = launch.via(&proxy).start();
    let held = proxy.on(Match::writes().of("widgets"), Fault::Hold);
    ns.create(widget("a", json!({"size": 1})));
    held.wait_for_hits(1);

    host.process.signal(Signal::TERM);
    host.wait_until_unready(&["stopping"]);
    held.lift();

    assert_eq!(host.process.wait_for_exit().code(), Some(0));
    assert_eq!(ns.get(WIDGET, "a")["status"], json!({"size": 1, "finished": true}));
}

#[test]
fn sigterm_exits_0_while_there_is_no_cluster_too() {
    let ns = Namespace::shared("sigterm-early");
    let proxy = ns.proxy();
    let cut = proxy.on(Match::any(), Fault::Cut);
    let host = ns.host(copier()).via(&proxy).spawn();
    cut.wait_for_hits(1);
    assert_eq!(host.stop().code(), Some(0));
}

#[test]
fn the_routes_answer_and_every_log_line_is_one_json_object() {
    let ns = Namespace::shared("json-log");
    let steps = json!([{"log": "$object/spec/note"}, copy_size()]);
    let host = ns.host(controller("copier", steps, json!({}))).flags(["--log-format", "json"]).start();
    let note = "two\nlines, \"quoted\"";

    ns.create(widget("a", json!({"size": 1, "note": note})));
    host.wait_for_count("controller_runtime_reconcile_total", &[("controller", "copier"), ("result", "success")], 1);
    assert_eq!(["/healthz", "/readyz", "/metrics", "/nothing"].map(|path| host.get(path).status), [200, 200, 200, 404]);
    assert!(host.stop().success());

    let log = host.log();
    let lines: Vec<Value> =
        log.lines().map(|line| line.parse().unwrap_or_else(|_| panic!("not JSON: {line}"))).collect();
    assert!(
        lines.iter().all(|line| ["timestamp", "level", "message"].iter().all(|field| line[field].is_string())),
        "{log}"
    );
    let said = lines.iter().find(|line| line["text"] == note).expect("the policy's line");
    assert_eq!([&said["controller"], &said["key"]], ["copier", &format!("{}/a", ns.name)]);
    assert_eq!(host.process.stdout(), "");
}
