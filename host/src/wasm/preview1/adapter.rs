//! A module that stands between WASI preview 1, whose functions take addresses, and a host that cannot reach the memory.
//!
//! This is ours because the usual adapter asks the module's allocator for a stack, which Go's runtime cannot give from
//! within a system call, and keeps handles, which cannot be rewound. This one needs neither.
//! The layouts are those of <https://github.com/WebAssembly/WASI/blob/wasi-0.1/preview1/docs.md>.

use std::collections::BTreeMap;

use wasm_encoder::ValType::{I32, I64};
use wasm_encoder::{
    BlockType, CodeSection, ConstExpr, EntityType, ExportKind, ExportSection, Function, FunctionSection, GlobalSection,
    GlobalType, ImportSection, InstructionSink, MemArg, MemoryType, Module, TypeSection, ValType,
};
use wasmparser::FuncType;

pub const MODULE: &str = "wasi_snapshot_preview1";
pub const INTERFACE: &str = "trimtab:preview1/host";
pub const WIT: &str = "
    package trimtab:preview1;
    interface host {
        wall-clock: func() -> u64;
        sleep: func(nanoseconds: u64);
        random: func(length: u32) -> list<u8>;
        write: func(descriptor: u32, bytes: list<u8>);
        exit: func(code: u32);
    }
    world adapter { import host; }";

const IMPORTS: [(&str, &[ValType], &[ValType]); 5] = [
    ("wall-clock", &[], &[I64]),
    ("sleep", &[I64], &[]),
    ("random", &[I32; 2], &[]),
    ("write", &[I32; 3], &[]),
    ("exit", &[I32], &[]),
];
const WALL_CLOCK: u32 = 0;
const SLEEP: u32 = 1;
const RANDOM: u32 = 2;
const WRITE: u32 = 3;
const EXIT: u32 = 4;

/// The global that says where the host is to put random bytes.
const BUFFER: u32 = 0;
/// A global too, since Go's allocator reads it, and an allocator may not call the host. Only sleeping moves it.
const MONOTONIC_CLOCK: u32 = 1;

const BAD_DESCRIPTOR: i32 = 8;
const NOT_SUPPORTED: i32 = 58;
/// klog panics on an empty list.
const ONLY_ARGUMENT: [u8; 8] = *b"policy\0\0";

/// With each of these functions. A wrong signature is found when the component is validated.
pub fn adapter(wanted: &BTreeMap<&str, FuncType>) -> Vec<u8> {
    let (mut types, mut imports) = (TypeSection::new(), ImportSection::new());
    let memory = MemoryType { minimum: 0, maximum: None, memory64: false, shared: false, page_size_log2: None };
    imports.import("env", "memory", memory);
    for (name, parameters, results) in IMPORTS {
        imports.import(INTERFACE, name, EntityType::Function(types.len()));
        types.ty().function(parameters.iter().copied(), results.iter().copied());
    }
    let (mut functions, mut exports, mut code) = (FunctionSection::new(), ExportSection::new(), CodeSection::new());
    let allocator = FuncType::new([wasmparser::ValType::I32; 4], [wasmparser::ValType::I32]);
    for (name, signature) in wanted.iter().chain([(&"cabi_import_realloc", &allocator)]) {
        let Ok(signature) = wasm_encoder::FuncType::try_from(signature.clone()) else { continue };
        // Each function has a type of its own, so the two have the same index.
        functions.function(types.len());
        exports.export(name, ExportKind::Func, types.len());
        types.ty().func_type(&signature);
        code.function(&body(name));
    }
    let mut globals = GlobalSection::new();
    globals.global(GlobalType { val_type: I32, mutable: true, shared: false }, &ConstExpr::i32_const(0));
    // Go takes 0 for a broken clock.
    globals.global(GlobalType { val_type: I64, mutable: true, shared: false }, &ConstExpr::i64_const(1));
    let mut module = Module::new();
    module.section(&types).section(&imports).section(&functions).section(&globals).section(&exports).section(&code);
    module.finish()
}

const fn at(offset: u64) -> MemArg {
    MemArg { offset, align: 0, memory_index: 0 }
}

fn body(name: &str) -> Function {
    let mut function = Function::new([(1, I64)]);
    let code = &mut function.instructions();
    match name {
        "cabi_import_realloc" => code.global_get(BUFFER),
        "args_sizes_get" => sizes(code, 1, ONLY_ARGUMENT.len() as i32),
        "args_get" => {
            code.local_get(0).local_get(1).i32_store(at(0));
            code.local_get(1).i64_const(i64::from_le_bytes(ONLY_ARGUMENT)).i64_store(at(0)).i32_const(0)
        }
        "environ_sizes_get" => sizes(code, 0, 0),
        "environ_get" | "sched_yield" => code.i32_const(0),
        "clock_res_get" => code.local_get(1).i64_const(1_000_000).i64_store(at(0)).i32_const(0),
        "clock_time_get" => {
            code.local_get(2).local_get(0).if_(BlockType::Result(I64)).global_get(MONOTONIC_CLOCK);
            code.else_().call(WALL_CLOCK).end().i64_store(at(0)).i32_const(0)
        }
        "random_get" => random_get(code),
        "fd_write" => fd_write(code),
        "poll_oneoff" => poll_oneoff(code),
        "proc_exit" => code.local_get(0).call(EXIT).unreachable(),
        // There is no file, directory or socket.
        _ => code.i32_const(BAD_DESCRIPTOR),
    };
    code.end();
    function
}

type Code<'a, 'b> = &'a mut InstructionSink<'b>;

fn sizes<'a, 'b>(code: Code<'a, 'b>, count: i32, bytes: i32) -> Code<'a, 'b> {
    code.local_get(0).i32_const(count).i32_store(at(0)).local_get(1).i32_const(bytes).i32_store(at(0)).i32_const(0)
}

/// The host must write the list's address and length somewhere, so it borrows the first bytes of the memory.
fn random_get<'a, 'b>(code: Code<'a, 'b>) -> Code<'a, 'b> {
    let (buffer, length, borrowed) = (0, 1, 2);
    code.local_get(buffer).global_set(BUFFER).i32_const(0).i64_load(at(0)).local_set(borrowed);
    code.local_get(length).i32_const(0).call(RANDOM);
    code.i32_const(0).local_get(borrowed).i64_store(at(0)).i32_const(0)
}

fn fd_write<'a, 'b>(code: Code<'a, 'b>) -> Code<'a, 'b> {
    let (descriptor, piece, pieces, written) = (0, 1, 2, 3);
    code.local_get(descriptor).i32_const(1).i32_sub().i32_const(1).i32_gt_u();
    code.if_(BlockType::Empty).i32_const(BAD_DESCRIPTOR).return_().end();
    code.local_get(written).i32_const(0).i32_store(at(0));
    code.loop_(BlockType::Empty).local_get(pieces).if_(BlockType::Empty);
    code.local_get(descriptor).local_get(piece).i32_load(at(0)).local_get(piece).i32_load(at(4)).call(WRITE);
    code.local_get(written).local_get(written).i32_load(at(0)).local_get(piece).i32_load(at(4)).i32_add();
    code.i32_store(at(0));
    code.local_get(piece).i32_const(8).i32_add().local_set(piece);
    code.local_get(pieces).i32_const(1).i32_sub().local_set(pieces);
    code.br(1).end().end().i32_const(0)
}

/// Waits for the first subscription, which must be a timeout from now.
fn poll_oneoff<'a, 'b>(code: Code<'a, 'b>) -> Code<'a, 'b> {
    let (subscription, event, subscriptions, events) = (0, 1, 2, 3);
    let (user_data, kind, timeout, is_absolute) = (at(0), at(8), at(24), at(40));
    code.local_get(subscriptions).i32_eqz().local_get(subscription).i32_load8_u(kind).i32_or();
    code.local_get(subscription).i32_load16_u(is_absolute).i32_or();
    code.if_(BlockType::Empty).i32_const(NOT_SUPPORTED).return_().end();
    code.local_get(subscription).i64_load(timeout).call(SLEEP);
    code.local_get(subscription).i64_load(timeout).global_get(MONOTONIC_CLOCK).i64_add().global_set(MONOTONIC_CLOCK);
    // No error, and the kind "clock".
    code.local_get(event).local_get(subscription).i64_load(user_data).i64_store(user_data);
    code.local_get(event).i32_const(0).i32_store(kind);
    code.local_get(events).i32_const(1).i32_store(at(0)).i32_const(0)
}
