//! Wasmtime's settings, and the way from a module's bytes to machine code.

use std::panic::{AssertUnwindSafe, catch_unwind};

use wasmparser::{Parser, Payload};
use wasmtime::component::Component;
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use super::disk::{DiskCache, MachineCode};
use super::{INTERFACE, Module, rewind, slots};

/// Policies run on the caller's stack, which is 2 MiB on any thread that Rust starts.
pub const STACK_BYTES: usize = 512 << 10;
/// How much of a finished call's memory is reset in place, which spares the next call its page faults.
const KEPT_RESIDENT: usize = 256 << 10;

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

pub fn component(engine: &Engine, disk: Option<&DiskCache>, module: &Module) -> Result<Component, String> {
    let cached = disk.and_then(|disk| disk.read(&module.digest));
    if let Some(component) = cached.and_then(|code| code.load(engine).ok()) {
        return Ok(component);
    }
    let code = compile(&module.bytes)?;
    let component = code.load(engine).map_err(|cause| format!("is past a limit of the sandbox: {cause:#}"))?;
    if let Some(disk) = disk {
        disk.write(&module.digest, &code);
    }
    Ok(component)
}

/// Uses threads and an engine of its own, since both keep the compiler's memory for as long as they live.
fn compile(bytes: &[u8]) -> Result<MachineCode, String> {
    let work = || {
        let engine = Engine::new(&config()).map_err(|cause| format!("{cause:#}"))?;
        let compile = |component: &[u8]| {
            MachineCode::compile(&engine, component).map_err(|cause| format!("is not valid WebAssembly: {cause:#}"))
        };
        if Parser::is_component(bytes) {
            return compile(bytes);
        }
        check_core_module(bytes)?;
        // The rewrite may take a module past a limit of WebAssembly, and an error should describe the user's own.
        let rewindable = rewind::instrumented(bytes).and_then(|module| compile(&as_component(&module).ok()?).ok());
        rewindable.map_or_else(|| compile(&as_component(bytes)?), Ok)
    };
    let mut threads = Vec::new();
    let pool = rayon::ThreadPoolBuilder::new().spawn_handler(|thread| {
        threads.push(std::thread::Builder::new().name("compile".into()).stack_size(8 << 20).spawn(|| thread.run())?);
        Ok(())
    });
    let pool = pool.build().map_err(|cause| format!("cannot be compiled: {cause}"))?;
    let result = catch_unwind(AssertUnwindSafe(|| pool.install(work)));
    drop(pool);
    // Only once a thread has ended can its heap be given back.
    threads.into_iter().for_each(|thread| drop(thread.join()));
    result.unwrap_or_else(|_| Err("made the compiler fail".to_owned()))
}

fn check_core_module(bytes: &[u8]) -> Result<(), String> {
    if !Parser::is_core_wasm(bytes) {
        return Err(format!("is not WebAssembly{}", what_it_is(bytes)));
    }
    let mut has_metadata = false;
    for payload in Parser::new(0).parse_all(bytes) {
        let damaged = |cause| format!("is not valid WebAssembly, or is cut short: {cause}");
        match payload.map_err(damaged)? {
            Payload::CustomSection(section) => has_metadata |= section.name().starts_with("component-type"),
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    check_core_import(import.map_err(damaged)?)?;
                }
            }
            Payload::ExportSection(exports) => {
                if let Some(export) = exports.into_iter().flatten().find(|export| rewind::is_reserved(export.name)) {
                    return Err(format!("exports `{}`, a name that trimtab keeps for itself", export.name));
                }
            }
            _ => {}
        }
    }
    if !has_metadata {
        return Err(format!(
            "is not a policy: it carries no WIT metadata for {INTERFACE}; build it with trimtab-sdk, and keep its custom sections"
        ));
    }
    Ok(())
}

pub fn as_component(bytes: &[u8]) -> Result<Vec<u8>, String> {
    let encoded = wit_component::ComponentEncoder::default().module(bytes).and_then(|mut encoder| encoder.encode());
    encoded.map_err(|cause| format!("does not match its own WIT metadata: {cause:#}"))
}

fn check_core_import(wasmparser::Import { module, name, .. }: wasmparser::Import<'_>) -> Result<(), String> {
    let advice = match module {
        "wasi_snapshot_preview1" => "; build it for wasm32-unknown-unknown or wasm32-wasip2",
        _ if module.contains("wbindgen") => "; a dependency expects a browser, so turn off its `js` or `wasm` feature",
        "env" => "",
        _ => return Ok(()),
    };
    Err(format!("imports `{module}::{name}`, which trimtab does not provide{advice}"))
}

fn what_it_is(bytes: &[u8]) -> &'static str {
    match bytes {
        [] => ": it is empty",
        [0x7f, b'E', b'L', b'F', ..] => ": it is native code; build it with --target wasm32-unknown-unknown",
        [0x1f, 0x8b, ..] => ": it is compressed with gzip",
        _ if bytes.starts_with(b"AGFzbQ") => ": it is in base64; a ConfigMap must hold it under `binaryData`",
        _ if bytes.starts_with(b"version https://git-lfs") => ": it is a Git LFS pointer",
        _ => "",
    }
}
