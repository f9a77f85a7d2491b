//! The WASI preview 1 that Go's runtime expects, with nothing behind it. It gives what `wasi` gives to a component.
//!
//! A runtime asks for a seed and for the time as it starts, which would make every instance differ. So the first bytes
//! of randomness that it asks for while it is instantiated are constant, and the wall clock is 0 until `configure` has
//! returned. The SDK seeds the runtime again in each call. All other randomness is real.

mod adapter;

use std::time::Duration;

use wasmtime::component::Linker;
use wasmtime::{Result, StoreContextMut};

pub use self::adapter::{INTERFACE, MODULE, WIT, adapter};
use super::output::StdStream;
use super::state::StoreState;
use super::wasi::NANOSECONDS_PER_MS;

type Cx<'a> = StoreContextMut<'a, StoreState>;

const SEED_BYTES: u32 = 32;

pub fn add_to_linker(linker: &mut Linker<StoreState>) -> Result<()> {
    let mut host = linker.instance(INTERFACE)?;
    host.func_wrap("wall-clock", |mut cx: Cx<'_>, ()| {
        let state = cx.data_mut();
        let now_ms = if state.is_starting() { 0 } else { state.host()?.now_ms() };
        Ok((now_ms.saturating_mul(NANOSECONDS_PER_MS),))
    })?;
    host.func_wrap("sleep", |mut cx: Cx<'_>, (time,): (u64,)| Ok(cx.data_mut().sleep(Duration::from_nanos(time))?))?;
    host.func_wrap("random", |mut cx: Cx<'_>, (length,): (u32,)| {
        if std::mem::take(&mut cx.data_mut().expects_seeding) && length <= SEED_BYTES {
            return Ok((Vec::from_iter(1..=length as u8),));
        }
        Ok((cx.data_mut().random_bytes(length.into())?,))
    })?;
    host.func_wrap("write", |mut cx: Cx<'_>, (descriptor, bytes): (u32, Vec<u8>)| {
        Ok(cx.data_mut().write(if descriptor == 1 { StdStream::Out } else { StdStream::Error }, &bytes)?)
    })?;
    host.func_wrap("exit", |_, (code,): (u32,)| -> Result<()> { wasmtime::bail!("the policy called exit({code})") })
}
