//! Compiled policies, manifests and cases.

use std::fs;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::frozen::{Release, assert_finds, assert_no_break, items, lost};

/// The directories of manifests, in the order in which `scripts/freeze-release` gave them to `trimtab rbac`.
fn manifests(release: &Release) -> String {
    let examples = fs::read_dir(release.path("policies/examples")).unwrap();
    let mut examples = Vec::from_iter(examples.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    examples.sort();
    format!("policies/manifests policies/examples/{} controllers", examples.join(" policies/examples/"))
}

/// The manifests load and ask for the rights that they did. An installation has only those, so none may be added.
fn broken_manifests(release: &Release) -> Vec<String> {
    let directories = manifests(release);
    let problems = release.json(&format!("check {directories}"))["problems"].take();
    if !items(&problems).is_empty() {
        return items(&problems).iter().map(Value::to_string).collect();
    }
    let released: Value = release.read("rbac.json").parse().unwrap();
    let today = release.json(&format!("rbac --leader-elect {directories}"));
    [lost("the released RBAC", &released, &today), lost("today's RBAC", &today, &released)].concat()
}

fn failed_cases(release: &Release) -> Vec<String> {
    let report = release.json("test policies cases --faults");
    let written = [release.files("policies"), release.files("cases")].concat().into_iter();
    let written = written.filter(|file| file.extension().is_some_and(|extension| extension == "yaml"));
    let count: usize = written.map(|file| release.read(file).matches("\nkind: Test\n").count()).sum();
    let failed = items(&report["cases"]).iter().filter(|case| case["ok"] != true);
    let mut breaks = Vec::from_iter(failed.map(Value::to_string));
    if items(&report["cases"]).len() != count {
        breaks.push(format!("{} of {count} cases ran", items(&report["cases"]).len()));
    }
    breaks
}

/// Makes the manifests under `policies` name the released default policies' files, in place of today's built-in ones.
fn use_released_defaults(release: &Release) {
    let mut defaults = release.files("host/builtin");
    defaults.retain(|file| file.extension().is_some_and(|extension| extension == "wasm"));
    for file in release.files("policies") {
        if file.extension().is_none_or(|extension| extension != "yaml") {
            continue;
        }
        let mut documents = Vec::from_iter(release.read(&file).split("\n---\n").map(str::to_owned));
        for document in documents.iter_mut().filter(|document| document.contains("\nkind: Controller\n")) {
            let mut controller: Value = serde_saphyr::from_str(document).unwrap();
            let spec = controller["spec"].to_string();
            for module in &defaults {
                let name = module.file_stem().unwrap().to_str().unwrap();
                if spec.contains(&json!(name).to_string()) {
                    controller["spec"]["policies"][name]["module"] = json!(module);
                }
            }
            *document = controller.to_string();
        }
        fs::write(file, documents.join("\n---\n")).unwrap();
    }

    let loaded = release.json("check policies/manifests").to_string();
    for module in defaults {
        let digest = hex::encode(Sha256::digest(fs::read(&module).unwrap()));
        assert!(loaded.contains(&digest), "{} is not in use: {loaded}", module.display());
    }
}

#[test]
fn released_manifests_load_and_need_the_same_rights() {
    assert_no_break(broken_manifests);
}

#[test]
fn released_cases_pass_with_the_released_examples_and_todays_default_policies() {
    assert_no_break(failed_cases);
}

#[test]
fn released_cases_pass_with_the_released_default_policies() {
    assert_no_break(|release| {
        use_released_defaults(release);
        failed_cases(release)
    });
}

#[test]
fn a_lost_right_a_new_right_a_lost_field_and_a_refused_module_are_found() {
    let release = Release::first();
    release.plant("rbac.json", "\"geese\"", "\"gooses\"");
    assert_finds(&broken_manifests(&release), &["\"gooses\" is now", "today's RBAC"]);

    release.plant("controllers/every-field.yaml", "workers: 2", "threads: 2");
    fs::write(release.path("policies/examples/podset/podset.wasm"), b"\0asm\x01\0\0\0").unwrap();
    assert_finds(&broken_manifests(&release), &["threads", "podset.wasm"]);
}

#[test]
fn another_result_and_a_lost_key_of_a_case_are_found() {
    let release = Release::first();
    release.plant("policies/status-loop/tests/cases.yaml", "droppedBy: status-loop", "droppedBy: null");
    release.plant("cases/every-key.yaml", "mayDiffer", "mayVary");
    assert_finds(&failed_cases(&release), &["only-a-change-outside-status-passes", "mayVary"]);
}
