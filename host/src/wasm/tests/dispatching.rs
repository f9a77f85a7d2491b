//! Modules as Go builds them: with no metadata, on WASI preview 1, and with every role behind `dispatch`.

use serde_json::json;

use super::fixture::{LIMITS, Notes, RUNTIME, event, ungranted};
use super::rewinding::policy_of;
use super::{assert_fails, assert_refused};
use crate::model::{
    Action, AdmissionOperation, AdmissionRequest, Failure, FailureKind, Key, Kind, Level, Outcome, Policy, Review,
    Role, UserInfo, Verdict,
};
use crate::wasm::fallback::Fallback;
use crate::wasm::{Configured, Module, Runtime};

/// `dispatch` runs `body`, and then returns `results`. `$print` writes to standard output, and `$echo` prints a
/// list of strings, a line each. `question` lies at 1024 as a list, with `$asked` items.
#[derive(Clone, Copy, Default)]
struct Plain<'a> {
    items: &'a str,
    initialize: &'a str,
    body: &'a str,
    question: &'a [&'a str],
    results: &'a [&'a str],
}

/// A data segment with a list of strings at that address.
fn list(address: usize, texts: &[&str]) -> String {
    let (mut bytes, mut next) = (Vec::new(), address + 8 * texts.len());
    for text in texts {
        bytes.extend([next as u32, text.len() as u32].map(u32::to_le_bytes).concat());
        next += text.len();
    }
    bytes.extend(texts.concat().bytes());
    format!(r#"(data (i32.const {address}) "{}")"#, String::from_iter(bytes.iter().map(|byte| format!("\\{byte:02x}"))))
}

impl Plain<'_> {
    fn text(&self) -> String {
        let Self { items, initialize, body, question, results } = self;
        format!(
            r#"(module
            (import "trimtab:policy/questions@1.1.0" "ask" (func $ask (param i32 i32 i32 i32 i32)))
            (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
            (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
            (import "wasi_snapshot_preview1" "clock_time_get" (func $clock (param i32 i64 i32) (result i32)))
            (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
            (import "wasi_snapshot_preview1" "args_get" (func $arguments (param i32 i32) (result i32)))
            (import "wasi_snapshot_preview1" "fd_close" (func $close (param i32) (result i32)))
            (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
            (memory (export "memory") 1)
            (global $free (mut i32) (i32.const 16384)) (global $asked i32 (i32.const {asked}))
            (data (i32.const 64) "\00\00\00\00\50\00\00\00\02\00\00\00\00\00\00\00{{}}\n")
            (data (i32.const 96) "\00\00\00\00\00\08\00\00\{count:02x}")
            {question} {results} {items}
            (func $print (param $at i32) (param $length i32)
                (i32.store (i32.const 128) (local.get $at)) (i32.store (i32.const 132) (local.get $length))
                (i64.store (i32.const 136) (i64.const 0x100000052))
                (drop (call $write (i32.const 1) (i32.const 128) (i32.const 2) (i32.const 144)))
                (if (i32.le_u (i32.load (i32.const 144)) (local.get $length)) (then unreachable)))
            (func $echo (param $at i32) (param $count i32)
                (loop (if (local.get $count) (then
                    (call $print (i32.load (local.get $at)) (i32.load offset=4 (local.get $at)))
                    (local.set $at (i32.add (local.get $at) (i32.const 8)))
                    (local.set $count (i32.sub (local.get $count) (i32.const 1)))
                    (br 1)))))
            (func (export "_initialize") {initialize})
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
                (drop (call $clock (i32.const 1) (i64.const 0) (i32.const 152)))
                (global.get $free)
                (global.set $free (i32.and (i32.add (global.get $free) (i32.add (local.get 3) (i32.const 7))) (i32.const -8))))
            (func (export "trimtab:policy/setup@1.1.0#configure") (param i32 i32) (result i32) (i32.const 64))
            (func (export "trimtab:policy/dispatcher@1.1.0#dispatch") (param i32 i32 i32 i32) (result i32)
                {body} (i32.const 96)))"#,
            asked = question.len().saturating_sub(1),
            count = results.len(),
            question = list(1024, question),
            results = list(2048, results),
        )
    }

    fn module(&self) -> Module {
        module(&self.text())
    }

    fn policy(&self) -> Configured {
        Configured::new(RUNTIME.compile(self.module()).unwrap(), "plain", "{}", LIMITS).unwrap().0
    }
}

fn module(text: &str) -> Module {
    Module::new(wat::parse_str(text).unwrap().into())
}

fn returning(results: &[&str]) -> Configured {
    Plain {
        results,
        body: "(call $print (local.get 0) (local.get 1)) (call $echo (local.get 2) (local.get 3))",
        ..Plain::default()
    }
    .policy()
}

fn lines(host: &Notes<'_>) -> Vec<String> {
    Vec::from_iter(host.lines.iter().map(|(_, line)| line.clone()))
}

fn printed(policy: &Configured, now_ms: u64) -> Result<Vec<String>, Failure> {
    let mut host = Notes { now_ms, ..Notes::default() };
    policy.keys(&event(), &mut host).map(|_| lines(&host))
}

fn request() -> AdmissionRequest {
    AdmissionRequest {
        kind: Kind::pod(),
        subresource: None,
        key: Key::parse("a/b"),
        operation: AdmissionOperation::Create,
        user: UserInfo::default(),
        dry_run: true,
        object: Some(json!({"a": 1})),
        old_object: None,
    }
}

#[test]
fn each_role_is_handed_its_documents_and_answers_with_its_own() {
    assert_eq!(Vec::from_iter(RUNTIME.compile(Plain::default().module()).unwrap().roles()), Role::ALL);

    let host = &mut Notes::default();
    assert_eq!(returning(&[r#"{"drop":"why"}"#]).filter(&event(), host), Ok(Verdict::Drop("why".into())));
    assert_eq!(lines(host), ["filter", r#"{"apiVersion":"v1","key":"a/b","kind":"Pod"}"#, "null", "{}"]);

    let keys = returning(&[r#""a/b""#, r#""/c/d""#]).keys(&event(), host);
    assert_eq!(keys, Ok(vec![Key::parse("a/b"), Key::new(None, "c/d")]));

    let host = &mut Notes::default();
    let planner = returning(&[r#"{"outcomes":[{"requeueAfterMs":9}]}"#, r#"{"forget":{"id":"a"}}"#]);
    let plan = planner.reconcile(&Key::parse("a/b"), None, host).unwrap();
    assert_eq!((plan.actions, plan.outcome), (vec![Action::Forget { id: "a".into() }], Outcome::RequeueAfterMs(9)));
    assert_eq!(lines(host), ["reconcile", r#""a/b""#, "null"]);

    let host = &mut Notes::default();
    let reply = returning(&[r#"{"denial":{"message":"no"}}"#]).review(&Review::Validate(request()), host).unwrap();
    assert_eq!(reply.denial.unwrap().message, "no");
    assert!(lines(host)[1].contains(r#""dryRun":true"#) && lines(host)[2..] == [r#"{"a":1}"#, "null"]);

    let reply =
        returning(&[r#"{"warnings":["a\nb"]}"#, r#"{"a":2}"#]).review(&Review::Mutate(request()), host).unwrap();
    assert_eq!((reply.object, reply.warnings), (Some(json!({"a": 2})), vec!["a b".to_owned()]));

    let conversion = Review::conversion(json!({"apiVersion": "a.io/v1", "kind": "A"}), "a.io/v2").unwrap();
    assert_eq!(returning(&[r#"{"a":3}"#]).review(&conversion, host).unwrap().object, Some(json!({"a": 3})));
}

#[test]
fn a_malformed_result_is_a_failure_that_quotes_nothing_and_never_an_admission() {
    let validate = |results| returning(results).review(&Review::Validate(request()), &mut Notes::default());
    assert_fails(validate(&[]), FailureKind::Invalid, "has 0 documents, and needs 1");
    assert_fails(validate(&[r#"{"denied":{"message":"no"}}"#]), FailureKind::Invalid, "unknown field `denied`");
    assert!(!validate(&[r#"{"denial":"hunter2"}"#]).unwrap_err().message.contains("hunter2"));
    assert_fails(returning(&["7"]).keys(&event(), &mut Notes::default()), FailureKind::Invalid, "not a key");
}

#[test]
fn a_reconcilers_error_asks_for_a_retry() {
    let body = "(i32.store (i32.const 96) (i32.const 1)) (i64.store (i32.const 100) (i64.const 0x200000050))";
    let plan = Plain { body, ..Plain::default() }.policy().reconcile(&Key::parse("a"), None, &mut Notes::default());
    assert_eq!(plan.unwrap().outcome, Outcome::Retry("{}".into()));
}

#[test]
fn a_question_reaches_the_host_and_no_read_is_made_at_start() {
    let ask = "(call $ask (i32.load (i32.const 1024)) (i32.load (i32.const 1028)) (i32.const 1032) (global.get $asked)
                   (i32.const 160))
               (call $echo (i32.load (i32.const 164)) (i32.load (i32.const 168)))";
    let answer = |question| printed(&Plain { question, body: ask, ..Plain::default() }.policy(), 7);
    let get = &["get", r#"{"apiVersion":"v1","kind":"Pod"}"#, r#""a/b""#];
    assert_eq!(answer(&["now"]).unwrap(), ["7"]);
    assert_eq!(answer(&["random", "3"]).unwrap(), [r#""cnJy""#]);
    assert_eq!(answer(&["log", r#""warn""#, r#""said""#]).unwrap(), ["said"]);
    assert_eq!(answer(get), Err(ungranted()));
    assert_fails(answer(&["random", "9999999"]), FailureKind::Oversized, "randomness");
    assert_fails(answer(&["teleport"]), FailureKind::Invalid, "teleport");

    let early = RUNTIME.compile(Plain { question: get, initialize: ask, ..Plain::default() }.module()).unwrap();
    assert_refused(Configured::new(early, "early", "{}", LIMITS), "while starting");
}

#[test]
fn a_runtimes_start_is_the_same_each_time_but_a_calls_clock_and_randomness_are_the_hosts() {
    let random = |at: u32| format!("(drop (call $random (i32.const {at}) (i32.const 4)))");
    let wall_clock = "(drop (call $clock (i32.const 0) (i64.const 0) (i32.const 9000)))";
    let initialize = &format!(
        "{} {wall_clock} (if (i64.ne (i64.load (i32.const 9000)) (i64.const 0)) (then unreachable))",
        random(8192)
    );
    // The adapter writes these, so it traps unless its writes are undone too.
    let body = &format!(
        "(if (i32.or (i32.load (i32.const 9000)) (i32.load (i32.const 12288))) (then unreachable))
         {wall_clock} (if (i64.ne (i64.load (i32.const 9000)) (i64.const 7000000)) (then unreachable))
         {} (call $print (i32.const 12288) (i32.const 4))
         (drop (call $arguments (i32.const 200) (i32.const 208))) (call $print (i32.load (i32.const 200)) (i32.const 6))
         (if (i32.ne (call $close (i32.const 3)) (i32.const 8)) (then unreachable))",
        random(12288)
    );
    let runtime = Runtime::new(None).unwrap();
    let policy = policy_of(&runtime, Plain { initialize, body, ..Plain::default() }.module());
    assert_eq!([(); 3].map(|()| printed(&policy, 7).unwrap()), [["rrrr", "policy"]; 3]);
    assert_eq!(policy.fallbacks.reasons(), []);

    // A key that a package makes as it starts must not be predictable.
    let (initialize, body) = (&(random(8192) + &random(8200)), "(call $print (i32.const 8200) (i32.const 4))");
    let policy = policy_of(&runtime, Plain { initialize, body, ..Plain::default() }.module());
    assert_eq!(printed(&policy, 7).unwrap(), ["rrrr"]);
    assert_eq!(policy.fallbacks.reasons(), [Fallback::StartUp]);
}

#[test]
fn a_sleep_moves_the_monotonic_clock_for_that_call_alone_and_counts_as_time() {
    let sleeper = |seconds: u64| {
        let body = &format!(
            "(i64.store (i32.const 324) (i64.const {seconds}000000000))
             (drop (call $poll (i32.const 300) (i32.const 400) (i32.const 1) (i32.const 440)))
             (drop (call $clock (i32.const 1) (i64.const 0) (i32.const 448)))
             (if (i64.ne (i64.load (i32.const 448)) (i64.const {seconds}000000001)) (then unreachable))"
        );
        policy_of(&Runtime::new(None).unwrap(), Plain { body, ..Plain::default() }.module())
    };
    let policy = sleeper(40);
    assert_eq!([(); 2].map(|()| printed(&policy, 0)), [Ok(vec![]), Ok(vec![])]);
    assert_fails(printed(&sleeper(61), 0), FailureKind::Timeout, "60s");
}

#[test]
fn an_exit_carries_the_last_words_on_standard_error() {
    let body =
        "(drop (call $write (i32.const 2) (i32.const 1024) (i32.const 1) (i32.const 144))) (call $exit (i32.const 2))";
    let (policy, mut host) =
        (Plain { question: &["panic: nil map"], body, ..Plain::default() }.policy(), Notes::default());
    assert_fails(policy.keys(&event(), &mut host), FailureKind::Trap, "panic: nil map (the policy called exit(2))");
    assert_eq!(host.lines, [(Level::Warn, "panic: nil map".into())]);
}

#[test]
fn a_command_and_a_later_version_are_refused_with_what_to_do() {
    let command = Plain { items: r#"(func (export "_start"))"#, ..Plain::default() };
    assert_refused(RUNTIME.compile(command.module()), "-buildmode=c-shared");
    let later = module(&Plain::default().text().replace("@1.1.0", "@1.99.0"));
    assert_refused(RUNTIME.compile(later), "needs trimtab:policy@1.99.0, since it imports `questions.ask`");
}

#[test]
fn a_runtime_of_64_mebibytes_is_rewound_to_its_last_byte_and_a_larger_one_is_replaced() {
    let runtime = Runtime::new(None).unwrap();
    let last = "(i32.sub (i32.mul (memory.size) (i32.const 65536)) (i32.const 1))";
    let body = &format!("(if (i32.load8_u {last}) (then unreachable)) (i32.store8 {last} (i32.const 1))");
    for (pages, is_rewound) in [(1023, true), (1024, false)] {
        let initialize = &format!("(drop (memory.grow (i32.const {pages})))");
        let policy = policy_of(&runtime, Plain { initialize, body, ..Plain::default() }.module());
        assert_eq!([(); 2].map(|()| printed(&policy, 1)), [Ok(vec![]), Ok(vec![])]);
        assert_eq!(policy.has_spare(), is_rewound);
    }
}
