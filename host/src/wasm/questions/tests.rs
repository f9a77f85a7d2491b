//! What the shared logic plans is held against the Rust SDK in `tests/core/parity.rs`.

use serde_json::{Value, json};

use super::{Setup, answer, plan};
use crate::model::{
    Action, Failure, FailureKind, Host, Key, Kind, Level, Object, Outcome, Progress, Query, QueryText, Refusal, Shown,
    limits,
};

/// Notes each read and each log line.
#[derive(Default)]
struct Stub {
    objects: Vec<Value>,
    refusals: Vec<Refusal>,
    seen: Vec<String>,
}

impl Stub {
    fn of_kind(&self, kind: &Kind) -> impl Iterator<Item = Object> {
        self.objects.iter().filter(|object| object["kind"] == *kind.kind).filter_map(Object::from_value)
    }

    fn ask(&mut self, setup: Value, name: &str, arguments: &[Value]) -> Result<Result<Vec<Value>, String>, Failure> {
        let arguments = Vec::from_iter(arguments.iter().map(Value::to_string));
        let told = Shown::texts(answer(self, &Setup::of(&setup.to_string()), name, &arguments)?)?;
        Ok(told.map(|documents| documents.iter().map(|text| serde_json::from_str(text).unwrap()).collect()))
    }
}

impl Host for Stub {
    fn get(&mut self, kind: &Kind, key: &Key) -> Result<Option<String>, Failure> {
        self.seen.push(format!("get {} {key}", kind.kind));
        Ok(self.of_kind(kind).find(|object| object.key() == key).map(|object| object.content().to_owned()))
    }

    fn find(&mut self, kind: &Kind, query: &QueryText) -> Result<Result<Vec<String>, String>, Failure> {
        self.seen.push(format!("find {}{query}", kind.kind));
        let found =
            |query: Query| self.of_kind(kind).filter(|it| query.matches(it)).map(|it| it.content().into()).collect();
        Ok(Query::parse(query).map(found).map_err(|error| error.to_string()))
    }

    fn now_ms(&mut self) -> u64 {
        1500
    }

    fn random(&mut self, length: usize) -> Result<Vec<u8>, Failure> {
        Ok(vec![0; length])
    }

    fn log(&mut self, level: Level, message: &str) -> Result<(), Failure> {
        self.seen.push(format!("{level:?} {message}"));
        Ok(())
    }

    fn refusals(&mut self) -> Result<Vec<Refusal>, Failure> {
        Ok(self.refusals.clone())
    }

    fn released(&mut self) -> Result<bool, Failure> {
        Ok(false)
    }

    fn progress_of(&mut self, _: &str) -> Result<Progress, Failure> {
        Ok(Progress::Failed("no route".into()))
    }

    fn call_ids(&mut self) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }
}

const SECRET: &str = "hunter2";

fn kind(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": name})
}

fn target() -> Value {
    json!({"apiVersion": "v1", "kind": "App", "key": "shop/web"})
}

/// Its UID is its name.
fn object(kind: &str, name: &str, owner: Option<(&str, &str)>) -> Value {
    let reference =
        |(kind, name)| json!({"apiVersion": "v1", "kind": kind, "name": name, "uid": name, "controller": true});
    let owners = Vec::from_iter(owner.map(reference));
    let metadata = json!({"namespace": "shop", "name": name, "uid": name, "ownerReferences": owners});
    json!({"apiVersion": "v1", "kind": kind, "metadata": metadata})
}

/// Each question that needs no searcher, with well-formed arguments.
fn questions() -> Vec<(&'static str, Vec<Value>)> {
    let (app, child) = (object("App", "web", None), object("Secret", "db", Some(("App", "web"))));
    let condition = json!({"type": "Ready", "status": "True", "reason": "Up", "message": ""});
    let (head, create) = (json!({"outcomes": ["done"]}), json!({"create": {"object": child}}));
    let wanted = json!({"name": "a", "request": {}});
    vec![
        ("get", vec![kind("App"), json!("shop/web")]),
        ("find", vec![kind("App"), json!({"namespace": "shop"})]),
        ("now", vec![]),
        ("random", vec![json!(3)]),
        ("log", vec![json!("warn"), json!("low")]),
        ("refusals", vec![]),
        ("released", vec![]),
        ("progress", vec![json!("a")]),
        ("callIds", vec![]),
        ("polled", vec![json!("a")]),
        ("changes", vec![]),
        ("ancestors", vec![child.clone(), kind("App"), json!("all")]),
        ("descendants", vec![app.clone(), kind("Secret"), json!("controller")]),
        ("dependents", vec![app.clone(), kind("Secret")]),
        ("owned", vec![app.clone(), child.clone()]),
        ("children", vec![app.clone(), json!([kind("Secret")]), child.clone()]),
        ("status", vec![app.clone(), json!({"lag": {"a": 1}}), json!(false)]),
        ("validCondition", vec![condition.clone()]),
        ("conditionOrRefusal", vec![target(), condition, head.clone(), create.clone()]),
        ("finalizerStage", vec![app.clone(), json!("a/b")]),
        ("finalizerPlan", vec![app.clone(), json!("a/b"), json!(true), head, create]),
        ("calls", vec![app, json!({"member": "calls"}), wanted, Value::Null]),
    ]
}

fn refused() -> Stub {
    let refusal = json!({"target": target(), "code": 403, "reason": "Forbidden", "message": "no"});
    Stub { refusals: vec![serde_json::from_value(refusal).unwrap()], ..Stub::default() }
}

fn ask(name: &str, arguments: &[String]) -> Result<Result<Vec<String>, String>, Failure> {
    Shown::texts(answer(&mut refused(), &Setup::default(), name, arguments)?)
}

fn texts(values: &[Value]) -> Vec<String> {
    values.iter().map(Value::to_string).collect()
}

#[test]
fn an_unknown_name_or_a_wrong_number_of_arguments_ends_the_call() {
    assert!(ask("steal", &[]).unwrap_err().message.contains(r#"asked "steal""#));
    for (name, arguments) in questions() {
        let mut arguments = texts(&arguments);
        assert!(matches!(ask(name, &arguments), Ok(Ok(_))), "{name}");
        if !arguments.is_empty() {
            assert!(ask(name, &[]).unwrap_err().message.contains(&format!("`{name}` lacks argument 1")));
        }
        // These two end in a plan, whose actions are checked when it is returned.
        if !matches!(name, "conditionOrRefusal" | "finalizerPlan") {
            arguments.push("7".into());
            assert_eq!(ask(name, &arguments).unwrap_err().kind, FailureKind::Invalid, "{name}");
        }
    }
}

#[test]
fn a_malformed_argument_is_named_by_its_place_and_never_quoted() {
    for (name, arguments) in questions() {
        for place in (0..arguments.len()).filter(|place| arguments[*place].get("create").is_none()) {
            for wrong in [format!(r#"[["{SECRET}"]]"#), format!(r#"{{"a": "{SECRET}"#), String::new()] {
                let mut arguments = texts(&arguments);
                arguments[place] = wrong;
                let Failure { kind, message } = ask(name, &arguments).unwrap_err();
                assert!(kind == FailureKind::Invalid && !message.contains(SECRET), "{message}");
                assert!(message.starts_with(&format!("`{name}`, argument {}: ", place + 1)), "{message}");
            }
        }
    }
}

#[test]
fn no_cut_or_changed_argument_panics() {
    let deep = format!("{}{}", r#"{"a":["#.repeat(50_000), "]}".repeat(50_000));
    let mut answered = 0;
    for (name, arguments) in questions() {
        let arguments = texts(&arguments);
        for (place, text) in arguments.iter().enumerate() {
            let cuts = (0..text.len()).flat_map(|at| {
                ["", "é", "\\", "\"", "null,"]
                    .map(|put| [&text[..at], put, &text[at + 1..]].concat())
                    .into_iter()
                    .chain([text[..at].into()])
            });
            for changed in cuts.chain([deep.clone()]) {
                let mut arguments = arguments.clone();
                arguments[place] = changed.clone();
                answered += usize::from(ask(name, &arguments).is_ok());
                _ = plan(vec!["{}".into(), changed]);
            }
        }
    }
    assert!(answered > 1000);
}

#[test]
fn an_object_of_any_depth_can_be_an_argument() {
    let deep = format!("{}1{}", r#"{"a":"#.repeat(10_000), "}".repeat(10_000));
    let app = object("App", "web", None).to_string().replacen('{', &format!(r#"{{"status":{{"lag":{deep}}},"#), 1);
    let patch = ask("status", &[app, r#"{"lag":{"b":2}}"#.into(), "true".into()]).unwrap().unwrap();
    let patch: Value = serde_json::from_str(&patch[0]).unwrap();
    assert_eq!(patch["patch"]["body"], json!({"status": {"lag": {"a": null, "b": 2}}}));
}

#[test]
fn walks_read_only_the_kinds_that_are_cached_in_that_namespace() {
    let (app, set) = (object("App", "web", None), object("Set", "web-1", Some(("App", "web"))));
    let pod = object("Pod", "web-1-a", Some(("Set", "web-1")));
    let far = json!({"apiVersion": "v1", "kind": "Far", "namespaces": ["blog"]});
    let setup = json!({"readable": [kind("Set"), far, kind("Secret"), kind("Pod")], "uncached": [kind("Secret")]});
    let mut host = Stub { objects: vec![app.clone(), set, pod.clone()], ..Stub::default() };

    let below = host.ask(setup.clone(), "descendants", &[app.clone(), kind("Pod"), json!("controller")]);
    assert_eq!(below, Ok(Ok(vec![pod.clone()])));
    let finds = [("Pod", "web"), ("Set", "web"), ("Pod", "web-1"), ("Set", "web-1")];
    assert_eq!(host.seen, finds.map(|(kind, owner)| format!("find {kind} in shop owned by {owner}")));

    host.seen.clear();
    assert_eq!(host.ask(setup, "ancestors", &[pod, kind("App"), json!("all")]), Ok(Ok(vec![app])));
    assert_eq!(host.seen, ["get Set shop/web-1", "get App shop/web"]);
}

#[test]
fn an_owner_needs_a_uid() {
    let (mut owner, child) = (object("App", "web", None), object("Pod", "a", None));
    owner["metadata"]["uid"].take();
    for (name, arguments) in
        [("owned", vec![owner.clone(), child.clone()]), ("children", vec![owner, json!([]), child])]
    {
        assert!(ask(name, &texts(&arguments)).unwrap_err().message.contains("App shop/web has no UID"));
    }
}

#[test]
fn spoiled_records_are_an_error_for_the_policy() {
    let mut keeper = object("App", "web", None);
    keeper["status"] = json!({"calls": [SECRET]});
    let error = ask("calls", &texts(&[keeper, json!({"member": "calls"})])).unwrap().unwrap_err();
    assert!(error.starts_with("App shop/web: status.calls: ") && !error.contains(SECRET), "{error}");
}

#[test]
fn a_log_line_may_hold_half_a_surrogate_pair() {
    let mut host = Stub::default();
    answer(&mut host, &Setup::default(), "log", &[r#""warn""#.into(), r#""\ud83d cut""#.into()]).unwrap().unwrap();
    assert!(host.seen[0].starts_with("Warn \u{fffd}") && host.seen[0].ends_with(" cut"));
}

#[test]
fn a_question_keeps_the_limits_of_the_function_that_it_stands_for() {
    for past in [0, 1] {
        let long = json!("a".repeat(limits::TEXT_BYTES + past));
        let mut planned = vec![object("App", "web", None), json!("a/b"), json!(true), json!({})];
        planned.extend(vec![json!({"forget": {"id": "a"}}); limits::ACTIONS_PER_PLAN + past]);
        for (name, arguments) in [
            ("finalizerPlan", planned),
            ("get", vec![kind("App"), long.clone()]),
            ("get", vec![json!({"apiVersion": "v1", "kind": long}), json!("a")]),
            ("progress", vec![long.clone()]),
            ("polled", vec![long.clone()]),
            ("random", vec![json!(limits::RANDOM_BYTES_PER_CALL + past)]),
        ] {
            let kind = ask(name, &texts(&arguments)).err().map(|failure| failure.kind);
            assert_eq!(kind, (past == 1).then_some(FailureKind::Oversized), "{name}");
        }
    }
}

#[test]
fn a_question_may_take_so_much_once_parsed() {
    let members = |count| format!(r#"{{"a":"{}"}}"#, "{".repeat(count));
    let status = |count| ask("status", &[object("App", "web", None).to_string(), members(count), "false".into()]);
    assert!(status(800_000).is_ok());
    assert!(status(840_000).unwrap_err().message.contains("past the limit of 512 MiB once parsed"));
}

fn plan_of(actions: impl IntoIterator<Item = String>) -> Result<crate::model::Plan, Failure> {
    plan(["{}".to_owned()].into_iter().chain(actions).collect())
}

#[test]
fn a_plan_takes_its_most_urgent_outcome_and_keeps_its_actions_in_order() {
    let long = "a".repeat(limits::LOG_LINE_BYTES);
    let outcomes = json!([{"requeueAfterMs": 5}, {"retry": format!("{long}b")}, {"giveUp": "no"}, "done"]);
    let actions = [
        json!({"apply": {"object": {"a": "}"}, "force": true, "manager": "m"}}),
        json!({"patch": {"target": target(), "format": "json", "body": [], "ifUnchanged": true}}),
        json!({"create": {"object": {"b": 1}}}),
        json!({"forget": {"id": "a"}}),
    ];
    let mut documents = vec![json!({"keepGoing": true, "outcomes": outcomes}).to_string()];
    documents.extend(actions.iter().map(|action| format!("{action:#}")));
    let read = plan(documents).unwrap();
    assert_eq!((read.keep_going, read.outcome), (true, Outcome::Retry(long)));
    assert_eq!(read.actions, actions.map(|action| serde_json::from_value::<Action>(action).unwrap()));
}

#[test]
fn a_malformed_plan_is_refused_and_never_quoted() {
    assert!(plan(Vec::new()).unwrap_err().message.contains("no head"));
    assert!(plan(vec![r#"{"outcome":"done"}"#.into()]).unwrap_err().message.contains("unknown field `outcome`"));
    let request = |more: &str| format!(r#"{{"peer":{{"origin":"o"}},"method":"GET","path":"/","timeoutMs":1,{more}}}"#);
    for (action, cause) in [
        (r#"{"steal":{}}"#.to_owned(), "unknown variant `steal`"),
        (r#"{"apply":{"object":{},"forced":true}}"#.into(), "unknown field `forced`"),
        (r#"{"apply":{"force":true}}"#.into(), "missing field `object`"),
        (format!(r#"{{"apply":{{"object":{{}},"force":"{SECRET}"}}}}"#), "a wrong value"),
        (format!(r#"{{"create":{{"object":{{"a":{SECRET}}}}}}}"#), "not valid JSON"),
        (r#"{"create":{"object":{},"object":{}}}"#.into(), "a wrong value"),
        (r#"{"create":{"object":{}},"forget":{"id":"a"}}"#.into(), "not valid JSON"),
        (format!(r#"{{"call":{{"id":"a","request":{}}}}}"#, request(r#""ssl":{}"#)), "unknown field `ssl`"),
        (format!(r#"{{"call":{{"id":"a","request":{}}}}}"#, request(r#""tls":{"cas":""}"#)), "unknown field `cas`"),
    ] {
        let message = plan_of([r#"{"forget":{"id":"a"}}"#.into(), action]).unwrap_err().message;
        assert!(message.starts_with("action 2: ") && message.contains(cause) && !message.contains(SECRET), "{message}");
    }
}

#[test]
fn a_dispatched_plan_has_the_limits_of_any_other() {
    for past in [0, 1] {
        let create = |object: String| vec![format!(r#"{{"create":{{"object":{object}}}}}"#)];
        let mut far = target();
        far["key"] = "a".repeat(limits::TEXT_BYTES + past).into();
        for actions in [
            vec![r#"{"forget":{"id":"a"}}"#.to_owned(); limits::ACTIONS_PER_PLAN + past],
            create(format!(r#""{}""#, "a".repeat(limits::BODY_BYTES - 2 + past))),
            create(["[", "]"].map(|bracket| bracket.repeat(limits::JSON_DEPTH + past)).concat()),
            vec![json!({"evict": {"target": far}}).to_string()],
        ] {
            assert_eq!(plan_of(actions).is_ok(), past == 0);
        }
    }
}
