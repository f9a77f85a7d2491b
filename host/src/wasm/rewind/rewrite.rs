//! Copies a module, with a mark beside each write and the routines at the end. No existing index moves.

use std::cmp::Ordering;
use std::collections::HashMap;

use wasm_encoder::ValType::{F32, F64, I32, I64, V128};
use wasm_encoder::reencode::{Error, Reencode};
use wasm_encoder::{
    CodeSection, ConstExpr, DataCountSection, DataSection, ElementSection, ExportKind, ExportSection, Function,
    FunctionSection, GlobalSection, ImportSection, MemorySection, Module, StartSection, TableSection, TypeSection,
    ValType,
};
use wasmparser::{DataKind, FunctionBody, Parser, Payload, TypeRef};

use super::operators::{MemoryWrite, memory_write};
use super::routines::{self, MEMORIES, OWN, OWN_NAME, RESTORE, SAVE, SHADOW, SHADOW_NAME, Shadow};
use super::segments;
use super::survey::CoreModule;
use crate::wasm::fallback::Fallback;

type Reencoded<T = ()> = Result<T, Error<Fallback>>;

/// Each function gains a local for a value of each type, and then one for an address and one for a length.
const STORED: [ValType; 5] = [I32, I64, F32, F64, V128];

/// When a module is instantiated, beside the one that defines the memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// It can import neither the memory nor a function of the host that writes to it, so it needs no marks.
    Before,
    Owner,
    After,
}

impl Place {
    pub fn of(instance: u32, owner: u32) -> Self {
        match instance.cmp(&owner) {
            Ordering::Less => Self::Before,
            Ordering::Equal => Self::Owner,
            Ordering::Greater => Self::After,
        }
    }
}

pub struct Rewritten {
    pub bytes: Vec<u8>,
    /// Whether it exports `SAVE` and `RESTORE`.
    pub has_globals: bool,
}

pub fn rewrite(module: &CoreModule<'_>, place: Place, shadow: Shadow) -> Result<Rewritten, Fallback> {
    let mut rewriter = Rewriter::new(module, place, shadow);
    let mut sections = Sections::default();
    for payload in Parser::new(0).parse_all(module.bytes) {
        rewriter.copy(&mut sections, payload?).map_err(|error| match error {
            Error::UserError(fallback) => fallback,
            _ => Fallback::Rewrite,
        })?;
    }
    let has_globals = !rewriter.twins.is_empty();
    rewriter.finish(&mut sections);
    Ok(Rewritten { bytes: sections.into_module(), has_globals })
}

/// A module may lack any of them, and the rewrite adds to most.
#[derive(Default)]
struct Sections {
    types: TypeSection,
    imports: ImportSection,
    functions: FunctionSection,
    tables: TableSection,
    memories: MemorySection,
    globals: GlobalSection,
    exports: ExportSection,
    start: Option<StartSection>,
    elements: ElementSection,
    code: CodeSection,
    data: DataSection,
}

impl Sections {
    fn into_module(self) -> Vec<u8> {
        let mut module = Module::new();
        module.section(&self.types).section(&self.imports).section(&self.functions).section(&self.tables);
        module.section(&self.memories).section(&self.globals).section(&self.exports);
        if let Some(start) = &self.start {
            module.section(start);
        }
        module.section(&self.elements).section(&DataCountSection { count: self.data.len() });
        module.section(&self.code).section(&self.data);
        module.finish()
    }
}

struct Rewriter<'a> {
    module: &'a CoreModule<'a>,
    place: Place,
    shadow: Shadow,
    /// Each with the index of its type. Where there are marks, the first is `mark_range`.
    added: Vec<(u32, Function)>,
    /// For each import that may be given a result pointer, the function that is called in its place.
    stand_ins: HashMap<u32, u32>,
    /// Each mutable global that the module defines, with its twin.
    twins: Vec<(u32, u32)>,
    /// The index of the next function to be imported or copied.
    next_function: u32,
    /// Only a module that declares their count may name its data segments.
    names_segments: bool,
}

impl<'a> Rewriter<'a> {
    fn new(module: &'a CoreModule<'a>, place: Place, shadow: Shadow) -> Self {
        let (added, stand_ins, twins, next_function, names_segments) = Default::default();
        let mut rewriter = Self { module, place, shadow, added, stand_ins, twins, next_function, names_segments };
        if place != Place::Before {
            rewriter.add(rewriter.added_types()[0], routines::mark_range(shadow));
        }
        rewriter
    }

    /// Those of `mark_range`, of an allocator, and of `SAVE` and `RESTORE`.
    fn added_types(&self) -> [u32; 3] {
        [0, 1, 2].map(|rank| self.module.types().core_type_count_in_module() + rank)
    }

    fn mark_range(&self) -> u32 {
        self.module.types().function_count()
    }

    fn add(&mut self, signature: u32, function: Function) -> u32 {
        self.added.push((signature, function));
        self.module.types().function_count() + self.added.len() as u32 - 1
    }

    /// Names and debugging information are left out, since they would describe other code.
    fn copy(&mut self, to: &mut Sections, payload: Payload<'_>) -> Reencoded {
        match payload {
            Payload::TypeSection(section) => self.parse_type_section(&mut to.types, section)?,
            Payload::ImportSection(section) => {
                self.parse_import_section(&mut to.imports, section.clone())?;
                for import in section.into_imports() {
                    if let TypeRef::Func(signature) = import?.ty {
                        self.note_import(signature);
                    }
                }
            }
            Payload::FunctionSection(section) => self.parse_function_section(&mut to.functions, section)?,
            Payload::TableSection(section) => self.parse_table_section(&mut to.tables, section)?,
            Payload::MemorySection(section) => self.parse_memory_section(&mut to.memories, section)?,
            Payload::GlobalSection(section) => self.copy_globals(&mut to.globals, section)?,
            Payload::ExportSection(section) => {
                for export in section {
                    self.copy_export(&mut to.exports, export?)?;
                }
            }
            Payload::StartSection { func, .. } => to.start = Some(StartSection { function_index: func }),
            Payload::ElementSection(section) => self.parse_element_section(&mut to.elements, section)?,
            Payload::DataCountSection { .. } => self.names_segments = true,
            Payload::CodeSectionEntry(body) => _ = to.code.function(&self.copy_body(&body)?),
            Payload::DataSection(section) => self.copy_data(&mut to.data, section)?,
            _ => {}
        }
        Ok(())
    }

    /// A function of the host that writes its result returns none, and takes the address last. Another module's
    /// function of that form gets a needless mark.
    fn note_import(&mut self, type_index: u32) {
        let (import, signature) = (self.next_function, self.module.signature(self.next_function));
        self.next_function += 1;
        if self.place == Place::After
            && signature.results().is_empty()
            && signature.params().last() == Some(&wasmparser::ValType::I32)
        {
            let stand_in = routines::marking_import(import, signature.params().len() as u32, self.mark_range());
            let stand_in = self.add(type_index, stand_in);
            self.stand_ins.insert(import, stand_in);
        }
    }

    fn copy_globals(&mut self, globals: &mut GlobalSection, section: wasmparser::GlobalSectionReader<'_>) -> Reencoded {
        self.parse_global_section(globals, section.clone())?;
        let count = self.module.types().global_count();
        for (index, global) in (count - section.count()..).zip(section) {
            let global = global?;
            if global.ty.mutable {
                self.parse_global(globals, global)?;
                self.twins.push((index, count + self.twins.len() as u32));
            }
        }
        Ok(())
    }

    fn copy_export(&mut self, exports: &mut ExportSection, export: wasmparser::Export<'_>) -> Reencoded {
        if !self.module.allocators.contains(export.name) {
            return self.parse_export(exports, export);
        }
        let stand_in = self.add(self.added_types()[1], routines::marking_allocator(export.index, self.mark_range()));
        exports.export(export.name, ExportKind::Func, stand_in);
        Ok(())
    }

    fn copy_body(&mut self, body: &FunctionBody<'_>) -> Reencoded<Function> {
        let mut locals = Vec::new();
        for group in body.get_locals_reader()? {
            let (count, kind) = group?;
            locals.push((count, self.val_type(kind)?));
        }
        let parameters = self.module.signature(self.next_function).params().len() as u32;
        self.next_function += 1;
        let first = parameters + locals.iter().map(|it| it.0).sum::<u32>();
        let (address, length) = (first + STORED.len() as u32, first + STORED.len() as u32 + 1);
        locals.extend(STORED.map(|kind| (1, kind)).into_iter().chain([(2, I32)]));
        let mut function = Function::new(locals);
        for operator in body.get_operators_reader()? {
            let operator = operator?;
            let write = memory_write(&operator).ok_or(Error::UserError(Fallback::Instructions))?;
            let code = &mut function.instructions();
            match write {
                MemoryWrite::None => {}
                MemoryWrite::Store { value: kind, offset } => {
                    let value = first + STORED.iter().take_while(|other| **other != kind).count() as u32;
                    // Where the sum wraps, the store traps, and an instance that trapped is discarded.
                    code.local_set(value).local_tee(address).local_get(address).i32_const(offset as i32).i32_add();
                    routines::mark_address(self.shadow, code);
                    code.local_get(value);
                }
                MemoryWrite::Bulk => {
                    code.local_set(length).local_set(first).local_tee(address).local_get(first).local_get(length);
                }
            }
            function.instruction(&self.instruction(operator)?);
            // Afterwards, since only then is the range known to be in bounds.
            if write == MemoryWrite::Bulk {
                function.instructions().local_get(address).local_get(length).call(self.mark_range());
            }
        }
        Ok(function)
    }

    /// Both memories start alike, so that only what `configure` writes is ever copied to the shadow.
    fn copy_data(&mut self, data: &mut DataSection, section: wasmparser::DataSectionReader<'_>) -> Reencoded {
        if self.place == Place::Owner
            && !self.names_segments
            && let Some(runs) = segments::joined(section.clone())
        {
            for (address, bytes) in runs {
                for memory in [OWN, SHADOW] {
                    data.active(memory, &ConstExpr::i32_const(address.cast_signed()), bytes.iter().copied());
                }
            }
            return Ok(());
        }
        self.parse_data_section(data, section.clone())?;
        for segment in section {
            let segment = segment?;
            if let DataKind::Active { offset_expr, .. } = segment.kind {
                data.active(SHADOW, &self.const_expr(offset_expr)?, segment.data.iter().copied());
            }
        }
        Ok(())
    }

    fn finish(mut self, to: &mut Sections) {
        to.types.ty().function([I32; 2], []);
        to.types.ty().function([I32; 4], [I32]);
        to.types.ty().function([], []);
        match self.place {
            Place::Before => {}
            Place::Owner => {
                to.memories.memory(self.shadow.memory());
                to.exports.export(OWN_NAME, ExportKind::Memory, OWN).export(SHADOW_NAME, ExportKind::Memory, SHADOW);
            }
            Place::After => {
                if self.module.types().memory_count() == 0 {
                    to.imports.import(MEMORIES, OWN_NAME, routines::ANY_MEMORY);
                }
                to.imports.import(MEMORIES, SHADOW_NAME, self.shadow.memory());
            }
        }
        if !self.twins.is_empty() {
            let back = Vec::from_iter(self.twins.iter().map(|(global, twin)| (*twin, *global)));
            for (name, body) in [(SAVE, routines::copy_globals(&self.twins)), (RESTORE, routines::copy_globals(&back))]
            {
                to.exports.export(name, ExportKind::Func, self.add(self.added_types()[2], body));
            }
        }
        for (signature, function) in &self.added {
            to.functions.function(*signature);
            to.code.function(function);
        }
    }
}

impl Reencode for Rewriter<'_> {
    type Error = Fallback;

    fn function_index(&mut self, function: u32) -> Reencoded<u32> {
        Ok(self.stand_ins.get(&function).copied().unwrap_or(function))
    }
}
