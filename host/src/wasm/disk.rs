//! A private directory of compiled code, keyed by content.
//!
//! Machine code runs outside the sandbox's checks, so the directory is used only if nobody else can write to it.
//! Wasmtime's own cache makes no such check, starts a thread, and would still have us rewrite each module first.

use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::PathBuf;
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::Component;

/// Past this, what was used longest ago is removed.
const TOTAL_BYTES: u64 = 512 << 20;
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
    /// Stands for all that the code depends on besides its key.
    compiler: u64,
}

fn is_private(metadata: &Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0
}

fn checksum(key: &str, code: &[u8]) -> [u8; 32] {
    Sha256::new().chain_update(key).chain_update(code).finalize().into()
}

impl DiskCache {
    pub fn open(parent: PathBuf, compiler: u64) -> Option<Self> {
        // A directory of our own, since a mounted volume is often open to all.
        let directory = parent.join("compiled");
        match DirBuilder::new().recursive(true).mode(0o700).create(&directory).and_then(|()| directory.metadata()) {
            Ok(metadata) if is_private(&metadata) => return Some(Self { directory, compiler }),
            Ok(_) => tracing::warn!(?directory, "compiled code is not kept: another user could write to the directory"),
            Err(cause) => tracing::debug!(?directory, "compiled code is not kept: {cause}"),
        }
        None
    }

    fn path(&self, key: &str) -> PathBuf {
        self.directory.join(format!("{key}-{:016x}.{EXTENSION}", self.compiler))
    }

    pub fn read(&self, key: &str) -> Option<MachineCode> {
        let mut file = File::open(self.path(key)).ok()?;
        // Asked of the open file, since the directory may have been swapped.
        if !is_private(&file.metadata().ok()?) {
            return None;
        }
        let (mut expected, mut code) = ([0; 32], Vec::new());
        file.read_exact(&mut expected).and_then(|()| file.read_to_end(&mut code)).ok()?;
        let _ = file.set_modified(SystemTime::now());
        if checksum(key, &code) == expected { Some(MachineCode(code)) } else { None }
    }

    pub fn write(&self, key: &str, code: &MachineCode) {
        let write = || -> io::Result<()> {
            self.prune(TOTAL_BYTES.saturating_sub(code.0.len() as u64))?;
            // With the extension, so that what a killed process leaves is pruned too.
            let mut file = tempfile::NamedTempFile::with_suffix_in(format!(".{EXTENSION}"), &self.directory)?;
            file.write_all(&checksum(key, &code.0))?;
            file.write_all(&code.0)?;
            file.persist(self.path(key))?;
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
