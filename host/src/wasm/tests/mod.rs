mod boundaries;
mod components;
mod dispatching;
mod fixture;
mod rewinding;
mod twin;

use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;
use std::{fs, thread};

use bytes::Bytes;
use fixture::{Fixture, LIMITS, Notes, RUNTIME, event, ungranted};

use super::*;
use crate::model::{Action, Failure, FailureKind, Key, Level, Plan, Policy, Role, limits};

const LOG: &str = r#"(import "trimtab:policy/host@1.0.0" "log" (func $log (param i32 i32 i32)))"#;
const BRIEF: Limits = Limits { time: Duration::from_millis(50), ..LIMITS };

fn keys(fixture: Fixture<'_>, limits: Limits) -> Result<Vec<Key>, Failure> {
    fixture.policy(limits).unwrap().keys(&event(), &mut Notes::default())
}

fn plan(fixture: Fixture<'_>) -> Result<Plan, Failure> {
    fixture.policy(LIMITS).unwrap().reconcile(&Key::parse("a/b"), None, &mut Notes::default())
}

fn with_body(body: &str) -> Fixture<'_> {
    Fixture { body, ..Fixture::default() }
}

/// A plan of one action that carries `length` bytes from address 256.
fn one_action(case: u8, length: &str, text: &str) -> Result<Plan, Failure> {
    let body = format!(
        "(drop (memory.grow (i32.const 600)))
         (i32.store (i32.const 0) (i32.const 128)) (i32.store (i32.const 4) (i32.const 1))
         (i32.store (i32.const 128) (i32.const {case}))
         (i32.store (i32.const 132) (i32.const 256)) (i32.store (i32.const 136) ({length}))"
    );
    plan(Fixture { body: &body, text, ..Fixture::default() })
}

const CREATE: u8 = 2;
const EXTENSION: u8 = 12;

fn assert_fails<T: std::fmt::Debug>(result: Result<T, Failure>, kind: FailureKind, cause: &str) {
    let failure = result.unwrap_err();
    assert!(failure.kind == kind && failure.message.contains(cause), "{failure}");
}

fn assert_refused<T>(result: Result<T, impl ToString>, cause: &str) {
    let refusal = result.err().expect("it was not refused").to_string();
    assert!(refusal.contains(cause), "{refusal}");
}

#[test]
fn roles_are_what_the_module_exports() {
    assert_eq!(Vec::from_iter(Fixture::default().code().unwrap().roles()), [Role::Mapper, Role::Reconciler]);
    assert_eq!(plan(Fixture::default()), Ok(Plan::default()));
}

#[test]
fn what_is_no_policy_of_this_interface_is_refused_on_load() {
    let code = |bytes: &[u8]| RUNTIME.compile(Module::new(Bytes::copy_from_slice(bytes)));
    let text = |source: &str| code(&wat::parse_str(source).unwrap());
    assert_refused(code(b"hello"), "is not WebAssembly");
    assert_refused(code(&Fixture::default().module().bytes()[..200]), "cut short");
    assert_refused(text("(module)"), "no WIT metadata");
    assert_refused(text("(component)"), "does not export `setup`");
    assert_refused(text(r#"(module (import "wasi_snapshot_preview1" "fd_write" (func)))"#), "wasm32-wasip2");
    assert_refused(RUNTIME.compile(Fixture::default().module_for("2.0.0")), "is built for trimtab:policy@2.0.0");
    let imports = r#"(import "test:fixture/other" "run" (func))"#;
    assert_refused(Fixture { imports, ..Fixture::default() }.code(), "imports `test:fixture/other`, which trimtab");
}

#[test]
fn a_later_minor_version_runs_if_it_uses_nothing_new() {
    let code = RUNTIME.compile(Fixture { imports: LOG, ..Fixture::default() }.module_for("1.3.0")).unwrap();
    let (policy, _) = Configured::new(code, "later", "{}", LIMITS).unwrap();
    assert_eq!(policy.keys(&event(), &mut Notes::default()), Ok(vec![]));
}

#[test]
fn a_module_that_calls_something_new_is_told_the_version_that_it_needs() {
    let wit = interface::WIT
        .replace("interface host {", "interface host { teleport: func();")
        .replace("world base {", "interface weather { forecast: func(); }\nworld base { import weather;");
    let compile = |interface: &str, function: &str, version| {
        let imports = &format!(r#"{LOG} (import "trimtab:policy/{interface}@1.0.0" "{function}" (func))"#);
        let module = Fixture { imports, ..Fixture::default() }.module_of(&wit, version);
        let component = Module::new(encode::component(module.bytes()).unwrap().into_owned().into());
        [module, component].map(|module| RUNTIME.compile(module))
    };
    for (interface, function) in [("host", "teleport"), ("weather", "forecast")] {
        let cause = format!("needs trimtab:policy@1.99.0, since it imports `{interface}.{function}`, but this trimtab");
        for result in compile(interface, function, "1.99.0") {
            assert_refused(result, &format!("{cause} runs {INTERFACE}"));
        }
    }
    // No upgrade would help this one.
    for result in compile("host", "teleport", "1.0.0") {
        assert!(matches!(result, Err(ModuleError::WrongImport(cause)) if cause.contains("teleport")));
    }
}

#[test]
fn a_search_counts_against_the_time_limit_in_part() {
    let spent = || Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::ThreadCPUTime)).unwrap();
    let search = Duration::from_millis(100);
    let time = 5 * search / state::SEARCH_DISCOUNT;
    let mut store = state::StoreState::store(&RUNTIME.machine.engine, Limits { time, ..LIMITS }, 0);
    let mut searches = 0;
    let result: Result<(), _> = state::StoreState::call(&mut store, &mut Notes::default(), |store| {
        store.data_mut().end_start_up()?;
        loop {
            let end = spent() + search;
            store.data_mut().discounted(|_| {
                while spent() < end {}
                Ok(())
            })?;
            searches += 1;
        }
    });
    assert_fails(result, FailureKind::Timeout, "limits.time");
    assert!((1..5).contains(&searches), "each search takes longer than the limit, and {searches} passed");
}

#[test]
fn an_endless_loop_times_out_also_during_start_up() {
    let endless = "(loop (br 0))";
    assert_fails(keys(with_body(endless), BRIEF), FailureKind::Timeout, "50ms");
    assert_refused(Fixture { configure: endless, ..Fixture::default() }.policy(BRIEF), "timeout");
    assert_refused(Fixture { items: "(start $body)", ..with_body(endless) }.policy(BRIEF), "timeout");
}

#[test]
fn time_in_which_the_thread_does_not_run_is_not_counted() {
    let log = "(call $log (i32.const 0) (i32.const 0) (i32.const 0)) (loop)".repeat(3);
    let policy = Fixture { imports: LOG, ..with_body(&log) }.policy(BRIEF).unwrap();
    let mut host = Notes { on_log: Some(&|| thread::sleep(BRIEF.time * 2)), ..Notes::default() };
    assert_eq!(policy.keys(&event(), &mut host), Ok(vec![]));
}

#[test]
fn endless_allocation_meets_the_memory_limit() {
    assert_fails(
        keys(with_body("(loop (drop (memory.grow (i32.const 1))) (br 0))"), LIMITS),
        FailureKind::Memory,
        "64 MiB",
    );
    let second = Fixture { items: "(memory 600)", ..with_body("(drop (memory.grow (i32.const 600)))") };
    assert_fails(keys(second, LIMITS), FailureKind::Memory, "64 MiB");
}

#[test]
fn deep_recursion_overflows_either_stack() {
    assert_fails(keys(with_body("(call $body)"), LIMITS), FailureKind::StackOverflow, "recursed");
    assert_fails(
        keys(with_body("(i32.store (i32.const -16) (i32.const 1))"), LIMITS),
        FailureKind::StackOverflow,
        "recursed",
    );
    assert_fails(
        keys(with_body("(i32.store (i32.const 70000) (i32.const 1))"), LIMITS),
        FailureKind::Trap,
        "out of bounds",
    );
}

#[test]
fn results_past_a_limit_are_oversized() {
    let many = |pointer: u32, count: usize| {
        format!(
            "(drop (memory.grow (i32.const 600)))
             (i32.store (i32.const {pointer}) (i32.const 65536)) (i32.store offset=4 (i32.const {pointer}) (i32.const {count}))"
        )
    };
    assert_eq!(keys(with_body(&many(4, limits::KEYS_PER_EVENT)), LIMITS).unwrap().len(), limits::KEYS_PER_EVENT);
    assert_fails(keys(with_body(&many(4, limits::KEYS_PER_EVENT + 1)), LIMITS), FailureKind::Oversized, "keys");
    assert_fails(keys(with_body(&many(4, 1_000_000)), LIMITS), FailureKind::Oversized, "32 MiB");
    assert_fails(plan(with_body(&many(0, limits::ACTIONS_PER_PLAN + 1))), FailureKind::Oversized, "actions");
    assert_fails(one_action(CREATE, "i32.const 4000000", ""), FailureKind::Oversized, "action 1: its JSON");
    assert_fails(one_action(CREATE, "i32.const 35000000", ""), FailureKind::Oversized, "32 MiB");
}

#[test]
fn json_in_a_plan_is_parsed_exactly_or_is_invalid() {
    let action = |case, text| one_action(case, "global.get $length", text).map(|mut plan| plan.actions.remove(0));
    let object = serde_json::json!({"n": 9007199254740993u64});
    assert_eq!(action(CREATE, r#"{"n":9007199254740993}"#), Ok(Action::Create { object }));
    assert_eq!(action(EXTENSION, r#"{"forget":{"id":"a"}}"#), Ok(Action::Forget { id: "a".into() }));
    assert_fails(action(CREATE, "{"), FailureKind::Invalid, "not valid JSON");
    assert_fails(action(EXTENSION, r#"{"teleport":{}}"#), FailureKind::Invalid, "teleport");
}

#[test]
fn a_trap_carries_the_last_error_that_was_logged() {
    let body = "(call $log (i32.const 3) (i32.const 256) (global.get $length)) (unreachable)";
    let fixture = Fixture { imports: LOG, text: "panicked at lib.rs:7", ..with_body(body) };
    assert_fails(keys(fixture, LIMITS), FailureKind::Trap, "panicked at lib.rs:7");
}

#[test]
fn the_hosts_refusal_ends_the_call_and_nothing_is_read_at_start() {
    let imports = r#"(import "trimtab:policy/attempt@1.0.0" "released" (func $ask (result i32)))"#;
    let ask = "(drop (call $ask))";
    assert_eq!(keys(Fixture { imports, ..with_body(ask) }, LIMITS), Err(ungranted()));
    assert_refused(Fixture { imports, configure: ask, ..Fixture::default() }.policy(LIMITS), "while starting");
}

#[test]
fn only_reuse_carries_state_and_never_past_a_failure() {
    // Answers with as many keys as it has had calls, and traps on the third.
    let body = "(i32.store (i32.const 4) (i32.const 1024))
                (i32.store (i32.const 8) (i32.add (i32.load (i32.const 8)) (i32.const 1)))
                (if (i32.eq (i32.load (i32.const 8)) (i32.const 3)) (then unreachable))";
    let counts = |reuse| {
        let policy = with_body(body).policy(Limits { reuse, ..LIMITS }).unwrap();
        [(); 4].map(|()| policy.keys(&event(), &mut Notes::default()).ok().map(|keys| keys.len()))
    };
    assert_eq!(counts(false), [Some(1); 4]);
    assert_eq!(counts(true), [Some(1), Some(2), None, Some(1)]);
}

#[test]
fn calls_wait_for_a_full_pool_which_kept_instances_cannot_fill() {
    let runtime = Runtime::new(None).unwrap();
    let items = "(memory 1)".repeat(slots::PER_INSTANCE as usize - 1);
    let fixture =
        Fixture { imports: LOG, items: &items, ..with_body("(call $log (i32.const 0) (i32.const 0) (i32.const 0))") };
    let code = runtime.compile(fixture.module()).unwrap();
    let fit = slots::TOTAL / slots::PER_INSTANCE;
    let policy = || Configured::new(code.clone(), "wide", "{}", Limits { reuse: true, ..LIMITS }).unwrap().0;
    let policies = Vec::from_iter(std::iter::repeat_with(policy).take(fit as usize * 3));
    let entered = AtomicU32::new(0);
    let until_full = || {
        entered.fetch_add(1, Ordering::SeqCst);
        while entered.load(Ordering::SeqCst) < fit {
            thread::sleep(Duration::from_millis(1));
        }
    };
    thread::scope(|scope| {
        for policy in &policies {
            let mut host = Notes { on_log: Some(&until_full), ..Notes::default() };
            scope.spawn(move || assert_eq!(policy.keys(&event(), &mut host), Ok(vec![])));
        }
    });
}

#[test]
fn wasi_gives_the_hosts_randomness_and_logs_standard_error() {
    let imports = r#"(import "wasi:random/random@0.2.3" "get-random-u64" (func $random (result i64)))
        (import "wasi:cli/stderr@0.2.3" "get-stderr" (func $stderr (result i32)))
        (import "wasi:io/streams@0.2.3" "[method]output-stream.write" (func $write (param i32 i32 i32 i32)))"#;
    let body = "(i64.store (i32.const 256) (call $random))
                (call $write (call $stderr) (i32.const 256) (global.get $length) (i32.const 128)) (unreachable)";
    let policy = Fixture { imports, text: "........\nunfinished", ..with_body(body) }.policy(LIMITS).unwrap();
    let mut host = Notes::default();
    assert_fails(policy.keys(&event(), &mut host), FailureKind::Trap, "rrrrrrrr; unfinished");
    assert_eq!(host.lines, [(Level::Warn, "rrrrrrrr".into()), (Level::Warn, "unfinished".into())]);
}

#[test]
fn sleeping_counts_against_the_time_limit() {
    let imports = r#"(import "wasi:clocks/monotonic-clock@0.2.3" "subscribe-duration" (func $timer (param i64) (result i32)))
        (import "wasi:io/poll@0.2.3" "[method]pollable.block" (func $block (param i32)))"#;
    let sleep = |seconds: u64| {
        let body = format!("(call $block (call $timer (i64.const {seconds}000000000)))");
        keys(Fixture { imports, ..with_body(&body) }, LIMITS)
    };
    assert_eq!(sleep(30), Ok(vec![]));
    assert_fails(sleep(86_400), FailureKind::Timeout, "60s");
}

#[test]
fn wasi_denies_a_socket() {
    let imports =
        r#"(import "wasi:sockets/tcp-create-socket@0.2.3" "create-tcp-socket" (func $socket (param i32 i32)))"#;
    // Traps unless the answer is the error `access-denied`.
    let body = "(call $socket (i32.const 0) (i32.const 128))
                (if (i64.ne (i64.load (i32.const 128)) (i64.const 0x100000001)) (then unreachable))";
    assert_eq!(keys(Fixture { imports, ..with_body(body) }, LIMITS), Ok(vec![]));
}

#[test]
fn code_is_shared_while_in_use_and_freed_afterwards() {
    let fixture = Fixture { text: "used by no other test", ..Fixture::default() };
    let (first, second) = (fixture.code().unwrap(), fixture.code().unwrap());
    assert!(Arc::ptr_eq(&first, &second));
    let weak = Arc::downgrade(&first);
    drop((first, second));
    assert!(weak.upgrade().is_none());
}

#[test]
fn the_disk_cache_is_used_only_while_it_is_whole_and_private() {
    let directory = tempfile::tempdir().unwrap();
    let (runtime, module) = (Runtime::new(Some(directory.path().into())).unwrap(), Fixture::default().module());
    runtime.compile(module.clone()).unwrap();
    let file = fs::read_dir(directory.path().join("compiled")).unwrap().next().unwrap().unwrap().path();
    let compiles_again = || {
        let before = file.metadata().unwrap().ino();
        runtime.compile(module.clone()).unwrap();
        file.metadata().unwrap().ino() != before
    };
    assert!(!compiles_again());
    let mut damaged = fs::read(&file).unwrap();
    damaged[4200] ^= 1;
    fs::write(&file, damaged).unwrap();
    assert!(compiles_again());
    fs::set_permissions(&file, fs::Permissions::from_mode(0o666)).unwrap();
    assert!(compiles_again());
    assert!(Runtime::new(Some(file)).unwrap().compile(module).is_ok(), "an unusable directory is no error");
}

#[test]
fn cached_code_serves_only_a_host_with_the_same_rewriter_and_setting() {
    let (engine, sources) = (&RUNTIME.machine.engine, compile::sources());
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("src/wasm/rewind");
    for file in walkdir::WalkDir::new(folder).min_depth(1) {
        let source = fs::read(file.unwrap().path()).unwrap();
        let mut edited = sources.clone();
        *edited.iter_mut().find(|other| **other == source).expect("it is among the sources") = b"mended";
        assert_ne!(compile::fingerprint(engine, &edited), compile::fingerprint(engine, &sources));
    }

    let directory = tempfile::tempdir().unwrap();
    for rewinds in [false, true, false, true] {
        let runtime = Runtime::new(Some(directory.path().into())).unwrap().with_rewinding(rewinds);
        let code = runtime.compile(Fixture::default().module()).unwrap();
        assert_eq!((code.rewinding.is_ok(), code.slots), (rewinds, if rewinds { 2 } else { 1 }));
    }
    assert_eq!(fs::read_dir(directory.path().join("compiled")).unwrap().count(), 2);
}
