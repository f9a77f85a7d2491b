//! Specs and modules from registries, with the host's own credentials.
//!
//! One load sees one version of each artifact, so a package's manifests never meet the modules of another version.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::modules::{LocalModules, ModuleSource};
use super::problem::Problem;
use super::specs::Specs;
use crate::manifest::registry::{Credentials, Followed, Pull, PullError, Reference, Registries, SCHEME};
use crate::manifest::yaml::{self, FileLimits};
use crate::manifest::{ModuleRef, is_crd};

/// Whether it names a package or a file in one. Such a file is known as `PACKAGE/NAME`.
pub fn is_in_registry(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(SCHEME.as_bytes())
}

pub(super) struct Pulls {
    registries: Registries,
    /// `None` waits for each pull.
    followed: Option<BTreeMap<Reference, Followed>>,
    /// What this load has seen.
    seen: BTreeMap<Reference, Pull>,
}

impl Pulls {
    pub fn waiting(registries: &Registries) -> Self {
        Self { registries: registries.clone(), followed: None, seen: BTreeMap::new() }
    }

    pub fn following(registries: &Registries) -> Self {
        Self { followed: Some(BTreeMap::new()), ..Self::waiting(registries) }
    }

    pub fn has_news(&self) -> bool {
        self.followed.iter().flatten().any(|(_, followed)| followed.has_changed())
    }

    /// Stops following what this load did not ask for.
    pub fn end_load(&mut self) {
        let seen = std::mem::take(&mut self.seen);
        if let Some(followed) = &mut self.followed {
            followed.retain(|reference, _| seen.contains_key(reference));
        }
    }

    fn get(&mut self, reference: &Reference) -> &Pull {
        let Self { registries, followed, seen } = self;
        seen.entry(reference.whole()).or_insert_with(|| match followed {
            Some(all) => {
                all.entry(reference.whole()).or_insert_with(|| registries.follow(reference, &Credentials::Host)).now()
            }
            None => match registries.pull(reference, &Credentials::Host) {
                Ok(artifact) => Pull { artifact: Some(artifact), error: None },
                Err(error) => Pull { artifact: None, error: Some(Arc::new(error)) },
            },
        })
    }

    /// Why an older version stands in for what the tag points at.
    pub fn refusal(&mut self, reference: &Reference) -> Option<Arc<PullError>> {
        let pull = self.get(reference);
        pull.error.clone().filter(|_| pull.artifact.is_some())
    }

    /// `WouldBlock` while its first pull is under way.
    pub fn module(&mut self, reference: &Reference) -> io::Result<Bytes> {
        match self.get(reference) {
            Pull { artifact: Some(artifact), .. } => artifact.module(reference.file()).map_err(io::Error::other),
            Pull { error: Some(cause), .. } => Err(io::Error::other(cause.to_string())),
            _ => Err(io::Error::new(io::ErrorKind::WouldBlock, "it is being pulled")),
        }
    }

    /// Adds the controllers of the packages among these paths. Returns those whose first pull is under way.
    pub fn add_packages(&mut self, specs: &mut Specs, paths: &[PathBuf], allow_empty: bool) -> BTreeSet<String> {
        let (mut packages, mut awaited) = (BTreeSet::new(), BTreeSet::new());
        for path in paths.iter().filter(|path| is_in_registry(path)) {
            match path.to_string_lossy().parse::<Reference>() {
                Ok(reference) if reference.file().is_none() => _ = packages.insert(reference),
                Ok(_) => specs.problems.push(Problem::of_path(path, "`#` chooses a module, and belongs in `module`")),
                // It may hold a password.
                Err(cause) if path.to_string_lossy().split('/').nth(2).is_some_and(|host| host.contains('@')) => {
                    specs.problems.push(Problem::of_path(Path::new("oci://…"), cause));
                }
                Err(cause) => specs.problems.push(Problem::of_path(path, cause)),
            }
        }
        for reference in packages {
            match self.get(&reference) {
                Pull { artifact: None, error: None } => _ = awaited.insert(reference.to_string()),
                pull => add_package(specs, Path::new(&reference.to_string()), pull, allow_empty),
            }
        }
        awaited
    }
}

fn add_package(specs: &mut Specs, package: &Path, pull: &Pull, allow_empty: bool) {
    if let Some(cause) = &pull.error {
        specs.problems.push(Problem::of_path(package, format_args!("cannot be pulled: {cause}")));
    }
    let Some(artifact) = &pull.artifact else { return };
    let manifests = match artifact.manifests() {
        Ok(manifests) => manifests,
        Err(cause) => return specs.problems.push(Problem::of_path(package, cause)),
    };
    let before = specs.count();
    for (name, content) in manifests {
        let file = package.join(name);
        match yaml::salvage(content, FileLimits::MANIFEST) {
            Ok(mut salvage) => {
                salvage.documents.retain(|document| !is_crd(document.value()));
                specs.add_salvage(&file, salvage);
            }
            Err(error) => specs.problems.push(Problem::new(&file, None, error)),
        }
    }
    if specs.count() == before && !allow_empty {
        specs.problems.push(Problem::of_path(package, "no controller here: no file in it has `kind: Controller`"));
    }
}

/// Every kind of module that a manifest of the host's own can name.
pub(super) struct HostModules {
    pub local: LocalModules,
    pub pulls: Pulls,
}

impl ModuleSource for HostModules {
    fn read(&mut self, module: &ModuleRef) -> io::Result<Bytes> {
        match module {
            ModuleRef::Oci(reference) => self.pulls.module(reference),
            _ => self.local.read(module),
        }
    }
}
