//! With the same values, today's chart renders all that the released one did.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::frozen::{Release, assert_finds, assert_no_break, copy, lost, printed, repository, succeeds};

/// The objects by kind, namespace and name. Each manifest in a ConfigMap is parsed, so that it too may gain fields.
fn render(release: &Release, helm: &str, chart: &str, values: &Path) -> Result<BTreeMap<String, Value>, String> {
    let mut command = Command::new(helm);
    command.env_clear().env("HOME", release.path(".")).env("KUBECONFIG", "/dev/null").current_dir(release.path("."));
    let output = command.args(["template", "ours", chart, "--namespace=operators", "--values"]).arg(values).output();
    let output = output.unwrap();
    if !output.status.success() {
        return Err(printed(&output));
    }
    let mut objects = BTreeMap::new();
    for mut object in serde_saphyr::from_multiple::<Value>(str::from_utf8(&output.stdout).unwrap()).unwrap() {
        if let Some(Value::Object(files)) = object.get_mut("data") {
            for file in files.values_mut() {
                *file = serde_saphyr::from_str(file.as_str().unwrap()).unwrap();
            }
        }
        let metadata = &object["metadata"];
        objects.insert(format!("{} {} {}", object["kind"], metadata["namespace"], metadata["name"]), object);
    }
    Ok(objects)
}

fn broken_values(release: &Release) -> Vec<String> {
    let helm = succeeds(Command::new(repository("scripts/tool")).arg("helm"));
    let render = |chart, values| render(release, helm.trim(), chart, values);
    // Both charts get the released version, which labels and the image's tag repeat.
    for chart in ["today", "reused"] {
        copy(&repository("deploy/chart"), &release.path(chart));
        fs::copy(release.path("deploy/chart/Chart.yaml"), release.path(chart).join("Chart.yaml")).unwrap();
    }
    // `helm upgrade --reuse-values` renders the new templates with the old defaults, where a new value is nil.
    fs::copy(release.path("deploy/chart/values.yaml"), release.path("reused/values.yaml")).unwrap();

    let (files, mut breaks) = (release.files("values"), Vec::new());
    for values in &files {
        let released = render("./deploy/chart", values).unwrap();
        for chart in ["./today", "./reused"] {
            let place = format!("{chart} with {}", values.file_name().unwrap().display());
            match render(chart, values) {
                Ok(today) => breaks.extend(differences(&place, &released, &today)),
                Err(refusal) => breaks.push(format!("{place}: {refusal}")),
            }
        }
    }
    breaks
}

fn differences(place: &str, released: &BTreeMap<String, Value>, today: &BTreeMap<String, Value>) -> Vec<String> {
    let mut breaks = Vec::new();
    for (name, object) in released {
        breaks.extend(lost(&format!("{place}: {name}"), object, today.get(name).unwrap_or(&Value::Null)));
    }
    // A value may have switched a whole kind off, as `rbac.create` does.
    for (name, object) in today {
        let is_hook = !object["metadata"]["annotations"]["helm.sh/hook"].is_null();
        if !is_hook && !released.values().any(|other| other["kind"] == object["kind"]) {
            breaks.push(format!("{place}: {name} is of a kind that was not rendered"));
        }
    }
    breaks
}

#[test]
fn released_values_render_what_they_did() {
    assert_no_break(broken_values);
}

#[test]
fn every_released_value_is_tried() {
    for release in Release::all() {
        let schema: Value = release.read("deploy/chart/values.schema.json").parse().unwrap();
        let tried: Value = serde_saphyr::from_str(&release.read("values/every-value.yaml")).unwrap();
        for name in schema["properties"].as_object().unwrap().keys() {
            assert!(!tried[name].is_null(), "{name}");
        }
    }
}

#[test]
fn a_value_with_another_effect_a_switch_that_is_ignored_and_a_refused_value_are_found() {
    let release = Release::first();
    release.plant("deploy/chart/templates/deployment.yaml", ".Values.replicaCount", "add .Values.replicaCount 1");
    release.plant("deploy/chart/templates/service.yaml", ".Values.service.enabled", "false");
    release.plant("deploy/chart/values.schema.json", "\"global\": {},", "\"global\": {}, \"colour\": {},");
    release.plant("values/switched-off.yaml", "rbac:", "colour: red\nrbac:");
    assert_finds(&broken_values(&release), &["spec.replicas: 4 is now 3", "was not rendered", "colour"]);
}
