//! Compiles a project's policy with the tools of its language.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

const TARGET: &str = "wasm32-unknown-unknown";
/// What the other languages build, directly in the project.
const MODULE: &str = "policy.wasm";
const PIP_INSTALL: &str = "in the project, run `python3 -m venv .venv && .venv/bin/pip install -r requirements.txt`";

/// What Cargo has just built. `None` for any other project.
pub(super) struct Compiled(Option<Vec<PathBuf>>);

impl Compiled {
    /// A directory in no language of ours brings its modules ready.
    pub fn project(root: &Path) -> anyhow::Result<Self> {
        if root.join("Cargo.toml").is_file() {
            return rust(root).map(|modules| Self(Some(modules)));
        }
        if root.join("go.mod").is_file() {
            go(root)?;
        } else if root.join("package.json").is_file() && root.join("tsconfig.json").is_file() {
            typescript(root)?;
        } else if root.join("app.py").is_file() && root.join("wit").is_dir() {
            python_with_own_bindings(root)?;
        } else if root.join("app.py").is_file() && !root.join("trimtab.py").is_file() {
            python(root)?;
        }
        Ok(Self(None))
    }

    /// Where the module is that a manifest names so. Cargo may build elsewhere, as under `CARGO_TARGET_DIR`.
    pub fn locate(&self, named: &Path, place: impl Fn(&Path, &[u8]) -> io::Result<()>) -> io::Result<PathBuf> {
        let Some(modules) = &self.0 else { return Ok(named.to_owned()) };
        let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().replace('-', "_");
        let is_in_target = named.parent().is_some_and(|parent| parent.ends_with(Path::new(TARGET).join("release")));
        match modules.iter().find(|module| name_of(module) == name_of(named)) {
            // Copied, so that `trimtab test` finds the same module.
            Some(module) if is_in_target && named.canonicalize().ok() != Some(module.canonicalize()?) => {
                place(named, &fs::read(module)?)?;
                Ok(module.clone())
            }
            Some(module) if !named.exists() => Ok(module.clone()),
            None if is_in_target => {
                let built = Vec::from_iter(modules.iter().map(|module| name_of(module))).join(", ");
                Err(io::Error::other(format!("Cargo does not build it, but {built}")))
            }
            _ => Ok(named.to_owned()),
        }
    }
}

/// Its messages go to our standard error.
fn run(command: &mut Command, root: &Path, install: &str) -> anyhow::Result<Output> {
    let program = command.get_program().to_string_lossy().into_owned();
    match command.current_dir(root).stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!("{program} is not installed; {install}"),
        other => other.with_context(|| format!("cannot run {program}")),
    }
}

fn rust(root: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let add_target = format!("`rustup target add {TARGET}`");
    let mut cargo = Command::new("cargo");
    cargo.args(["build", "--release", "--target", TARGET, "--message-format", "json-render-diagnostics"]);
    let output = run(&mut cargo, root, &format!("install Rust from https://rustup.rs, and then run {add_target}"))?;
    if !output.status.success() {
        ensure!(!lacks_target(root), "Rust's target {TARGET} is not installed; run {add_target}");
        bail!("cargo build failed");
    }
    let mut modules = Vec::new();
    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let message = message.context("cannot read what cargo printed")?;
        let files = message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
        modules.extend(files.filter(|file| file.ends_with(".wasm")).map(PathBuf::from));
    }
    ensure!(!modules.is_empty(), r#"cargo built no module; Cargo.toml needs `crate-type = ["cdylib"]` under [lib]"#);
    Ok(modules)
}

fn lacks_target(root: &Path) -> bool {
    let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
    let asked = rustc.args(["--print", "target-libdir", "--target", TARGET]).current_dir(root).output();
    asked.is_ok_and(|told| told.status.success() && !Path::new(String::from_utf8_lossy(&told.stdout).trim()).is_dir())
}

fn go(root: &Path) -> anyhow::Result<()> {
    let mut go = Command::new("go");
    go.args(["build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-o", MODULE, "."]);
    go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]).stdout(io::stderr());
    ensure!(run(&mut go, root, "install Go 1.24 or later from https://go.dev/dl")?.status.success(), "go build failed");
    Ok(())
}

fn typescript(root: &Path) -> anyhow::Result<()> {
    let install = "install Node.js 20.19 or later from https://nodejs.org, and then run `npm install` in the project";
    if run(Command::new("npm").args(["run", "--silent", "build"]).stdout(io::stderr()), root, install)?.status.success()
    {
        return Ok(());
    }
    ensure!(root.join("node_modules").is_dir(), "the project's packages are not installed; in it, run `npm install`");
    bail!("npm run build failed")
}

/// The project's own virtual environment comes before `PATH`.
fn python_tool(root: &Path, name: &str) -> Command {
    let own = root.join(".venv/bin").join(name);
    if own.is_file() { Command::new(own) } else { Command::new(name) }
}

fn python(root: &Path) -> anyhow::Result<()> {
    let install = format!("install Python 3.11 or later, and then {PIP_INSTALL}");
    let probe = "import sys, importlib.util; sys.exit(not importlib.util.find_spec('trimtab'))";
    let is_installed = run(python_tool(root, "python3").args(["-c", probe]), root, &install)?.status.success();
    ensure!(is_installed, "the package trimtab is not installed; {PIP_INSTALL}");
    let built = run(python_tool(root, "python3").args(["-m", "trimtab.build"]).stdout(io::stderr()), root, &install)?;
    ensure!(built.status.success(), "python3 -m trimtab.build failed");
    Ok(())
}

/// As `trimtab new` of version 0.1.0 laid it out.
fn python_with_own_bindings(root: &Path) -> anyhow::Result<()> {
    let mut command = python_tool(root, "componentize-py");
    command.args(["-d", "wit", "-w", "policy", "componentize", "app", "-o", MODULE]).stdout(io::stderr());
    ensure!(run(&mut command, root, PIP_INSTALL)?.status.success(), "componentize-py failed");
    Ok(())
}
