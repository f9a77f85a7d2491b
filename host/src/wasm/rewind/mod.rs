//! Puts a used instance back as `configure` left it, which is far cheaper than starting another.
//!
//! Each module of the component is rewritten to mark each card of 4 KiB that it or the host writes. The component gains
//! a second memory, the shadow, with a copy of the first. Rewinding copies the marked cards and the globals back.
//!
//! The invariant: every byte in which the memory differs from the shadow lies in a marked card, or just behind one.
//! A byte is written in one of three ways, and each has its mark:
//!
//! - by an instruction of a module, all of which `operators` classifies;
//! - by the host, through an import's result pointer, whose extent `interface` derives from the WIT;
//! - by the host, into a block that it got from an allocator.
//!
//! Beside WASI's handles and clock, which the host follows itself, that is all of an instance's state only for the
//! components that `survey` accepts. Any other gets a new instance for each call. `tests/twin.rs` holds random writes of
//! all three kinds against instances that are never rewound.
//!
//! The result is validated like any module, so a fault here could let one call see another, but not leave the sandbox.
//! This is ours because Wasmtime can reset an instance only to the module's initial image, by instantiating it again.

mod component;
mod operators;
mod rewrite;
mod routines;
mod segments;
mod survey;

use wasmtime::Store;
use wasmtime::component::{Component, ComponentExportIndex, Instance, TypedFunc};

pub use self::routines::Shadow;
use self::routines::{CARD_BYTES, REWIND, SET_POINT};
use self::survey::Survey;
use super::fallback::Fallback;
use super::state::StoreState;

/// With such an export a module could claim to be rewound and keep its state.
pub fn is_reserved(export: &str) -> bool {
    export.contains(REWIND)
}

/// The component with what rewinding takes, if it is of a form whose whole state can be put back.
pub fn instrumented(component: &[u8], shadow: Shadow) -> Result<Vec<u8>, Fallback> {
    component::rewrite(component, &Survey::of(component, shadow)?)
}

/// What `instrumented` added to a component.
pub struct Exports {
    set_point: ComponentExportIndex,
    rewind: ComponentExportIndex,
}

impl Exports {
    /// The component must have had no reserved export before it was rewritten.
    pub fn of(component: &Component) -> Option<Self> {
        let export = |name| component.get_export_index(None, name);
        Some(Self { set_point: export(SET_POINT)?, rewind: export(REWIND)? })
    }

    /// Notes the instance's present state. The outer error ends the call.
    pub fn set_point(
        &self,
        store: &mut Store<StoreState>,
        instance: Instance,
    ) -> wasmtime::Result<Result<Point, Fallback>> {
        if store.data().has_asked_the_host {
            return Ok(Err(Fallback::StartUp));
        }
        let (cards,) = instance.get_typed_func::<(), (u32,)>(&mut *store, self.set_point)?.call(&mut *store, ())?;
        if cards == 0 {
            return Ok(Err(Fallback::LargeMemory));
        }
        let rewind = instance.get_typed_func(&mut *store, self.rewind)?;
        let state = store.data_mut();
        state.copied_bytes = cards as usize * CARD_BYTES as usize;
        state.charge()?;
        state.has_changed_handles = false;
        Ok(Ok(Point { rewind, memory_bytes: state.memory_bytes, monotonic_ms: state.monotonic_ms }))
    }
}

/// A state that one instance can go back to.
pub struct Point {
    rewind: TypedFunc<(), (bool,)>,
    memory_bytes: usize,
    monotonic_ms: u32,
}

impl Point {
    /// After an error, the instance must be discarded.
    pub fn rewind(&self, store: &mut Store<StoreState>) -> Result<(), Fallback> {
        let state = store.data_mut();
        if state.memory_bytes != self.memory_bytes {
            return Err(Fallback::Grew);
        }
        // Wasmtime keeps their table, outside the memory.
        if state.has_changed_handles {
            return Err(Fallback::Handles);
        }
        state.monotonic_ms = self.monotonic_ms;
        match self.rewind.call(store, ()) {
            Ok((true,)) => Ok(()),
            Ok((false,)) => Err(Fallback::Grew),
            Err(_) => Err(Fallback::Failed),
        }
    }
}
