//! The alert rules and the dashboard, evaluated by promtool.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::Path;

use trimtab_testbed::api::documents;
use trimtab_testbed::paths::repository;
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;
use trimtab_testbed::puppet;

use super::{helm, tool};

/// An alert, the series that it watches, and an hour of samples with and without the fault.
const FAULTS: &[(&str, &str, &str, &str)] = &[
    ("Down", "trimtab_build_info{}", "1 stale", "1x60"),
    ("NoLeader", "leader_election_master_status{}", "0x60", "1x60"),
    ("ShardsUnheld", "trimtab_shards_unheld{}", "1x60", "0x60"),
    ("ShardsUnheld", "trimtab_shards{}", "0x60", "4x60"),
    ("ControllerNotReady", "trimtab_controller_ready{controller='c'}", "0x60", "1x60"),
    ("ResourceNotReady", "trimtab_controller_ready{controller='shop/c'}", "0x60", "1x60"),
    ("ResourceNotReady", "trimtab_controller_broken{controller='shop/c'}", "1x60", "0x60"),
    ("ReloadFailed", "trimtab_load_problems{}", "1x60", "0x60"),
    ("ControllerOutdated", "trimtab_controller_outdated{controller='c'}", "1x60", "0x60"),
    ("NamespaceNotServed", "trimtab_controller_unserved_namespaces{}", "1x60", "0x60"),
    ("RolloutHeld", "trimtab_rollout_held{}", "1x60", "0x60"),
    ("Restarting", "process_start_time_seconds{}", "1x10 2x10 3x10 4x30", "1x30 2x30"),
    ("CallMemoryShort", "trimtab_call_memory_waiting_calls{}", "1x60", "0x50 1x10"),
    ("RecordsDropped", "trimtab_records_dropped_total{}", "0+1x60", "3x60"),
    ("LogLinesDropped", "trimtab_log_lines_dropped_total{}", "0+1x60", "3x60"),
    ("ReconcilesFailing", "controller_runtime_reconcile_errors_total{}", "0+20x60", "0+5x60"),
    ("PolicyFailing", "trimtab_policy_failures_total{}", "0+1x60", "3x60"),
    ("CandidateFailing", "trimtab_candidate_broken{}", "1x60", "0x60"),
    ("CandidateFailing", "trimtab_candidate_objects{result='failed'}", "1x60", "0x60"),
    ("HotLoop", "trimtab_hot_loops_total{}", "0+1x60", "3x60"),
    ("ReconcileStuck", "workqueue_longest_running_processor_seconds{}", "0+60x60", "1x60"),
    ("WatchSilent", "trimtab_watch_age_seconds{}", "0+60x60", "290x60"),
];

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

/// Checks a file of rules, and runs promtool's unit tests with it.
#[track_caller]
fn promtool(rules: &Value, tests: Value) {
    let scratch = scratch_dir("promtool");
    fs::write(scratch.path().join("rules"), rules.to_string()).unwrap();
    fs::write(scratch.path().join("tests"), json!({"rule_files": ["rules"], "tests": tests}).to_string()).unwrap();
    for arguments in [["check", "rules", "rules"], ["test", "rules", "tests"]] {
        let output = tool("promtool").args(arguments).current_dir(&scratch).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    }
}

/// An hour of one installation, in which only those rows of [`FAULTS`] are at fault.
fn hour(target: &str, faults: Range<usize>) -> Vec<Value> {
    let mut all = vec![
        ("controller_runtime_reconcile_total{result='success'}", "0+100x60"),
        ("trimtab_candidate_objects{result='different'}", "9x60"),
    ];
    for (row, &(_, series, bad, good)) in FAULTS.iter().enumerate() {
        all.push((series, if faults.contains(&row) { bad } else { good }));
    }
    let start = format!("{{{target},instance='i',");
    all.iter().map(|(series, values)| json!({"series": series.replace('{', &start), "values": values})).collect()
}

fn expect_firing(series: Vec<Value>, faults: Range<usize>) -> Value {
    let alerts = BTreeSet::from_iter(FAULTS[faults].iter().map(|(alert, ..)| alert));
    let firing = alerts.iter().map(|alert| json!({"labels": format!("{{alertname='Trimtab{alert}'}}"), "value": 1}));
    let expr = "group by (alertname) (ALERTS{alertstate='firing'})";
    let check = json!({"expr": expr, "eval_time": "55m", "exp_samples": Vec::from_iter(firing)});
    json!({"interval": "1m", "input_series": series, "promql_expr_test": [check]})
}

#[test]
fn each_alert_fires_on_its_own_fault_alone() {
    let rules = documents(&read("deploy/alerts.yaml")).remove(0);
    let listed = items(&rules["groups"][0]["rules"]).iter().map(|rule| rule["alert"].as_str().unwrap().to_owned());
    assert_eq!(BTreeSet::from_iter(listed), FAULTS.iter().map(|(alert, ..)| format!("Trimtab{alert}")).collect());
    let alone = |row| expect_firing(hour("job='j'", row..row + 1), row..row + 1);
    promtool(&rules, (0..FAULTS.len()).map(alone).collect());
}

#[test]
fn the_charts_alerts_are_the_same_and_heed_only_what_its_service_monitor_scrapes() {
    let render = |values| {
        let objects = documents(&helm(Path::new("/dev/null"), &["template", "ops.eu", "-nours"], &values).success());
        move |kind: &str| objects.iter().find(|object| object["kind"] == kind).unwrap().clone()
    };
    let on = json!({"enabled": true, "labels": {"release": "prometheus"}});
    let alone = render(json!({"prometheusRule": on}));
    assert_eq!(alone("PrometheusRule")["spec"], documents(&read("deploy/alerts.yaml"))[0]);
    let fewer = render(json!({"prometheusRule": {"enabled": true, "disabled": ["TrimtabDown"]}}));
    let rules = |object: Value| items(&object["spec"]["groups"][0]["rules"]).to_vec();
    assert_eq!(rules(fewer("PrometheusRule")), rules(alone("PrometheusRule"))[1..]);

    let only = render(json!({"prometheusRule": on, "serviceMonitor": on}));
    let (service, monitor) = (only("Service"), only("ServiceMonitor"));
    assert_eq!(monitor["metadata"]["labels"]["release"], "prometheus");
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    for (label, value) in monitor["spec"]["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(&service["metadata"]["labels"][label], value);
    }
    let of = |namespace, faults| hour(&format!("job={},namespace='{namespace}'", service["metadata"]["name"]), faults);
    let mut tests = Vec::new();
    // One that is down has no other fault.
    for faults in [0..1, 1..FAULTS.len()] {
        tests.push(expect_firing([of("ours", faults.clone()), of("theirs", 0..0)].concat(), faults.clone()));
        tests.push(expect_firing([of("ours", 0..0), of("theirs", faults)].concat(), 0..0));
    }
    promtool(&only("PrometheusRule")["spec"], tests.into());
}

/// What a host exports once it has led, written, failed, dropped an event and compared a candidate.
fn real_metrics() -> String {
    let ns = Namespace::shared("dashboard");
    let mut manifest = puppet::controller("sizer", json!([{"status": {"size": 1}}]), json!({}));
    manifest["spec"]["policies"]["puppet"]["candidate"] = json!({"config": {}});
    manifest["spec"]["shards"] = 1.into();
    let host = ns.host(manifest).flags(["--leader-elect"]).start();
    ns.create(puppet::widget("a", json!({})));
    ns.create(puppet::widget("broken", json!({"do": [{"apply": CONFIG_MAP.object("ungranted", json!({}))}]})));
    for name in ["writes_total", "policy_failures_total", "events_dropped_total", "candidate_objects"] {
        host.wait_for_count(&format!("trimtab_{name}"), &[], 1);
    }
    host.metrics().text
}

#[test]
fn each_query_of_the_dashboard_and_each_alerts_series_is_answered_by_a_real_hosts_metrics() {
    let mut series = Vec::new();
    for line in real_metrics().lines().filter(|line| !line.starts_with('#')) {
        let (sample, value) = line.rsplit_once(' ').unwrap();
        let (name, labels) = sample.split_once('{').unwrap_or((sample, "}"));
        let named = format!("{name}{{job='j',namespace='n',instance='i',{labels}");
        series.push(json!({"series": named, "values": format!("{value}+1x5")}));
    }

    // Each query, with the labels that its result must have.
    let mut queries: Vec<(&str, Vec<&str>)> = Vec::new();
    let dashboard: Value = read("deploy/chart/files/dashboard.json").parse().unwrap();
    for target in items(&dashboard["panels"]).iter().flat_map(|panel| items(&panel["targets"])) {
        let legend = target["legendFormat"].as_str().unwrap_or_default().split("{{").skip(1);
        queries.push((target["expr"].as_str().unwrap(), legend.map(|part| part.split_once("}}").unwrap().0).collect()));
    }
    for variable in items(&dashboard["templating"]["list"]).iter().filter(|variable| variable["type"] == "query") {
        let arguments = variable["query"].as_str().unwrap().strip_prefix("label_values(").unwrap();
        let (selector, label) = arguments.trim_end_matches(')').rsplit_once(", ").unwrap();
        queries.push((selector, vec![label]));
    }
    assert!(queries.len() > 25, "{queries:?}");
    let rules = documents(&read("deploy/alerts.yaml")).remove(0);
    for rule in items(&rules["groups"][0]["rules"]) {
        let (expr, summary) = (rule["expr"].as_str().unwrap(), rule["annotations"]["summary"].as_str().unwrap());
        let labels = Vec::from_iter(summary.split("$labels.").skip(1).map(|part| part.split_once(' ').unwrap().0));
        for name in FAULTS.iter().map(|(_, series, ..)| series.split_once('{').unwrap().0) {
            if expr.contains(name) && (labels.is_empty() || name != "trimtab_build_info") {
                queries.push((name, labels.clone()));
            }
        }
    }

    let variables =
        [("$__rate_interval", "5m"), ("$job", "j"), ("$namespace", "n"), ("$instance", "i"), ("$controller", "sizer")];
    let mut checks = Vec::new();
    for (query, labels) in queries {
        let mut expr = query.to_owned();
        for (variable, value) in variables {
            expr = expr.replace(variable, value);
        }
        for label in labels {
            // Keeps only the series that have it.
            let marked = format!("label_replace({expr}, 'has', 'yes', '{label}', '.+')");
            expr = format!("({marked} and on (has) label_replace(vector(1), 'has', 'yes', '', ''))");
            expr = format!("label_replace({expr}, 'has', '', '', '')");
        }
        let answered = json!([{"labels": "{}", "value": 1}]);
        checks.push(json!({"expr": format!("group({expr})"), "eval_time": "5m", "exp_samples": answered}));
    }
    promtool(&rules, json!([{"interval": "1m", "input_series": series, "promql_expr_test": checks}]));
}
