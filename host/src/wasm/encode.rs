//! Makes a component of a module's bytes, or says why they are no policy.

use std::borrow::Cow;
use std::collections::BTreeMap;

use wasmparser::{BinaryReaderError, FuncType, Parser, Payload, TypeRef};
use wit_component::{ComponentEncoder, StringEncoding};

use super::error::ModuleError;
use super::{interface, preview1, rewind};

/// The part of `wit/policy.wit` that a module with no metadata binds, in whichever version the module names.
const DISPATCHING_POLICY: &str = "
    interface questions { ask: func(name: string, arguments: list<string>) -> result<list<string>, string>; }
    interface setup { configure: func(context: string) -> result<string, string>; }
    interface dispatcher { dispatch: func(name: string, arguments: list<string>) -> result<list<string>, string>; }
    world dispatching-policy { import questions; export setup; export dispatcher; }";

pub fn component(bytes: &[u8]) -> Result<Cow<'_, [u8]>, ModuleError> {
    if !Parser::is_component(bytes) {
        return from_core_module(bytes).map(Cow::Owned);
    }
    for name in component_exports(bytes) {
        check_export(name)?;
    }
    Ok(Cow::Borrowed(bytes))
}

pub fn exports_dispatcher(component: &[u8]) -> bool {
    component_exports(component).into_iter().any(|name| dispatcher_version(name).is_some())
}

/// Inner ones too. It stops where the bytes are damaged, which the compiler then reports.
fn component_exports(component: &[u8]) -> Vec<&str> {
    let mut names = Vec::new();
    for payload in Parser::new(0).parse_all(component).map_while(Result::ok) {
        if let Payload::ComponentExportSection(exports) = payload {
            names.extend(exports.into_iter().map_while(Result::ok).map(|export| export.name.name));
        }
    }
    names
}

fn dispatcher_version(export: &str) -> Option<&str> {
    let (name, version) = interface::split(export.strip_suffix("#dispatch").unwrap_or(export))?;
    (name == "dispatcher").then_some(version)
}

fn check_export(name: &str) -> Result<(), ModuleError> {
    if rewind::is_reserved(name) { Err(ModuleError::ReservedExport(name.to_owned())) } else { Ok(()) }
}

/// Finds the usual mistakes first, since the component encoder's words for them help nobody.
fn from_core_module(bytes: &[u8]) -> Result<Vec<u8>, ModuleError> {
    if !Parser::is_core_wasm(bytes) {
        return Err(ModuleError::NotWasm { advice: what_it_is(bytes) });
    }
    let outline = Outline::of(bytes).map_err(|cause| ModuleError::Damaged(cause.to_string()))?;
    let version = outline.exports.iter().find_map(|name| dispatcher_version(name));
    for (module, name) in &outline.imports {
        if version.is_none() || *module != preview1::MODULE {
            check_core_import(module, name)?;
        }
    }
    for name in &outline.exports {
        check_export(name)?;
    }
    if outline.exports.contains(&"_start") && !outline.wasi.is_empty() {
        return Err(ModuleError::Command);
    }
    let mut module = Cow::Borrowed(bytes);
    let encoded = match version {
        _ if outline.has_metadata => Ok(()),
        Some(version) => {
            embed_world(module.to_mut(), &format!("package trimtab:policy@{version};{DISPATCHING_POLICY}"))
        }
        None => return Err(ModuleError::NoMetadata),
    };
    encoded
        .and_then(|()| encode(&module, &outline.wasi))
        .map_err(|cause| ModuleError::WrongMetadata(format!("{cause:#}")))
}

fn encode(module: &[u8], wasi: &BTreeMap<&str, FuncType>) -> anyhow::Result<Vec<u8>> {
    let mut encoder = ComponentEncoder::default().module(module)?;
    if !wasi.is_empty() {
        let mut adapter = preview1::adapter(wasi);
        embed_world(&mut adapter, preview1::WIT)?;
        encoder = encoder.adapter(preview1::MODULE, &adapter)?;
    }
    encoder.encode()
}

/// `wit` is a package with one world.
fn embed_world(module: &mut Vec<u8>, wit: &str) -> anyhow::Result<()> {
    let mut resolve = wit_parser::Resolve::default();
    let package = resolve.push_str("world.wit", wit)?;
    let world = resolve.select_world(&[package], None)?;
    wit_component::embed_component_metadata(module, &resolve, world, StringEncoding::UTF8)
}

#[derive(Default)]
struct Outline<'a> {
    has_metadata: bool,
    imports: Vec<(&'a str, &'a str)>,
    /// The functions of WASI preview 1 that it imports.
    wasi: BTreeMap<&'a str, FuncType>,
    exports: Vec<&'a str>,
}

impl<'a> Outline<'a> {
    fn of(module: &'a [u8]) -> Result<Self, BinaryReaderError> {
        let (mut outline, mut types) = (Self::default(), Vec::new());
        for payload in Parser::new(0).parse_all(module) {
            match payload? {
                Payload::CustomSection(section) => outline.has_metadata |= section.name().starts_with("component-type"),
                Payload::TypeSection(section) => {
                    types = section.into_iter_err_on_gc_types().collect::<Result<_, _>>()?
                }
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        let import = import?;
                        outline.imports.push((import.module, import.name));
                        if let (preview1::MODULE, TypeRef::Func(index)) = (import.module, import.ty)
                            && let Some(signature) = types.get(index as usize)
                        {
                            outline.wasi.insert(import.name, FuncType::clone(signature));
                        }
                    }
                }
                Payload::ExportSection(exports) => {
                    for export in exports {
                        outline.exports.push(export?.name);
                    }
                }
                _ => {}
            }
        }
        Ok(outline)
    }
}

fn check_core_import(module: &str, name: &str) -> Result<(), ModuleError> {
    let advice = match module {
        preview1::MODULE => "; build it with trimtab's Go SDK, or for wasm32-unknown-unknown or wasm32-wasip2",
        "gojs" => "; build it with GOOS=wasip1",
        _ if module.contains("wbindgen") => "; a dependency expects a browser, so turn off its `js` or `wasm` feature",
        "env" => "",
        _ => return Ok(()),
    };
    Err(ModuleError::ForeignImport { import: format!("{module}::{name}"), advice })
}

fn what_it_is(bytes: &[u8]) -> &'static str {
    match bytes {
        [] => ": it is empty",
        [0x7f, b'E', b'L', b'F', ..] => {
            ": it is native code; build it with --target wasm32-unknown-unknown, or GOOS=wasip1 GOARCH=wasm"
        }
        [0x1f, 0x8b, ..] => ": it is compressed with gzip",
        _ if bytes.starts_with(b"AGFzbQ") => ": it is in base64; a ConfigMap must hold it under `binaryData`",
        _ if bytes.starts_with(b"version https://git-lfs") => ": it is a Git LFS pointer",
        _ => "",
    }
}
