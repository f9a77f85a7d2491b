//! From directories of manifests to programs that are ready to run.

mod mark;
mod modules;
mod problem;
mod survey;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

pub use mark::Mark;
pub use problem::Problem;

use crate::manifest::{LoadedPolicy, Manifest, Needs, Program};
use crate::wasm::{Code, Configured, Limits, Module, Runtime};
use modules::Modules;
use survey::survey;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "load")]
pub struct Options {
    /// Accept a directory that holds no controller, since one may come later
    #[arg(long)]
    pub allow_empty: bool,
    /// Where compiled code is kept between runs [default: $XDG_CACHE_HOME/trimtab or ~/.cache/trimtab]
    #[arg(long, env = "TRIMTAB_CACHE_DIR", value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
    /// Compile every module afresh, and keep nothing on disk
    #[arg(long)]
    pub no_cache: bool,
}

impl Options {
    fn directory(self) -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let usual =
            || Some(variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")))?.join("trimtab"));
        self.cache_dir.or_else(usual).filter(|_| !self.no_cache)
    }
}

/// A broken controller or file is among the problems, and does not keep the others from loading.
#[derive(Default)]
pub struct Loaded {
    /// In the order of their files.
    pub programs: Vec<Arc<Program>>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// The file of each controller whose name could be read, whether or not it loaded.
    pub files: BTreeMap<String, PathBuf>,
    /// Every directory, manifest and module that was read or tried, as it was just before.
    pub inputs: BTreeMap<PathBuf, Mark>,
}

/// Its methods block while they compile. Policies with the same module share its code, also across loads.
pub struct Loader {
    runtime: Runtime,
    allow_empty: bool,
}

impl Loader {
    pub fn new(options: Options) -> anyhow::Result<Self> {
        Ok(Self { allow_empty: options.allow_empty, runtime: Runtime::new(options.directory())? })
    }

    /// Loads the manifests directly in each directory. A file may stand in for a directory.
    pub fn load_dirs(&self, dirs: &[PathBuf]) -> Loaded {
        let (mut loaded, mut modules) = (Loaded::default(), Modules::new(&self.runtime));
        for (manifest, found) in survey(dirs, self.allow_empty, &mut loaded) {
            match modules.program(manifest, &found.document.root().nearest(&["spec"])) {
                Ok(program) => loaded.programs.push(Arc::new(program)),
                Err(errors) => loaded.problems.extend(errors.into_iter().map(|error| found.problem(error))),
            }
        }
        loaded.inputs.append(&mut modules.inputs);
        loaded
    }

    pub fn load_file(&self, path: &Path) -> Loaded {
        self.load_dirs(&[path.to_owned()])
    }

    /// A policy with no manifest, as a recording holds it. `context` is the document for `configure`.
    pub fn policy(
        &self,
        name: &str,
        module: Bytes,
        context: &str,
        memory_bytes: usize,
        time: Duration,
    ) -> Result<LoadedPolicy, String> {
        let code = self.runtime.code(Module::new(module)).map_err(|cause| format!("the module of `{name}` {cause}"))?;
        let configured = configure(code, name, context.to_owned(), Limits { memory_bytes, time, reuse: false });
        configured.map(|(policy, _)| policy).map_err(|cause| format!("policy `{name}` {cause}"))
    }
}

/// The manifests of these directories, if all are valid. No module is read.
pub fn manifests(dirs: &[PathBuf]) -> Result<Vec<Manifest>, Vec<Problem>> {
    let mut loaded = Loaded::default();
    let manifests = survey(dirs, false, &mut loaded).into_iter().map(|(manifest, _)| manifest).collect();
    if loaded.problems.is_empty() { Ok(manifests) } else { Err(loaded.problems) }
}

/// An error continues a sentence that starts with the policy's name.
fn configure(code: Arc<Code>, name: &str, context: String, limits: Limits) -> Result<(LoadedPolicy, Needs), String> {
    let (module, digest) = (code.module().bytes().clone(), code.module().digest().to_owned());
    let (configured, answer) = Configured::new(code, name, &context, limits)?;
    let needs = Needs::parse(&answer).map_err(|cause| format!("states its needs wrongly: {cause}"))?;
    let fields = needs.fields.clone();
    Ok((LoadedPolicy { name: name.into(), code: Arc::new(configured), module, digest, context, fields }, needs))
}
