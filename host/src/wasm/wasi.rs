//! The WASI 0.2 that language runtimes expect, with nothing behind it.
//!
//! There is no file, socket or environment. The clock and randomness are the call's `Host`'s, so that a decision
//! can be replayed, and output goes to its log. No function here makes a system call or blocks.
//!
//! This is ours because wasmtime-wasi sleeps on real timers, which no limit interrupts, and needs an async runtime.

use std::time::Duration;

use wasmtime::component::types::{ComponentInstance, ComponentItem};
use wasmtime::component::{ComponentType, Linker, LinkerInstance, Lower, Resource, ResourceType, Type, Val};
use wasmtime::{Result, StoreContextMut};

use super::output::StdStream;
use super::state::StoreState;
use crate::model::{Failure, FailureKind};

type Cx<'a> = StoreContextMut<'a, StoreState>;

/// Every resource. A stream's number is `STDOUT` or `STDERR`; a pollable's is the millisecond when it is due.
type Handle = Resource<()>;

const STDOUT: u32 = 0;
const STDERR: u32 = 1;
pub const NANOSECONDS_PER_MS: u64 = 1_000_000;

#[derive(ComponentType, Lower)]
#[component(record)]
struct Datetime {
    seconds: u64,
    nanoseconds: u32,
}

#[derive(ComponentType, Lower)]
#[component(variant)]
enum StreamError {
    #[component(name = "last-operation-failed")]
    #[expect(dead_code, reason = "the type must match WASI's, though no stream here fails")]
    Failed(Handle),
    #[component(name = "closed")]
    Closed,
}

fn done<T>(value: T) -> Result<(Result<T, StreamError>,)> {
    Ok((Ok(value),))
}

fn closed<T>() -> Result<(Result<T, StreamError>,)> {
    Ok((Err(StreamError::Closed),))
}

impl StoreState {
    fn open(&mut self, number: u32) -> Result<(Handle,)> {
        self.has_changed_handles = true;
        Ok((Handle::new_own(number),))
    }

    fn timer(&mut self, start: u32, nanoseconds: u64) -> Result<(Handle,)> {
        let milliseconds = u32::try_from(nanoseconds.div_ceil(NANOSECONDS_PER_MS)).unwrap_or(u32::MAX);
        self.open(start.saturating_add(milliseconds))
    }

    fn sleep_until(&mut self, due: u32) -> Result<(), Failure> {
        let time = due.saturating_sub(self.monotonic_ms);
        self.monotonic_ms += time;
        self.sleep(Duration::from_millis(time.into()))
    }

    fn random_u64(&mut self) -> Result<u64> {
        Ok(self.random_bytes(8)?.into_iter().fold(0, |number, byte| number << 8 | u64::from(byte)))
    }
}

/// QuickJS loads scripts through it while a component is built. Afterwards there are none, so it is denied.
const SCRIPT_LOADER: &str = "local:init/module-loader";

pub fn provides(import: &str) -> bool {
    if import == SCRIPT_LOADER {
        return true;
    }
    let package = import.strip_prefix("wasi:").and_then(|name| name.split_once('/')).map(|(package, _)| package);
    import.contains("@0.2.") && matches!(package, Some("cli" | "clocks" | "filesystem" | "io" | "random" | "sockets"))
}

/// Defines one imported interface under the very name and version that the module uses.
pub fn add_to_linker(linker: &mut Linker<StoreState>, import: &str, instance: &ComponentInstance) -> Result<()> {
    let engine = linker.engine().clone();
    let interface = import.trim_start_matches("wasi:").split('@').next().unwrap_or_default();
    let mut linker = linker.instance(import)?;
    for (name, item) in instance.exports(&engine) {
        match item.ty {
            ComponentItem::Resource(_) => linker.resource(name, ResourceType::host::<()>(), |mut cx: Cx<'_>, _| {
                cx.data_mut().has_changed_handles = true;
                Ok(())
            })?,
            ComponentItem::ComponentFunc(_) => define(&mut linker, interface, name)?,
            _ => {}
        }
    }
    Ok(())
}

fn define(linker: &mut LinkerInstance<'_, StoreState>, interface: &str, name: &str) -> Result<()> {
    match (interface, name.trim_start_matches("[method]")) {
        ("cli/environment", "get-environment") => linker.func_wrap(name, |_, ()| Ok((Vec::<(String, String)>::new(),))),
        ("cli/environment", "get-arguments") => linker.func_wrap(name, |_, ()| Ok((Vec::<String>::new(),))),
        ("cli/environment", "initial-cwd") => linker.func_wrap(name, |_, ()| Ok((None::<String>,))),
        ("cli/exit", _) => linker.func_new(name, |_, _, _, _| wasmtime::bail!("the policy called exit")),
        ("cli/stdin" | "cli/stdout", _) | ("sockets/instance-network", _) => {
            linker.func_wrap(name, |mut cx: Cx<'_>, ()| cx.data_mut().open(STDOUT))
        }
        ("cli/stderr", _) => linker.func_wrap(name, |mut cx: Cx<'_>, ()| cx.data_mut().open(STDERR)),
        ("cli/terminal-stdin" | "cli/terminal-stdout" | "cli/terminal-stderr", _) => {
            linker.func_wrap(name, |_, ()| Ok((None::<Handle>,)))
        }
        ("filesystem/preopens", _) => linker.func_wrap(name, |_, ()| Ok((Vec::<(Handle, String)>::new(),))),

        ("clocks/wall-clock", "now") => linker.func_wrap(name, |mut cx: Cx<'_>, ()| {
            let now = Duration::from_millis(cx.data_mut().host()?.now_ms());
            Ok((Datetime { seconds: now.as_secs(), nanoseconds: now.subsec_nanos() },))
        }),
        ("clocks/wall-clock", "resolution") => {
            linker.func_wrap(name, |_, ()| Ok((Datetime { seconds: 0, nanoseconds: NANOSECONDS_PER_MS as u32 },)))
        }
        ("clocks/monotonic-clock", "now") => {
            linker.func_wrap(name, |cx: Cx<'_>, ()| Ok((u64::from(cx.data().monotonic_ms) * NANOSECONDS_PER_MS,)))
        }
        ("clocks/monotonic-clock", "resolution") => linker.func_wrap(name, |_, ()| Ok((NANOSECONDS_PER_MS,))),
        ("clocks/monotonic-clock", "subscribe-instant") => {
            linker.func_wrap(name, |mut cx: Cx<'_>, (when,)| cx.data_mut().timer(0, when))
        }
        ("clocks/monotonic-clock", "subscribe-duration") => linker.func_wrap(name, |mut cx: Cx<'_>, (time,)| {
            let now = cx.data().monotonic_ms;
            cx.data_mut().timer(now, time)
        }),

        ("random/random" | "random/insecure", "get-random-bytes" | "get-insecure-random-bytes") => {
            linker.func_wrap(name, |mut cx: Cx<'_>, (length,)| Ok((cx.data_mut().random_bytes(length)?,)))
        }
        ("random/random" | "random/insecure", "get-random-u64" | "get-insecure-random-u64") => {
            linker.func_wrap(name, |mut cx: Cx<'_>, ()| Ok((cx.data_mut().random_u64()?,)))
        }
        // It seeds hash maps. If their order varied, so would the plans that are built from them.
        ("random/insecure-seed", _) => linker.func_wrap(name, |_, ()| Ok(((0u64, 0u64),))),

        ("io/poll", "pollable.ready") => {
            linker.func_wrap(name, |cx: Cx<'_>, (due,): (Handle,)| Ok((due.rep() <= cx.data().monotonic_ms,)))
        }
        ("io/poll", "pollable.block") => {
            linker.func_wrap(name, |mut cx: Cx<'_>, (due,): (Handle,)| Ok(cx.data_mut().sleep_until(due.rep())?))
        }
        ("io/poll", "poll") => linker.func_wrap(name, |mut cx: Cx<'_>, (all,): (Vec<Handle>,)| {
            cx.data_mut().sleep_until(all.iter().map(Handle::rep).min().unwrap_or(u32::MAX))?;
            let ready = (0u32..).zip(&all).filter(|(_, due)| due.rep() <= cx.data().monotonic_ms);
            Ok((ready.map(|(index, _)| index).collect::<Vec<_>>(),))
        }),

        ("io/streams", "input-stream.subscribe" | "output-stream.subscribe") => {
            linker.func_wrap(name, |mut cx: Cx<'_>, _: (Handle,)| cx.data_mut().timer(0, 0))
        }
        ("io/streams", "input-stream.read" | "input-stream.blocking-read") => {
            linker.func_wrap(name, |_, _: (Handle, u64)| closed::<Vec<u8>>())
        }
        ("io/streams", "input-stream.skip" | "input-stream.blocking-skip") => {
            linker.func_wrap(name, |_, _: (Handle, u64)| closed::<u64>())
        }
        ("io/streams", "output-stream.check-write") => linker.func_wrap(name, |_, _: (Handle,)| done(1u64 << 16)),
        ("io/streams", "output-stream.flush" | "output-stream.blocking-flush") => {
            linker.func_wrap(name, |_, _: (Handle,)| done(()))
        }
        ("io/streams", "output-stream.write" | "output-stream.blocking-write-and-flush") => {
            linker.func_wrap(name, |mut cx: Cx<'_>, (stream, bytes): (Handle, Vec<u8>)| {
                let stream = if stream.rep() == STDOUT { StdStream::Out } else { StdStream::Error };
                cx.data_mut().write(stream, &bytes)?;
                done(())
            })
        }
        _ => deny(linker, interface, name),
    }
}

/// Answers `access-denied` where the function can, and otherwise ends the call.
fn deny(linker: &mut LinkerInstance<'_, StoreState>, interface: &str, name: &str) -> Result<()> {
    const DENIED: &str = "access-denied";
    let message = match interface {
        SCRIPT_LOADER => "imported a script at run time; import it at the top of a file".to_owned(),
        _ => format!("called `{name}` of wasi:{interface}, which no policy may"),
    };
    let failure = Failure::new(FailureKind::Ungranted, message);
    linker.func_new(name, move |_, signature, _, results| match signature.results().next() {
        Some(Type::Result(result))
            if matches!(result.err(), Some(Type::Enum(codes)) if codes.names().any(|code| code == DENIED)) =>
        {
            results[0] = Val::Result(Err(Some(Box::new(Val::Enum(DENIED.to_owned())))));
            Ok(())
        }
        _ => Err(failure.clone().into()),
    })
}
