use std::fs;
use std::os::unix::fs::symlink;

use serde_json::json;

use crate::support::{Scratch, controller, repository};

const DATABASE: &str = "{apiVersion: example.com/v1, kind: Database, metadata: {namespace: shop, name: db}}";
const POD: &str = "{apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: db-0}}";
const CREATED: &str = "{settle: {}, expect: {count: [{of: {kind: ConfigMap}, is: 1}]}}";

/// With `backup.yaml`, whose policy has this flaw, or none for `null`.
fn project(flaw: &str) -> Scratch {
    let module = repository("target/policies/flawed.wasm");
    assert!(module.is_file(), "run scripts/build-policies first");
    let spec = format!(
        "policies: {{backup: {{module: flawed.wasm, config: {{flaw: {flaw}}}, limits: {{time: 30s}}}}}}
for: {{apiVersion: example.com/v1, kind: Database, predicates: [backup]}}
watches: [{{apiVersion: v1, kind: ConfigMap}}]
reads: [{{apiVersion: v1, kind: Pod}}]
reconciler: backup
writes:
  - {{apiVersion: example.com/v1, kind: Database, verbs: [status, finalizers, patch]}}
  - {{apiVersion: v1, kind: ConfigMap, verbs: [create, delete]}}
calls: [{{pod: {{port: 8080}}}}]"
    );
    let scratch = Scratch::new();
    scratch.write("backup.yaml", controller("backup", &spec));
    symlink(module, scratch.path("flawed.wasm")).unwrap();
    scratch
}

/// `spec` starts on line 6.
fn case(name: &str, spec: &str) -> String {
    let spec = spec.replace('\n', "\n  ");
    format!(
        "apiVersion: trimtab.dev/v1alpha1\nkind: Test\nmetadata: {{name: {name}}}\nspec:\n  manifest: backup.yaml\n  {spec}\n"
    )
}

/// A case with a Database. Its steps start on line 8.
fn steps(steps: &[&str]) -> String {
    case("a", &format!("given: [{DATABASE}]\nsteps:\n- {}", steps.join("\n- ")))
}

#[track_caller]
fn passes(scratch: &Scratch, case: String, options: &str) -> String {
    scratch.write("case.yaml", case).run(format!("test case.yaml {options}").trim()).succeeds()
}

#[track_caller]
fn fails(scratch: &Scratch, case: String, options: &str, causes: &[&str]) {
    let ran = scratch.write("case.yaml", case).run(format!("test case.yaml {options}").trim());
    assert!(
        ran.code == Some(1) && causes.iter().all(|cause| ran.stdout.contains(cause)),
        "{}{}",
        ran.stdout,
        ran.stderr
    );
}

#[test]
fn every_case_of_the_default_policies_and_examples_passes_with_faults() {
    let scratch = Scratch::new();
    symlink(repository("policies"), scratch.path("policies")).unwrap();
    let crates = ["policies", "policies/examples"].into_iter().flat_map(|parent| {
        let entries = fs::read_dir(scratch.path(parent)).into_iter().flatten().map(Result::unwrap);
        let crates = entries.filter(|entry| entry.path().join("Cargo.toml").exists());
        crates.map(move |entry| format!("{parent}/{}", entry.file_name().display()))
    });
    // Naming each makes one with no case a failure.
    let ran = scratch.run(&format!("test --faults policies {}", Vec::from_iter(crates).join(" ")));
    assert_eq!(ran.code, Some(0), "{}{}", ran.stdout, ran.stderr);
}

#[test]
fn the_manuals_case_passes_as_printed_and_fails_as_printed() {
    let manual = fs::read_to_string(repository("docs/testing.md")).unwrap();
    let block = |language: &str| manual.split(&format!("```{language}\n")).nth(1).unwrap().split("```").next().unwrap();
    let scratch = project("null");
    scratch.write("tests/backup.yaml", block("yaml")).write("tests/db-pod.yaml", POD);
    assert_eq!(scratch.run("test .").succeeds(), "ok   backs-up-once\n1 passed, 0 failed\n");
    assert!(scratch.run("test tests --faults").succeeds().contains("2 runs with a fault"));

    let ran = scratch.write("tests/backup.yaml", block("yaml").replace(r#""True""#, r#""False""#)).run("test tests");
    assert!(ran.code == Some(1) && ran.stdout.starts_with(block("text")), "{}", ran.stdout);
}

#[test]
fn faults_find_a_doubled_create_a_leaked_finalizer_and_an_eager_predicate() {
    let deletion = [
        CREATED,
        "delete: {kind: Database, metadata: {name: db}}",
        "{settle: {}, expect: {absent: [{kind: Database}]}}",
    ];
    // The change of size wakes the key, and so hides that the change of tier did not.
    let edits = [
        CREATED,
        "patch: {kind: Database, metadata: {name: db, labels: {tier: gold}}}",
        "patch: {kind: Database, metadata: {name: db}, spec: {size: 2}}",
        "{settle: {}, expect: {objects: [{kind: Database, status: {tier: gold, size: 2}}]}}",
    ];
    let flaws: [(_, &[_], &[_]); 3] = [
        (
            "doubled-create",
            &[CREATED],
            &["a restart after write 2 (create ConfigMap", "shop/backup-*: 2 of them, and 1"],
        ),
        ("leaked-finalizer", &deletion, &["step 3", r#"still held by the finalizers ["example.com/backup"]"#]),
        ("eager-predicate", &edits, &["step 2", "predicate backup dropped an event of Database shop/db", "gold"]),
    ];
    for (flaw, case, causes) in flaws {
        passes(&project("null"), steps(case), "--faults");
        passes(&project(flaw), steps(case), "");
        fails(&project(flaw), steps(case), "--faults", causes);
    }
}

#[test]
fn a_policy_that_does_not_converge_fails_with_the_fields_that_it_rewrites() {
    fails(&project("counts-its-runs"), steps(&[CREATED]), "", &["has not settled", "status.runs"]);
    fails(&project("stamps-the-time"), steps(&[CREATED]), "", &["has not settled", "status.checked"]);
    let relabel = [CREATED, "patch: {kind: Database, metadata: {name: db, labels: {tier: gold}}}", "settle: {}"];
    fails(&project("eager-predicate"), steps(&relabel), "", &["status.tier", "predicate backup dropped an event"]);

    let looping = project("counts-its-runs");
    looping.write("backup.yaml", fs::read_to_string(looping.path("backup.yaml")).unwrap().replace("[backup]", "[]"));
    let long = CREATED.replace("settle: {}", "settle: {within: 9h}");
    fails(&looping, steps(&[&long]), "", &["100 times in a row", "status.runs"]);
}

#[test]
fn a_failure_of_the_policy_fails_the_case_unless_it_is_expected() {
    let scratch = project("panics");
    fails(
        &scratch,
        steps(&["{settle: {}, expect: {writes: []}}"]),
        "",
        &["trap", "no <backup> today", "flawed/src/lib.rs:"],
    );
    fails(&scratch, steps(&["{reconcile: shop/db, expect: {actions: []}}"]), "", &["trap", "no <backup> today"]);
    let expected =
        ["{reconcile: shop/db, expect: {failure: trap}}", "{settle: {}, expect: {failure: trap, writes: []}}"];
    passes(&scratch, steps(&expected), "");
    fails(&project("patches-strategically"), steps(&[CREATED]), "", &["strategic patches are unsupported"]);

    let scratch = project("null");
    fails(&scratch, steps(&expected), "", &[r#"failure: expected {"kind":"trap"}, found nothing"#]);
    scratch.write("backup.yaml", fs::read_to_string(scratch.path("backup.yaml")).unwrap().replace("create, ", ""));
    fails(&scratch, steps(&["{reconcile: shop/db, expect: {outcome: done}}"]), "", &["ungranted", "it needs `create`"]);
}

#[test]
fn a_single_decision_may_read_no_more_uncached_objects_than_in_a_running_host() {
    let scratch = Scratch::new();
    symlink(repository("target/policies/puppet.wasm"), scratch.path("puppet.wasm")).unwrap();
    for (reads, expect) in [(32, "{outcome: done}"), (33, "{failure: read-limit}")] {
        let get =
            |index| json!({"get": {"as": "s", "apiVersion": "v1", "kind": "Secret", "name": format!("s{index}")}});
        let config = json!({"do": Vec::from_iter((0..reads).chain([0]).map(get))});
        let spec = format!(
            "policies: {{p: {{module: puppet.wasm, config: {config}}}}}
for: {{apiVersion: example.com/v1, kind: Database}}
reads: [{{apiVersion: v1, kind: Secret, cache: false}}]
reconciler: p"
        );
        scratch.write("backup.yaml", controller("backup", &spec));
        passes(&scratch, steps(&[&format!("{{reconcile: shop/db, expect: {expect}}}")]), "");
    }
}

#[test]
fn an_object_that_is_read_live_counts_as_such_although_others_of_its_kind_are_cached() {
    let scratch = Scratch::new();
    symlink(repository("target/policies/puppet.wasm"), scratch.path("puppet.wasm")).unwrap();
    let spec = "policies:
  p:
    module: puppet.wasm
    config:
      do:
        - applyChild: {apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: eA==}}
        - get: {as: pod, apiVersion: v1, kind: Pod, name: db-0}
        - if: {value: $callIds, else: [{call: {id: a, pod: db-0, port: 80}}]}
for: {apiVersion: example.com/v1, kind: Database}
reads:
  - {apiVersion: v1, kind: Pod, cache: false}
  - {apiVersion: v1, kind: Pod, labels: app=web}
  - {apiVersion: v1, kind: Secret, cache: false}
  - {apiVersion: v1, kind: Secret, labels: app=web}
writes: [{apiVersion: v1, kind: Secret, verbs: [apply]}]
calls: [{pod: {port: 80}}]
reconciler: p";
    scratch.write("backup.yaml", controller("backup", spec));
    let case = steps(&[
        "create: {apiVersion: v1, kind: Pod, metadata: {namespace: shop, name: db-0}}",
        "{settle: {}, expect: {requests: [{pod: shop/db-0}]}}",
        "refuse: [{kind: Secret}]",
        "{settle: {}, expect: {refusals: []}}",
    ]);
    passes(&scratch, case + "  http: [{request: {}, answers: [{status: 200}]}]\n", "");
}

#[test]
fn a_mappers_error_can_be_expected_and_fails_no_case() {
    let scratch = Scratch::new();
    symlink(repository("target/policies/puppet.wasm"), scratch.path("puppet.wasm")).unwrap();
    let spec = "policies: {p: {module: puppet.wasm, config: {map: [{error: not yet}]}}}
watches: [{apiVersion: example.com/v1, kind: Database, mapper: p}]
reconciler: p";
    scratch.write("backup.yaml", controller("backup", spec));
    for expect in ["{writes: []}", "{failure: {kind: error, message: {$contains: not yet}}}"] {
        passes(&scratch, steps(&[&format!("{{settle: {{}}, expect: {expect}}}")]), "");
    }
}

#[test]
fn labels_and_field_selectors_are_taken_as_a_real_server_takes_them() {
    let scratch = Scratch::new();
    symlink(repository("target/policies/puppet.wasm"), scratch.path("puppet.wasm")).unwrap();
    let spec = "policies: {p: {module: puppet.wasm, config: {do: [{notify: {reason: Seen}}]}}}
for: {apiVersion: batch/v1, kind: Job, fieldSelector: status.successful=1}
reconciler: p";
    scratch.write("backup.yaml", controller("backup", spec));
    let job = |name: &str, labels: &str, succeeded: u8| {
        let metadata = format!("{{namespace: shop, name: {name}, labels: {labels}}}");
        format!("create: {{apiVersion: batch/v1, kind: Job, metadata: {metadata}, status: {{succeeded: {succeeded}}}}}")
    };
    let seen = "{settle: {}, expect: {events: [{target: {key: shop/done}}]}}";
    passes(&scratch, steps(&[&job("done", "{a: b}", 1), &job("busy", "{}", 0), seen]), "");
    for (labels, cause) in [("{a: 3}", "not text"), ("{a b: c}", "not a label name"), ("{a: b c}", "not a label value")]
    {
        fails(&scratch, steps(&[&job("done", labels, 1), seen]), "", &[cause]);
    }
}

#[test]
fn a_walk_down_an_owner_chain_leaves_uncached_kinds_alone() {
    let scratch = Scratch::new();
    symlink(repository("target/policies/pod-restart.wasm"), scratch.path("restarts.wasm")).unwrap();
    let spec = "policies: {restarts: {module: restarts.wasm}}
for: {apiVersion: example.com/v1, kind: Database}
reads: [{apiVersion: v1, kind: Pod}, {apiVersion: v1, kind: Secret, cache: false}]
reconciler: restarts
writes: [{apiVersion: example.com/v1, kind: Database, verbs: [patch]}]";
    scratch.write("backup.yaml", controller("backup", spec));
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Database", "name": "db", "controller": true});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "shop", "name": "db-0", "ownerReferences": [owner]},
        "status": {"containerStatuses": [{"name": "db", "restartCount": 2}]},
    });
    let counted =
        "{settle: {}, expect: {objects: [{kind: Database, metadata: {annotations: {trimtab.dev/restarts: '2'}}}]}}";
    passes(&scratch, steps(&[&format!("create: {pod}"), counted]), "");
}

#[test]
fn refused_writes_back_off_until_the_rule_is_lifted() {
    let case = steps(&[
        "refuse: {kind: ConfigMap, verb: create, code: 422}",
        "{settle: {}, expect: {absent: [{kind: ConfigMap}], refusals: [{code: 422, reason: Invalid}]}}",
        "refuse: [{subresource: status, times: 1}]",
        "{settle: {within: 1s}, expect: {refusals: {$length: 0}}}",
    ]);
    fails(&project("null"), case.clone(), "", &["step 4", "has not settled", "create ConfigMap"]);
    // The fault's own backoff would end after the window.
    passes(&project("null"), case.replace("within: 1s", "within: 15m"), "--faults");
}

#[test]
fn scripted_answers_come_in_turn_and_in_time_and_others_fail_the_case() {
    let scratch = project("null");
    let with = |request: &str| {
        let spec = format!(
            "given: [{DATABASE}, {POD}]
http: [{{request: {request}, answers: [{{status: 200, after: 1h}}, {{status: 503}}, {{status: 200, after: 5m, body: {{a: 1}}}}]}}]
steps:
- {{settle: {{within: 9m}}, expect: {{requests: [{{pod: shop/db-0, port: 8080}}], writes: []}}}}
- {{settle: {{within: 5m}}, expect: {{requests: {{$length: 2}}, writes: []}}}}
- settle: {{within: 2m}}
  expect:
    requests: []
    objects: [{{kind: Database, status: {{conditions: [{{message: '{{\"a\":1}}', lastTransitionTime: 2026-01-01T00:15:00Z}}]}}}}]"
        );
        case("a", &spec)
    };
    passes(&scratch, with("{headers: {X-Mode: full}, json: {name: db}}"), "");
    fails(&scratch, with("{path: /other}"), "", &["unscripted request", "POST /backup on Pod shop/db-0"]);
}

#[test]
fn a_reconcile_step_takes_what_a_recording_holds() {
    let scratch = project("null");
    let answered = "{reconcile: shop/db, attempt: {calls: {backup: {answered: {status: 200, body: fine}}}}, \
        expect: {actions: [{setCondition: {message: fine}}]}}";
    passes(&scratch, case("a", &format!("given: [{DATABASE}, {POD}]\nsteps: [{answered}]")), "");

    let token = |seed: &str| {
        let step = format!("{{reconcile: shop/db, seed: '{}', expect: {{actions: []}}}}", seed.repeat(32));
        scratch.write("case.yaml", steps(&["{reconcile: shop/db}", &step])).run("test case.yaml").stdout
    };
    assert!(token("0a").contains(r#""token":"#));
    assert_eq!(token("0a"), token("0a"));
    assert_ne!(token("0a"), token("0b"));
}

#[test]
fn kubectl_output_and_crds_are_taken_as_they_are() {
    let scratch = project("null");
    let metadata = json!({
        "name": "db", "uid": "u-1", "resourceVersion": "4711", "generation": 7, "managedFields": [{"manager": "a"}],
    });
    let database = json!({"apiVersion": "example.com/v1", "kind": "Database", "metadata": metadata});
    let crd = json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "d"},
        "spec": {"group": "example.com", "names": {"kind": "Database"}, "scope": "Cluster", "versions": [{"name": "v1"}]}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "other"}});
    let list =
        json!({"apiVersion": "v1", "kind": "List", "items": [database, crd, pod], "metadata": {"resourceVersion": ""}});
    scratch.write("dump.json", format!("\u{feff}{list:#}").replace('\n', "\r\n"));
    let expected = "[{kind: Database, metadata: {namespace: null, uid: u-1, resourceVersion: '4711', generation: 7}}, \
        {kind: Pod, metadata: {namespace: default}}]";
    for given in ["{file: dump.json}".to_owned(), list.to_string()] {
        let spec = format!(
            "given: [{given}]\nsteps: [{{refuse: {{}}}}, {{settle: {{}}, expect: {{failure: invalid, objects: {expected}}}}}]"
        );
        passes(&scratch, case("a", &spec), "");
    }
}

#[test]
fn a_case_that_could_not_fail_or_is_misspelt_is_refused_with_its_line() {
    let scratch = project("null");
    let mistakes = [
        ("settle: {}", "expects nothing"),
        ("{settle: {}, expect: {objects: []}}", "expects nothing"),
        ("{setle: {}}", "case.yaml:8:6: spec.steps[0].setle: unknown field; did you mean `settle`?"),
        ("{settle: {}, expect: {keys: []}}", "spec.steps[0].expect.keys: unknown field"),
        ("{settle: {}, reconcile: a}", "exactly one of"),
        ("{settle: {within: 9999d}, expect: {writes: []}}", "more than ten years"),
        ("{settle: {}, expect: {absent: [{kind: Configmap}]}}", "did you mean `ConfigMap`?"),
        ("{settle: {}, expect: {absent: [{kind: ConfigMap, name: a}]}}", "`name` belongs under `metadata`"),
        ("{settle: {}, expect: {absent: [{kind: ConfigMap, data: {a: {$contain: b}}}]}}", "did you mean `$contains`?"),
        ("{settle: {}, expect: {count: [{of: {kind: ConfigMap, data: {$exists: 1}}, is: 0}]}}", "true or false"),
        ("{reconcile: shop/db, expect: {actions: [{aply: {}}]}}", "did you mean `apply`?"),
        ("{reconcile: shop/db, controller: other, expect: {outcome: done}}", "no controller `other`"),
        ("{event: {after: {file: none.yaml}}, expect: {keys: []}}", "none.yaml: cannot be read"),
    ];
    for (step, cause) in mistakes {
        fails(&scratch, steps(&[step]), "", &[cause]);
    }
    fails(&scratch, steps(&[CREATED]).replace("kind: Test", "kind: test"), "", &["did you mean `Test`?"]);
    fails(
        &scratch,
        [steps(&[CREATED]), steps(&[CREATED])].join("---\n"),
        "",
        &["duplicate name", "1 passed, 1 failed"],
    );
    fails(&scratch, String::new(), "", &["no case here"]);
    let utf32 = Vec::from_iter(steps(&[CREATED]).chars().flat_map(|c| u32::from(c).to_be_bytes()));
    assert!(scratch.write("case.yaml", utf32).run("test .").stdout.contains("case.yaml:1:1: a NUL byte"));
}

#[test]
fn a_directory_is_searched_and_the_results_come_as_json_and_junit() {
    let scratch = project("panics");
    let trapped = "given: [{file: db.yaml}]\nsteps: [{reconcile: shop/db, expect: {failure: trap}}]";
    scratch.write("db.yaml", DATABASE).write("good.YML", case("good", trapped)).write("case.yaml", steps(&[CREATED]));
    scratch
        .write("chart/t.yaml", "a: {{ b")
        .write("target/old.yaml", steps(&[]))
        .write("deep/broken.yaml", steps(&["{"]));
    symlink("..", scratch.path("deep/loop")).unwrap();
    let ran = scratch.run("test . good.YML -o json --junit out.xml");
    let report = ran.json();
    let outcomes = report["cases"].as_array().unwrap().iter().map(|case| json!([case["name"], case["ok"]]));
    assert_eq!(json!(Vec::from_iter(outcomes)), json!([["a", false], ["good", true], ["./deep/broken.yaml", false]]));
    assert_eq!((ran.code, &report["passed"], &report["failed"]), (Some(1), &json!(1), &json!(2)));
    let xml = fs::read_to_string(scratch.path("out.xml")).unwrap();
    assert!(
        xml.contains(r#"<testsuites name="trimtab" tests="3" skipped="0" failures="2""#)
            && xml.contains("no &lt;backup&gt;"),
        "{xml}"
    );

    assert_eq!(scratch.run("test good.YML case.yaml --run goo").succeeds(), "ok   good\n1 passed, 0 failed\n");
    scratch.run("test good.YML --run other").fails_with(&["no case has `other` in its name"]);
}
