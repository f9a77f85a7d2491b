//! No call may be able to tell a rewound instance from a new one.

use super::fixture::{Fixture, LIMITS, Notes, event};
use super::{assert_fails, assert_refused};
use crate::model::{Event, FailureKind, Policy};
use crate::wasm::fallback::Fallback;
use crate::wasm::{Configured, Limits, Module, Runtime, encode, rewind, spares};

const IMPORTS: &str = r#"(import "trimtab:policy/host@1.0.0" "random" (func $random (param i32 i32)))
    (import "trimtab:policy/host@1.0.0" "now-ms" (func $now (result i64)))
    (import "trimtab:policy/host@1.0.0" "log" (func $log (param i32 i32 i32)))"#;

/// `$report` logs a digest of the memory, its size, two globals and a table's entry. It leaves the memory as it was.
const ITEMS: &str = r#"(global $number (mut i32) (i32.const 5)) (global $wide (mut f64) (f64.const 5))
    (table $table 2 funcref) (elem (i32.const 0) func $random) (elem $element func $report) (data $passive "passive")
    (type $asks (func (param i32 i32)))
    (func $report (local $at i32) (local $sum i64)
        (loop
            (local.set $sum (i64.add (i64.mul (local.get $sum) (i64.const 31)) (i64.load8_u (local.get $at))))
            (local.set $at (i32.add (local.get $at) (i32.const 1)))
            (br_if 0 (i32.lt_u (local.get $at) (i32.mul (memory.size) (i32.const 65536)))))
        (call $digits (local.get $sum))
        (call $digits (i64.extend_i32_u (i32.add (global.get $number) (i32.mul (memory.size) (i32.const 100)))))
        (call $digits (i64.reinterpret_f64 (global.get $wide)))
        (call $digits (i64.extend_i32_u (i32.add (table.size $table) (ref.is_null (table.get $table (i32.const 1)))))))
    (func $digits (param $value i64)
        (loop
            (call $log (i32.const 0) (i32.add (i32.const 256) (i32.wrap_i64 (i64.and (local.get $value) (i64.const 15))))
                (i32.const 1))
            (local.set $value (i64.shr_u (local.get $value) (i64.const 4)))
            (br_if 0 (i64.ne (local.get $value) (i64.const 0)))))"#;

fn fixture<'a>(configure: &'a str, body: &'a str) -> Fixture<'a> {
    Fixture { imports: IMPORTS, items: ITEMS, configure, body, text: "0123456789abcdef", ..Fixture::default() }
}

/// On a runtime of its own, so that no other test takes the place of its spare instance.
pub fn policy_of(runtime: &Runtime, module: Module) -> Configured {
    let limits = Limits { memory_bytes: 128 << 20, ..LIMITS };
    Configured::new(runtime.compile(module).unwrap(), "fixture", "{}", limits).unwrap().0
}

fn report(policy: &Configured, event: &Event, now_ms: u64) -> String {
    let mut host = Notes { now_ms, ..Notes::default() };
    policy.keys(event, &mut host).unwrap();
    host.lines.into_iter().map(|(_, digit)| digit).collect()
}

/// Asserts that the write changes what the policy sees, but not what a later call sees. Says if it was rewound.
fn leaves_no_trace(runtime: &Runtime, configure: &str, write: &str) -> bool {
    let policy = policy_of(runtime, fixture(configure, &format!("(call $report) {write} (call $report)")).module());
    let [first, second, third] = [(); 3].map(|()| report(&policy, &event(), 1));
    let (before, after) = first.split_at(first.len() / 2);
    assert_ne!(before, after, "{write} changes nothing");
    assert_eq!([&second, &third], [&first; 2], "{write}");
    policy.has_spare()
}

#[test]
fn every_kind_of_store_is_undone_also_across_cards_and_at_the_end_of_memory() {
    let runtime = Runtime::new(None).unwrap();
    let vector = "(v128.const i64x2 -1 -1)";
    for (store, value, bytes) in [
        ("i32.store", "(i32.const -1)", 4),
        ("i32.store8", "(i32.const -1)", 1),
        ("i32.store16", "(i32.const -1)", 2),
        ("i64.store", "(i64.const -1)", 8),
        ("i64.store8", "(i64.const -1)", 1),
        ("i64.store16", "(i64.const -1)", 2),
        ("i64.store32", "(i64.const -1)", 4),
        ("f32.store", "(f32.const -1.1)", 4),
        ("f64.store", "(f64.const -1.1)", 8),
        ("v128.store", vector, 16),
        ("v128.store8_lane", vector, 1),
        ("v128.store16_lane", vector, 2),
        ("v128.store32_lane", vector, 4),
        ("v128.store64_lane", vector, 8),
    ] {
        let lane = if store.ends_with("lane") { "1" } else { "" };
        let places = [(5 * 4096 - 1, 0), (7, 9 * 4096), (65536 - bytes, 0)];
        let write = places.map(|(at, offset)| format!("({store} offset={offset} {lane} (i32.const {at}) {value})"));
        assert!(leaves_no_trace(&runtime, "", &write.concat()));
    }
}

#[test]
fn bulk_writes_globals_and_the_hosts_answers_are_undone() {
    let runtime = Runtime::new(None).unwrap();
    for write in [
        "(memory.fill (i32.const 20479) (i32.const 1) (i32.const 4096))",
        "(memory.fill (i32.const 20479) (i32.const 1) (i32.const 4098))",
        "(memory.fill (i32.const 20479) (i32.const 1) (i32.const 45057))",
        "(memory.copy (i32.const 20400) (i32.const 0) (i32.const 9000))",
        "(memory.init $passive (i32.const 20477) (i32.const 0) (i32.const 7))",
        "(global.set $number (i32.const 6)) (global.set $wide (f64.const 6))",
        "(call $random (i32.const 20000) (i32.const 40956))",
        "(call_indirect (type $asks) (i32.const 1) (i32.const 40960) (i32.const 0))",
    ] {
        assert!(leaves_no_trace(&runtime, "", write));
    }
}

#[test]
fn what_configure_wrote_stays_even_in_memory_that_it_grew() {
    let configure = "(drop (memory.grow (i32.const 1))) (global.set $number (i32.const 7))
                     (memory.fill (i32.const 60000) (i32.const 3) (i32.const 20000))";
    let write = "(memory.fill (i32.const 50000) (i32.const 4) (i32.const 50000)) (global.set $number (i32.const 8))";
    assert!(leaves_no_trace(&Runtime::new(None).unwrap(), configure, write));
}

#[test]
fn an_earlier_calls_arguments_are_gone() {
    let (runtime, module) = (Runtime::new(None).unwrap(), fixture("", "(call $report)").module());
    let [used, new] = [(); 2].map(|()| policy_of(&runtime, module.clone()));
    report(&used, &Event { after: Some("secret".repeat(5000)), ..event() }, 1);
    assert!(used.has_spare());
    assert_eq!(report(&used, &event(), 1), report(&new, &event(), 1));
}

#[test]
fn state_that_cannot_be_put_back_means_a_new_instance() {
    let runtime = Runtime::new(None).unwrap();
    let store = "(i32.store (i32.const 9000) (i32.const 1))";
    for (configure, write) in [
        ("", "(drop (memory.grow (i32.const 1)))"),
        ("", "(table.set $table (i32.const 1) (ref.func $report))"),
        ("", "(table.fill $table (i32.const 1) (ref.func $report) (i32.const 1))"),
        ("", "(table.copy $table $table (i32.const 1) (i32.const 0) (i32.const 1))"),
        ("", "(table.init $table $element (i32.const 1) (i32.const 0) (i32.const 1))"),
        ("", "(drop (table.grow $table (ref.null func) (i32.const 1)))"),
        ("", &format!("{store} (data.drop $passive)")),
        ("", &format!("{store} (elem.drop $element)")),
    ] {
        assert!(!leaves_no_trace(&runtime, configure, write), "{write}");
    }
}

#[test]
fn a_memory_of_4_mebibytes_is_rewound_to_its_last_byte_and_a_larger_one_is_replaced() {
    let runtime = Runtime::new(None).unwrap();
    let last = "(i32.sub (i32.mul (memory.size) (i32.const 65536)) (i32.const 1))";
    let body = format!("(if (i32.load8_u {last}) (then unreachable)) (i32.store8 {last} (i32.const 1))");
    for (pages, is_rewound) in [(63, true), (64, false)] {
        let policy = policy_of(&runtime, fixture(&format!("(drop (memory.grow (i32.const {pages})))"), &body).module());
        assert_eq!([(); 2].map(|()| report(&policy, &event(), 1)), [""; 2]);
        assert_eq!(policy.has_spare(), is_rewound);
    }
}

#[test]
fn wasi_is_rewound_unless_a_call_makes_or_drops_a_handle() {
    let imports = r#"(import "wasi:cli/stderr@0.2.3" "get-stderr" (func $stderr (result i32)))
        (import "wasi:io/streams@0.2.3" "[method]output-stream.write" (func $write (param i32 i32 i32 i32)))
        (import "wasi:io/streams@0.2.3" "[resource-drop]output-stream" (func $close (param i32)))"#;
    let (items, configure) = ("(global $stream (mut i32) (i32.const 0))", "(global.set $stream (call $stderr))");
    let write = "(call $write (global.get $stream) (i32.const 256) (global.get $length) (i32.const 9000))";
    let runtime = Runtime::new(None).unwrap();
    for (then, reasons) in [
        ("", vec![]),
        ("(call $close (global.get $stream))", vec![Fallback::Handles]),
        ("(drop (call $stderr))", vec![Fallback::Handles]),
    ] {
        let body = &format!("{write} {then}");
        let fixture = Fixture { imports, items, configure, body, text: "line", ..Fixture::default() };
        let policy = policy_of(&runtime, fixture.module());
        assert_eq!([(); 3].map(|()| report(&policy, &event(), 1)), ["line"; 3]);
        assert_eq!(policy.fallbacks.reasons(), reasons, "{then}");
    }
}

#[test]
fn each_fallback_is_noted_with_its_reason() {
    let runtime = Runtime::new(None).unwrap();
    let reasons = |runtime: &Runtime, module| {
        let policy = policy_of(runtime, module);
        _ = policy.keys(&event(), &mut Notes::default());
        assert_eq!(policy.has_spare(), policy.fallbacks.reasons().is_empty());
        policy.fallbacks.reasons()
    };
    let plain = fixture("", "").module();
    let relaxed = "(drop (i8x16.relaxed_swizzle (v128.const i64x2 0 0) (v128.const i64x2 0 0)))";
    let most_locals = format!("(func (local {}))", "i32 ".repeat(50_000));
    for (module, reason) in [
        (Module::new(encode::component(plain.bytes()).unwrap().into_owned().into()), Fallback::Component),
        (fixture("", "(data.drop $passive)").module(), Fallback::Instructions),
        (fixture("", relaxed).module(), Fallback::Instructions),
        (Fixture { items: &most_locals, ..Fixture::default() }.module(), Fallback::Rewrite),
        (fixture("(drop (memory.grow (i32.const 64)))", "").module(), Fallback::LargeMemory),
        (fixture("(drop (call $now))", "").module(), Fallback::StartUp),
        (fixture("", "(drop (memory.grow (i32.const 1)))").module(), Fallback::Grew),
        (fixture("", "(unreachable)").module(), Fallback::Failed),
    ] {
        assert_eq!(reasons(&runtime, module), [reason]);
    }
    assert_eq!(reasons(&runtime, plain.clone()), []);
    assert_eq!(reasons(&Runtime::new(None).unwrap().with_rewinding(false), plain.clone()), [Fallback::Disabled]);

    let crowd = [(); spares::PLACES + 1].map(|()| policy_of(&runtime, plain.clone()));
    for policy in &crowd {
        report(policy, &event(), 1);
    }
    assert_eq!(Vec::from_iter(crowd.iter().flat_map(|policy| policy.fallbacks.reasons())), [Fallback::NoPlace]);
}

#[test]
fn a_module_with_the_most_data_segments_is_rewound_and_has_the_same_memory() {
    // With gaps of 0, 1 and 300 bytes. The fixture has two segments of its own.
    let addresses = (0..99_998).scan(8_000, |address, index| {
        *address += if index % 10_000 == 0 { 301 } else { 1 + usize::from(index % 4 == 0) };
        Some(*address)
    });
    let mut addresses = Vec::from_iter(addresses);
    // Go's do not all rise either.
    addresses.rotate_left(500);
    let segments = String::from_iter(addresses.iter().map(|at| format!(r#"(data (i32.const {at}) "{}")"#, at % 10)));
    let items = ITEMS.replace(r#"(data $passive "passive")"#, &segments);
    let body = "(call $report) (i64.store (i32.const 9000) (i64.const -1))";
    let module = Fixture { items: &items, pages: Some(3), ..fixture("", body) }.module();
    let [rewound, plain] =
        [true, false].map(|rewinds| policy_of(&Runtime::new(None).unwrap().with_rewinding(rewinds), module.clone()));
    let wanted = report(&plain, &event(), 1);
    assert_eq!([report(&rewound, &event(), 1), report(&rewound, &event(), 1)], [wanted.clone(), wanted]);
    assert!(rewound.has_spare());
}

#[test]
fn a_start_up_that_reads_the_clock_repeats_with_each_call() {
    let module = fixture("(i64.store (i32.const 9000) (call $now))", "(call $report)").module();
    let policy = policy_of(&Runtime::new(None).unwrap(), module);
    let [early, late, early_again] = [1, 2, 1].map(|now_ms| report(&policy, &event(), now_ms));
    assert!(early != late && early == early_again);
}

#[test]
fn an_instance_that_trapped_is_discarded_and_spares_go_with_their_policy() {
    let runtime = Runtime::new(None).unwrap();
    let module = fixture("", "(if (i64.eq (call $now) (i64.const 2)) (then unreachable))").module();
    let policy = policy_of(&runtime, module);
    report(&policy, &event(), 1);
    assert_fails(policy.keys(&event(), &mut Notes { now_ms: 2, ..Notes::default() }), FailureKind::Trap, "unreachable");
    assert!(!policy.has_spare());
    report(&policy, &event(), 1);
    let id = policy.id;
    drop(policy);
    assert!(runtime.machine.spares.take(id).is_none());
}

#[test]
fn the_copy_does_not_count_against_the_memory_limit() {
    let grown = |pages: u32| {
        let body = format!("(drop (memory.grow (i32.const {pages})))");
        let policy = Fixture { body: &body, ..Fixture::default() }.policy(Limits { memory_bytes: 3 << 16, ..LIMITS });
        policy.unwrap().keys(&event(), &mut Notes::default())
    };
    assert_eq!(grown(2), Ok(vec![]));
    assert_fails(grown(3), FailureKind::Memory, "limits.memory");
}

#[test]
fn memory_that_a_call_was_denied_is_not_charged_to_the_next() {
    let greedy = Fixture { maximum: "2", ..fixture("", "(drop (memory.grow (i32.const 600)))") };
    let policy = policy_of(&Runtime::new(None).unwrap(), greedy.module());
    assert_eq!([(); 3].map(|()| policy.keys(&event(), &mut Notes::default()).is_ok()), [true; 3]);
}

#[test]
fn a_trap_reads_the_same_in_a_new_instance() {
    let configure = "(call $log (i32.const 3) (i32.const 256) (i32.const 16))";
    let module = fixture(configure, "(if (i64.eq (call $now) (i64.const 2)) (then unreachable))").module();
    let policy = policy_of(&Runtime::new(None).unwrap(), module);
    let [new, _, rewound] = [2, 1, 2].map(|now_ms| policy.keys(&event(), &mut Notes { now_ms, ..Notes::default() }));
    assert!(new.is_err() && new == rewound);
}

#[test]
fn no_module_can_claim_that_it_rewinds_itself() {
    let runtime = Runtime::new(None).unwrap();
    let core = Fixture { items: r#"(func (export "trimtab-rewind"))"#, ..Fixture::default() }.module();
    let module = Fixture::default().module();
    let component =
        rewind::instrumented(&encode::component(module.bytes()).unwrap(), rewind::Shadow::of(false)).unwrap();
    for claimant in [core, Module::new(component.into())] {
        assert_refused(runtime.compile(claimant), "a name that trimtab keeps for itself");
    }
}

#[test]
fn a_policy_that_is_built_with_the_sdk_is_rewound() {
    let module = Module::new(include_bytes!("../../../builtin/status-loop.wasm").as_slice().into());
    let policy = policy_of(&Runtime::new(None).unwrap(), module);
    let verdicts = [(); 2].map(|()| policy.filter(&event(), &mut Notes::default()).unwrap());
    assert!(verdicts[0] == verdicts[1] && policy.has_spare());
}
