//! What the loader and the rewinder must know of `wit/policy.wit`. It is read from that file, so that a new import
//! needs no change here.

use std::collections::HashMap;
use std::sync::LazyLock;

use wit_parser::abi::AbiVariant;
use wit_parser::{Function, FunctionKind, LiveTypes, PackageName, Resolve, SizeAlign, TypeDefKind};

pub const WIT: &str = include_str!("../../wit/policy.wit");
pub static OURS: LazyLock<Interface> = LazyLock::new(|| Interface::parse(WIT));

/// `trimtab:policy/host@1.0.0` is the interface `host` and the version `1.0.0`. Another package's name gives `None`.
pub fn split(name: &str) -> Option<(&str, &str)> {
    let rest = name.strip_prefix("trimtab:policy/")?;
    Some(rest.split_once('@').unwrap_or((rest, "(no version)")))
}

/// No function of `wasi` or `preview1` writes a larger result.
const WASI_RESULT_BYTES: u32 = 32;

pub struct Interface {
    package: PackageName,
    /// By interface and name.
    functions: HashMap<(String, String), Footprint>,
}

/// What calling a function of the host changes in an instance, besides the blocks that the host gets from its allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Footprint {
    /// So many bytes at the address in the last parameter. It is 0 where the result is returned as a value.
    ResultBytes(u32),
    /// Handles or tasks, which Wasmtime keeps outside the instance's memory.
    HostState,
}

impl Interface {
    pub fn parse(wit: &str) -> Self {
        let mut resolve = Resolve::default();
        let package = resolve.push_str("policy.wit", wit).expect("the host's bindings were built from it");
        let package = &resolve.packages[package];
        let mut sizes = SizeAlign::default();
        sizes.fill(&resolve);
        let mut functions = HashMap::new();
        for (interface, id) in &package.interfaces {
            for (name, function) in &resolve.interfaces[*id].functions {
                functions.insert((interface.clone(), name.clone()), footprint(&resolve, &sizes, function));
            }
        }
        Self { package: package.name.clone(), functions }
    }

    /// `None` if there is no such function.
    pub fn footprint(&self, interface: &str, function: &str) -> Option<Footprint> {
        self.functions.get(&(interface.to_owned(), function.to_owned())).copied()
    }

    /// The most that any import writes at its result pointer.
    pub fn largest_result(&self) -> u32 {
        let bytes = |footprint: &Footprint| match footprint {
            Footprint::ResultBytes(bytes) => *bytes,
            Footprint::HostState => 0,
        };
        self.functions.values().map(bytes).fold(WASI_RESULT_BYTES, u32::max)
    }

    pub fn is_older_than(&self, version: &str) -> bool {
        self.package.version < version.parse().ok()
    }
}

/// By the canonical ABI: <https://github.com/WebAssembly/component-model/blob/main/design/mvp/CanonicalABI.md#flattening>
fn footprint(resolve: &Resolve, sizes: &SizeAlign, function: &Function) -> Footprint {
    use TypeDefKind::{Enum, Flags, List, Option, Record, Result, Tuple, Type, Variant};
    let mut types = LiveTypes::default();
    types.add_func(resolve, function);
    let is_plain_data = types.iter().all(|id| {
        let kind = &resolve.types[id].kind;
        matches!(
            kind,
            Enum(_) | Flags(_) | List(_) | Option(_) | Record(_) | Result(_) | Tuple(_) | Type(_) | Variant(_)
        )
    });
    if function.kind != FunctionKind::Freestanding || !is_plain_data {
        return Footprint::HostState;
    }
    match &function.result {
        Some(result) if resolve.wasm_signature(AbiVariant::GuestImport, function).retptr => {
            Footprint::ResultBytes(sizes.size(result).size_wasm32() as u32)
        }
        _ => Footprint::ResultBytes(0),
    }
}

#[cfg(test)]
mod tests {
    use super::Footprint::{HostState, ResultBytes};
    use super::*;

    #[test]
    fn a_results_size_follows_from_its_type_and_handles_are_told_apart() {
        let wide = ["u64"; 100].join(", ");
        let interface = Interface::parse(&format!(
            "package trimtab:policy@1.2.0;
             interface host {{
                 resource cursor {{ next: func() -> u32; }}
                 scalar: func(at: u32) -> u64;
                 text: func() -> option<string>;
                 wide: func() -> tuple<{wide}>;
                 open: func() -> list<option<cursor>>;
                 later: async func();
             }}"
        ));
        for (function, footprint) in [
            ("scalar", Some(ResultBytes(0))),
            ("text", Some(ResultBytes(12))),
            ("wide", Some(ResultBytes(800))),
            ("open", Some(HostState)),
            ("[method]cursor.next", Some(HostState)),
            ("later", Some(HostState)),
            ("[resource-drop]cursor", None),
        ] {
            assert_eq!(interface.footprint("host", function), footprint, "{function}");
        }
        assert_eq!(interface.largest_result(), 800);
        let versions = ["1.1.9", "1.2.0", "1.10.0", "(no version)"];
        assert_eq!(versions.map(|version| interface.is_older_than(version)), [false, false, true, false]);
    }

    #[test]
    fn the_host_names_the_version_of_its_wit_and_none_of_its_functions_prevents_rewinding() {
        assert_eq!(OURS.package.to_string(), crate::wasm::INTERFACE);
        for (function, footprint) in &OURS.functions {
            assert_ne!(*footprint, HostState, "a module that imports {function:?} could keep state from call to call");
        }
    }
}
