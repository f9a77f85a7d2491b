//! The WIT grows only in ways that no module notices. Wasmtime matches types by their whole structure.

use std::collections::BTreeMap;
use std::fs;

use wit_parser::{Function, Resolve, Type, TypeDefKind, WorldItem};

use crate::frozen::{Release, assert_finds, assert_no_break, repository};

/// A type with every name resolved.
fn shape(resolve: &Resolve, of: &Type) -> String {
    let Type::Id(id) = of else { return format!("{of:?}").to_lowercase() };
    let optional = |of: &Option<Type>| of.as_ref().map_or("_".to_owned(), |of| shape(resolve, of));
    let kind = &resolve.types[*id].kind;
    let parts: Vec<String> = match kind {
        TypeDefKind::Type(inner) => return shape(resolve, inner),
        TypeDefKind::List(inner) | TypeDefKind::Option(inner) => vec![shape(resolve, inner)],
        TypeDefKind::Result(result) => vec![optional(&result.ok), optional(&result.err)],
        TypeDefKind::Tuple(tuple) => tuple.types.iter().map(|item| shape(resolve, item)).collect(),
        TypeDefKind::Enum(cases) => cases.cases.iter().map(|case| case.name.clone()).collect(),
        TypeDefKind::Flags(flags) => flags.flags.iter().map(|flag| flag.name.clone()).collect(),
        TypeDefKind::Record(record) => {
            record.fields.iter().map(|field| format!("{}: {}", field.name, shape(resolve, &field.ty))).collect()
        }
        TypeDefKind::Variant(variant) => {
            variant.cases.iter().map(|case| format!("{}: {}", case.name, optional(&case.ty))).collect()
        }
        other => panic!("this check cannot yet compare a {}", other.as_str()),
    };
    format!("{}<{}>", kind.as_str(), parts.join(", "))
}

fn signature(resolve: &Resolve, function: &Function) -> String {
    let parameters = function.params.iter().map(|param| format!("{}: {}", param.name, shape(resolve, &param.ty)));
    let result = function.result.as_ref().map(|result| shape(resolve, result));
    format!("{:?}({}) -> {result:?}", function.kind, Vec::from_iter(parameters).join(", "))
}

/// The package's major and minor version, and each thing that must not change with what it is.
fn survey(wit: &str) -> ((u64, u64), BTreeMap<String, String>) {
    let mut resolve = Resolve::default();
    let package = resolve.push_str("policy.wit", wit).unwrap();
    let package = &resolve.packages[package];
    let mut items = BTreeMap::new();
    for (name, interface) in &package.interfaces {
        let interface = &resolve.interfaces[*interface];
        for (item, id) in &interface.types {
            items.insert(format!("type {name}.{item}"), shape(&resolve, &Type::Id(*id)));
        }
        for (item, function) in &interface.functions {
            items.insert(format!("function {name}.{item}"), signature(&resolve, function));
        }
    }
    let interface = |item: &WorldItem| match item {
        WorldItem::Interface { id, .. } => &resolve.interfaces[*id],
        other => panic!("this check cannot yet compare {other:?}"),
    };
    for (name, world) in &package.worlds {
        let world = &resolve.worlds[*world];
        for import in world.imports.values().map(interface) {
            items.insert(format!("world {name} imports {}", import.name.as_ref().unwrap()), String::new());
        }
        // A module must implement all of these, so none may be added either.
        let exports = world.exports.values().map(interface);
        let exports = exports.map(|export| (&export.name, Vec::from_iter(export.functions.keys())));
        items.insert(format!("the exports of world {name}"), format!("{:?}", BTreeMap::from_iter(exports)));
    }
    items.insert("the package".to_owned(), format!("{}:{}", package.name.namespace, package.name.name));
    let version = package.name.version.as_ref().unwrap();
    ((version.major, version.minor), items)
}

fn changes(released: &str, today: &str) -> Vec<String> {
    let ((was, released), (is, today)) = (survey(released), survey(today));
    let mut breaks = Vec::new();
    for (name, before) in &released {
        match today.get(name) {
            None => breaks.push(format!("{name} is gone")),
            Some(after) if after != before => breaks.push(format!("{name} was {before}, and is {after}")),
            Some(_) => {}
        }
    }
    if is.0 != was.0 {
        breaks.push("the major version differs".to_owned());
    } else if today.len() > released.len() && is <= was {
        breaks.push("it grew with no new minor version, so no host can say what a module needs".to_owned());
    }
    breaks
}

#[test]
fn released_types_functions_and_exports_are_unchanged() {
    let today = fs::read_to_string(repository("wit/policy.wit")).unwrap();
    assert_no_break(|release| changes(&release.read("wit/policy.wit"), &today));
}

#[test]
fn each_kind_of_change_is_found_and_growth_is_not() {
    let released = Release::first().read("wit/policy.wit");
    let later = released.replace("@1.0.0", "@1.1.0");
    let changed = |wit: &str, from: &str, to: &str| changes(&released, &wit.replacen(from, to, 1));
    for (from, to, found) in [
        ("port: u16", "port: u32", "function reconciler.reconcile was"),
        ("warn, error }", "warn, error, fatal }", "type host.level was"),
        ("keep(string), drop(string)", "drop(string), keep(string)", "type predicate.verdict was"),
        ("func(length: u32)", "func(count: u32)", "function host.random was"),
        ("now-ms: func() -> u64;", "", "function host.now-ms is gone"),
        ("interface mapper {", "interface mapper { more: func();", "the exports of world mapper-policy"),
        ("export setup;", "export setup; export mapper;", "the exports of world base"),
        ("import attempt; ", "", "world policy imports attempt is gone"),
        ("@1.1.0", "@2.0.0", "the major version"),
    ] {
        assert_finds(&changed(&later, from, to), &[found]);
    }
    let growth = ("interface host {", "interface host { more: func();");
    assert_finds(&changed(&released, growth.0, growth.1), &["no new minor version"]);
    assert_eq!(changed(&later, growth.0, growth.1), [""; 0]);
}
