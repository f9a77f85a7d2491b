//! A compiled module whose imports are allowed and whose roles are known.

use std::sync::Arc;

use wasmtime::Engine;
use wasmtime::component::types::{self, ComponentInstance, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use super::error::ModuleError;
use super::fallback::Fallback;
use super::machine::Machine;
use super::module::Module;
use super::state::StoreState;
use super::{compile, interface, preview1, rewind, slots, v1, wasi};
use crate::model::Role;

pub struct Code {
    pub(super) machine: Arc<Machine>,
    pub(super) linked: InstancePre<StoreState>,
    pub(super) configure: ComponentExportIndex,
    roles: Vec<(Role, ComponentExportIndex)>,
    /// It answers for every role that has no export of its own.
    pub(super) dispatch: Option<ComponentExportIndex>,
    pub(super) rewinding: Result<rewind::Exports, Fallback>,
    /// How many slots of the pool an instance takes.
    pub(super) slots: u32,
    module: Module,
}

impl Code {
    pub(super) fn link(
        machine: Arc<Machine>,
        component: &Component,
        module: Module,
        rewinds: bool,
    ) -> Result<Self, ModuleError> {
        let shape = component.component_type();
        check_versions(&machine.engine, &shape)?;
        let configure = v1::configure_export(component).map_err(wrong_export)?.ok_or(ModuleError::NoSetup)?;
        let mut roles = Vec::new();
        for role in Role::ALL {
            if let Some(export) = v1::role_export(component, role).map_err(wrong_export)? {
                roles.push((role, export));
            }
        }
        let dispatch = v1::dispatch_export(component).map_err(wrong_export)?;
        let linked = linker(&machine.engine, &shape)?.instantiate_pre(component).map_err(wrong_import)?;

        let slots = component
            .resources_required()
            .map(|needs| needs.num_memories.max(needs.num_tables.div_ceil(slots::TABLES_EACH)).max(1))
            .filter(|slots| *slots <= slots::PER_INSTANCE)
            .ok_or(ModuleError::TooManySlots)?;
        let rewinding = if rewinds {
            rewind::Exports::of(component).ok_or_else(|| compile::fallback(&module))
        } else {
            Err(Fallback::Disabled)
        };
        Ok(Self { machine, linked, configure, roles, dispatch, rewinding, slots, module })
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    /// A module that dispatches refuses the roles that it lacks when it is configured.
    pub fn roles(&self) -> impl Iterator<Item = Role> {
        Role::ALL.into_iter().filter(|role| self.dispatch.is_some() || self.export(*role).is_some())
    }

    pub(super) fn export(&self, role: Role) -> Option<&ComponentExportIndex> {
        self.roles.iter().find(|(ours, _)| *ours == role).map(|(_, export)| export)
    }
}

/// Wasmtime links any 1.x to any other. A module keeps only the imports that it calls, so one that was built for a
/// later minor version runs here unless it calls something new.
fn check_versions(engine: &Engine, shape: &types::Component) -> Result<(), ModuleError> {
    for (name, _) in shape.exports(engine).chain(shape.imports(engine)) {
        if let Some((_, version)) = interface::split(name)
            && !version.starts_with("1.")
        {
            return Err(ModuleError::OtherMajorVersion { version: version.to_owned() });
        }
    }
    for (name, import) in shape.imports(engine) {
        if let Some((interface, version)) = interface::split(name)
            && let ComponentItem::ComponentInstance(instance) = import.ty
            && interface::OURS.is_older_than(version)
            && let Some(function) = unknown_function(engine, interface, &instance)
        {
            return Err(ModuleError::TooNew { version: version.to_owned(), import: format!("{interface}.{function}") });
        }
    }
    Ok(())
}

fn unknown_function(engine: &Engine, interface: &str, imported: &ComponentInstance) -> Option<String> {
    let functions = imported.exports(engine).filter(|(_, item)| matches!(item.ty, ComponentItem::ComponentFunc(_)));
    // A later `ask` knows more names.
    let is_unknown = |name: &String| interface == "questions" || interface::OURS.footprint(interface, name).is_none();
    functions.map(|(name, _)| name.to_owned()).find(is_unknown)
}

/// Holds our own interface, and the parts of WASI that the module imports. Any other import is refused.
fn linker(engine: &Engine, shape: &types::Component) -> Result<Linker<StoreState>, ModuleError> {
    let mut linker = Linker::new(engine);
    v1::add_to_linker(&mut linker).map_err(wrong_import)?;
    v1::dispatch::add_to_linker(&mut linker).map_err(wrong_import)?;
    for (name, import) in shape.imports(engine) {
        match import.ty {
            ComponentItem::Type(_) => {}
            _ if name.starts_with(v1::PACKAGE) => {}
            _ if name == preview1::INTERFACE => preview1::add_to_linker(&mut linker).map_err(wrong_import)?,
            ComponentItem::ComponentInstance(instance) if wasi::provides(name) => {
                wasi::add_to_linker(&mut linker, name, &instance).map_err(wrong_import)?;
            }
            _ => {
                let advice = if name.starts_with("wasi:http/") { "; use the `call` action for HTTP" } else { "" };
                return Err(ModuleError::ForeignImport { import: name.to_owned(), advice });
            }
        }
    }
    Ok(linker)
}

fn wrong_import(cause: wasmtime::Error) -> ModuleError {
    ModuleError::WrongImport(format!("{cause:#}"))
}

fn wrong_export(cause: impl ToString) -> ModuleError {
    ModuleError::WrongExport(cause.to_string())
}
