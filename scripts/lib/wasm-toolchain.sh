# shellcheck shell=bash
# Source this and call use_wasm_toolchain: `cargo` can then build for wasm32-unknown-unknown.
# It may change PATH, so call it in a subshell if native builds follow.

has_wasm_target() {
  local libraries
  libraries=$("$1" --print target-libdir --target wasm32-unknown-unknown 2>/dev/null) && [ -d "$libraries" ]
}

use_wasm_toolchain() {
  local version=1.96.0 conda
  local prefix=${XDG_CACHE_HOME:-$HOME/.cache}/trimtab/rust-wasm-$version
  if has_wasm_target rustc; then
    return
  fi
  if ! has_wasm_target "$prefix/bin/rustc" && conda=$(type -P micromamba || type -P mamba || type -P conda); then
    echo "Installing Rust $version with the Wasm target from conda-forge in $prefix" >&2
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
      "rust=$version" "rust-std-wasm32-unknown-unknown=$version" >&2 || echo "conda-forge did not supply it" >&2
  fi
  if has_wasm_target "$prefix/bin/rustc"; then
    export PATH=$prefix/bin:$PATH
  elif ! { type -P rustup >/dev/null && rustup target add wasm32-unknown-unknown >&2; }; then
    echo "error: no Rust with the wasm32-unknown-unknown target; install it, or rustup, or micromamba" >&2
    return 1
  fi
}
