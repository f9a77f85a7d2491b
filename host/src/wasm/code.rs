//! A compiled module whose imports are allowed and whose roles are known.

use std::sync::Arc;

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre, Linker};

use super::state::State;
use super::{INTERFACE, Machine, Module, rewind, slots, v1, wasi};
use crate::model::Role;

pub struct Code {
    pub(super) machine: Arc<Machine>,
    pub(super) linked: InstancePre<State>,
    pub(super) configure: ComponentExportIndex,
    roles: Vec<(Role, ComponentExportIndex)>,
    pub(super) rewinding: Option<rewind::Exports>,
    /// How many slots of the pool an instance takes.
    pub(super) slots: u32,
    module: Module,
}

impl Code {
    /// An error continues a sentence that starts with the module's name.
    pub(super) fn link(machine: Arc<Machine>, component: &Component, module: Module) -> Result<Self, String> {
        let engine = &machine.engine;
        let shape = component.component_type();
        shape.exports(engine).chain(shape.imports(engine)).try_for_each(|(name, _)| check_version(name))?;
        let configure = v1::configure_export(component)?
            .ok_or_else(|| format!("is not a policy: it does not export `setup` of {INTERFACE}"))?;
        let mut roles = Vec::new();
        for role in [Role::Predicate, Role::Mapper, Role::Reconciler] {
            roles.extend(v1::role_export(component, role)?.map(|export| (role, export)));
        }

        let mismatch = |cause: wasmtime::Error| format!("imports what {INTERFACE} and WASI 0.2 do not have: {cause:#}");
        let mut linker = Linker::new(engine);
        v1::add_to_linker(&mut linker).map_err(mismatch)?;
        for (name, import) in shape.imports(engine) {
            match import.ty {
                ComponentItem::Type(_) => {}
                _ if name.starts_with(v1::PACKAGE) => {}
                ComponentItem::ComponentInstance(instance) if wasi::provides(name) => {
                    wasi::add_to_linker(&mut linker, name, &instance).map_err(mismatch)?;
                }
                _ => {
                    let advice = if name.starts_with("wasi:http/") { "; use the `call` action for HTTP" } else { "" };
                    return Err(format!("imports `{name}`, which trimtab does not provide{advice}"));
                }
            }
        }
        let linked = linker.instantiate_pre(component).map_err(mismatch)?;

        let slots = component
            .resources_required()
            .map(|needs| needs.num_memories.max(needs.num_tables.div_ceil(slots::TABLES_EACH)).max(1))
            .filter(|slots| *slots <= slots::PER_INSTANCE)
            .ok_or("has more memories or tables than the sandbox allows")?;
        // What a ready-made component exports is its own claim.
        let rewinding = rewind::Exports::of(component).filter(|_| wasmparser::Parser::is_core_wasm(module.bytes()));
        Ok(Self { machine, linked, configure, roles, rewinding, slots, module })
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    pub fn roles(&self) -> impl Iterator<Item = Role> {
        self.roles.iter().map(|(role, _)| *role)
    }

    pub(super) fn export(&self, role: Role) -> Option<&ComponentExportIndex> {
        self.roles.iter().find(|(ours, _)| *ours == role).map(|(_, export)| export)
    }
}

fn check_version(name: &str) -> Result<(), String> {
    let Some(interface) = name.strip_prefix(v1::PACKAGE) else { return Ok(()) };
    match interface.split_once('@').map_or("(no version)", |(_, version)| version) {
        version if version.starts_with("1.") => Ok(()),
        version => Err(format!("is built for trimtab:policy@{version}, but this trimtab runs {INTERFACE}")),
    }
}
