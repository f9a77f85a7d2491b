//! Random writes in an instance that is rewound, beside a twin that gets a new instance for each call.
//!
//! The module is an interpreter. It reads each step from the clock: the form of the write, its address, a length and a
//! value. Before and after its steps it logs a digest of all its memory and globals, and both must be the twin's.
//! `TRIMTAB_SEEDS=FIRST..END` runs other seeds.

use std::collections::VecDeque;
use std::ops::Range;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::fixture::{Fixture, LIMITS, Notes, event};
use super::rewinding::policy_of;
use crate::model::{Event, Policy};
use crate::wasm::{Configured, Limits, Module, Runtime};

const CARD: u32 = 4096;
/// One page, and one that `configure` adds. The first card holds the fixture's own data.
const MEMORY: u32 = 2 << 16;
const CALLS: usize = 500;

const IMPORTS: &str = r#"(import "trimtab:policy/host@1.0.0" "random" (func $random (param i32 i32)))
    (import "trimtab:policy/host@1.0.0" "now-ms" (func $next (result i64)))
    (import "trimtab:policy/host@1.0.0" "log" (func $log (param i32 i32 i32)))
    (import "trimtab:policy/attempt@1.0.0" "progress-of" (func $progress (param i32 i32 i32)))"#;

/// `$block` is what the allocator returns. `$report` writes nothing: it logs each digit from the fixture's text.
const ITEMS: &str = r#"(global $block (mut i32) (i32.const 8188)) (global $constant i32 (i32.const 1))
    (global $i32 (mut i32) (i32.const 0)) (global $i64 (mut i64) (i64.const 0))
    (global $f32 (mut f32) (f32.const 0)) (global $f64 (mut f64) (f64.const 0))
    (global $v128 (mut v128) (v128.const i64x2 0 0))
    (func $mix (param $sum i64) (param $value i64) (result i64)
        (i64.rotl (i64.mul (i64.xor (local.get $sum) (local.get $value)) (i64.const 0x9e3779b97f4a7c15)) (i64.const 29)))
    (func $report (local $at i32) (local $sum i64)
        (loop
            (local.set $sum (call $mix (local.get $sum) (i64.load (local.get $at))))
            (local.set $at (i32.add (local.get $at) (i32.const 8)))
            (br_if 0 (i32.lt_u (local.get $at) (i32.mul (memory.size) (i32.const 65536)))))
        (local.get $sum)
        (call $mix (i64.extend_i32_u (global.get $block)))
        (call $mix (i64.extend_i32_u (global.get $i32)))
        (call $mix (global.get $i64))
        (call $mix (i64.extend_i32_u (i32.reinterpret_f32 (global.get $f32))))
        (call $mix (i64.reinterpret_f64 (global.get $f64)))
        (call $mix (i64x2.extract_lane 1 (global.get $v128)))
        (local.set $sum)
        (loop
            (call $log (i32.const 0) (i32.add (i32.const 256) (i32.wrap_i64 (i64.and (local.get $sum) (i64.const 15))))
                (i32.const 1))
            (local.set $sum (i64.shr_u (local.get $sum) (i64.const 4)))
            (br_if 0 (i64.ne (local.get $sum) (i64.const 0))))
        (call $log (i32.const 0) (i32.const 272) (i32.const 1)))"#;

/// One way to write, as the body of a function of `$at`, `$length` and `$value`.
struct Form {
    code: String,
    /// It writes at `$at` plus this.
    offset: u32,
    lengths: Range<u32>,
    alignment: u32,
}

fn forms(random: &mut StdRng) -> Vec<Form> {
    let (at, length) = ("(local.get $at)", "(local.get $length)");
    let (i32, i64) = ("(i32.wrap_i64 (local.get $value))", "(local.get $value)");
    let (f32, f64) = (&*format!("(f32.convert_i64_s {i64})"), &*format!("(f64.convert_i64_s {i64})"));
    let v128 = &*format!("(i64x2.splat {i64})");
    let mut forms = Vec::new();
    for (store, value, bytes) in [
        ("i32.store", i32, 4),
        ("i32.store8", i32, 1),
        ("i32.store16", i32, 2),
        ("i64.store", i64, 8),
        ("i64.store8", i64, 1),
        ("i64.store16", i64, 2),
        ("i64.store32", i64, 4),
        ("f32.store", f32, 4),
        ("f64.store", f64, 8),
        ("v128.store", v128, 16),
        ("v128.store8_lane", v128, 1),
        ("v128.store16_lane", v128, 2),
        ("v128.store32_lane", v128, 4),
        ("v128.store64_lane", v128, 8),
    ] {
        let lane = if store.ends_with("lane") { "1" } else { "" };
        for offset in [0, random.random_range(1..3 * CARD)] {
            let code = format!("({store} offset={offset} {lane} {at} {value})");
            forms.push(Form { code, offset, lengths: bytes..bytes + 1, alignment: 1 });
        }
    }
    let usual_block = "(global.set $block (i32.const 8188))";
    let mut add = |code: String, lengths, alignment| forms.push(Form { code, offset: 0, lengths, alignment });
    for lengths in [0..40, CARD - 20..CARD + 40, CARD..5 * CARD] {
        add(format!("(memory.fill {at} {i32} {length})"), lengths.clone(), 1);
        add(format!("(memory.copy {at} (i32.const 250) {length})"), lengths.clone(), 1);
        add(format!("(memory.init $passive {at} (i32.const 0) {length})"), lengths.clone(), 1);
        add(format!("(global.set $block {at}) (call $random {length} (i32.const 512)) {usual_block}"), lengths, 1);
    }
    // The host writes these results at `$at`. The second is longer than any store.
    add(format!("(call $random (i32.const 3) {at})"), 8..9, 4);
    add(format!("(call $progress (i32.const 256) (i32.const 1) {at})"), 24..25, 4);
    for (global, value) in [("i32", i32), ("i64", i64), ("f32", f32), ("f64", f64), ("v128", v128)] {
        add(format!("(global.set ${global} {value})"), 0..1, 1);
    }
    forms
}

/// The address, length and value of a write. Most lie at the edge of a card, or at the end of the memory.
fn arguments(form: &Form, random: &mut StdRng) -> [u64; 3] {
    let length = random.random_range(form.lengths.clone());
    let edge = CARD * random.random_range(4..MEMORY / CARD - 6);
    let start = match random.random_range(0..8) {
        0 => MEMORY - length,
        1 => edge + random.random_range(0..CARD),
        2 | 3 if edge > length + 4 * CARD => edge - length + random.random_range(0..20),
        _ => edge - random.random_range(0..20),
    };
    let at = (start - form.offset) / form.alignment * form.alignment;
    [at.into(), length.into(), random.random()]
}

fn interpreter(forms: &[Form], random: &mut StdRng) -> Module {
    let passive = String::from_iter((0..5 * CARD).map(|_| random.random_range('a'..='z')));
    let mut items = format!("{ITEMS} (data $passive {passive:?}) (type $write (func (param i32 i32 i64)))");
    let (mut names, mut configure) = (String::new(), "(drop (memory.grow (i32.const 1)))".to_owned());
    for (index, form) in forms.iter().enumerate() {
        items += &format!("(func $write{index} (param $at i32) (param $length i32) (param $value i64) {})", form.code);
        names += &format!(" $write{index}");
        // A start-up that asks the host is never rewound.
        if !form.code.contains("(call ") && random.random_bool(0.3) {
            let [at, length, value] = arguments(form, random);
            configure += &format!("(call $write{index} (i32.const {at}) (i32.const {length}) (i64.const {value}))");
        }
    }
    items += &format!("(table funcref (elem {names}))");
    let next = "(i32.wrap_i64 (call $next))";
    let body = format!(
        "(call $report)
         (loop (call_indirect (type $write) {next} {next} (call $next) {next}) (br_if 0 {next}))
         (call $report)"
    );
    let (allocate, text) = ("(return (global.get $block))", "0123456789abcdef ");
    Fixture {
        imports: IMPORTS,
        items: &items,
        configure: &configure,
        body: &body,
        allocate,
        text,
        ..Fixture::default()
    }
    .module()
}

/// The digests before and after the steps.
fn digests(policy: &Configured, event: &Event, script: &VecDeque<u64>) -> String {
    let mut host = Notes { script: script.clone(), ..Notes::default() };
    policy.keys(event, &mut host).unwrap();
    host.lines.into_iter().map(|(_, digit)| digit).collect()
}

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var("TRIMTAB_SEEDS") else { return 0..8 };
    let number = |text: &str| text.parse::<u64>().expect("TRIMTAB_SEEDS is a number or FIRST..END");
    match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn no_call_can_tell_a_rewound_instance_from_its_twin() {
    let (rewinding, plain) = (Runtime::new(None).unwrap(), Runtime::new(None).unwrap().with_rewinding(false));
    for seed in seeds() {
        let random = &mut StdRng::seed_from_u64(seed);
        let forms = forms(random);
        let module = interpreter(&forms, random);
        let (rewound, twin) = (policy_of(&rewinding, module.clone()), policy_of(&plain, module.clone()));
        // Nothing undoes its writes, so it shows that the digest sees each form.
        let reuse = Limits { reuse: true, ..LIMITS };
        let leaking = || Configured::new(plain.compile(module.clone()).unwrap(), "leaking", "{}", reuse).unwrap().0;
        let (mut unseen, mut earlier) = (Vec::from_iter(0..forms.len()), Vec::new());

        for call in 0..CALLS {
            // Half the calls make one write alone, since another's mark could hide that its own is missing.
            let steps = if call % 2 == 0 { 1 } else { random.random_range(2..20) };
            let (mut script, mut written) = (VecDeque::new(), Vec::new());
            for left in (0..steps).rev() {
                let index = if steps == 1 { call / 2 % forms.len() } else { random.random_range(0..forms.len()) };
                let arguments = arguments(&forms[index], random);
                script.extend(arguments.into_iter().chain([index as u64, left]));
                written.push((index, &forms[index].code, arguments));
            }
            let event = Event { after: Some("x".repeat(random.random_range(0..2 * CARD as usize))), ..event() };
            let (ours, theirs) = (digests(&rewound, &event, &script), digests(&twin, &event, &script));
            assert_eq!(ours, theirs, "seed {seed}, call {call}, after these writes: {earlier:#?}");

            if let [(index, ..)] = written[..]
                && unseen.contains(&index)
            {
                let leaking = leaking();
                if digests(&leaking, &event, &script) != digests(&leaking, &event, &script) {
                    unseen.retain(|other| *other != index);
                }
            }
            earlier = written;
        }
        assert_eq!(unseen, [0; 0], "seed {seed}: these forms wrote nothing");
        assert!(rewound.has_spare() && !twin.has_spare());
        assert_eq!(rewound.fallbacks.reasons(), [], "seed {seed}");
    }
}
