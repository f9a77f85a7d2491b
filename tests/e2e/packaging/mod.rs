//! The Helm chart.

#[cfg(target_os = "linux")]
mod install;
#[cfg(target_os = "linux")]
mod node;
mod render;

use std::fs;
use std::path::Path;
use std::process::Command;

use trimtab_testbed::host::Output;
use trimtab_testbed::paths::{self, repository};
use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;

fn tool(name: &str) -> Command {
    Command::new(paths::tool(name))
}

/// Runs `helm ARGUMENTS CHART`, with no setting of the user's.
fn helm(kubeconfig: &Path, arguments: &[&str], values: &Value) -> Output {
    let home = scratch_dir("helm");
    fs::write(home.path().join("values.json"), values.to_string()).unwrap();
    let mut command = tool("helm");
    command.env_clear().env("HOME", home.path()).env("KUBECONFIG", kubeconfig).current_dir(&home);
    let output = command.args(arguments).arg(repository("deploy/chart")).arg("--values=values.json").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

fn all_default_policies() -> Value {
    json!({"defaultPolicies": {
        "pod-restart": {"enabled": true},
        "health-check": {"enabled": true, "for": PROVIDER.with(json!({}))},
        "pvc-retention": {"enabled": true},
    }})
}
