//! The functions of one instance that answer questions. To find one and check its type costs as much as a short call.

use wasmtime::component::{ComponentExportIndex, ComponentNamedList, Instance, Lift, Lower, TypedFunc};
use wasmtime::{Result, Store};

use super::bindings::exports::trimtab::policy::{predicate, reconciler};
use super::bindings::trimtab::policy::types;
use super::reviews::{RawMutation, RawRuling, RequestView};
use super::views::{EventView, Fallible, KeyView};
use crate::model::Role;
use crate::wasm::state::StoreState;

/// `None` where the module has no such export. Each also takes arguments that live less long.
type Function<Params, Results> = Option<TypedFunc<Params, Results>>;
type Text = &'static str;

pub struct Functions {
    pub dispatch: Function<(Text, &'static [Text]), Fallible<Vec<String>>>,
    pub filter: Function<(EventView<'static>,), Fallible<predicate::Verdict>>,
    pub keys: Function<(EventView<'static>,), Fallible<Vec<types::Key>>>,
    pub reconcile: Function<(KeyView<'static>, Option<Text>), (reconciler::Plan,)>,
    pub validate: Function<(RequestView<'static>,), Fallible<RawRuling>>,
    pub mutate: Function<(RequestView<'static>,), Fallible<RawMutation>>,
    pub convert: Function<(Text, Text), Fallible<String>>,
}

impl Functions {
    pub fn of<'a>(
        store: &mut Store<StoreState>,
        instance: Instance,
        dispatch: Option<&ComponentExportIndex>,
        export: impl Fn(Role) -> Option<&'a ComponentExportIndex>,
    ) -> Result<Self> {
        Ok(Self {
            dispatch: function(store, instance, dispatch)?,
            filter: function(store, instance, export(Role::Predicate))?,
            keys: function(store, instance, export(Role::Mapper))?,
            reconcile: function(store, instance, export(Role::Reconciler))?,
            validate: function(store, instance, export(Role::Validator))?,
            mutate: function(store, instance, export(Role::Mutator))?,
            convert: function(store, instance, export(Role::Converter))?,
        })
    }
}

fn function<Params: ComponentNamedList + Lower, Results: ComponentNamedList + Lift>(
    store: &mut Store<StoreState>,
    instance: Instance,
    export: Option<&ComponentExportIndex>,
) -> Result<Function<Params, Results>> {
    export.map(|export| instance.get_typed_func(store, export)).transpose()
}
