//! From a project's directory to the files of its package.
//!
//! What is shipped is what was checked: each file is read once. Gathering the result again gives the same files.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde_json::Value;

use super::loader::Loader;
use super::modules::ModuleSource;
use super::problem::Problem;
use super::pulls::HostModules;
use super::specs::Specs;
use crate::manifest::crd::Crd;
use crate::manifest::registry::{CRDS, Files, Part, SCHEME, check_files};
use crate::manifest::yaml::{self, Document, FileLimits, YamlError};
use crate::manifest::{DocumentKind, ModuleRef, document_kind, is_crd};
use crate::wasm::{Module, ModuleError};

/// Where projects keep their CRDs, besides beside the manifests.
const CRD_DIRECTORIES: [&str; 2] = ["crd", "crds"];

pub struct Project<'a> {
    pub directory: &'a Path,
    /// Whether a file of CRDs beside the manifests moves to `crds/`.
    pub moves_crds: bool,
    /// Where to read a module that a manifest names by this path.
    pub locate: &'a dyn Fn(&Path) -> io::Result<PathBuf>,
}

#[derive(Default)]
pub struct Gathered {
    pub files: Files,
    pub problems: Vec<Problem>,
    /// Also of what is left out, test cases aside.
    pub warnings: Vec<Problem>,
}

struct SourceFile {
    path: PathBuf,
    content: Bytes,
    documents: Vec<Document>,
}

struct ProjectModules<'a> {
    host: HostModules,
    locate: &'a dyn Fn(&Path) -> io::Result<PathBuf>,
    read: HashMap<PathBuf, Bytes>,
}

impl ModuleSource for ProjectModules<'_> {
    fn read(&mut self, module: &ModuleRef) -> io::Result<Bytes> {
        let ModuleRef::File(path) = module else { return self.host.read(module) };
        if !self.read.contains_key(path) {
            let content = self.host.read(&ModuleRef::File((self.locate)(path)?))?;
            self.read.insert(path.clone(), content);
        }
        Ok(self.read[path].clone())
    }
}

impl Loader {
    /// Its controllers, the modules that they name, and its CRDs. All must pass as for `trimtab check`.
    pub fn gather(&self, project: &Project<'_>) -> Gathered {
        let (mut gathered, mut specs, directory) = (Gathered::default(), Specs::default(), project.directory);
        let sources = gathered.read(directory);
        for source in &sources {
            specs.add(&source.path, source.documents.clone());
        }
        let mut modules = ProjectModules { host: self.host_modules(), locate: project.locate, read: HashMap::new() };
        let mut loaded = self.load(specs, &mut modules);
        self.check_candidates(&mut loaded);
        let mut declared = self.declared_crds(&mut loaded);
        gathered.problems.extend(loaded.problems);
        gathered.warnings.extend(loaded.warnings.into_iter().filter(|warning| warning.controller.is_some()));
        if gathered.problems.is_empty() && loaded.programs.is_empty() {
            let cause = "no controller here: no *.yaml, *.yml or *.json file directly in it has `kind: Controller`";
            gathered.problems.push(Problem::of_path(directory, cause));
        }
        if !gathered.problems.is_empty() {
            return gathered;
        }

        for source in &sources {
            let has_controllers = gathered.add_controllers(source, &mut modules);
            gathered.add_crds(source, project.moves_crds || has_controllers, true);
            gathered.compare_crds(source, &mut declared);
        }
        for below in CRD_DIRECTORIES.iter().map(|name| directory.join(name)).filter(|below| below.is_dir()) {
            for source in gathered.read(&below) {
                gathered.add_crds(&source, true, false);
                gathered.compare_crds(&source, &mut declared);
            }
        }
        for crd in declared {
            gathered.add(format!("{CRDS}{}.yaml", crd.name), crd.text().into(), directory);
        }
        let beside = std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
        let mut unnamed = Vec::from_iter(beside.filter(|path| Part::of(&name_of(path)) == Part::Module));
        unnamed.retain(|path| !modules.read.contains_key(path));
        unnamed.sort();
        gathered.warnings.extend(unnamed.iter().map(|path| Problem::of_path(path, "left out: no manifest names it")));
        if let Err(cause) = check_files(&gathered.files) {
            gathered.problems.push(Problem::of_path(directory, format_args!("cannot be a package: {cause}")));
        }
        gathered
    }

    /// Whether a host could compile it.
    pub fn check_module(&self, module: Bytes) -> Result<(), ModuleError> {
        self.runtime.compile(Module::new(module)).map(drop)
    }
}

impl Gathered {
    fn read(&mut self, directory: &Path) -> Vec<SourceFile> {
        let unreadable = |cause| YamlError::of_file(format_args!("cannot be read: {cause}"));
        let paths = yaml::files_in(directory).unwrap_or_else(|cause| {
            self.problems.push(Problem::new(directory, None, unreadable(cause)));
            Vec::new()
        });
        let mut sources = Vec::new();
        for path in paths {
            let content = yaml::read_bytes(&path, FileLimits::MANIFEST.bytes).map_err(unreadable);
            match content.and_then(|content| Ok((yaml::read(&content, FileLimits::MANIFEST)?, content))) {
                Ok((documents, content)) => sources.push(SourceFile { path, content: content.into(), documents }),
                Err(error) => self.problems.push(Problem::new(&path, None, error)),
            }
        }
        sources
    }

    /// Each module comes to lie beside its manifest. Returns whether the file has a controller.
    fn add_controllers(&mut self, source: &SourceFile, modules: &mut ProjectModules<'_>) -> bool {
        let is_controller = |value: &&Value| matches!(document_kind(value), Ok(DocumentKind::Controller));
        let mut controllers =
            Vec::from_iter(source.documents.iter().map(Document::value).filter(is_controller).cloned());
        let mut renamed = BTreeMap::new();
        for field in controllers.iter_mut().flat_map(module_fields) {
            let path = source.path.with_file_name(&*field);
            let name = name_of(&path);
            let name = if Part::of(&name) == Part::Module { name } else { format!("{name}.wasm") };
            match modules.read(&ModuleRef::File(path.clone())) {
                Ok(content) => self.add(name.clone(), content, &path),
                Err(cause) => self.problems.push(Problem::of_path(&path, format_args!("cannot be read: {cause}"))),
            }
            renamed.insert(std::mem::replace(field, name.clone()), name);
        }
        if !controllers.is_empty() {
            self.add(name_of(&source.path), text_of(&controllers, source, &renamed), &source.path);
        }
        !controllers.is_empty()
    }

    fn add_crds(&mut self, source: &SourceFile, moves: bool, is_beside_manifests: bool) {
        let values = || source.documents.iter().map(Document::value);
        let crds = Vec::from_iter(values().filter(|value| is_crd(value)).cloned());
        if !crds.is_empty() {
            let path = format!("{}{}", if moves { CRDS } else { "" }, name_of(&source.path));
            self.add(path, text_of(&crds, source, &BTreeMap::new()), &source.path);
        }
        let is_lost = |value: &&Value| match document_kind(value) {
            Ok(DocumentKind::Test) => false,
            Ok(DocumentKind::Controller) => !is_beside_manifests,
            _ => !is_crd(value),
        };
        if let Some(lost) = values().find(is_lost) {
            let kind = lost["kind"].as_str().unwrap_or("document");
            let cause = format_args!("its {kind} is left out: a package has controllers, their modules and CRDs");
            self.warnings.push(Problem::of_path(&source.path, cause));
        }
    }

    /// A declared CRD that this file has already is not added again, and must be the same.
    fn compare_crds(&mut self, source: &SourceFile, declared: &mut Vec<Crd>) {
        for written in source.documents.iter().map(Document::value).filter(|value| is_crd(value)) {
            let Some(index) = declared.iter().position(|crd| written["metadata"]["name"] == crd.name) else { continue };
            let Crd { name, object } = declared.remove(index);
            if written["spec"] != object["spec"] {
                let cause =
                    format_args!("it has {name} otherwise than a policy declares it; remove it or make it anew");
                self.problems.push(Problem::of_path(&source.path, cause));
            }
        }
    }

    fn add(&mut self, path: String, content: Bytes, origin: &Path) {
        if *self.files.entry(path.clone()).or_insert_with(|| content.clone()) != content {
            let cause = format_args!("another file is also {path} in the package; rename one of them");
            self.problems.push(Problem::of_path(origin, cause));
        }
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Those that name a file.
fn module_fields(controller: &mut Value) -> Vec<&mut String> {
    let mut fields = Vec::new();
    let policies = controller.pointer_mut("/spec/policies").and_then(Value::as_object_mut);
    for (key, value) in policies.into_iter().flat_map(|all| all.values_mut()).filter_map(Value::as_object_mut).flatten()
    {
        let module = match key.as_str() {
            "module" => Some(value),
            "candidate" => value.get_mut("module"),
            _ => None,
        };
        if let Some(Value::String(text)) = module
            && !text.starts_with("builtin:")
            && !text.starts_with(SCHEME)
        {
            fields.push(text);
        }
    }
    fields
}

/// A file of exactly these documents, which keeps as much as it can of how its source was written.
fn text_of(documents: &[Value], source: &SourceFile, renamed: &BTreeMap<String, String>) -> Bytes {
    let mut edited = yaml::text_of(&source.content).0.into_owned();
    for (old, new) in renamed {
        edited = edited.replace(old, new);
    }
    let mut forms = vec![source.content.clone(), edited.into()];
    if Part::of(&name_of(&source.path)) == Part::Yaml {
        forms.extend(serde_saphyr::to_string_multiple(documents).map(Bytes::from));
    }
    let is_faithful = |form: &Bytes| {
        yaml::read(form, FileLimits::MANIFEST).is_ok_and(|read| read.iter().map(Document::value).eq(documents))
    };
    let json = || String::from_iter(documents.iter().map(|document| format!("{document:#}\n"))).into();
    forms.into_iter().find(is_faithful).unwrap_or_else(json)
}
