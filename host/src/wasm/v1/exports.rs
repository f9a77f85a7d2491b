//! Finds the functions that a module exports, and holds the arguments that they take.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, ComponentNamedList, ComponentType, Lift, Lower};

use super::bindings::exports::trimtab::policy::{predicate, reconciler};
use super::bindings::trimtab::policy::types;
use crate::model::{Event, Key, Role};

/// The version of `wit/policy.wit`.
pub const INTERFACE: &str = "trimtab:policy@1.1.0";
pub const PACKAGE: &str = "trimtab:policy/";

/// What a function returns that may fail.
pub type Fallible<T> = (Result<T, String>,);

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error("exports `{interface}`, but not as {INTERFACE} has it: `{function}` is missing")]
    Missing { interface: &'static str, function: &'static str },
    #[error("exports `{interface}`, but not as {INTERFACE} has it: {cause:#}")]
    WrongType { interface: &'static str, cause: wasmtime::Error },
}

pub fn configure_export(component: &Component) -> Result<Option<ComponentExportIndex>, ExportError> {
    export::<(&str,), Fallible<String>>(component, "setup", "configure")
}

pub fn role_export(component: &Component, role: Role) -> Result<Option<ComponentExportIndex>, ExportError> {
    match role {
        Role::Predicate => export::<(EventView<'_>,), Fallible<predicate::Verdict>>(component, "predicate", "filter"),
        Role::Mapper => export::<(EventView<'_>,), Fallible<Vec<types::Key>>>(component, "mapper", "keys"),
        Role::Reconciler => {
            export::<(KeyView<'_>, Option<&str>), (reconciler::Plan,)>(component, "reconciler", "reconcile")
        }
    }
}

fn export<Params, Results>(
    component: &Component,
    interface: &'static str,
    function: &'static str,
) -> Result<Option<ComponentExportIndex>, ExportError>
where
    Params: ComponentNamedList + Lower,
    Results: ComponentNamedList + Lift,
{
    // Wasmtime finds the export of any version that is compatible with this one.
    let Some(instance) = component.get_export_index(None, format!("{PACKAGE}{interface}@1.0.0")) else {
        return Ok(None);
    };
    let Some((ComponentItem::ComponentFunc(signature), index)) = component.get_export(Some(&instance), function) else {
        return Err(ExportError::Missing { interface, function });
    };
    let checked = signature.typecheck::<Params, Results>(&component.component_type().instance_type());
    checked.map(|()| Some(index)).map_err(|cause| ExportError::WrongType { interface, cause })
}

// These mirror the interface's records but borrow, so that an object is copied once: into the instance.

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct KindView<'a> {
    #[component(name = "api-version")]
    api_version: &'a str,
    kind: &'a str,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct KeyView<'a> {
    namespace: Option<&'a str>,
    name: &'a str,
}

impl<'a> KeyView<'a> {
    pub fn of(key: &'a Key) -> Self {
        Self { namespace: key.namespace(), name: key.name() }
    }
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct EventView<'a> {
    kind: KindView<'a>,
    key: KeyView<'a>,
    before: Option<&'a str>,
    after: Option<&'a str>,
}

impl<'a> EventView<'a> {
    pub fn of(event: &'a Event) -> Self {
        let kind = KindView { api_version: &event.kind.api_version, kind: &event.kind.kind };
        Self { kind, key: KeyView::of(&event.key), before: event.before.as_deref(), after: event.after.as_deref() }
    }
}
