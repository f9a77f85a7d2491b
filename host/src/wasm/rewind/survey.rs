//! Whether one memory and the globals are all the state that a core module has.

use std::collections::BTreeSet;

use wasmparser::ValType::I32;
use wasmparser::types::Types;
use wasmparser::{
    DataKind, ExternalKind, FuncType, GlobalType, Operator, Parser, Payload, TypeRef, Validator, WasmFeatures,
};

use super::routines::MOST_PAGES;
use crate::wasm::v1;

/// A closed list. A later proposal may bring new state or new ways to write, and `rewrite` must learn those first.
const FEATURES: WasmFeatures = WasmFeatures::WASM2.union(WasmFeatures::EXTENDED_CONST).union(WasmFeatures::TAIL_CALL);

pub struct Survey {
    types: Types,
    /// The type of each imported function, which are all its imports.
    pub imports: Vec<u32>,
    /// The exported functions that could be the canonical ABI's `realloc`, under any of its names. Sorted.
    pub allocators: Vec<u32>,
    pub active_segments: u32,
}

impl Survey {
    pub fn of(module: &[u8]) -> Option<Self> {
        // This also shows that the module names none of the indexes that the rewrite adds.
        let types = Validator::new_with_features(FEATURES).validate_all(module).ok()?;
        (types.as_ref().memory_count() == 1 && types.as_ref().memory_at(0).initial <= MOST_PAGES).then_some(())?;
        let mut survey = Self { types, imports: Vec::new(), allocators: Vec::new(), active_segments: 0 };
        for payload in Parser::new(0).parse_all(module) {
            match payload.ok()? {
                Payload::ImportSection(section) => {
                    for import in section.into_imports() {
                        // WASI has handles and buffers, which the host would have to put back.
                        let import = import.ok().filter(|import| import.module.starts_with(v1::PACKAGE))?;
                        let TypeRef::Func(signature) = import.ty else { return None };
                        survey.imports.push(signature);
                    }
                }
                Payload::ExportSection(section) => {
                    let allocates = FuncType::new([I32; 4], [I32]);
                    let functions = section.into_iter().flatten().filter(|export| export.kind == ExternalKind::Func);
                    let allocators = functions.map(|it| it.index).filter(|it| *survey.signature(*it) == allocates);
                    survey.allocators = Vec::from_iter(BTreeSet::from_iter(allocators));
                }
                Payload::DataSection(section) => {
                    let active = section.into_iter().flatten().filter(|it| matches!(it.kind, DataKind::Active { .. }));
                    survey.active_segments = active.count() as u32;
                }
                Payload::CodeSectionEntry(body) => {
                    let mut operators = body.get_operators_reader().ok()?.into_iter();
                    operators.all(|operator| operator.is_ok_and(|it| !changes_other_state(&it))).then_some(())?;
                }
                _ => {}
            }
        }
        Some(survey)
    }

    pub fn type_count(&self) -> u32 {
        self.types.as_ref().core_type_count_in_module()
    }

    pub fn function_count(&self) -> u32 {
        self.types.as_ref().function_count()
    }

    pub fn signature(&self, function: u32) -> &FuncType {
        self.types[self.types.as_ref().core_function_at(function)].unwrap_func()
    }

    pub fn globals(&self) -> impl ExactSizeIterator<Item = GlobalType> {
        (0..self.types.as_ref().global_count()).map(|index| self.types.as_ref().global_at(index))
    }
}

fn changes_other_state(operator: &Operator<'_>) -> bool {
    use Operator::{DataDrop, ElemDrop, TableCopy, TableFill, TableGrow, TableInit, TableSet};
    matches!(
        operator,
        TableSet { .. }
            | TableGrow { .. }
            | TableFill { .. }
            | TableCopy { .. }
            | TableInit { .. }
            | ElemDrop { .. }
            | DataDrop { .. }
    )
}
