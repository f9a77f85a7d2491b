//! A sink cannot come by a Secret, however careless it is.

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::controller::queue::{Arrival, Cause, HotLoop, Origin, Pattern, Turn, Waits};
use crate::controller::{Effect, End, Observer, Pass, Reconciled, Routed, StepReport};
use crate::decide::{Answer, Decision, Input, Moment, Read, Route, RouteEnd, Seed};
use crate::manifest::Program;
use crate::manifest::load::{LoadOptions, Loader};
use crate::model::{
    Action, Change, Failure, FailureKind, FieldPath, Key, Kind, Level, Object, Outcome, Plan, QueryText, Refusal,
    Target, Verdict,
};
use crate::observe::redact::{DecisionReport, PassReport, REDACTED, Redactor, RouteReport, Secrets, Sink};

const PASSWORD: &str = "correct-horse";

/// Prints all that it can reach, each part on a line that starts with its name.
#[derive(Default)]
struct Careless(Mutex<Vec<String>>);

impl Careless {
    fn print(&self, part: &str, value: impl Debug) {
        self.0.lock().push(format!("{part}: {value:?}"));
    }

    fn print_decision(&self, decision: DecisionReport<'_>) {
        self.print("logs", Vec::from_iter(decision.logs()));
        self.print("reads", Vec::from_iter(decision.reads().map(|read| read.terms())));
        self.print("verdict", decision.verdict());
        self.print("failure", decision.failure());
    }
}

impl Sink for Careless {
    fn routed(&self, report: &RouteReport<'_>) {
        self.print("route", &report.end);
        report.decisions().for_each(|decision| self.print_decision(decision));
        self.print("event record", report.to_record("", false).unwrap().to_line());
    }

    fn reconciled(&self, report: &PassReport<'_>) {
        self.print("causes", &report.causes);
        self.print("end", &report.end);
        self.print("hot loop", &report.hot_loop);
        self.print_decision(report.decision.unwrap());
        for action in report.actions() {
            self.print("effect", action.effect());
            self.print("gist", action.gist());
            self.print("prediction", action.prediction());
        }
        self.print("reconcile record", report.to_record("", false).unwrap().unwrap().to_line());
    }
}

fn object(kind: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"namespace": "shop", "name": "db"}, "data": data})
}

/// One that has read the Secret, and quotes it wherever it can.
fn decision(program: &Program, input: Input, answer: Result<Answer, Failure>) -> Decision {
    let secret = Object::from_value(&object("Secret", json!({"password": "Y29ycmVjdC1ob3JzZQ=="})));
    let query = QueryText { labels: Some(format!("token={PASSWORD}")), ..QueryText::default() };
    Decision {
        policy: program.reconciler().name.clone(),
        input,
        moment: Moment { now_ms: 0, seed: Seed([0; 32]) },
        used_random: false,
        reads: vec![
            Read::Get { kind: Kind::new("v1", "Secret"), key: Key::parse("shop/db"), object: secret },
            Read::Find { kind: Kind::pod(), query: Arc::new(query), objects: Vec::new() },
        ],
        logs: vec![(Level::Info, PASSWORD.to_owned())],
        answer,
        took: Duration::ZERO,
        memory: None,
    }
}

fn route_an_event(program: &Program, observer: &dyn Observer) {
    let change = Change::Created(Object::from_value(&object("Pod", json!({}))).unwrap());
    let input = || Input::Filter { kind: Kind::pod(), change: change.clone() };
    let failure = Failure::new(FailureKind::Error, PASSWORD);
    let answers = [Ok(Answer::Verdict(Verdict::Keep(PASSWORD.to_owned()))), Err(failure.clone())];
    let decisions = answers.map(|answer| decision(program, input(), answer)).into();
    let route = Route { decisions, end: RouteEnd::Failed(failure) };
    let source = &program.manifest.sources[0];
    observer.routed(&Routed {
        program,
        source,
        change: &change,
        arrival: Arrival::Watch,
        route: &route,
        readers: &Default::default(),
    });
}

fn reconcile(program: &Program, observer: &dyn Observer) {
    let (key, text) = (Key::parse("shop/db"), || PASSWORD.to_owned());
    let (target, fields) = (Target::new(&Kind::new("v1", "ConfigMap"), &key), vec![FieldPath(vec![text()])]);
    let copy = object("ConfigMap", json!({"url": format!("pg://{PASSWORD}@db")}));
    let refusal = |kind, message| {
        Effect::Refused(Refusal {
            target: Target::new(&Kind::new("v1", kind), &key),
            code: 422,
            reason: "".into(),
            message,
        })
    };
    let effects = [
        Effect::Written(fields.clone()),
        Effect::Stale(text()),
        Effect::Withheld { before: None, after: Some(copy.clone()) },
        refusal("ConfigMap", text()),
        refusal("Secret", "in a form of the server's own: horse".to_owned()),
        Effect::Done,
    ];
    let mut actions = vec![Action::Create { object: copy.clone() }; effects.len() - 1];
    actions.push(Action::Notify { target: target.clone(), warning: true, reason: "Told".into(), message: text() });
    let step = |(action, effect): (&Action, _)| StepReport {
        action: action.name(),
        target: Some(target.clone()),
        effect,
        states: None,
        namespace_is_ending: false,
    };
    let steps = actions.iter().zip(effects).map(step).collect();
    let plan = Plan { actions, keep_going: true, outcome: Outcome::Retry(text()) };
    let attempt = serde_json::from_value(json!({"changes": {"events": [{"before": copy, "after": copy}]}})).unwrap();
    let (end, input) =
        (End::Planned(plan.outcome.clone()), Input::Reconcile { key: key.clone(), object: None, attempt });
    let pass = &Pass { decision: Some(decision(program, input, Ok(Answer::Plan(plan)))), steps, end };
    let zero = Duration::ZERO;
    let turn = &Turn { key, causes: vec![Cause::Call(text())], origin: Origin::Own, waited: zero };
    let hot_loop = Some(&HotLoop { pattern: Pattern::Rewrites, target, fields, delay: zero });
    observer.reconciled(&Reconciled {
        program,
        turn,
        pass,
        hot_loop,
        ending_namespaces: &[],
        waits: Waits::default(),
        now: zero,
        took: zero,
    });
}

fn program() -> Arc<Program> {
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("../policies/manifests/pod-restart.yaml");
    Loader::new(LoadOptions { no_cache: true, ..LoadOptions::default() })
        .unwrap()
        .load_file(&manifest)
        .programs
        .remove(0)
}

#[test]
fn a_secret_too_deep_to_parse_withholds_all_text() {
    let (program, kind) = (program(), Kind::new("v1", "Secret"));
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    let change = Change::Created(Object::from_value(&object("Secret", json!({"pin": "4711", "deep": deep}))).unwrap());
    let decision = decision(&program, Input::Filter { kind, change }, Ok(Answer::Keys(Vec::new())));
    assert_eq!(Secrets::of(&program, &[decision]).scrub("the pin is 4711"), REDACTED);
}

#[test]
fn a_sink_that_prints_all_it_is_given_prints_no_secret() {
    let program = program();
    let sink = Arc::new(Careless::default());
    let redactor = Redactor::new(vec![sink.clone()]);
    route_an_event(&program, &redactor);
    reconcile(&program, &redactor);

    let lines = sink.0.lock();
    for line in lines.iter() {
        assert!(!line.contains("horse") && !line.contains("Y29ycmVjdC1ob3JzZQ"), "{line}");
    }
    for part in lines.iter().map(|line| line.split(':').next().unwrap()) {
        assert!(lines.iter().any(|line| line.starts_with(part) && line.contains(REDACTED)), "{part} quoted nothing");
    }
}

/// The compiler keeps a report's raw parts from a sink. This closes the ways round it.
#[test]
fn only_the_redactor_observes_a_live_controller_and_only_replay_opens_objects() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let users = |folders: &[&str], words: &[&str]| {
        let files = folders.iter().flat_map(|folder| WalkDir::new(root.join(folder)).sort_by_file_name());
        let files = files.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
        let uses = |text: String| words.iter().any(|word| text.contains(word));
        let files = files.filter(|path| uses(std::fs::read_to_string(path).unwrap()));
        Vec::from_iter(files.map(|path| path.strip_prefix(&root).unwrap().display().to_string()))
    };
    let mut observers = users(&["observe", "live", "cli"], &["Observer for "]);
    observers.retain(|file| !file.ends_with("tests/sinks.rs"));
    assert_eq!(observers, ["observe/redact/mod.rs"]);

    let mut openers = users(&["observe"], &[".content()", ".show(", ".to_value()", "Secrets::"]);
    openers.retain(|file| !file.starts_with("observe/redact/"));
    assert_eq!(openers, ["observe/recording/replay.rs", "observe/recording/trial.rs"]);
}
