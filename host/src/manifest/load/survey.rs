//! Finds and reads the controllers of a set of directories, without their modules.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::{Loaded, Mark, Problem};
use crate::manifest::yaml::{self, Document, Error};
use crate::manifest::{self, DocumentKind, Manifest};

/// A `Controller` document.
pub struct Found {
    file: PathBuf,
    name: Option<String>,
    pub document: Document,
}

impl Found {
    pub fn problem(&self, error: Error) -> Problem {
        Problem::new(&self.file, self.name.as_deref(), error)
    }

    fn name_node(&self) -> yaml::Node<'_> {
        self.document.root().nearest(&["metadata", "name"])
    }

    fn parse(&self) -> Result<(Manifest, Vec<Error>), Error> {
        let root = self.document.root();
        let manifest = manifest::parse(&root, self.file.parent().unwrap_or(Path::new("")))?;
        let warnings = manifest::warnings(&manifest, &root.nearest(&["spec"]))?;
        Ok((manifest, warnings))
    }
}

/// The valid manifests. All else that was learnt goes into `loaded`.
pub fn survey(paths: &[PathBuf], allow_empty: bool, loaded: &mut Loaded) -> Vec<(Manifest, Found)> {
    let (mut found, mut visited) = (Vec::new(), HashSet::new());
    for path in paths.iter().filter(|path| visited.insert(path.canonicalize().unwrap_or_else(|_| (*path).clone()))) {
        read_path(path, allow_empty, &mut found, loaded);
    }
    let mut places = BTreeMap::<String, Vec<(usize, String)>>::new();
    for (index, one) in found.iter().enumerate() {
        let Some(name) = &one.name else { continue };
        loaded.files.entry(name.clone()).or_insert_with(|| one.file.clone());
        let place = format!("{}:{}", one.file.display(), one.name_node().position().line);
        places.entry(name.clone()).or_default().push((index, place));
    }
    let mut valid = Vec::new();
    for (index, one) in found.into_iter().enumerate() {
        let parsed = match one.name.iter().flat_map(|name| &places[name]).find(|(other, _)| *other != index) {
            // Neither loads, since nothing says which was meant.
            Some((_, place)) => {
                Err(one.name_node().error(format!("duplicate name: the controller at {place} has it too")))
            }
            None => one.parse(),
        };
        match parsed {
            Ok((manifest, warnings)) => {
                loaded.warnings.extend(warnings.into_iter().map(|warning| one.problem(warning)));
                valid.push((manifest, one));
            }
            Err(error) => loaded.problems.push(one.problem(error)),
        }
    }
    valid
}

fn read_path(path: &Path, allow_empty: bool, found: &mut Vec<Found>, loaded: &mut Loaded) {
    loaded.inputs.insert(path.to_owned(), Mark::of(path));
    let before = found.len() + loaded.problems.len();
    let cause = match yaml::files_in(path) {
        Ok(files) => {
            files.iter().for_each(|file| read_file(file, found, loaded));
            if allow_empty {
                return;
            }
            "no controller here: no *.yaml, *.yml or *.json file directly in it has `kind: Controller`".to_owned()
        }
        Err(cause) if cause.kind() == io::ErrorKind::NotADirectory => {
            read_file(path, found, loaded);
            "no controller here: no document has `kind: Controller`".to_owned()
        }
        Err(cause) => format!("cannot be read: {cause}"),
    };
    if found.len() + loaded.problems.len() == before {
        loaded.problems.push(Problem::of_path(path, cause));
    }
}

fn read_file(file: &Path, found: &mut Vec<Found>, loaded: &mut Loaded) {
    loaded.inputs.insert(file.to_owned(), Mark::of(file));
    let documents = match yaml::read_file(file, yaml::Limits::MANIFEST) {
        Ok(documents) => documents,
        Err(error) => return loaded.problems.push(Problem::new(file, None, error)),
    };
    let mut skipped = false;
    for document in documents {
        let name = manifest::controller_name(&document.root()).ok();
        match manifest::document_kind(&document.root()) {
            Ok(DocumentKind::Controller) => found.push(Found { file: file.to_owned(), name, document }),
            Ok(DocumentKind::Foreign(kind)) if !skipped => {
                skipped = true;
                let cause = format!("`{kind}` is not a controller; this file's Kubernetes objects are skipped");
                loaded.warnings.push(Problem::new(file, None, document.root().error(cause)));
            }
            Ok(DocumentKind::Test | DocumentKind::Foreign(_)) => {}
            Err(error) => loaded.problems.push(Problem::new(file, name.as_deref(), error)),
        }
    }
}
