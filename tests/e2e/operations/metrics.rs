use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::Path;
use std::process::Command;

use trimtab_testbed::process::{free_port, scratch_dir};
use trimtab_testbed::{paths, puppet};

use super::*;

const PREFIXES: [&str; 6] =
    ["trimtab_", "controller_runtime_", "workqueue_", "rest_client_", "leader_election_", "process_"];

#[track_caller]
fn check_with_promtool(metrics: &Path) {
    let mut command = Command::new(paths::tool("promtool"));
    command.args(["check", "metrics"]).stdin(File::open(metrics).unwrap());
    let output = command.output().unwrap();
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?}:\n{stdout}{stderr}");
}

/// The words that look like a metric's name. One that ends in `_` stands for a whole family.
fn names_in(text: &str) -> BTreeSet<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let is_name = |word: &&str| PREFIXES.iter().any(|prefix| word.starts_with(prefix)) && !word.ends_with('_');
    words.filter(is_name).map(str::to_owned).collect()
}

fn read(path: &str) -> String {
    fs::read_to_string(paths::repository(path)).unwrap()
}

#[test]
fn the_metrics_count_right_pass_promtool_and_match_the_manual() {
    let ns = Namespace::shared("metrics");
    let reads = json!({"reads": [
        EVENT.with(json!({"fieldSelector": "reason!=say \"so\""})),
        Kind::new("absent.example.com/v1", "Absent").with(json!({"optional": true})),
    ]});
    let flags = "--leader-elect --leader-elect-lease-duration 2h --leader-elect-renew-deadline 1h";
    let launch = ns.host(versioned("sizer", 1, reads.clone())).flags(flags.split(' ')).flags(QUICK_RELOAD);
    let host = launch.webhooks_at(free_port()).start();
    host.wait_for_log(&["started", "sizer"]);
    resize(&ns, "a", 1, 1);
    host.settles();
    ns.merge(WIDGET, "a", json!({"spec": {"other": 1}}));
    host.wait_for_count("controller_runtime_reconcile_total", &[], 2);

    let metrics = host.metrics();
    let counts: [(_, &[_], _); 8] = [
        ("controller_runtime_reconcile_total", &[("controller", "sizer"), ("result", "success")], 2),
        ("workqueue_adds_total", &[("name", "sizer")], 2),
        ("trimtab_policy_calls_total", &[("policy", "puppet"), ("role", "reconciler")], 2),
        ("trimtab_events_dropped_total", &[("policy", "status-loop")], 1),
        ("trimtab_writes_total", &[("result", "written")], 1),
        ("trimtab_writes_total", &[("result", "suppressed")], 1),
        ("trimtab_cache_objects", &[("kind", "Widget")], 1),
        ("rest_client_requests_total", &[("method", "PATCH"), ("code", "200")], 1),
    ];
    for (name, labels, wanted) in counts {
        assert_eq!(metrics.count(name, labels), wanted, "{name}{labels:?}\n{}", metrics.text);
    }
    assert!(!metrics.text.contains("Absent"), "a kind that is not installed would look like a silent watch");

    ns.create(puppet::widget("broken", json!({"do": [{"apply": CONFIG_MAP.object("ungranted", json!({}))}]})));
    host.wait_for_count("trimtab_policy_failures_total", &[("policy", "puppet"), ("role", "reconciler")], 1);
    let mut second = versioned("sizer", 2, reads);
    second["spec"]["policies"]["puppet"]["candidate"] = json!({});
    host.launch.write_manifest("controllers.yaml", second);
    host.wait_for_count("trimtab_controller_reloads_total", &[("controller", "sizer")], 1);
    host.wait_for_count("trimtab_candidate_objects", &[("result", "same")], 1);
    // These series exist only for a policy that declares metrics, for one that was asked about a request, and for shards.
    let rule = SECRET.with(json!({"validate": "doorman", "failurePolicy": "Ignore"}));
    let policies = json!({"puppet": {"module": "probe.wasm"}, "doorman": {"module": "doorman.wasm"}});
    let spec = json!({"policies": policies, "admission": [rule], "shards": 1});
    host.launch.write_manifest("door.yaml", puppet::controller("door", json!([]), spec));
    ns.grant(&host.account, &host.launch.rbac(&host.account));
    host.wait_for_count("trimtab_shard_held", &[], 1);
    eventually("a request is reviewed", || {
        ns.try_create(&SECRET.object("any", json!({})), "?dryRun=All").unwrap();
        let metrics = host.metrics();
        metrics.count("trimtab_webhook_reviews_total", &[]) > 0 && metrics.text.contains("\ntrimtab_policy_series_")
    });
    let (text, scratch) = (host.metrics().text, scratch_dir("metrics"));
    fs::write(scratch.path().join("metrics"), &text).unwrap();
    check_with_promtool(&scratch.path().join("metrics"));

    let lines =
        |comments: bool| Vec::from_iter(text.lines().filter(|line| line.starts_with('#') == comments)).join("\n");
    let (families, samples) = (names_in(&lines(true)), names_in(&lines(false)));
    let pages =
        fs::read_dir(paths::repository("docs")).unwrap().flat_map(|page| fs::read_to_string(page.unwrap().path()));
    let named = names_in(&(String::from_iter(pages) + &read("README.md")));
    let exists = |name: &&String| samples.contains(*name) || samples.contains(&format!("{name}_count"));
    let unknown = Vec::from_iter(named.iter().filter(|name| !exists(name) && !name.starts_with("trimtab_sdk")));
    assert!(unknown.is_empty(), "the host does not export {unknown:?}");
    let undocumented = &families - &names_in(&read("docs/operations.md"));
    assert!(undocumented.is_empty(), "docs/operations.md lacks {undocumented:?}");
}

#[test]
fn the_series_of_a_removed_controller_or_policy_end_and_start_again_when_it_is_back() {
    let ns = Namespace::shared("series");
    let launch = ns.host(versioned("sizer", 1, json!({})));
    let host =
        launch.manifest("guest.yaml", puppet::controller("guest", json!([]), json!({}))).flags(QUICK_RELOAD).start();
    let filtered = [("controller", "sizer"), ("policy", "status-loop")];
    resize(&ns, "a", 1, 1);
    host.wait_for_count("trimtab_policy_calls_total", &[("controller", "guest"), ("role", "reconciler")], 1);
    host.wait_for_count("trimtab_events_dropped_total", &filtered, 1);
    host.settles();

    fs::remove_file(host.launch.directory().join("guest.yaml")).unwrap();
    host.launch.write_manifest("controllers.yaml", versioned("sizer", 2, json!({"for": WIDGET.with(json!({}))})));
    eventually_eq("no series names either", None::<String>, || {
        host.metrics()
            .text
            .lines()
            .find(|line| line.contains("guest") || line.contains("status-loop"))
            .map(str::to_owned)
    });
    assert!(host.count("trimtab_writes_total", &[("controller", "sizer"), ("result", "written")]) >= 1);

    host.launch.write_manifest("controllers.yaml", versioned("sizer", 3, json!({})));
    resize(&ns, "a", 2, 3);
    host.wait_for_count("trimtab_events_dropped_total", &filtered, 1);
}
