//! One reading of a set of directories.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::{Loaded, Problem, configure};
use crate::manifest::{self, DocumentKind, LoadedPolicy, Manifest, ModuleRef, Program};
use crate::model::Role;
use crate::wasm::{self, Code, Module, Runtime};
use crate::yaml::{self, Document, Error, Node};

/// A `Controller` document.
struct Found {
    file: PathBuf,
    name: Option<String>,
    document: Document,
}

pub struct Pass<'a> {
    runtime: &'a Runtime,
    found: Vec<Found>,
    /// So that a directory that is named twice counts once.
    visited: HashSet<PathBuf>,
    /// Each file is read once, so that all controllers of a pass get the same version of it.
    modules: HashMap<String, Result<Module, String>>,
    /// By digest.
    compiled: HashMap<String, Result<Arc<Code>, String>>,
    loaded: Loaded,
}

impl<'a> Pass<'a> {
    pub fn new(runtime: &'a Runtime) -> Self {
        let (visited, modules, compiled) = Default::default();
        Self { runtime, found: Vec::new(), visited, modules, compiled, loaded: Loaded::default() }
    }

    pub fn read(&mut self, path: &Path) {
        if !self.visited.insert(path.canonicalize().unwrap_or_else(|_| path.to_owned())) {
            return;
        }
        let before = self.found.len() + self.loaded.problems.len();
        let cause = match yaml::files_in(path) {
            Ok(files) => {
                files.iter().for_each(|file| self.read_file(file));
                "no controller here: no *.yaml, *.yml or *.json file directly in it has `kind: Controller`".to_owned()
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => {
                self.read_file(path);
                "no controller here: no document has `kind: Controller`".to_owned()
            }
            Err(cause) => format!("cannot be read: {cause}"),
        };
        if self.found.len() + self.loaded.problems.len() == before {
            self.loaded.problems.push(Problem::of_path(path, cause));
        }
    }

    fn read_file(&mut self, file: &Path) {
        self.loaded.inputs.push(file.to_owned());
        let documents = match yaml::read_file(file, yaml::Limits::MANIFEST) {
            Ok(documents) => documents,
            Err(error) => return self.loaded.problems.push(Problem::new(file, None, error)),
        };
        for document in documents {
            let name = document.value()["metadata"]["name"].as_str().map(str::to_owned);
            match manifest::document_kind(&document.root()) {
                Ok(DocumentKind::Controller) => self.found.push(Found { file: file.to_owned(), name, document }),
                Ok(DocumentKind::Test) => {}
                Ok(DocumentKind::Foreign(kind)) => {
                    let warning = document.root().error(format!("skipped: `{kind}` is not a controller"));
                    self.loaded.warnings.push(Problem::new(file, None, warning));
                }
                Err(error) => self.loaded.problems.push(Problem::new(file, name.as_deref(), error)),
            }
        }
    }

    pub fn finish(mut self) -> Loaded {
        let found = std::mem::take(&mut self.found);
        let mut namesakes = BTreeMap::<_, Vec<_>>::new();
        found.iter().filter(|one| one.name.is_some()).for_each(|one| namesakes.entry(&one.name).or_default().push(one));
        for one in &found {
            if let Some(name) = &one.name {
                self.loaded.files.entry(name.clone()).or_insert_with(|| one.file.clone());
            }
            let rival = namesakes.get(&one.name).into_iter().flatten().find(|other| !std::ptr::eq(**other, one));
            match rival.map_or_else(|| self.program(one), |rival| Err(vec![clash(one, rival)])) {
                Ok(program) => self.loaded.programs.push(Arc::new(program)),
                Err(errors) => self.loaded.problems.extend(errors.into_iter().map(|error| one.problem(error))),
            }
        }
        self.loaded
    }

    fn program(&mut self, found: &Found) -> Result<Program, Vec<Error>> {
        let root = found.document.root();
        let manifest = manifest::parse(&root, found.file.parent().unwrap_or(Path::new(""))).map_err(|error| [error])?;
        let spec = root.nearest(&["spec"]);
        let warnings = manifest::warnings(&manifest, &spec).map_err(|error| [error])?;
        self.loaded.warnings.extend(warnings.into_iter().map(|warning| found.problem(warning)));

        let roles = manifest::role_nodes(&spec).map_err(|error| [error])?;
        let (mut policies, mut errors) = (BTreeMap::new(), Vec::new());
        for name in manifest.policies.keys() {
            let uses = Vec::from_iter(roles.iter().filter(|(_, node)| node.value() == name));
            let listed = spec.get("policies").and_then(|policies| policies.get(name));
            let node = listed.as_ref().or(uses.first().map(|(_, node)| node)).unwrap_or(&spec);
            match self.policy(&manifest, name, node, &uses) {
                Ok(policy) => drop(policies.insert(name.clone(), policy)),
                Err(more) => errors.extend(more),
            }
        }
        if errors.is_empty() { Ok(Program { manifest, policies }) } else { Err(errors) }
    }

    /// `node` is the policy's entry, or else where it is first named.
    fn policy(
        &mut self,
        manifest: &Manifest,
        name: &str,
        node: &Node<'_>,
        uses: &[&(Role, Node<'_>)],
    ) -> Result<LoadedPolicy, Vec<Error>> {
        let spec = &manifest.policies[name];
        let (shown, module) = self.module(&spec.module);
        let unusable = |cause| [node.nearest(&["module"]).error(format!("{shown} {cause}"))];
        let module = module.map_err(unusable)?;
        if spec.sha256.as_deref().is_some_and(|pinned| pinned != module.digest()) {
            let cause = format!("{shown} is not the pinned module: its SHA-256 is {}", module.digest());
            return Err(vec![node.nearest(&["sha256"]).error(cause)]);
        }
        let compiled = self.compiled.entry(module.digest().to_owned()).or_insert_with(|| self.runtime.code(module));
        let code = compiled.clone().map_err(unusable)?;

        if let Some((role, node)) = uses.iter().find(|(role, _)| !code.roles().any(|ours| ours == *role)) {
            let roles = code.roles().map(Role::name).collect::<Vec<_>>().join(" and ");
            let roles = if roles.is_empty() { "no role".to_owned() } else { format!("only {roles}") };
            return Err(vec![node.error(format!("policy `{name}` is not a {role}: {shown} exports {roles}"))]);
        }
        let limits = wasm::Limits { memory_bytes: spec.memory_bytes, time: spec.time, reuse: spec.reuse };
        let (policy, needs) = configure(code, name, manifest.context_of(name), limits)
            .map_err(|cause| [node.nearest(&["config"]).error(format!("policy `{name}` {cause}"))])?;
        let ungranted =
            needs.ungranted(manifest).into_iter().map(|cause| node.error(format!("policy `{name}` {cause}")));
        let errors = Vec::from_iter(ungranted);
        if errors.is_empty() { Ok(policy) } else { Err(errors) }
    }

    /// With its name for messages.
    fn module(&mut self, module: &ModuleRef) -> (String, Result<Module, String>) {
        let shown = match module {
            ModuleRef::Builtin(name) => format!("builtin:{name}"),
            ModuleRef::File(path) => path.display().to_string(),
        };
        let read = self.modules.entry(shown.clone()).or_insert_with(|| {
            let bytes = match module {
                ModuleRef::Builtin(name) => builtin(name).ok_or_else(|| "is not built in".to_owned()),
                ModuleRef::File(path) => {
                    self.loaded.inputs.push(path.clone());
                    let bytes = yaml::read_bytes(path, wasm::MODULE_BYTES);
                    bytes.map(Bytes::from).map_err(|cause| format!("cannot be read: {cause}"))
                }
            };
            bytes.map(Module::new)
        });
        (shown, read.clone())
    }
}

impl Found {
    fn problem(&self, error: Error) -> Problem {
        Problem::new(&self.file, self.name.as_deref(), error)
    }
}

/// Neither loads, since nothing says which was meant.
fn clash(one: &Found, other: &Found) -> Error {
    let line = other.document.root().nearest(&["metadata", "name"]).position().line;
    let cause = format!("duplicate name: another controller has it, at {}:{line}", other.file.display());
    one.document.root().nearest(&["metadata", "name"]).error(cause)
}

fn builtin(name: &str) -> Option<Bytes> {
    std::fs::read(format!("{}/builtin/{name}.wasm", env!("CARGO_MANIFEST_DIR"))).ok().map(Bytes::from)
}
