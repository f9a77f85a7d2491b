use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use trimtab::decide::{self, Attempt, Input, Moment, Planned, Seed, Step, View};
use trimtab::manifest;
use trimtab::model::{
    Action, Failure, FailureKind, Host, Key, Kind, KindInfo, Level, Object, Outcome, Plan, Query, QueryText,
    SearchError, Target,
};
use trimtab::testing::server::{Kinds, Server};

use super::{KIB, MIB, assert_boundary};
use crate::native::{self, World};

const MANIFEST: &str = "
apiVersion: trimtab.dev/v1alpha1
kind: Controller
metadata: {name: limits}
spec:
  policies: {policy: {module: native}}
  for: {apiVersion: v1, kind: Pod}
  reconciler: policy
  writes: [{apiVersion: v1, kind: Pod, verbs: [status]}]
  calls: [{origin: 'https://example.org'}]
";

struct Pods(BTreeMap<Key, Object>);

impl View for Pods {
    fn kind_info(&self, _: &Kind) -> KindInfo {
        KindInfo::default()
    }

    fn get(&mut self, _: &Kind, key: &Key) -> Result<Option<Object>, Failure> {
        Ok(self.0.get(key).cloned())
    }

    fn find(&mut self, _: &Kind, query: &Query) -> Result<Vec<Object>, Failure> {
        Ok(self.0.values().filter(|pod| query.matches(pod)).cloned().collect())
    }
}

/// The Pod `a/NAME`, whose text has so many bytes.
fn pod(name: &str, bytes: usize) -> Object {
    let with = |text: String| {
        let metadata = json!({"namespace": "a", "name": name, "uid": name});
        Object::from_value(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": text})).unwrap()
    };
    with("a".repeat(bytes - with(String::new()).content().len()))
}

/// Reconciles the Pod `a/own`, beside these others.
fn reconcile(
    others: Vec<Object>,
    policy: impl Fn(&mut dyn Host) -> Result<Plan, Failure> + Send + Sync + 'static,
) -> Planned {
    let program = native::program(manifest::from_text(MANIFEST).unwrap().remove(0), policy);
    let object = Some((Kind::pod(), pod("own", 200)));
    let input = Input::Reconcile { key: Key::parse("a/own"), object, attempt: Attempt::default() };
    let mut view = Pods(others.into_iter().map(|pod| (pod.key().clone(), pod)).collect());
    decide::plan(&program, input, Moment { now_ms: 0, seed: Seed([0; 32]) }, &mut view)
}

fn ask<T>(
    others: Vec<Object>,
    questions: impl Fn(&mut dyn Host) -> Result<T, SearchError> + Send + Sync + 'static,
) -> Result<(), Failure> {
    let planned = reconcile(others, move |host| match SearchError::part(questions(host))? {
        Ok(_) => Ok(Plan::default()),
        Err(cause) => Err(Failure::new(FailureKind::Error, format!("the policy was told: {cause}"))),
    });
    planned.checked.map(drop)
}

fn count(search: String) -> Result<(), Failure> {
    ask(Vec::new(), move |host| host.searcher()?.count(&Kind::pod(), &search))
}

fn act(action: Value) -> Result<Step, Failure> {
    let plan = Plan { actions: vec![serde_json::from_value(action).unwrap()], ..Plan::default() };
    Ok(reconcile(Vec::new(), move |_| Ok(plan.clone())).checked?.steps.remove(0))
}

#[test]
fn a_call_reads_so_many_bytes() {
    // The host keeps the question too, in four forms.
    let question = 4 * "x".len();
    assert_boundary(256 * MIB, "read-limit: read more than 256 MiB", |bytes| {
        let pods = vec![pod("x", MIB), pod("y", bytes - 255 * MIB - 2 * question)];
        ask(pods, |host| {
            for _ in 0..255 {
                host.get(&Kind::pod(), &Key::parse("a/x"))?;
            }
            Ok(host.get(&Kind::pod(), &Key::parse("a/y"))?)
        })
    });
}

#[test]
fn objects_that_are_cut_as_they_are_handed_over_count_too() {
    let read = |finds: usize, gets: usize| {
        ask(Vec::from_iter(["w", "x", "y", "z"].map(|name| pod(name, MIB))), move |host| {
            for _ in 0..finds {
                for object in host.find_shown(&Kind::pod(), &QueryText::default())?.unwrap() {
                    assert_eq!(object.text()?.len(), MIB);
                }
            }
            Ok((0..gets).try_for_each(|_| host.get(&Kind::pod(), &Key::parse("a/x")).map(drop))?)
        })
    };
    assert_eq!(read(63, 3), Ok(()));
    for too_much in [read(63, 4), read(64, 0)] {
        assert_eq!(too_much.unwrap_err().kind, FailureKind::ReadLimit);
    }
}

#[test]
fn a_call_gets_so_many_random_bytes() {
    assert_boundary(MIB, "read-limit: more than 1048576 random bytes", |bytes| {
        ask(Vec::new(), move |host| Ok((host.random(1)?, host.random(bytes - 1)?)))
    });
}

#[test]
fn a_query_is_so_long() {
    assert_boundary(16 * KIB, "the policy was told", |bytes| {
        let query = QueryText { owner_uid: Some("a".repeat(bytes)), ..QueryText::default() };
        let planned = reconcile(Vec::new(), move |host| match host.find(&Kind::pod(), &query)? {
            Ok(_) => Ok(Plan::default()),
            Err(cause) => Err(Failure::new(FailureKind::Error, format!("the policy was told: {cause}"))),
        });
        planned.checked
    });
}

#[test]
fn so_many_log_lines_are_kept_and_so_much_of_each() {
    let logged = |lines: usize, bytes: usize| {
        let planned = reconcile(Vec::new(), move |host| {
            for _ in 0..lines {
                host.log(Level::Info, &"a".repeat(bytes))?;
            }
            Ok(Plan::default())
        });
        Vec::from_iter(planned.decision.logs.into_iter().map(|(_, line)| line))
    };
    let hundred = vec!["a".repeat(4 * KIB); 100];
    assert_eq!(logged(100, 4 * KIB), hundred);
    assert_eq!(logged(101, 4 * KIB + 1), [hundred, vec!["further log lines of this call are dropped".into()]].concat());
}

#[test]
fn the_document_of_a_search_is_so_long() {
    assert_boundary(MIB, "1048576", |bytes| count(format!("{{}}{}", " ".repeat(bytes - 2))));
    assert_boundary(16 * KIB, "16384", |bytes| count(json!({"query": {"ownerUid": "a".repeat(bytes)}}).to_string()));
}

#[test]
fn a_search_has_so_many_parts() {
    let (cause, paths) = ("more than 64 parts", |count: usize| vec!["spec".to_owned(); count]);
    assert_boundary(64, cause, |parts| {
        count(json!({"filter": {"all": vec![json!({"exists": "spec"}); parts - 1]}}).to_string())
    });
    assert_boundary(64, cause, |parts| count(json!({"order": {"paths": paths(parts)}}).to_string()));
    assert_boundary(64, cause, |parts| count(json!({"fields": paths(parts)}).to_string()));
    assert_boundary(64, cause, |parts| {
        ask(Vec::new(), move |host| host.searcher()?.sum(&Kind::pod(), "{}", paths(parts)))
    });
}

#[test]
fn a_page_ends_with_the_result_that_fills_it() {
    for (first, results) in [(MIB - 1, 2), (MIB, 1)] {
        let paged = ask(vec![pod("x", first), pod("y", 200), pod("z", 200)], move |host| {
            assert_eq!(host.searcher()?.objects(&Kind::pod(), "{}", 0..3)?.len(), results);
            Ok(())
        });
        assert_eq!(paged, Ok(()));
    }
}

#[test]
fn a_message_is_cut_to_so_many_bytes() {
    let target = Target::new(&Kind::pod(), &Key::parse("a/own"));
    let kept = |name: &str, mut action: Value, bytes: usize| {
        json_patch::merge(&mut action, &json!({"target": target, "reason": "Long", "message": "a".repeat(bytes)}));
        match act(json!({name: action})).unwrap() {
            Step::Act { action: Action::SetCondition { message, .. } | Action::Notify { message, .. }, .. } => {
                message.len()
            }
            _ => panic!("the step is of another kind"),
        }
    };
    for past in [0, 1] {
        assert_eq!(kept("setCondition", json!({"type": "Ready", "status": "True"}), 32 * KIB + past), 32 * KIB);
        assert_eq!(kept("notify", json!({"warning": false}), KIB + past), KIB);
    }
}

#[test]
fn the_tls_settings_of_a_request_are_so_long() {
    assert_boundary(MIB, "oversized", |bytes| {
        let tls = json!({"ca": "a".repeat(bytes - 1), "identity": "b"});
        let peer = json!({"origin": "https://example.org"});
        let request = json!({"peer": peer, "tls": tls, "method": "GET", "path": "/", "timeoutMs": 1});
        act(json!({"call": {"id": "a", "request": request}}))
    });
}

#[test]
fn a_timer_is_raised_to_the_shortest() {
    for (asked, given) in [(0, 100), (99, 100), (100, 100), (101, 101)] {
        let (mut server, key) = (Server::new(Kinds::default(), 0), Key::parse("a/own"));
        server
            .insert(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"namespace": "a", "name": "own"}}))
            .unwrap();
        let plan = move |_: &mut dyn Host| Ok(Plan { outcome: Outcome::RequeueAfterMs(asked), ..Plan::default() });
        let program = native::program(manifest::from_text(MANIFEST).unwrap().remove(0), plan);
        let controller = Arc::new(World(server.into())).reconcile_once(program, &key);
        assert_eq!(controller.waits(&key).due, Some(Duration::from_millis(given)));
    }
}
