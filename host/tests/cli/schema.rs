//! The schema is held against a real validator, as an editor would use it.

use std::fs;
use std::process::Command;

use serde_json::Value;
use trimtab::manifest::API_VERSION;
use trimtab::manifest::yaml::{self, FileLimits};
use walkdir::WalkDir;

use crate::support::{Scratch, controller, repository};

/// The validator's complaints. It is given each document as `INDEX.json`.
fn complaints(documents: &[Value]) -> Vec<String> {
    let tool = Command::new(repository("scripts/tool")).arg("check-jsonschema").output().unwrap();
    assert!(tool.status.success(), "{tool:?}");
    let scratch = Scratch::new();
    scratch.write("schema.json", scratch.run("schema").succeeds());
    let mut validator = Command::new(String::from_utf8(tool.stdout).unwrap().trim());
    validator.args(["--schemafile", "schema.json", "--output-format", "json"]).current_dir(scratch.path(""));
    for (index, document) in documents.iter().enumerate() {
        scratch.write(&format!("{index}.json"), document.to_string());
        validator.arg(format!("{index}.json"));
    }
    let output = validator.output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let errors = report["errors"].as_array().into_iter().flatten();
    errors.map(|error| format!("{} {} {}", error["filename"], error["path"], error["message"])).collect()
}

/// The manifests and cases in some text, or none if it is no YAML.
fn documents_in(text: &str) -> Vec<Value> {
    let documents = yaml::read(text.as_bytes(), FileLimits::OBJECTS).into_iter().flatten();
    documents.map(|document| document.into_value()).filter(|document| document["apiVersion"] == API_VERSION).collect()
}

#[test]
fn every_manifest_and_case_of_the_repository_and_the_manual_is_valid() {
    let mut documents = Vec::new();
    for folder in ["policies", "host/tests", "tests", "docs", "README.md"] {
        for entry in WalkDir::new(repository(folder)).into_iter().filter_entry(|entry| entry.file_name() != "target") {
            let path = entry.unwrap().into_path();
            match path.extension().and_then(|extension| extension.to_str()) {
                Some("yaml") => documents.extend(documents_in(&fs::read_to_string(path).unwrap())),
                Some("md") => {
                    for block in fs::read_to_string(path).unwrap().split("```yaml\n").skip(1) {
                        documents.extend(documents_in(block.split("```").next().unwrap()));
                    }
                }
                _ => {}
            }
        }
    }
    let count = |kind: &str| documents.iter().filter(|document| document["kind"] == kind).count();
    assert!(count("Controller") > 10 && count("Test") > 20);
    documents.extend(documents_in(&controller(
        "blanks",
        "policies:\nnamespaces:\nfor:\nwatches: [{apiVersion: v1, kind: Pod, labels: }]\nreconciler: a\nworkers: '2'",
    )));
    assert_eq!(complaints(&documents), [""; 0]);
}

#[test]
fn a_typo_is_invalid_and_the_loader_refuses_it_too() {
    let manifest =
        |more: &str| controller("a", &format!("for: {{apiVersion: v1, kind: Pod}}\nreconciler: pod-restart\n{more}"));
    let case = |step: &str| {
        let spec = format!("steps: [{{settle: {{}}, expect: {{writes: []}}}}, {step}]");
        controller("a", &spec).replace("kind: Controller", "kind: Test")
    };
    let typos = [
        manifest("wacthes: []"),
        manifest("workers: 0"),
        manifest("namespaces: [Shop]"),
        manifest("reads: [{apiVersion: v1, kind: Pod, chache: false}]"),
        manifest("reads: [{kind: Pod}]"),
        manifest("reads: [{apiVersion: v1, kind: Pod, labels: {matchLabel: {a: b}}}]"),
        manifest("writes: [{apiVersion: v1, kind: Pod, verbs: [update]}]"),
        manifest("policies: {a: {module: a.wasm, limits: {memroy: 1Gi}}}"),
        manifest("").replace("kind: Controller", "kind: Controler"),
        case("{setle: {}}"),
        case("{settle: {witin: 1m}}"),
        case("{settle: {}, restart: true}"),
        case("{settle: {}, expect: {objcts: []}}"),
        case("{reconcile: a, expect: {actions: [{aply: {}}]}}"),
        case("{reconcile: a, expect: {outcome: finished}}"),
        case("{refuse: {verb: update}}"),
        case("{create: {flie: a.yaml}}"),
    ];
    let mut documents = Vec::from_iter(typos.iter().flat_map(|text| documents_in(text)));
    documents.extend([manifest(""), case("{restart: true}")].iter().flat_map(|text| documents_in(text)));
    let complaints = complaints(&documents);
    assert_eq!(documents.len(), typos.len() + 2);
    for (index, document) in documents.iter().enumerate() {
        let is_invalid = complaints.iter().any(|complaint| complaint.starts_with(&format!("\"{index}.json\"")));
        assert_eq!(is_invalid, index < typos.len(), "{document}");
    }
    for text in typos {
        let command = if text.contains("kind: Test") { "test a.yaml" } else { "rbac a.yaml" };
        let ran = Scratch::new().write("a.yaml", &text).run(command);
        assert!(ran.code == Some(1) && (ran.stdout.clone() + &ran.stderr).contains("a.yaml:"), "{text}{ran:?}");
        assert!(!ran.stdout.contains("does not load"), "{text}{ran:?}");
    }
}

#[test]
fn a_new_project_points_editors_at_the_schema_and_no_command_reads_it() {
    let scratch = Scratch::new();
    scratch.run("new app").succeeds();
    let mut documents = Vec::new();
    for file in ["app/controller.yaml", "app/cases.yaml"] {
        let text = fs::read_to_string(scratch.path(file)).unwrap();
        let schema = text.lines().next().unwrap().strip_prefix("# yaml-language-server: $schema=").unwrap();
        assert_eq!(fs::read_to_string(scratch.path("app").join(schema)).unwrap(), scratch.run("schema").succeeds());
        documents.extend(documents_in(&text));
    }
    assert_eq!((documents.len(), complaints(&documents)), (2, Vec::new()));

    // The module has not been built, and that must be all that is wrong.
    let report = scratch.run("check app -o json").json();
    assert_eq!(
        (report["problems"].as_array().unwrap().len(), &report["problems"][0]["controller"]),
        (1, &"app".into())
    );
    assert_eq!(scratch.run("test app -o json").json()["cases"].as_array().unwrap().len(), 1);
}
