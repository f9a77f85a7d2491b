//! The code that is added to a module, and the layout of the shadow memory that it works on.
//!
//! The shadow holds the copy, at the same addresses as the module's own memory, and then one mark for each card.

use std::ops::Range;

use wasm_encoder::{
    BlockType, CodeSection, EntityType, ExportKind, ExportSection, Function, FunctionSection, ImportSection,
    InstructionSink, MemArg, MemoryType, Module, TypeSection, ValType,
};

use crate::wasm::interface;

/// The names under which `rewind` and `set_point` are exported.
pub const REWIND: &str = "trimtab-rewind";
pub const SET_POINT: &str = "trimtab-rewind-point";
/// What a module with mutable globals exports, to copy those to their twins and back.
pub const SAVE: &str = "trimtab-rewind-save";
pub const RESTORE: &str = "trimtab-rewind-restore";
/// The instance from which the two memories are imported, and their names in it.
pub const MEMORIES: &str = "trimtab-rewind-memories";
pub const OWN_NAME: &str = "trimtab-rewind-own";
pub const SHADOW_NAME: &str = "trimtab-rewind-shadow";

pub const OWN: u32 = 0;
pub const SHADOW: u32 = 1;

const PAGE_BYTES: u64 = 64 << 10;
const CARD_BITS: i32 = 12;
pub const CARD_BYTES: i32 = 1 << CARD_BITS;
/// A store marks only the card in which it starts, and may reach this far into the next.
const OVERHANG: i32 = 16;

pub const ANY_MEMORY: MemoryType =
    MemoryType { minimum: 0, maximum: None, memory64: false, shared: false, page_size_log2: None };

/// The layout of the second memory. All of it counts as writable address space, even where it is never touched.
#[derive(Clone, Copy)]
pub struct Shadow {
    /// The largest memory that is copied. It also bounds what an idle instance holds.
    pub most_pages: u64,
}

impl Shadow {
    /// A module that dispatches brings its language's runtime, and so needs more.
    pub fn of(dispatches: bool) -> Self {
        Self { most_pages: if dispatches { 1024 } else { 64 } }
    }

    /// There is a mark for every address, so that marking needs no test and cannot trap.
    fn marks(self) -> u64 {
        self.most_pages * PAGE_BYTES
    }

    /// Where the size of the copied memory is noted.
    fn size(self) -> u64 {
        self.marks() + (1 << (32 - CARD_BITS)) + 8
    }

    pub fn memory(self) -> MemoryType {
        let pages = (self.size() + 4).div_ceil(PAGE_BYTES);
        MemoryType { minimum: pages, maximum: Some(pages), ..ANY_MEMORY }
    }

    pub fn bytes(self) -> usize {
        (self.memory().minimum * PAGE_BYTES) as usize
    }
}

const fn in_shadow(offset: u64) -> MemArg {
    MemArg { offset, align: 0, memory_index: SHADOW }
}

/// Marks the card of the address on top of the stack, and consumes that.
pub fn mark_address(shadow: Shadow, code: &mut InstructionSink<'_>) {
    code.i32_const(CARD_BITS).i32_shr_u().i32_const(1).i32_store8(in_shadow(shadow.marks()));
}

/// `(start, length)`
pub fn mark_range(shadow: Shadow) -> Function {
    let (start, length) = (0, 1);
    let mut function = Function::new([]);
    let code = &mut function.instructions();
    mark_address(shadow, code.local_get(start));
    mark_address(shadow, code.local_get(start).local_get(length).i32_add());
    code.local_get(length).i32_const(CARD_BYTES).i32_gt_u().if_(BlockType::Empty);
    code.local_get(start).i32_const(CARD_BITS).i32_shr_u().i32_const(shadow.marks() as i32).i32_add().i32_const(1);
    code.local_get(length).i32_const(CARD_BITS).i32_shr_u().i32_const(1).i32_add().memory_fill(SHADOW);
    code.end().end();
    function
}

/// Stands for an import, whose result the host writes at the address in the last parameter.
pub fn marking_import(import: u32, parameters: u32, mark_range: u32) -> Function {
    let mut function = Function::new([]);
    let code = &mut function.instructions();
    code.local_get(parameters - 1).i32_const(interface::OURS.largest_result() as i32).call(mark_range);
    for parameter in 0..parameters {
        code.local_get(parameter);
    }
    code.call(import).end();
    function
}

/// Stands for an allocator. The host writes arguments and results into the blocks that it returns.
pub fn marking_allocator(allocator: u32, mark_range: u32) -> Function {
    let (size, block) = (3, 4);
    let mut function = Function::new([(1, ValType::I32)]);
    let code = &mut function.instructions();
    for parameter in 0..=size {
        code.local_get(parameter);
    }
    code.call(allocator).local_tee(block).local_get(size).call(mark_range).local_get(block).end();
    function
}

/// Copies each global to the other of its pair.
pub fn copy_globals(pairs: &[(u32, u32)]) -> Function {
    let mut function = Function::new([]);
    for (from, to) in pairs {
        function.instructions().global_get(*from).global_set(*to);
    }
    function.instructions().end();
    function
}

/// The module that exports `SET_POINT` and `REWIND`. It imports `SAVE` and `RESTORE` from each of these instances.
pub fn rewinder(shadow: Shadow, keepers: &[String]) -> Module {
    let mut types = TypeSection::new();
    types.ty().function([], []);
    types.ty().function([], [ValType::I32]);
    let mut imports = ImportSection::new();
    imports.import(MEMORIES, OWN_NAME, ANY_MEMORY).import(MEMORIES, SHADOW_NAME, shadow.memory());
    for name in [SAVE, RESTORE] {
        for keeper in keepers {
            imports.import(keeper, name, EntityType::Function(0));
        }
    }
    let count = keepers.len() as u32;
    let mut module = Module::new();
    module.section(&types).section(&imports).section(FunctionSection::new().function(1).function(1));
    let mut exports = ExportSection::new();
    exports.export(SET_POINT, ExportKind::Func, 2 * count).export(REWIND, ExportKind::Func, 2 * count + 1);
    module.section(&exports);
    module
        .section(CodeSection::new().function(&set_point(shadow, 0..count)).function(&rewind(shadow, count..2 * count)));
    module
}

/// `() -> u32`: 0 if the memory is too large, or else one more than the cards that it copied.
fn set_point(shadow: Shadow, saves: Range<u32>) -> Function {
    let mut function = Function::new([(3, ValType::I32)]);
    let code = &mut function.instructions();
    give_up_if(code.memory_size(OWN).i32_const(shadow.most_pages as i32).i32_gt_u());
    code.i32_const(0).memory_size(OWN).i32_store(in_shadow(shadow.size()));
    for save in saves {
        code.call(save);
    }
    copy_marked(shadow, code, OWN, SHADOW);
    function
}

/// `() -> bool`
fn rewind(shadow: Shadow, restores: Range<u32>) -> Function {
    let mut function = Function::new([(3, ValType::I32)]);
    let code = &mut function.instructions();
    give_up_if(code.i32_const(0).i32_load(in_shadow(shadow.size())).memory_size(OWN).i32_ne());
    for restore in restores {
        code.call(restore);
    }
    copy_marked(shadow, code, SHADOW, OWN);
    function
}

fn give_up_if(code: &mut InstructionSink<'_>) {
    code.if_(BlockType::Empty).i32_const(0).return_().end();
}

/// Copies the marked cards, clears their marks, and ends the function with one more than their number.
fn copy_marked(shadow: Shadow, code: &mut InstructionSink<'_>, from: u32, to: u32) {
    let (card, cards, copied) = (0, 1, 2);
    let advance = |code: &mut InstructionSink<'_>, by| _ = code.local_get(card).i32_const(by).i32_add().local_set(card);
    let address = |code: &mut InstructionSink<'_>| _ = code.local_get(card).i32_const(CARD_BITS).i32_shl();
    code.memory_size(OWN).i32_const(PAGE_BYTES as i32 / CARD_BYTES).i32_mul().local_set(cards);
    code.loop_(BlockType::Empty);
    code.local_get(card).local_get(cards).i32_ge_u().if_(BlockType::Empty);
    code.local_get(copied).i32_const(1).i32_add().return_().end();

    // Most cards are clean, so eight marks are tested at once.
    code.local_get(card).i64_load(in_shadow(shadow.marks())).i64_eqz().if_(BlockType::Empty);
    advance(code, 8);
    code.br(1).end();

    code.local_get(card).i32_load8_u(in_shadow(shadow.marks())).if_(BlockType::Empty);
    code.local_get(card).i32_const(0).i32_store8(in_shadow(shadow.marks()));
    address(code);
    address(code);
    // Nothing overhangs the last card.
    code.i32_const(CARD_BYTES).i32_const(CARD_BYTES + OVERHANG);
    code.local_get(card).i32_const(1).i32_add().local_get(cards).i32_eq().select();
    code.memory_copy(to, from).local_get(copied).i32_const(1).i32_add().local_set(copied).end();

    advance(code, 1);
    code.br(0).end().unreachable().end();
}
