//! Compiles each module once, however many policies and reloads use it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::code::Code;
use super::compile;
use super::disk::DiskCache;
use super::error::ModuleError;
use super::machine::Machine;
use super::module::Module;

pub struct Runtime {
    pub(super) machine: Arc<Machine>,
    disk: Option<DiskCache>,
    rewinds: bool,
    /// By digest, for as long as a policy uses it.
    compiled: Mutex<HashMap<String, Weak<Code>>>,
}

impl Runtime {
    /// A cache directory that cannot be used only costs time.
    pub fn new(cache_directory: Option<PathBuf>) -> anyhow::Result<Self> {
        let engine = compile::running_engine()?;
        let fingerprint = compile::fingerprint(&engine, &compile::sources());
        let disk = cache_directory.and_then(|directory| DiskCache::open(directory, fingerprint));
        Ok(Self { machine: Arc::new(Machine::new(engine)?), disk, rewinds: true, compiled: Mutex::default() })
    }

    /// Without it, modules are compiled as they are written, and each call gets a new instance.
    pub fn with_rewinding(self, rewinds: bool) -> Self {
        Self { rewinds, ..self }
    }

    /// Compiles a component, or a core module with WIT metadata, unless that has been done.
    pub fn compile(&self, module: Module) -> Result<Arc<Code>, ModuleError> {
        // Held throughout, so that two callers never compile the same module.
        let mut compiled = self.compiled.lock();
        compiled.retain(|_, code| code.strong_count() > 0);
        if let Some(code) = compiled.get(module.digest()).and_then(Weak::upgrade) {
            return Ok(code);
        }
        let component = compile::component(&self.machine.engine, self.disk.as_ref(), &module, self.rewinds);
        // What the compiler used would otherwise stay resident.
        mimalloc::collect(true);
        let code = Arc::new(Code::link(self.machine.clone(), &component?, module, self.rewinds)?);
        compiled.insert(code.module().digest().to_owned(), Arc::downgrade(&code));
        Ok(code)
    }
}
