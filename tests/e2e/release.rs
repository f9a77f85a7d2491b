//! The routes and metrics of each release, on a running host. `host/tests/release` checks all that needs no cluster.

use std::collections::BTreeSet;
use std::fs;

use trimtab_testbed::host::{self, listening_address};
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::{Process, scratch_dir};
use trimtab_testbed::{paths, puppet};

/// That file of every release, without its comments.
fn released(file: &str) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for release in fs::read_dir(paths::repository("host/tests/release")).unwrap().map(Result::unwrap) {
        if release.path().is_dir() {
            let text = fs::read_to_string(release.path().join(file)).unwrap();
            lines.extend(text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned));
        }
    }
    assert!(!lines.is_empty(), "{file}");
    lines
}

/// Each series as its type, name and sorted label names: `counter workqueue_adds_total controller name`.
fn series(scrape: &str) -> BTreeSet<String> {
    let (mut all, mut kind) = (BTreeSet::new(), "");
    for line in scrape.lines() {
        if line.starts_with("# TYPE ") {
            kind = line.rsplit(' ').next().unwrap();
        } else if !line.starts_with('#') {
            let (name, labels) = line.split_once(['{', ' ']).unwrap();
            let labels = labels.split("\",").filter_map(|label| Some(label.split_once("=\"")?.0));
            all.insert([vec![kind, name], Vec::from_iter(BTreeSet::from_iter(labels))].concat().join(" "));
        }
    }
    all
}

#[test]
fn a_series_is_told_apart_by_its_type_its_name_and_each_label() {
    let scrape = "# HELP a A\n# TYPE a gauge\na 1\na{z=\"x,y=1\",b=\"\"} 2\n# TYPE c counter\nc_total{b=\"d\"} 3\n";
    assert_eq!(Vec::from_iter(series(scrape)), ["counter c_total b", "gauge a", "gauge a b z"]);
}

#[test]
fn released_routes_answer_and_released_metrics_keep_their_labels() {
    let ns = Namespace::shared("release");
    ns.account("bot");
    let sizer = |workers: u32| puppet::controller("sizer", json!([puppet::copy_size()]), json!({"workers": workers}));
    let spec = json!({"for": CONFIG_MAP.with(json!({})), "writes": null, "serviceAccount": "bot"});
    let flags = "--leader-elect --leader-elect-lease-duration 2h --leader-elect-renew-deadline 1h";
    let launch = ns.host(sizer(1)).manifest("bot.yaml", puppet::controller("bot", json!([]), spec));
    let host = launch.flags(flags.split(' ')).flags(["--reload-interval", "50ms"]).start();

    // Some series appear only with their first write, dropped event, failure or reload.
    ns.create(puppet::widget("a", json!({"size": 1})));
    host.wait_for_count("trimtab_events_dropped_total", &[], 1);
    ns.create(puppet::widget("broken", json!({"do": [{"apply": CONFIG_MAP.object("ungranted", json!({}))}]})));
    host.wait_for_count("trimtab_policy_failures_total", &[], 1);
    host.launch.write_manifest("controllers.yaml", sizer(2));
    host.wait_for_count("trimtab_controller_reloads_total", &[], 1);
    host.wait_until_ready();

    let (wanted, today) = (released("metrics.txt"), series(&host.metrics().text));
    assert!(wanted.is_subset(&today), "these series are gone: {:#?}\nof {today:#?}", &wanted - &today);

    for line in released("routes.txt") {
        let [path, status, media_type, text] = Vec::from_iter(line.splitn(4, ' '))[..] else { panic!("{line}") };
        let reply = host.get(&path.replace("NAMESPACE", &ns.name));
        let has_type = reply.head.contains(&format!("content-type: {media_type}"));
        assert!(reply.status.to_string() == status && has_type && reply.body.contains(text), "{line}: {reply:#?}");
    }
}

#[test]
fn released_variables_name_the_kubeconfig_and_the_leader() {
    let (ns, files) = (Namespace::shared("release"), scratch_dir("variables"));
    let mut command = host::command();
    command.arg("run").arg(files.path()).args(["--allow-empty", "--listen", "127.0.0.1:0", "--leader-elect"]);
    command.args(["--leader-election-namespace", &ns.name]);
    command.env("KUBECONFIG", ns.cluster.admin_kubeconfig()).env("HOSTNAME", "replica-7");
    let logs = scratch_dir("host");
    let process = Process::spawn(&mut command, logs.path(), "trimtab");
    eventually_some("the host listens", || listening_address(&process.stderr()));
    eventually("the Lease names the replica", || {
        let holders = ns.list(LEASE).into_iter().map(|lease| lease["spec"]["holderIdentity"].to_string());
        String::from_iter(holders).contains("replica-7")
    });
}
