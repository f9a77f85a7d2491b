//! Whether one memory and the globals are all the state that a component has, and we know each way to change them.

use std::collections::BTreeSet;
use std::ops::Range;

use wasmparser::types::{Types, TypesRef};
use wasmparser::{
    BinaryReaderError, CanonicalFunction, CanonicalOption, ComponentAlias, ExternalKind, FuncType, Instance, Parser,
    Payload, ValidPayload, Validator, WasmFeatures,
};

use super::routines::Shadow;
use crate::wasm::fallback::Fallback;

/// A closed list. A later proposal may bring new state, such as a second memory, or new ways to write.
const FEATURES: WasmFeatures = WasmFeatures::WASM2
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::TAIL_CALL)
    .union(WasmFeatures::COMPONENT_MODEL);

pub struct Survey<'a> {
    types: Types,
    pub modules: Vec<CoreModule<'a>>,
    /// The core instance that defines the memory.
    pub owner: u32,
    pub shadow: Shadow,
}

pub struct CoreModule<'a> {
    pub bytes: &'a [u8],
    types: Types,
    /// Its only instance.
    pub instance: u32,
    /// The exports that the host calls for a block to write to.
    pub allocators: BTreeSet<&'a str>,
}

impl From<BinaryReaderError> for Fallback {
    fn from(_: BinaryReaderError) -> Self {
        Self::Instructions
    }
}

impl<'a> Survey<'a> {
    pub fn of(component: &'a [u8], shadow: Shadow) -> Result<Self, Fallback> {
        // This also shows that the component names none of the indexes that the rewrite adds.
        let mut validator = Validator::new_with_features(FEATURES);
        let (mut wiring, mut depth, mut allocations) = (Wiring::default(), 0, Default::default());
        for payload in Parser::new(0).parse_all(component) {
            let payload = payload?;
            match validator.payload(&payload)? {
                ValidPayload::Func(function, body) => {
                    let mut function = function.into_validator(allocations);
                    function.validate(&body)?;
                    allocations = function.into_allocations();
                }
                ValidPayload::Parser(_) => {
                    wiring.read(payload, depth)?;
                    depth += 1;
                }
                ValidPayload::End(types) if depth == 0 => return wiring.finish(component, types, shadow),
                ValidPayload::End(types) => {
                    depth -= 1;
                    if let Some(range) = wiring.open_module.take() {
                        wiring.modules.push((range, types));
                    }
                }
                ValidPayload::Ok => wiring.read(payload, depth)?,
            }
        }
        Err(Fallback::Instructions)
    }

    /// Of the component.
    pub fn types(&self) -> TypesRef<'_> {
        self.types.as_ref()
    }
}

impl CoreModule<'_> {
    pub fn types(&self) -> TypesRef<'_> {
        self.types.as_ref()
    }

    pub fn signature(&self, function: u32) -> &FuncType {
        self.types[self.types().core_function_at(function)].unwrap_func()
    }
}

/// What the sections of a component have said so far.
#[derive(Default)]
struct Wiring<'a> {
    modules: Vec<(Range<usize>, Types)>,
    open_module: Option<Range<usize>>,
    /// The module of each memory that is defined, and its first pages.
    memories: Vec<(u32, u64)>,
    /// The module of each core instance, unless that only gathers exports.
    instances: Vec<Option<u32>>,
    /// The instance and export of each core function, unless that is the host's.
    functions: Vec<Option<(u32, &'a str)>>,
    allocators: Vec<u32>,
    has_lifted: bool,
}

impl<'a> Wiring<'a> {
    fn read(&mut self, payload: Payload<'a>, depth: usize) -> Result<(), Fallback> {
        match payload {
            // An inner component may only pass functions on.
            Payload::ModuleSection { .. } | Payload::InstanceSection(_) | Payload::ComponentCanonicalSection(_)
                if depth > 0 =>
            {
                return Err(Fallback::Instructions);
            }
            Payload::ModuleSection { unchecked_range, .. } => self.open_module = Some(unchecked_range),
            Payload::MemorySection(section) => {
                for memory in section {
                    self.memories.push((self.modules.len() as u32, memory?.initial));
                }
            }
            Payload::InstanceSection(section) => {
                for instance in section {
                    self.instances.push(match instance? {
                        Instance::Instantiate { module_index, .. } => Some(module_index),
                        Instance::FromExports(_) => None,
                    });
                }
            }
            Payload::ComponentAliasSection(section) if depth == 0 => {
                for alias in section {
                    if let ComponentAlias::CoreInstanceExport { kind: ExternalKind::Func, instance_index, name } =
                        alias?
                    {
                        self.functions.push(Some((instance_index, name)));
                    }
                }
            }
            Payload::ComponentCanonicalSection(section) => {
                for function in section {
                    self.read_canonical(function?)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn read_canonical(&mut self, function: CanonicalFunction) -> Result<(), Fallback> {
        let options = match function {
            CanonicalFunction::Lift { options, .. } => {
                self.has_lifted = true;
                options
            }
            // After a lift it might be the component's own function, whose result can have any size.
            CanonicalFunction::Lower { options, .. } if !self.has_lifted => {
                self.functions.push(None);
                options
            }
            // With no `resource.new`, every handle is the host's, which sees it dropped.
            CanonicalFunction::ResourceDrop { .. } => {
                self.functions.push(None);
                return Ok(());
            }
            _ => return Err(Fallback::Instructions),
        };
        for option in options {
            if let CanonicalOption::Realloc(function) = option {
                self.allocators.push(function);
            }
        }
        Ok(())
    }

    fn finish(self, component: &'a [u8], types: Types, shadow: Shadow) -> Result<Survey<'a>, Fallback> {
        let unfit = Fallback::Instructions;
        // Any other came by an import or an alias.
        if types.as_ref().module_count() as usize != self.modules.len() {
            return Err(unfit);
        }
        let mut instance_of = vec![None; self.modules.len()];
        for (instance, module) in (0..).zip(&self.instances) {
            if module.is_some_and(|module| instance_of[module as usize].replace(instance).is_some()) {
                return Err(unfit);
            }
        }
        let mut modules = Vec::new();
        for ((range, types), instance) in self.modules.into_iter().zip(instance_of) {
            let (bytes, instance) = (&component[range], instance.ok_or(unfit)?);
            modules.push(CoreModule { bytes, types, instance, allocators: BTreeSet::new() });
        }
        let [(owner, pages)] = self.memories[..] else { return Err(unfit) };
        if pages > shadow.most_pages {
            return Err(Fallback::LargeMemory);
        }
        let owner = modules[owner as usize].instance;
        for allocator in self.allocators {
            let (instance, name) = self.functions[allocator as usize].ok_or(unfit)?;
            // An earlier instance cannot import the shadow.
            let module = self.instances[instance as usize].filter(|_| instance >= owner).ok_or(unfit)?;
            modules[module as usize].allocators.insert(name);
        }
        Ok(Survey { types, modules, owner, shadow })
    }
}
