//! Copies a module, with a mark beside each write and the routines at the end. No existing index moves.

use wasm_encoder::ValType::{F32, F64, I32, I64, V128};
use wasm_encoder::reencode::{Error, Reencode, utils};
use wasm_encoder::{
    CodeSection, DataSection, ExportKind, ExportSection, Function, FunctionSection, GlobalSection, MemorySection,
    MemoryType, Module, TypeSection, ValType,
};
use wasmparser::{DataKind, ExternalKind, Parser};

use super::operators::{MemoryWrite, memory_write};
use super::routines::{self, REWIND, SET_POINT, SHADOW, SHADOW_PAGES};
use super::survey::Survey;
use crate::wasm::fallback::Fallback;

type Rewritten<T = ()> = Result<T, Error<Fallback>>;

/// Each function gains a local for a value of each type, and then one for an address and one for a length.
const STORED: [ValType; 5] = [I32, I64, F32, F64, V128];

pub fn rewrite(module: &[u8], survey: &Survey) -> Option<Vec<u8>> {
    let mut rewritten = Module::new();
    Rewriter::new(survey).parse_core_module(&mut rewritten, Parser::new(0), module).ok()?;
    Some(rewritten.finish())
}

/// The added functions are `mark_range`, `set_point`, `rewind`, and stand-ins for the imports and the allocators.
struct Rewriter<'a> {
    survey: &'a Survey,
    /// Each with the index of its type.
    added: Vec<(u32, Function)>,
    mark_range: u32,
}

impl<'a> Rewriter<'a> {
    fn new(survey: &'a Survey) -> Self {
        let [range_type, question_type, allocator_type] = [0, 1, 2].map(|index| survey.type_count() + index);
        let mark_range = survey.function_count();
        // The twins of the mutable globals follow the module's own globals, in the same order.
        let mutable = (0..).zip(survey.globals()).filter(|(_, global)| global.mutable).map(|(index, _)| index);
        let globals = Vec::from_iter(mutable.zip(survey.globals().len() as u32..));
        let mut added = vec![
            (range_type, routines::mark_range()),
            (question_type, routines::set_point(&globals)),
            (question_type, routines::rewind(&globals)),
        ];
        for (index, import) in (0..).zip(&survey.imports) {
            let parameters = survey.signature(index).params().len() as u32;
            added.push((
                import.type_index,
                routines::marking_import(index, parameters, import.result_bytes, mark_range),
            ));
        }
        for allocator in &survey.allocators {
            added.push((allocator_type, routines::marking_allocator(*allocator, mark_range)));
        }
        Self { survey, added, mark_range }
    }

    fn first_stand_in(&self) -> u32 {
        self.mark_range + 3
    }

    fn copy_body(&mut self, index: u32, body: &wasmparser::FunctionBody<'_>) -> Rewritten<Function> {
        let mut locals = Vec::new();
        for group in body.get_locals_reader()? {
            let (count, kind) = group?;
            locals.push((count, self.val_type(kind)?));
        }
        let first = self.survey.signature(index).params().len() as u32 + locals.iter().map(|it| it.0).sum::<u32>();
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
                    routines::mark_address(code);
                    code.local_get(value);
                }
                MemoryWrite::Bulk => {
                    code.local_set(length).local_set(first).local_tee(address).local_get(first).local_get(length);
                }
            }
            function.instruction(&self.instruction(operator)?);
            // Afterwards, since only then is the range known to be in bounds.
            if write == MemoryWrite::Bulk {
                function.instructions().local_get(address).local_get(length).call(self.mark_range);
            }
        }
        Ok(function)
    }
}

impl Reencode for Rewriter<'_> {
    type Error = Fallback;

    fn function_index(&mut self, function: u32) -> Rewritten<u32> {
        Ok(if (function as usize) < self.survey.imports.len() { self.first_stand_in() + function } else { function })
    }

    fn parse_type_section(&mut self, types: &mut TypeSection, section: wasmparser::TypeSectionReader<'_>) -> Rewritten {
        utils::parse_type_section(self, types, section)?;
        types.ty().function([I32; 2], []);
        types.ty().function([], [I32]);
        types.ty().function([I32; 4], [I32]);
        Ok(())
    }

    fn parse_function_section(
        &mut self,
        functions: &mut FunctionSection,
        section: wasmparser::FunctionSectionReader<'_>,
    ) -> Rewritten {
        utils::parse_function_section(self, functions, section)?;
        for (signature, _) in &self.added {
            functions.function(*signature);
        }
        Ok(())
    }

    fn parse_memory_section(
        &mut self,
        memories: &mut MemorySection,
        section: wasmparser::MemorySectionReader<'_>,
    ) -> Rewritten {
        utils::parse_memory_section(self, memories, section)?;
        let (minimum, maximum) = (SHADOW_PAGES, Some(SHADOW_PAGES));
        memories.memory(MemoryType { minimum, maximum, memory64: false, shared: false, page_size_log2: None });
        Ok(())
    }

    fn parse_global_section(
        &mut self,
        globals: &mut GlobalSection,
        section: wasmparser::GlobalSectionReader<'_>,
    ) -> Rewritten {
        utils::parse_global_section(self, globals, section.clone())?;
        for global in section {
            let global = global?;
            if global.ty.mutable {
                self.parse_global(globals, global)?;
            }
        }
        Ok(())
    }

    fn parse_export_section(
        &mut self,
        exports: &mut ExportSection,
        section: wasmparser::ExportSectionReader<'_>,
    ) -> Rewritten {
        let first_allocator = self.first_stand_in() + self.survey.imports.len() as u32;
        for export in section {
            let export = export?;
            match self.survey.allocators.binary_search(&export.index) {
                Ok(rank) if export.kind == ExternalKind::Func => {
                    exports.export(export.name, ExportKind::Func, first_allocator + rank as u32);
                }
                _ => self.parse_export(exports, export)?,
            }
        }
        exports.export(SET_POINT, ExportKind::Func, self.mark_range + 1);
        exports.export(REWIND, ExportKind::Func, self.mark_range + 2);
        Ok(())
    }

    fn parse_code_section(&mut self, code: &mut CodeSection, section: wasmparser::CodeSectionReader<'_>) -> Rewritten {
        for (index, body) in (self.survey.imports.len() as u32..).zip(section) {
            code.function(&self.copy_body(index, &body?)?);
        }
        for (_, function) in &self.added {
            code.function(function);
        }
        Ok(())
    }

    fn data_count(&mut self, count: u32) -> Rewritten<u32> {
        Ok(count + self.survey.active_segments)
    }

    /// Both memories start alike, so that only what `configure` writes is ever copied to the shadow.
    fn parse_data_section(&mut self, data: &mut DataSection, section: wasmparser::DataSectionReader<'_>) -> Rewritten {
        utils::parse_data_section(self, data, section.clone())?;
        for segment in section {
            let segment = segment?;
            if let DataKind::Active { offset_expr, .. } = segment.kind {
                data.active(SHADOW, &self.const_expr(offset_expr)?, segment.data.iter().copied());
            }
        }
        Ok(())
    }

    /// Names and debugging information would describe other code.
    fn parse_custom_section(&mut self, module: &mut Module, section: wasmparser::CustomSectionReader<'_>) -> Rewritten {
        if section.name().starts_with("component-type") {
            module.section(&self.custom_section(section)?);
        }
        Ok(())
    }
}
