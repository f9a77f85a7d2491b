//! Components of several modules, as a language's toolchain links them.

use super::fixture::{Notes, event};
use super::rewinding::policy_of;
use crate::model::Policy;
use crate::wasm::fallback::Fallback;
use crate::wasm::{Module, Runtime};

/// `$early` comes before the memory, and `$library` after it with data and a global of its own. `dispatch` traps on any
/// trace of an earlier call, and then leaves one in each place. The host's answer goes to 20000, through a table that a
/// module with no memory fills, and its blocks to 30000.
fn component(more: &str) -> Module {
    let text = format!(
        r#"(component
        (import "trimtab:policy/questions@1.1.0" (instance $questions
            (export "ask" (func (param "name" string) (param "arguments" (list string))
                (result (result (list string) (error string)))))))
        (core module $early
            (global $count (mut i32) (i32.const 0)) (table (export "table") 1 funcref)
            (func (export "count") (result i32) (global.get $count) (global.set $count (i32.const 1))))
        (core instance $early (instantiate $early))
        (core module $owner
            (memory (export "memory") 1) (global (export "shared") (mut i32) (i32.const 0))
            (data (i32.const 64) "\00\00\00\00\50\00\00\00\02\00\00\00\00\00\00\00{{}}now"))
        (core instance $owner (instantiate $owner))
        (core module $library
            (import "owner" "memory" (memory 1)) (import "owner" "shared" (global $shared (mut i32)))
            (import "early" "count" (func $count (result i32))) (import "early" "table" (table 1 funcref))
            (type $ask (func (param i32 i32 i32 i32 i32)))
            (global $own (mut i32) (i32.const 0)) (global $free (mut i32) (i32.const 40000))
            (data (i32.const 9000) "\07")
            (func (export "allocate") (param i32 i32 i32 i32) (result i32)
                (global.get $free) (global.set $free (i32.add (global.get $free) (i32.const 256))))
            (func (export "configure") (param i32 i32) (result i32) (i32.const 64))
            (func (export "dispatch") (param i32 i32 i32 i32) (result i32)
                (if (i32.or (call $count) (i32.or (global.get $own) (global.get $shared))) (then unreachable))
                (if (i32.ne (i32.load (i32.const 9000)) (i32.const 7)) (then unreachable))
                (if (i32.or (i32.load (i32.const 20008)) (i32.load (i32.const 30000))) (then unreachable))
                (global.set $own (i32.const 1)) (global.set $shared (i32.const 1))
                (i32.store (i32.const 9000) (i32.const 8))
                (global.set $free (i32.const 30000))
                (call_indirect (type $ask) (i32.const 82) (i32.const 3) (i32.const 0) (i32.const 0) (i32.const 20000)
                    (i32.const 0))
                (if (i32.eqz (i32.and (i32.load (i32.const 20008)) (i32.ne (i32.load (i32.const 30000)) (i32.const 0))))
                    (then unreachable))
                (i32.const 0)))
        (core instance $library (instantiate $library (with "owner" (instance $owner)) (with "early" (instance $early))))
        (alias core export $owner "memory" (core memory $memory))
        (alias core export $library "allocate" (core func $allocate))
        (core func $ask (canon lower (func $questions "ask") (memory $memory) (realloc $allocate)))
        (core module $fixup
            (import "early" "table" (table 1 funcref)) (import "host" "ask" (func $ask (param i32 i32 i32 i32 i32)))
            (elem (i32.const 0) func $ask))
        (core instance (instantiate $fixup
            (with "early" (instance $early)) (with "host" (instance (export "ask" (func $ask))))))
        (func $configure (param "context" string) (result (result string (error string)))
            (canon lift (core func $library "configure") (memory $memory) (realloc $allocate)))
        (func $dispatch (param "name" string) (param "arguments" (list string))
            (result (result (list string) (error string)))
            (canon lift (core func $library "dispatch") (memory $memory) (realloc $allocate)))
        {more}
        (instance $setup (export "configure" (func $configure)))
        (instance $dispatcher (export "dispatch" (func $dispatch)))
        (export "trimtab:policy/setup@1.1.0" (instance $setup))
        (export "trimtab:policy/dispatcher@1.1.0" (instance $dispatcher)))"#
    );
    Module::new(wat::parse_str(text).unwrap().into())
}

#[test]
fn each_module_of_a_component_is_rewound_and_state_that_cannot_be_means_a_new_instance() {
    let runtime = Runtime::new(None).unwrap();
    for (more, reasons) in [
        ("", vec![]),
        ("(core instance (instantiate $early))", vec![Fallback::Instructions]),
        ("(core module $second (memory 1)) (core instance (instantiate $second))", vec![Fallback::Instructions]),
        ("(type $own (resource (rep i32))) (core func (canon resource.new $own))", vec![Fallback::Instructions]),
        (
            "(core func (canon lower (func $dispatch) (memory $memory) (realloc $allocate)))",
            vec![Fallback::Instructions],
        ),
        ("(component (core module $inner) (core instance (instantiate $inner)))", vec![Fallback::Instructions]),
    ] {
        let policy = policy_of(&runtime, component(more));
        for _ in 0..3 {
            assert_eq!(policy.keys(&event(), &mut Notes::default()), Ok(vec![]), "{more}");
        }
        assert_eq!(policy.fallbacks.reasons(), reasons, "{more}");
    }
}
