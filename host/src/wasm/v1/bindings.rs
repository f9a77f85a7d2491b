//! The types and traits that Wasmtime generates from the WIT.

wasmtime::component::bindgen!({ path: "wit", world: "full-policy", imports: { default: trappable } });
