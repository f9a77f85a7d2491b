//! Puts a used instance back as `configure` left it, which is far cheaper than starting another.
//!
//! The module is rewritten to mark each card of memory that it or the host writes, and gains a second memory with a
//! copy of the first. Rewinding copies the marked cards and the globals back. That is all of an instance's state
//! only for the modules that `survey` accepts; any other gets a new instance for each call.
//!
//! The result is validated like any module, so a fault here could let one call see another, but not leave the sandbox.

mod rewrite;
mod routines;
mod survey;

use wasmtime::Store;
use wasmtime::component::{Component, ComponentExportIndex, Instance, TypedFunc};

pub use self::routines::SHADOW_BYTES;
use super::state::State;

const REWIND: &str = "trimtab-rewind";
const SET_POINT: &str = "trimtab-rewind-point";

/// With such an export a module could claim to be rewound and keep its state.
pub fn is_reserved(export: &str) -> bool {
    export.contains(REWIND)
}

/// The core module with what rewinding takes, if it is of a form whose whole state can be put back.
pub fn instrumented(module: &[u8]) -> Option<Vec<u8>> {
    let mut rewritten = rewrite::rewrite(module, &survey::Survey::of(module)?)?;
    let functions = [REWIND, SET_POINT].map(|name| format!("export {name}: func() -> bool;")).concat();
    let mut resolve = wit_parser::Resolve::default();
    let package = resolve.push_str("", &format!("package trimtab:host; world rewinding {{ {functions} }}")).ok()?;
    let world = *resolve.packages[package].worlds.get("rewinding")?;
    wit_component::embed_component_metadata(&mut rewritten, &resolve, world, wit_component::StringEncoding::UTF8)
        .ok()?;
    Some(rewritten)
}

/// What `instrumented` added to a module.
pub struct Exports {
    set_point: ComponentExportIndex,
    rewind: ComponentExportIndex,
}

impl Exports {
    pub fn of(component: &Component) -> Option<Self> {
        let export = |name| component.get_export_index(None, name);
        Some(Self { set_point: export(SET_POINT)?, rewind: export(REWIND)? })
    }

    /// Notes the instance's present state, unless its memory is too large.
    pub fn set_point(&self, store: &mut Store<State>, instance: Instance) -> wasmtime::Result<Option<Point>> {
        let (is_set,) = instance.get_typed_func::<(), (bool,)>(&mut *store, self.set_point)?.call(&mut *store, ())?;
        let (rewind, memory_bytes) = (instance.get_typed_func(&mut *store, self.rewind)?, store.data().memory_bytes);
        Ok(is_set.then_some(Point { rewind, memory_bytes }))
    }
}

/// A state that one instance can go back to.
pub struct Point {
    rewind: TypedFunc<(), (bool,)>,
    memory_bytes: usize,
}

impl Point {
    /// False if the instance must be discarded, as when its memory has grown.
    pub fn rewind(&self, store: &mut Store<State>) -> bool {
        store.data().memory_bytes == self.memory_bytes && matches!(self.rewind.call(store, ()), Ok((true,)))
    }
}
