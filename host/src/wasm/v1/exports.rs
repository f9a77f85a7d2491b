//! Finds the functions that a module exports.

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, ComponentNamedList, Lift, Lower};

use super::bindings::exports::trimtab::policy::{predicate, reconciler};
use super::bindings::trimtab::policy::types;
use super::reviews::{RawMutation, RawRuling, RequestView};
use super::views::{EventView, Fallible, KeyView};
use crate::model::Role;

/// The version of `wit/policy.wit`.
pub const INTERFACE: &str = "trimtab:policy@1.1.0";
pub const PACKAGE: &str = "trimtab:policy/";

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

pub fn dispatch_export(component: &Component) -> Result<Option<ComponentExportIndex>, ExportError> {
    export::<(&str, &[&str]), Fallible<Vec<String>>>(component, "dispatcher", "dispatch")
}

pub fn role_export(component: &Component, role: Role) -> Result<Option<ComponentExportIndex>, ExportError> {
    match role {
        Role::Predicate => export::<(EventView<'_>,), Fallible<predicate::Verdict>>(component, "predicate", "filter"),
        Role::Mapper => export::<(EventView<'_>,), Fallible<Vec<types::Key>>>(component, "mapper", "keys"),
        Role::Reconciler => {
            export::<(KeyView<'_>, Option<&str>), (reconciler::Plan,)>(component, "reconciler", "reconcile")
        }
        Role::Validator => export::<(RequestView<'_>,), Fallible<RawRuling>>(component, "validator", "validate"),
        Role::Mutator => export::<(RequestView<'_>,), Fallible<RawMutation>>(component, "mutator", "mutate"),
        Role::Converter => export::<(&str, &str), Fallible<String>>(component, "converter", "convert"),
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
