//! What has been pulled, on disk.
//!
//! An entry is found only with the credentials and the repository that it was pulled with. To share blobs by digest
//! would let a tenant read another's module by naming its digest in a manifest of their own.
//!
//! Files are replaced whole and checked when read, so several hosts may share the directory.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use bytes::Bytes;
use sha2::{Digest, Sha256};

use super::artifact::{Artifact, Files};
use super::credentials::Credentials;
use super::keys::{Keys, Proof};
use super::layout::Layout;
use super::reference::{Reference, digest_of};
use super::session::METADATA_BYTES;

/// Past this, what was used longest ago is removed.
const TOTAL_BYTES: u64 = 1 << 30;
const EXTENSION: &str = "trimtab-pull";

/// The part of the cache for one repository and one set of credentials. Its methods block.
pub(super) struct Cache {
    /// `None` keeps nothing.
    directory: Option<PathBuf>,
    scope: String,
}

impl Cache {
    pub fn new(parent: Option<&Path>, reference: &Reference, credentials: &Credentials) -> Self {
        let scope = format!("{} {}/{}", credentials.identity(), reference.registry(), reference.repository());
        Self { directory: parent.map(|parent| parent.join("pulled")), scope }
    }

    fn path(&self, entry: &str) -> Option<PathBuf> {
        let name = hex::encode(Sha256::digest(format!("{} {entry}", self.scope)));
        Some(self.directory.as_ref()?.join(name).with_extension(EXTENSION))
    }

    fn read(&self, entry: &str, limit: u64) -> Option<Bytes> {
        // Anything but a regular file could block for ever.
        let file = File::open(self.path(entry).filter(|path| path.is_file())?).ok()?;
        let mut content = Vec::with_capacity(file.metadata().ok()?.len().min(limit) as usize);
        (&file).take(limit).read_to_end(&mut content).ok()?;
        _ = file.set_modified(SystemTime::now());
        Some(content.into())
    }

    pub fn blob(&self, digest: &str, limit: u64) -> Option<Bytes> {
        self.read(digest, limit).filter(|content| digest_of(content) == digest)
    }

    /// What this reference last gave, if that is whole and the keys accept it.
    pub fn artifact(&self, reference: &Reference, keys: &Keys, most_bytes: u64) -> Option<Artifact> {
        let digest = match reference.digest() {
            Some(digest) => digest.to_owned(),
            None => String::from_utf8(self.read(&tag_entry(reference), 100)?.into()).ok()?,
        };
        if keys.are_required() {
            let proof = serde_json::from_slice(&self.read(&proof_entry(&digest), 2 * METADATA_BYTES)?).ok()?;
            keys.accept(&proof, &digest).then_some(())?;
        }
        let Layout { is_package, files: layers } =
            Layout::parse(&self.blob(&digest, METADATA_BYTES)?, most_bytes).ok()?;
        let mut files = Files::new();
        for (path, layer) in layers {
            files.insert(path, self.blob(&layer.digest, layer.size)?);
        }
        Some(Artifact { digest, is_package, files })
    }

    /// The tag moves last, so that it never names what is only half there.
    pub fn keep(&self, reference: &Reference, manifest: &[u8], artifact: &Artifact, proof: Option<&Proof>) {
        let Some(directory) = &self.directory else { return };
        let write = |entry: &str, content: &[u8]| -> io::Result<()> {
            // With the extension, so that what a killed process leaves is pruned too.
            let mut file = tempfile::NamedTempFile::with_suffix_in(format!(".{EXTENSION}"), directory)?;
            file.write_all(content)?;
            file.as_file().sync_data()?;
            file.persist(self.path(entry).expect("there is a directory"))?;
            Ok(())
        };
        let write_all = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
            let bytes: usize = artifact.files.values().map(Bytes::len).sum();
            prune(directory, TOTAL_BYTES.saturating_sub(bytes as u64 + 3 * METADATA_BYTES))?;
            for content in artifact.files.values() {
                write(&digest_of(content), content)?;
            }
            write(&artifact.digest, manifest)?;
            if let Some(proof) = proof {
                write(&proof_entry(&artifact.digest), &serde_json::to_vec(proof)?)?;
            }
            if reference.digest().is_none() {
                write(&tag_entry(reference), artifact.digest.as_bytes())?;
            }
            Ok(())
        };
        if let Err(cause) = write_all() {
            let (reference, cause) = (reference.to_string(), cause.to_string());
            tracing::warn!(reference, ?directory, cause, "cannot keep a copy; the next start needs the registry");
        }
    }
}

fn tag_entry(reference: &Reference) -> String {
    format!("tag {}", reference.version())
}

fn proof_entry(digest: &str) -> String {
    format!("proof {digest}")
}

pub(super) fn prune(directory: &Path, room: u64) -> io::Result<()> {
    let paths = fs::read_dir(directory)?.flatten().map(|entry| entry.path());
    let ours = paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
    let mut files = Vec::from_iter(ours.filter_map(|path| Some((path.metadata().ok()?, path))));
    files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (metadata, path) in files {
        // A small file takes a block too.
        total += metadata.len().next_multiple_of(4096);
        if total > room {
            // Another host may have been quicker.
            _ = fs::remove_file(path);
        }
    }
    Ok(())
}
