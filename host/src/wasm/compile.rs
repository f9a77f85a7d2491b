//! Wasmtime's settings, and the way from a module's bytes to machine code.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{AssertUnwindSafe, catch_unwind};

use include_dir::{Dir, include_dir};
use wasmparser::Parser;
use wasmtime::component::Component;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use super::disk::{DiskCache, MachineCode};
use super::error::ModuleError;
use super::fallback::Fallback;
use super::module::Module;
use super::state::STACK_BYTES;
use super::{encode, interface, rewind, slots};

/// How much of a finished call's memory is reset in place, which spares the next call its page faults.
const KEPT_RESIDENT: usize = 256 << 10;
/// Each holds memory of its own, so a large node would otherwise need more of it than a small one.
const COMPILER_THREADS: usize = 4;

fn config() -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .max_wasm_stack(STACK_BYTES)
        // A replay must give the same result on any processor.
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        .wasm_memory64(false)
        .wasm_backtrace_max_frames(None)
        .generate_address_map(false)
        .native_unwind_info(false);
    config
}

pub fn running_engine() -> anyhow::Result<Engine> {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots::TOTAL)
        .total_memories(slots::TOTAL)
        .total_tables(slots::TOTAL * slots::TABLES_EACH)
        .total_core_instances(u32::MAX)
        .max_core_instances_per_component(1_000)
        .max_memories_per_module(slots::PER_INSTANCE)
        .max_tables_per_module(4)
        .max_core_instance_size(16 << 20)
        .max_component_instance_size(64 << 20)
        .table_elements(200_000)
        .max_unused_warm_slots(12)
        .table_keep_resident(16 << 10);
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Yes).linear_memory_keep_resident(KEPT_RESIDENT);
    }
    let pooled = Engine::new(config().allocation_strategy(pool));
    let engine = pooled.or_else(|cause| {
        tracing::warn!("no address space for a pool of instances, so calls will be slower: {cause:#}");
        Engine::new(&config())
    });
    Ok(engine?)
}

/// Our own source that decides what a module is compiled to.
pub fn sources() -> Vec<&'static [u8]> {
    static REWINDER: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/wasm/rewind");
    let mut sources: Vec<&[u8]> = vec![
        include_bytes!("compile.rs"),
        include_bytes!("encode.rs"),
        include_bytes!("interface.rs"),
        include_bytes!("preview1/adapter.rs"),
        interface::WIT.as_bytes(),
    ];
    sources.extend(REWINDER.files().map(include_dir::File::contents));
    sources
}

/// Differs between two hosts that would compile one module differently, so that a mended rewriter takes effect.
pub fn fingerprint(engine: &Engine, sources: &[&[u8]]) -> u64 {
    let mut hasher = DefaultHasher::new();
    (env!("CARGO_PKG_VERSION"), sources, engine.precompile_compatibility_hash()).hash(&mut hasher);
    hasher.finish()
}

pub fn component(
    engine: &Engine,
    disk: Option<&DiskCache>,
    module: &Module,
    rewinds: bool,
) -> Result<Component, ModuleError> {
    let key = format!("{}-{}", module.digest(), if rewinds { "rewinding" } else { "plain" });
    if let Some(code) = disk.and_then(|disk| disk.read(&key))
        && let Ok(component) = code.load(engine)
    {
        return Ok(component);
    }
    let code = on_own_threads(|| compile(module.bytes(), rewinds))?;
    let component = code.load(engine).map_err(|cause| ModuleError::PastLimit(format!("{cause:#}")))?;
    if let Some(disk) = disk {
        disk.write(&key, &code);
    }
    Ok(component)
}

fn compile(bytes: &[u8], rewinds: bool) -> Result<MachineCode, ModuleError> {
    // An engine keeps the compiler's memory for as long as it lives.
    let engine = Engine::new(&config()).map_err(|cause| ModuleError::NoCompiler(format!("{cause:#}")))?;
    let compile = |component: &[u8]| {
        MachineCode::compile(&engine, component).map_err(|cause| ModuleError::Invalid(format!("{cause:#}")))
    };
    let component = encode::component(bytes)?;
    // The rewrite may take a module past a limit of WebAssembly, and an error should describe the user's own.
    if rewinds
        && let Ok(instrumented) = instrumented(bytes, &component)
        && let Ok(code) = compile(&instrumented)
    {
        return Ok(code);
    }
    compile(&component)
}

/// Marks cost time and memory, and a language's runtime is fit for a snapshot only where its SDK has seen to that.
fn instrumented(module: &[u8], component: &[u8]) -> Result<Vec<u8>, Fallback> {
    let dispatches = encode::exports_dispatcher(component);
    if Parser::is_component(module) && !dispatches {
        return Err(Fallback::Component);
    }
    rewind::instrumented(component, rewind::Shadow::of(dispatches))
}

/// Why a module's code cannot be rewound. The code may have come from the disk, which does not keep the reason.
pub fn fallback(module: &Module) -> Fallback {
    let component = encode::component(module.bytes());
    component.ok().and_then(|component| instrumented(module.bytes(), &component).err()).unwrap_or(Fallback::Rewrite)
}

/// Only once a thread has ended can its heap be given back, so the compiler gets threads that end with it.
fn on_own_threads(work: impl FnOnce() -> Result<MachineCode, ModuleError> + Send) -> Result<MachineCode, ModuleError> {
    let mut threads = Vec::new();
    let count = std::thread::available_parallelism().map_or(1, usize::from).min(COMPILER_THREADS);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(count).spawn_handler(|thread| {
        threads.push(std::thread::Builder::new().name("compile".into()).stack_size(8 << 20).spawn(|| thread.run())?);
        Ok(())
    });
    let pool = pool.build().map_err(|cause| ModuleError::NoCompiler(cause.to_string()))?;
    let result = catch_unwind(AssertUnwindSafe(|| pool.install(work)));
    drop(pool);
    for thread in threads {
        _ = thread.join();
    }
    result.unwrap_or(Err(ModuleError::CompilerPanicked))
}
