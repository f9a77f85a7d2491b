//! A private directory of compiled code, keyed by content.
//!
//! Machine code runs outside the sandbox's checks, so the directory is used only if nobody else can write to it.

use std::fs::{self, DirBuilder, File, Metadata};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// Past this, what was used longest ago is removed.
const TOTAL_BYTES: u64 = 512 << 20;
/// Rises when the same module would be compiled to something else within one version.
const REVISION: u32 = 1;
const EXTENSION: &str = "trimtab-code";

/// What Wasmtime's compiler wrote, unchanged. Only this file makes one.
pub struct MachineCode(Vec<u8>);

impl MachineCode {
    pub fn compile(engine: &Engine, component: &[u8]) -> wasmtime::Result<Self> {
        engine.precompile_component(component).map(Self)
    }

    #[expect(unsafe_code)]
    pub fn load(&self, engine: &Engine) -> wasmtime::Result<Component> {
        // SAFETY: the bytes come from the compiler, at once or by way of a private file with a checksum.
        unsafe { Component::deserialize(engine, &self.0) }
    }
}

pub struct DiskCache {
    directory: PathBuf,
    /// Stands for the compiler's version, settings and target.
    compiler: u64,
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

fn checksum(digest: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(digest).chain_update(code).finalize().into()
}

impl DiskCache {
    pub fn open(parent: PathBuf, engine: &Engine) -> Option<Self> {
        // A directory of our own, since a mounted volume is often open to all.
        let directory = parent.join("compiled");
        match DirBuilder::new().recursive(true).mode(0o700).create(&directory).and_then(|()| directory.metadata()) {
            Ok(metadata) if is_private(&metadata) => {
                let mut hasher = DefaultHasher::new();
                (env!("CARGO_PKG_VERSION"), REVISION, engine.precompile_compatibility_hash()).hash(&mut hasher);
                return Some(Self { directory, compiler: hasher.finish() });
            }
            Ok(_) => tracing::warn!(?directory, "compiled code is not kept: another user could write to the directory"),
            Err(cause) => tracing::debug!(?directory, "compiled code is not kept: {cause}"),
        }
        None
    }

    fn path(&self, digest: &str) -> PathBuf {
        self.directory.join(format!("{digest}-{:016x}.{EXTENSION}", self.compiler))
    }

    pub fn read(&self, digest: &str) -> Option<MachineCode> {
        let mut file = File::open(self.path(digest)).ok()?;
        // Asked of the open file, since the directory may have been swapped.
        file.metadata().ok().filter(is_private)?;
        let (mut expected, mut code) = ([0; 32], Vec::new());
        file.read_exact(&mut expected).and_then(|()| file.read_to_end(&mut code)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        (checksum(digest, &code) == expected).then_some(MachineCode(code))
    }

    pub fn write(&self, digest: &str, code: &MachineCode) {
        let write = || -> io::Result<()> {
            self.prune(TOTAL_BYTES.saturating_sub(code.0.len() as u64))?;
            // With the extension, so that what a killed process leaves is pruned too.
            let mut file = tempfile::NamedTempFile::with_suffix_in(format!(".{EXTENSION}"), &self.directory)?;
            file.write_all(&checksum(digest, &code.0))?;
            file.write_all(&code.0)?;
            file.persist(self.path(digest))?;
            Ok(())
        };
        if let Err(cause) = write() {
            tracing::debug!(directory = ?self.directory, "compiled code is not kept: {cause}");
        }
    }

    fn prune(&self, room: u64) -> io::Result<()> {
        let paths = fs::read_dir(&self.directory)?.flatten().map(|entry| entry.path());
        let ours = paths.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        let mut files: Vec<_> = ours.filter_map(|path| Some((path.metadata().ok()?, path))).collect();
        files.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
        let mut total = 0;
        for (metadata, path) in files {
            total += metadata.len();
            if total > room {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}
