//! Calls that are made once.

use trimtab_sdk::prelude::*;

fn plan(cx: &Context, keeper: &Object, count: usize) -> Plan {
    let mut calls = Calls::recorded_in(cx, keeper, "calls").unwrap();
    for number in 0..count {
        calls.once(&number.to_string(), Request::post(Peer::service("shop/db", 80), "/"));
    }
    calls.into_plan()
}

fn keeper() -> Object {
    Object::new(CONFIG_MAP, "shop/keeper")
}

#[test]
fn each_failure_is_counted_once_and_doubles_the_pause_up_to_five_minutes() {
    let (mut cx, mut keeper) = (Context::fake([]), keeper());
    for seconds in [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300] {
        let sending = plan(&cx, &keeper, 1);
        keeper = sending.patched(&keeper);
        cx = cx.with_progress(&sending.calls()[0].id, Progress::Failed("timed out".into()));
        for _ in 0..2 {
            let waiting = plan(&cx, &keeper, 1);
            assert!(waiting.calls().is_empty());
            assert_eq!(waiting.outcome(), &Outcome::RequeueAfter(Duration::from_secs(seconds)));
            keeper = waiting.patched(&keeper);
        }
        cx = cx.clone().with_now(cx.now() + Duration::from_secs(seconds));
    }
}

#[test]
fn an_answer_is_forgotten_only_once_its_record_is_stored() {
    let first = plan(&Context::fake([]), &keeper(), 1);
    assert!(matches!(first.actions(), [Action::Patch(_), Action::Call(_)]));
    let id = first.calls()[0].id.as_str();
    let cx = Context::fake([]).with_progress(id, Response::new(200, ""));
    let recording = plan(&cx, &first.patched(&keeper()), 1);
    assert!(recording.forgotten().is_empty());
    assert_eq!(plan(&cx, &recording.patched(&keeper()), 1).forgotten(), [id]);
}

#[test]
fn a_pending_call_is_left_to_run_but_repeated_after_a_restart_and_cancelled_by_a_new_generation() {
    let first = plan(&Context::fake([]), &keeper(), 1);
    let (id, keeper) = (first.calls()[0].id.as_str(), first.patched(&keeper()));
    let cx = Context::fake([]).with_progress(id, Progress::Pending);
    assert!(matches!(plan(&cx, &keeper, 1).actions(), [Action::Patch(_)]));
    assert_eq!(plan(&Context::fake([]), &keeper, 1).calls()[0].id, id);
    let edited = plan(&cx, &keeper.with("metadata.generation", 2), 1);
    assert_eq!((edited.forgotten(), edited.calls().len()), (vec![id], 1));
}

#[test]
fn calls_past_the_limit_of_a_key_wait_their_turn() {
    let plan = plan(&Context::fake([]).with_progress("old", Progress::Pending), &keeper(), 1001);
    assert_eq!(plan.calls().len(), 999);
    assert_eq!(plan.patched(&keeper())["status"]["calls"][1000]["state"], "Waiting");
    assert!(matches!(plan.outcome(), Outcome::RequeueAfter(_)));
}
