//! What a package holds, and how much.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::reference::is_file_name;
use crate::wasm::MODULE_BYTES;

/// The one directory that a package may have.
pub const CRDS: &str = "crds/";
pub(super) const FILES: usize = 256;
pub(super) const TOTAL_BYTES: u64 = 256 << 20;
/// For any file but a module. It is also the most that the reader of manifests takes.
pub(super) const DOCUMENT_BYTES: u64 = 4 << 20;

/// By their paths in the package.
pub type Files = BTreeMap<String, Bytes>;

/// A package or a lone module.
#[derive(Debug)]
pub struct Artifact {
    pub(super) digest: String,
    pub(super) is_package: bool,
    pub(super) files: Files,
}

#[derive(Debug, thiserror::Error)]
pub enum ArtifactError {
    #[error("it is neither a trimtab package nor a Wasm module, but {0:?}")]
    Foreign(String),
    #[error("it is a package in the format {0:?}, which needs a newer trimtab")]
    Newer(String),
    #[error("it has no valid OCI manifest")]
    Malformed,
    #[error("{0:?} cannot be in a package: a path is NAME or crds/NAME, and a name has no leading dot, `:` or `\\`")]
    Path(String),
    #[error("it has {0:?} twice")]
    Duplicate(String),
    #[error("it has more than the limit of {FILES} files")]
    TooMany,
    #[error("{path:?} is larger than the limit of {}", size(*.limit))]
    LargeFile { path: String, limit: u64 },
    #[error("it is larger than the limit of {}", size(*.0))]
    Large(u64),
    #[error("it is a lone module, not a package; name it under `module` in a manifest")]
    NoPackage,
    #[error("it has no module")]
    NoModule,
    #[error("it has no module of that name, only {}", .0.join(", "))]
    OtherModules(Vec<String>),
    #[error("it has several modules, so add one of #{}", .0.join(", #"))]
    SeveralModules(Vec<String>),
}

fn size(bytes: u64) -> String {
    if bytes.is_multiple_of(1 << 20) { format!("{} MiB", bytes >> 20) } else { format!("{bytes} bytes") }
}

/// What a file is follows from its name, as in a directory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Module,
    Yaml,
    Json,
    Other,
}

impl Part {
    pub fn of(path: &str) -> Self {
        match path.rsplit_once('.').map(|(_, extension)| extension.to_ascii_lowercase()).as_deref() {
            Some("wasm") => Self::Module,
            Some("yaml" | "yml") => Self::Yaml,
            Some("json") => Self::Json,
            _ => Self::Other,
        }
    }
}

impl Artifact {
    /// `sha256:…`, as `trimtab push` printed it.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The module of that name, or else the only one.
    pub fn module(&self, name: Option<&str>) -> Result<Bytes, ArtifactError> {
        let modules = Vec::from_iter(self.files.iter().filter(|(path, _)| Part::of(path) == Part::Module));
        let names = || modules.iter().map(|(path, _)| (*path).clone()).collect();
        match (name, &modules[..]) {
            (_, []) => Err(ArtifactError::NoModule),
            (None, [(_, only)]) => Ok((*only).clone()),
            (None, _) => Err(ArtifactError::SeveralModules(names())),
            (Some(name), _) => match modules.iter().find(|(path, _)| *path == name) {
                Some((_, module)) => Ok((*module).clone()),
                None => Err(ArtifactError::OtherModules(names())),
            },
        }
    }

    /// The YAML and JSON files directly in a package.
    pub fn manifests(&self) -> Result<Vec<(&String, &Bytes)>, ArtifactError> {
        let is_manifest = |path: &str| matches!(Part::of(path), Part::Yaml | Part::Json) && !path.starts_with(CRDS);
        if !self.is_package {
            return Err(ArtifactError::NoPackage);
        }
        Ok(self.files.iter().filter(|(path, _)| is_manifest(path)).collect())
    }
}

/// Whether a host would take a package of these files.
pub fn check_files(files: &Files) -> Result<(), ArtifactError> {
    check_sizes(files.iter().map(|(path, content)| (path.as_str(), content.len() as u64)), TOTAL_BYTES)
}

pub(super) fn check_sizes<'a>(
    files: impl Iterator<Item = (&'a str, u64)>,
    most_bytes: u64,
) -> Result<(), ArtifactError> {
    let (mut seen, mut total) = (Vec::new(), 0);
    for (path, bytes) in files {
        if !is_file_name(path.strip_prefix(CRDS).unwrap_or(path)) {
            return Err(ArtifactError::Path(path.chars().take(300).collect()));
        }
        if seen.contains(&path) {
            return Err(ArtifactError::Duplicate(path.to_owned()));
        }
        if seen.len() == FILES {
            return Err(ArtifactError::TooMany);
        }
        let limit = if Part::of(path) == Part::Module { MODULE_BYTES as u64 } else { DOCUMENT_BYTES };
        if bytes > limit {
            return Err(ArtifactError::LargeFile { path: path.to_owned(), limit });
        }
        seen.push(path);
        total += bytes;
    }
    if total > most_bytes { Err(ArtifactError::Large(most_bytes)) } else { Ok(()) }
}
