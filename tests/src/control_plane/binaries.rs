//! Finds the control plane's programs, and installs them when they are missing.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::releases::Releases;
use crate::paths;

const DEFAULT_VERSION: &str = "1.34.3";

/// The path of `etcd`, `kube-apiserver`, `kube-controller-manager` or `kubectl`.
///
/// `KUBEBUILDER_ASSETS` and `PATH` come first, unless `TRIMTAB_KUBERNETES_VERSION` asks for a certain version.
pub fn program(name: &str) -> Result<PathBuf> {
    let version = std::env::var("TRIMTAB_KUBERNETES_VERSION").ok().filter(|version| !version.is_empty());
    let asset = paths::setting("KUBEBUILDER_ASSETS").map(|assets| assets.join(name)).filter(|path| path.is_file());
    if let Some(found) = asset.or_else(|| paths::on_path(name)).filter(|_| version.is_none()) {
        return Ok(found);
    }
    let version = version.as_deref().unwrap_or(DEFAULT_VERSION).trim_start_matches('v');
    let prefix = paths::cache().join(format!("kubernetes-{version}"));
    install_once(&prefix, |staging| {
        eprintln!("Installing Kubernetes {version} and etcd in {}", prefix.display());
        match ["micromamba", "mamba", "conda"].into_iter().find_map(paths::on_path) {
            Some(conda) => from_conda_forge(&conda, version, staging),
            None => Releases::official()?.install(version, &staging.join("bin")),
        }
    })
    .with_context(|| {
        format!("cannot install Kubernetes {version}; set KUBEBUILDER_ASSETS to a directory with {name}")
    })?;
    Ok(prefix.join("bin").join(name))
}

/// Fills `prefix` unless it exists. It appears whole or not at all, also when several processes ask at once.
pub fn install_once(prefix: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if prefix.exists() {
        return Ok(());
    }
    fs::create_dir_all(prefix.parent().context("the cache directory has no parent")?)?;
    let lock = File::create(prefix.with_added_extension("lock"))?;
    lock.lock()?;
    if prefix.exists() {
        return Ok(());
    }
    let staging = prefix.with_added_extension("partial");
    if staging.exists() {
        fs::remove_dir_all(&staging)?;
    }
    fill(&staging)?;
    Ok(fs::rename(&staging, prefix)?)
}

fn from_conda_forge(conda: &Path, version: &str, prefix: &Path) -> Result<()> {
    run(Command::new(conda)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args([&format!("kubernetes-server={version}"), &format!("kubernetes-client={version}"), "etcd"]))
}

pub(super) fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {:?}", command.get_program()))?;
    ensure!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(())
}
