//! One load from start to end, and its settings.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use super::directories::Directories;
use super::link::{Linker, PolicyError, configure};
use super::mark::Mark;
use super::modules::{LocalModules, ModuleSource};
use super::problem::Problem;
use super::pulls::{HostModules, Pulls};
use super::specs::Specs;
use crate::manifest::registry::{KeyError, Keys, Registries};
use crate::manifest::yaml::Document;
use crate::manifest::{FieldError, LoadedPolicy, Manifest, Program};
use crate::wasm::{Limits, Module, Runtime};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct LoadOptions {
    /// Accept a directory that holds no controller, since one may come later
    #[arg(long)]
    pub allow_empty: bool,
    /// Where compiled code and what was pulled are kept between runs [default: $XDG_CACHE_HOME/trimtab or ~/.cache/trimtab]
    #[arg(long, env = "TRIMTAB_CACHE_DIR", value_name = "DIR")]
    pub cache_dir: Option<PathBuf>,
    /// Compile every module afresh, and keep nothing on disk
    #[arg(long)]
    pub no_cache: bool,
    /// Start a new instance for each call, and never rewind a used one
    #[arg(long)]
    pub no_rewind: bool,
    /// Take from a registry only what this cosign public key has signed; if given more than once, any of the keys
    #[arg(long, value_name = "FILE")]
    pub verify_key: Vec<PathBuf>,
    /// How often a running host looks where a tag points. Zero never does.
    #[arg(skip)]
    pub pull_interval: Duration,
}

/// For the commands that run no policy.
#[derive(Clone, Debug, clap::Args)]
pub struct PackageOptions {
    /// Where compiled code and what was pulled are kept between runs [default: $XDG_CACHE_HOME/trimtab or ~/.cache/trimtab]
    #[arg(long, env = "TRIMTAB_CACHE_DIR", value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// Keep nothing on disk
    #[arg(long)]
    no_cache: bool,
    /// Take from a registry only what this cosign public key has signed; if given more than once, any of the keys
    #[arg(long, value_name = "FILE")]
    verify_key: Vec<PathBuf>,
}

impl From<PackageOptions> for LoadOptions {
    fn from(PackageOptions { cache_dir, no_cache, verify_key }: PackageOptions) -> Self {
        Self { cache_dir, no_cache, verify_key, ..Self::default() }
    }
}

impl LoadOptions {
    pub fn registries(&self) -> Result<Registries, KeyError> {
        Ok(Registries::new(self.cache_directory(), Keys::read(&self.verify_key)?, self.pull_interval))
    }

    fn cache_directory(&self) -> Option<PathBuf> {
        if self.no_cache {
            return None;
        }
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let caches = variable("XDG_CACHE_HOME").or(variable("HOME").map(|home| home.join(".cache")));
        self.cache_dir.clone().or(caches.map(|caches| caches.join("trimtab")))
    }
}

/// A broken controller or file is among the problems, and does not keep the others from loading.
#[derive(Clone, Default)]
pub struct Loaded {
    /// In the order of their files.
    pub programs: Vec<Arc<Program>>,
    pub problems: Vec<Problem>,
    pub warnings: Vec<Problem>,
    /// The file of each controller whose name could be read, whether or not it loaded.
    pub files: BTreeMap<String, PathBuf>,
    /// Every directory, manifest and module on disk that was read or tried, as it was just before.
    pub inputs: BTreeMap<PathBuf, Mark>,
}

/// Its methods block while they compile. Policies with the same module share its code, also across loads.
pub struct Loader {
    pub(super) runtime: Runtime,
    pub(super) allow_empty: bool,
    registries: Registries,
}

impl Loader {
    pub fn new(options: LoadOptions) -> anyhow::Result<Self> {
        let runtime = Runtime::new(options.cache_directory())?.with_rewinding(!options.no_rewind);
        Ok(Self { runtime, allow_empty: options.allow_empty, registries: options.registries()? })
    }

    /// One that shares all code with this one, and does not wait while this one compiles.
    pub fn beside(&self) -> Self {
        Self { runtime: self.runtime.beside(), allow_empty: self.allow_empty, registries: self.registries.clone() }
    }

    pub fn registries(&self) -> &Registries {
        &self.registries
    }

    /// It waits for what it pulls.
    pub(super) fn host_modules(&self) -> HostModules {
        HostModules { local: LocalModules::default(), pulls: Pulls::waiting(&self.registries) }
    }

    pub fn load(&self, mut specs: Specs, modules: &mut dyn ModuleSource) -> Loaded {
        let (files, mut programs) = (specs.files(), Vec::new());
        let mut linker = Linker::new(&self.runtime, modules);
        for (manifest, entry) in specs.take_valid() {
            match linker.program(manifest, &entry.document) {
                Ok(program) => programs.push(Arc::new(program)),
                Err(errors) => specs.problems.extend(errors.into_iter().map(|error| entry.problem(error))),
            }
        }
        Loaded { programs, problems: specs.problems, warnings: specs.warnings, files, inputs: BTreeMap::new() }
    }

    /// One controller. `document` is what its manifest was read from.
    pub fn link(
        &self,
        manifest: Manifest,
        document: &Document,
        modules: &mut dyn ModuleSource,
    ) -> Result<Arc<Program>, Vec<FieldError>> {
        Linker::new(&self.runtime, modules).program(manifest, document).map(Arc::new)
    }

    /// Loads the manifests directly in each directory or package. A file may stand in for a directory.
    pub fn load_dirs(&self, dirs: &[PathBuf]) -> Loaded {
        let (mut directories, mut modules) = (Directories::read(dirs, self.allow_empty), self.host_modules());
        modules.pulls.add_packages(&mut directories.specs, dirs, self.allow_empty);
        let loaded = self.load(directories.specs, &mut modules);
        Loaded { inputs: directories.marks.into_iter().chain(modules.local.marks).collect(), ..loaded }
    }

    pub fn load_file(&self, path: &Path) -> Loaded {
        self.load_dirs(&[path.to_owned()])
    }

    /// A policy with no manifest, as a recording holds it. `context` is the document for `configure`.
    pub fn recorded_policy(
        &self,
        name: &str,
        module: Bytes,
        context: &str,
        memory_bytes: usize,
        time: Duration,
    ) -> Result<LoadedPolicy, PolicyError> {
        let compiled = self.runtime.compile(Module::new(module));
        let code = compiled.map_err(|cause| PolicyError::Module { name: name.to_owned(), cause })?;
        let (policy, _) = configure(code, name, context.to_owned(), Limits { memory_bytes, time, reuse: false })?;
        Ok(policy)
    }
}

/// The manifests of these directories and packages, if all are valid. No module is compiled.
pub fn manifests(dirs: &[PathBuf], registries: &Registries) -> Result<Vec<Manifest>, Vec<Problem>> {
    let mut specs = Directories::read(dirs, false).specs;
    Pulls::waiting(registries).add_packages(&mut specs, dirs, false);
    let manifests = specs.take_valid().into_iter().map(|(manifest, _)| manifest).collect();
    if specs.problems.is_empty() { Ok(manifests) } else { Err(specs.problems) }
}
