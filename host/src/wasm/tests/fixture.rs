//! Small policies in WebAssembly text, and a host that takes notes.

use std::collections::VecDeque;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crate::model::{Body, Event, Failure, FailureKind, Host, Key, Kind, Level, Progress, QueryText, Refusal, Response};
use crate::wasm::{Code, Configured, Limits, Module, ModuleError, Runtime, interface};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new(None).unwrap());

pub const LIMITS: Limits = Limits { memory_bytes: 64 << 20, time: Duration::from_secs(60), reuse: false };

/// Just the parts of WASI that the fixtures call, and one import that nobody provides.
const WORLD: &str = "
package test:fixture;
world fixture {
    include trimtab:policy/mapping-reconciler-policy@1.0.0;
    import wasi:cli/stderr@0.2.3;
    import wasi:clocks/monotonic-clock@0.2.3;
    import wasi:random/random@0.2.3;
    import wasi:sockets/tcp-create-socket@0.2.3;
    import other;
}
interface other { run: func(); }
package wasi:io@0.2.3 {
    interface error { resource error; }
    interface poll { resource pollable { block: func(); } }
    interface streams {
        use error.{error};
        variant stream-error { last-operation-failed(error), closed }
        resource output-stream { write: func(contents: list<u8>) -> result<_, stream-error>; }
    }
}
package wasi:cli@0.2.3 {
    interface stderr { use wasi:io/streams@0.2.3.{output-stream}; get-stderr: func() -> output-stream; }
}
package wasi:clocks@0.2.3 {
    interface monotonic-clock { use wasi:io/poll@0.2.3.{pollable}; subscribe-duration: func(when: u64) -> pollable; }
}
package wasi:random@0.2.3 { interface random { get-random-u64: func() -> u64; } }
package wasi:sockets@0.2.3 {
    interface tcp-create-socket {
        enum error-code { unknown, access-denied }
        enum ip-address-family { ipv4, ipv6 }
        resource tcp-socket;
        create-tcp-socket: func(family: ip-address-family) -> result<tcp-socket, error-code>;
    }
}";

/// A mapper and reconciler. Both return the record at address 0, which is "no keys" or an empty plan until
/// `body` changes it. `text` lies at address 256, and `$length` is its length.
#[derive(Clone, Copy, Default)]
pub struct Fixture<'a> {
    pub imports: &'a str,
    /// The memory's first pages, if not one.
    pub pages: Option<u32>,
    /// The memory's most pages.
    pub maximum: &'a str,
    pub items: &'a str,
    pub configure: &'a str,
    pub body: &'a str,
    /// May return a block of its own choice.
    pub allocate: &'a str,
    pub text: &'a str,
}

impl Fixture<'_> {
    /// With the host's WIT, under that version.
    pub fn module_for(&self, version: &str) -> Module {
        self.module_of(interface::WIT, version)
    }

    pub fn module_of(&self, wit: &str, version: &str) -> Module {
        let Self { imports, pages, maximum, items, configure, body, allocate, text } = self;
        let (event, key_and_object) = ("i32 ".repeat(15), "i32 ".repeat(8));
        let source = format!(
            r#"(module {imports}
                (memory (export "memory") {pages} {maximum})
                (global $length i32 (i32.const {length}))
                (data (i32.const 64) "\00\00\00\00\50\00\00\00\02\00\00\00\00\00\00\00{{}}")
                (data (i32.const 256) {text:?})
                {items}
                (func $body {body})
                (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32) {allocate} (i32.const 4096))
                (func (export "trimtab:policy/setup@1.0.0#configure") (param i32 i32) (result i32)
                    {configure} (i32.const 64))
                (func (export "trimtab:policy/mapper@1.0.0#keys") (param {event}) (result i32)
                    (call $body) (i32.const 0))
                (func (export "trimtab:policy/reconciler@1.0.0#reconcile") (param {key_and_object}) (result i32)
                    (call $body) (i32.const 0)))"#,
            length = text.len(),
            pages = pages.unwrap_or(1),
        );
        let versioned = |text: &str| text.replace("@1.0.0", &format!("@{version}"));
        let mut resolve = wit_parser::Resolve::default();
        // A package may not hold an item of a later version than its own.
        let lines = wit.lines().filter(|line| !line.starts_with("package "));
        let items = Vec::from_iter(lines.map(without_since)).join("\n");
        resolve.push_str("policy.wit", &format!("package trimtab:policy@{version};\n{items}")).unwrap();
        let package = resolve.push_str("fixture.wit", &versioned(WORLD)).unwrap();
        let world = resolve.packages[package].worlds["fixture"];
        let mut bytes = wat::parse_str(versioned(&source)).unwrap();
        wit_component::embed_component_metadata(&mut bytes, &resolve, world, wit_component::StringEncoding::UTF8)
            .unwrap();
        Module::new(bytes.into())
    }

    pub fn module(&self) -> Module {
        self.module_for("1.0.0")
    }

    pub fn code(&self) -> Result<Arc<Code>, ModuleError> {
        RUNTIME.compile(self.module())
    }

    pub fn policy(&self, limits: Limits) -> anyhow::Result<Configured> {
        Ok(Configured::new(self.code()?, "fixture", "{}", limits)?.0)
    }
}

fn without_since(line: &str) -> &str {
    match line.trim_start().strip_prefix("@since(") {
        Some(gated) => gated.split_once(')').unwrap().1,
        None => line,
    }
}

pub fn event() -> Event {
    Event { kind: Kind::pod(), key: Key::parse("a/b"), before: None, after: Some("{}".into()) }
}

pub fn ungranted() -> Failure {
    Failure::new(FailureKind::Ungranted, "the host's own words")
}

/// Refuses every read but that of a call's progress, and calls `on_log` with every log line.
#[derive(Default)]
pub struct Notes<'a> {
    pub lines: Vec<(Level, String)>,
    pub now_ms: u64,
    /// What the clock says first.
    pub script: VecDeque<u64>,
    pub on_log: Option<&'a (dyn Fn() + Sync)>,
}

impl Host for Notes<'_> {
    fn log(&mut self, level: Level, message: &str) -> Result<(), Failure> {
        if let Some(hook) = self.on_log {
            hook();
        }
        self.lines.push((level, message.to_owned()));
        Ok(())
    }

    fn now_ms(&mut self) -> u64 {
        self.script.pop_front().unwrap_or(self.now_ms)
    }

    fn random(&mut self, length: usize) -> Result<Vec<u8>, Failure> {
        Ok(vec![b'r'; length])
    }

    fn get(&mut self, _: &Kind, _: &Key) -> Result<Option<String>, Failure> {
        Err(ungranted())
    }

    fn find(&mut self, _: &Kind, _: &QueryText) -> Result<Result<Vec<String>, String>, Failure> {
        Err(ungranted())
    }

    fn refusals(&mut self) -> Result<Vec<Refusal>, Failure> {
        Err(ungranted())
    }

    fn released(&mut self) -> Result<bool, Failure> {
        Err(ungranted())
    }

    fn progress_of(&mut self, _: &str) -> Result<Progress, Failure> {
        Ok(Progress::Answered(Response { status: 200, headers: Vec::new(), body: Body("answer".into()) }))
    }

    fn call_ids(&mut self) -> Result<Vec<String>, Failure> {
        Err(ungranted())
    }
}
