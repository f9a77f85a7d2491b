//! Whether one memory and the globals are all the state that a core module has, and we know each way to change them.

use std::collections::BTreeSet;

use wasmparser::ValType::I32;
use wasmparser::types::Types;
use wasmparser::{
    BinaryReaderError, DataKind, ExternalKind, FuncType, GlobalType, Parser, Payload, TypeRef, Validator, WasmFeatures,
};

use super::operators::memory_write;
use super::routines::MOST_PAGES;
use crate::wasm::fallback::Fallback;
use crate::wasm::interface::{self, Footprint};

/// A closed list. A later proposal may bring new state, such as a second memory, or new ways to write.
const FEATURES: WasmFeatures = WasmFeatures::WASM2.union(WasmFeatures::EXTENDED_CONST).union(WasmFeatures::TAIL_CALL);

pub struct Survey {
    types: Types,
    /// It imports nothing but functions.
    pub imports: Vec<HostFunction>,
    /// The exported functions that could be the canonical ABI's `realloc`, under any of its names. Sorted.
    pub allocators: Vec<u32>,
    pub active_segments: u32,
}

pub struct HostFunction {
    pub type_index: u32,
    /// What the host writes at the address in the last parameter.
    pub result_bytes: u32,
}

impl From<BinaryReaderError> for Fallback {
    fn from(_: BinaryReaderError) -> Self {
        Self::Instructions
    }
}

impl Survey {
    pub fn of(module: &[u8]) -> Result<Self, Fallback> {
        // This also shows that the module names none of the indexes that the rewrite adds.
        let types = Validator::new_with_features(FEATURES).validate_all(module)?;
        if types.as_ref().memory_count() != 1 {
            return Err(Fallback::Instructions);
        }
        if types.as_ref().memory_at(0).initial > MOST_PAGES {
            return Err(Fallback::LargeMemory);
        }
        let mut survey = Self { types, imports: Vec::new(), allocators: Vec::new(), active_segments: 0 };
        for payload in Parser::new(0).parse_all(module) {
            survey.read(payload?)?;
        }
        Ok(survey)
    }

    fn read(&mut self, payload: Payload<'_>) -> Result<(), Fallback> {
        match payload {
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    self.imports.push(host_function(import?).ok_or(Fallback::Imports)?);
                }
            }
            Payload::ExportSection(section) => {
                let (realloc, mut allocators) = (FuncType::new([I32; 4], [I32]), BTreeSet::new());
                for export in section {
                    let export = export?;
                    if export.kind == ExternalKind::Func && *self.signature(export.index) == realloc {
                        allocators.insert(export.index);
                    }
                }
                self.allocators = Vec::from_iter(allocators);
            }
            Payload::DataSection(section) => {
                for segment in section {
                    if let DataKind::Active { .. } = segment?.kind {
                        self.active_segments += 1;
                    }
                }
            }
            Payload::CodeSectionEntry(body) => {
                for operator in body.get_operators_reader()? {
                    if memory_write(&operator?).is_none() {
                        return Err(Fallback::Instructions);
                    }
                }
            }
            _ => {}
        }
        Ok(())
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

/// Only for a function of our own WIT, which says what it writes. WASI has handles and buffers in the host.
///
/// The size is that of our type. Linking fails if the module's own metadata gives the function another.
fn host_function(import: wasmparser::Import<'_>) -> Option<HostFunction> {
    let (interface, _) = interface::split(import.module)?;
    match (import.ty, interface::OURS.footprint(interface, import.name)?) {
        (TypeRef::Func(type_index), Footprint::ResultBytes(result_bytes)) => {
            Some(HostFunction { type_index, result_bytes })
        }
        _ => None,
    }
}
