//! Version 1 of the interface. Its generated types go no further than this module.

mod imports;
mod results;

use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, ComponentNamedList, ComponentType, Lift, Lower};

pub use imports::add_to_linker;
pub use results::{keys, plan, verdict};

use self::wit::exports::trimtab::policy::{predicate, reconciler};
use self::wit::trimtab::policy::types;
use crate::model::{Event, Failure, FailureKind, Key, Kind, Role, limits};

mod wit {
    wasmtime::component::bindgen!({ path: "wit", world: "full-policy", imports: { default: trappable } });
}

/// The version of `wit/policy.wit`.
pub const INTERFACE: &str = "trimtab:policy@1.1.0";
pub const PACKAGE: &str = "trimtab:policy/";

/// What a function returns that may fail.
pub type Answer<T> = (Result<T, String>,);

pub fn configure_export(component: &Component) -> Result<Option<ComponentExportIndex>, String> {
    export::<(&str,), Answer<String>>(component, "setup", "configure")
}

pub fn role_export(component: &Component, role: Role) -> Result<Option<ComponentExportIndex>, String> {
    match role {
        Role::Predicate => export::<(EventView<'_>,), Answer<predicate::Verdict>>(component, "predicate", "filter"),
        Role::Mapper => export::<(EventView<'_>,), Answer<Vec<types::Key>>>(component, "mapper", "keys"),
        Role::Reconciler => {
            export::<(KeyView<'_>, Option<&str>), (reconciler::Plan,)>(component, "reconciler", "reconcile")
        }
    }
}

fn export<Params, Results>(
    component: &Component,
    interface: &str,
    function: &str,
) -> Result<Option<ComponentExportIndex>, String>
where
    Params: ComponentNamedList + Lower,
    Results: ComponentNamedList + Lift,
{
    // Wasmtime finds the export of any version that is compatible with this one.
    let Some(instance) = component.get_export_index(None, format!("{PACKAGE}{interface}@1.0.0")) else {
        return Ok(None);
    };
    let mismatch = |cause| format!("exports `{interface}`, but not as {INTERFACE} has it: {cause}");
    let Some((ComponentItem::ComponentFunc(signature), index)) = component.get_export(Some(&instance), function) else {
        return Err(mismatch(format!("`{function}` is missing")));
    };
    let checked = signature.typecheck::<Params, Results>(&component.component_type().instance_type());
    checked.map(|()| Some(index)).map_err(|cause| mismatch(format!("{cause:#}")))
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

fn oversized(what: &str, limit: usize, unit: &str) -> Failure {
    Failure::new(FailureKind::Oversized, format!("{what} is past the limit of {limit} {unit}"))
}

fn short<'a>(text: &'a str, what: &str) -> Result<&'a str, Failure> {
    if text.len() <= limits::TEXT_BYTES { Ok(text) } else { Err(oversized(what, limits::TEXT_BYTES, "bytes")) }
}

fn kind(kind: &types::Kind) -> Result<Kind, Failure> {
    Ok(Kind::new(short(&kind.api_version, "an apiVersion")?, short(&kind.kind, "a kind")?))
}

fn key(key: &types::Key) -> Result<Key, Failure> {
    let namespace = key.namespace.as_deref().map(|namespace| short(namespace, "a namespace")).transpose()?;
    Ok(Key::new(namespace, short(&key.name, "a name")?))
}
