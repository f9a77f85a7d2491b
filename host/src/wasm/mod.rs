//! Runs policies in Wasmtime. No other module knows that they are WebAssembly.

mod code;
mod compile;
mod disk;
mod policy;
mod rewind;
mod slots;
mod spares;
mod state;
#[cfg(test)]
mod tests;
mod threads;
mod ticker;
mod v1;
mod wasi;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wasmtime::Engine;

pub use code::Code;
pub use policy::Configured;
pub use threads::Threads;

/// The version of `wit/policy.wit`.
pub const INTERFACE: &str = "trimtab:policy@1.0.0";
pub const MODULE_BYTES: usize = 128 << 20;

/// What one policy's calls may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub memory_bytes: usize,
    /// Processor time, start-up included.
    pub time: Duration,
    /// Keep an instance for the next call.
    pub reuse: bool,
}

/// What all policies of a process share.
struct Machine {
    engine: Engine,
    slots: Arc<slots::Slots>,
    spares: spares::Spares<policy::Sandbox>,
    ticker: ticker::Ticker,
}

pub struct Runtime {
    machine: Arc<Machine>,
    disk: Option<disk::DiskCache>,
    /// By digest, for as long as a policy uses it.
    compiled: Mutex<HashMap<String, Weak<Code>>>,
}

impl Runtime {
    /// A cache directory that cannot be used only costs time.
    pub fn new(cache_directory: Option<PathBuf>) -> anyhow::Result<Self> {
        let engine = compile::running_engine()?;
        let disk = cache_directory.and_then(|directory| disk::DiskCache::open(directory, &engine));
        let ticker = ticker::Ticker::start(engine.clone())?;
        let machine = Arc::new(Machine { engine, slots: Arc::default(), spares: <_>::default(), ticker });
        Ok(Self { machine, disk, compiled: Mutex::default() })
    }

    /// Compiles a component, or a core module with WIT metadata, unless that has been done.
    pub fn code(&self, module: Module) -> Result<Arc<Code>, String> {
        // Held throughout, so that two callers never compile the same module.
        let mut compiled = self.compiled.lock();
        compiled.retain(|_, code| code.strong_count() > 0);
        if let Some(code) = compiled.get(&module.digest).and_then(Weak::upgrade) {
            return Ok(code);
        }
        let component = compile::component(&self.machine.engine, self.disk.as_ref(), &module);
        // What the compiler used would otherwise stay resident.
        mimalloc::collect(true);
        let code = Arc::new(Code::link(self.machine.clone(), &component?, module)?);
        compiled.insert(code.module().digest.clone(), Arc::downgrade(&code));
        Ok(code)
    }
}

/// The content of a `.wasm` file.
#[derive(Clone)]
pub struct Module {
    bytes: Bytes,
    digest: String,
}

impl Module {
    pub fn new(bytes: Bytes) -> Self {
        Self { digest: format!("{:x}", Sha256::digest(&bytes)), bytes }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// SHA-256, in hexadecimal.
    pub fn digest(&self) -> &str {
        &self.digest
    }
}
