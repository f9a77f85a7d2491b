use std::path::Path;
use std::time::Duration;

use rand::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::manifest::yaml::{self, Document, FileLimits};
use crate::model::{Fields, Kind, Selector};

/// `spec` starts on line 5.
fn document(spec: &str) -> Document {
    let indented = spec.replace('\n', "\n  ");
    let text =
        format!("apiVersion: {API_VERSION}\nkind: Controller\nmetadata: {{name: a, uid: x}}\nspec:\n  {indented}");
    yaml::read(text.as_bytes(), FileLimits::MANIFEST).unwrap().remove(0)
}

fn read(spec: &str) -> Result<Manifest, String> {
    let document = document(spec);
    let parsed = validate::parse(document.value(), Path::new("dir"));
    parsed.map(|(manifest, _)| manifest).map_err(|error| document.locate(error).to_string())
}

/// `more` starts on line 7.
fn minimal(more: &str) -> Result<Manifest, String> {
    read(&format!("for: {{apiVersion: example.com/v1, kind: WebApp}}\nreconciler: health-check\n{more}"))
}

const FULL: &str = "\
policies:
  app: {module: app.wasm, config: {domain: example.org}, limits: {memory: 1.5Gi, time: 1m30s}, reuse: true}
  pod-restart: {config: {owners: all}}
  idle: {module: 'builtin:status-loop'}
namespaces: [shop, cart, shop]
serviceAccount: shop:operator
for: {apiVersion: example.com/v1, kind: WebApp, predicates: [status-loop]}
watches:
  - {apiVersion: v1, kind: Pod, labels: a=b, namespaces: [shop], predicates: [pod-restart], mapper: pod-restart}
reads:
  - {apiVersion: apps/v1, kind: Deployment}
  - {apiVersion: v1, kind: Secret, cache: false}
reconciler: app
writes:
  - {apiVersion: apps/v1, kind: Deployment, verbs: [apply]}
  - {apiVersion: apps/v1, kind: Deployment, verbs: [own]}
calls:
  - {pod: {port: 8080}, maxConcurrent: 5}
  - service: {name: db, port: 80}
  - origin: https://dns.example.org
workers: 2
resync: never";

#[test]
fn every_field_is_read() {
    let manifest = read(FULL).unwrap();
    assert_eq!(Vec::from_iter(manifest.policies.keys()), ["app", "pod-restart", "status-loop"]);
    let app = PolicySpec {
        module: ModuleRef::File("dir/app.wasm".into()),
        sha256: None,
        config: json!({"domain": "example.org"}),
        memory_bytes: 3 << 29,
        time: Duration::from_secs(90),
        reuse: true,
    };
    assert_eq!(manifest.policies["app"], app);
    assert_eq!(manifest.policies["pod-restart"].module, ModuleRef::Builtin("pod-restart".into()));
    let sources = manifest.sources.iter().map(|source| (source.namespaces.join(" "), source.track, source.cache));
    let both = || "cart shop".to_owned();
    let expected = [(both(), false, true), ("shop".into(), false, true), (both(), true, true), (both(), false, false)];
    assert_eq!(Vec::from_iter(sources), expected);
    assert_eq!(manifest.writes[&Kind::new("apps/v1", "Deployment")], [Verb::Apply, Verb::Own].into());
    assert_eq!(manifest.calls.iter().map(|call| call.max_concurrent).collect::<Vec<_>>(), [5, 100, 100]);
    assert_eq!((manifest.workers, manifest.resync), (2, None));
    assert_eq!(manifest.service_account, Some(("shop".into(), "operator".into())));
}

#[test]
fn empty_sections_are_the_same_as_none() {
    let blank = minimal("policies:\nnamespaces: []\nwatches:\nreads: []\nwrites: ~\ncalls:\nworkers:\nresync:");
    assert_eq!(blank.unwrap(), minimal("").unwrap());
}

#[test]
fn every_form_of_a_selector_means_the_same() {
    let labels = |form: &str| {
        minimal(&format!("reads: [{{apiVersion: v1, kind: Pod, labels: {form}}}]")).map(|m| m.sources[1].labels.clone())
    };
    assert_eq!(labels("{a: b}").unwrap(), Selector::parse("a=b").unwrap());
    let expressions = "[{key: c, operator: NotIn, values: [d, e]}, {key: f, operator: DoesNotExist}]";
    let form = format!("{{matchLabels: {{a: b}}, matchExpressions: {expressions}}}");
    assert_eq!(labels(&form).unwrap(), Selector::parse("a=b,c notin (d,e),!f").unwrap());
    assert!(labels("{matchLabels: {a: 'b,c'}}").unwrap_err().contains("not a label name or value"));
    assert!(labels("{matchLabel: {a: b}}").unwrap_err().contains("did you mean `matchLabels`"));
}

#[test]
fn a_mistake_is_refused_with_its_line_and_cause() {
    let cases = [
        ("wacthes: []", "spec.wacthes: unknown field; did you mean `watches`?"),
        ("reads: [{apiVersion: v1, kind: pod}]", "did you mean `Pod`?"),
        ("reads: [{apiVersion: v1, kind: configmaps}]", "did you mean `ConfigMap`?"),
        ("reads: [{apiVersion: v1, kind: Deployment}]", "did you mean `{apiVersion: apps/v1, kind: Deployment}`?"),
        ("reads: [{apiVersion: a/../v1, kind: A}]", "neither `v1` nor a group and version"),
        ("reads: [{apiVersion: a/v1, kind: 'A\"'}]", "not the name of a kind"),
        ("reads: [{apiVersion: a/v1, kind: A, resource: '*'}]", "lower-case letters"),
        ("reads: [{apiVersion: v1, kind: Pod, mapper: pod-restart}]", "move this entry to `watches`"),
        ("reads: [{apiVersion: v1, kind: Pod, cache: false, track: true}]", "nothing can be tracked"),
        ("watches: [{apiVersion: v1, kind: Pod, cache: false}]", "only an entry of `reads`"),
        ("watches: [{apiVersion: v1, kind: Pod, mapper: podrestart}]", "did you mean `pod-restart`?"),
        ("watches: [{apiVersion: v1, kind: Pod, mapper: mine}]", "policies:\n  mine: {module: mine.wasm}"),
        ("reads: [{apiVersion: v1, kind: Pod, namespaces: [b]}]\nnamespaces: [a]", "add it to spec.namespaces"),
        ("namespaces: [no]", "found a boolean; put it in quotes"),
        ("writes: [{apiVersion: v1, kind: Pod, verbs: [delete]}]", "reads:\n  - {apiVersion: v1, kind: Pod}"),
        ("writes: [{apiVersion: example.com/v1, kind: Webapp, verbs: [patch]}]", "(`example.com/v1 WebApp` is)"),
        ("writes: [{apiVersion: example.com/v1, kind: WebApp, verbs: [update]}]", "use `apply` or `patch`"),
        ("writes: [{apiVersion: example.com/v1, kind: WebApp, verbs: [evict]}]", "only Pods"),
        ("writes: [{apiVersion: example.com/v1, kind: WebApp}]", "`verbs` must list"),
        ("calls: [{pod: {port: 80}}]", "a called Pod must be readable"),
        ("calls: [{origin: 'https://a.example/path'}]", "an origin is"),
        ("calls: [{service: {name: a, port: 70000}}]", "from 1 to 65535"),
        ("policies: {a: {}}", "`module` is missing"),
        ("policies: {a: {module: a.wasm, sha256: abc}}", "64 hexadecimal digits"),
        ("policies: {a: {module: a.wasm, limits: {memory: 64MB}}}", "such as 64Mi"),
        ("policies: {a: {module: a.wasm, limits: {time: 5}}}", "such as 500ms"),
        ("policies: {a: {module: a.wasm, reuse: 'true'}}", "spec.policies.a.reuse: expected true or false, found text"),
        ("reads: [[v1, Pod]]", "spec.reads[0]: expected a map, found a list"),
        ("reads: [{kind: Pod}]", "spec.reads[0]: `apiVersion` is missing"),
        ("serviceAccount: {name: a, namspace: b}", "spec.serviceAccount.namspace: unknown field; did you mean"),
        ("x-anchor: 1", "spec.x-anchor: unknown field"),
        ("workers: 0", "from 1 to 1024"),
        ("serviceAccount: operator", "NAMESPACE:NAME"),
    ];
    for (more, cause) in cases {
        let refusal = minimal(more).unwrap_err();
        assert!(refusal.starts_with("7:") && refusal.contains(cause), "{more} gave {refusal}");
    }
    assert!(read("reconciler: health-check").unwrap_err().contains("nothing would wake"));
}

#[test]
fn a_value_of_the_wrong_type_is_never_quoted() {
    for more in
        ["reads: hunter2", "reads: [hunter2]", "policies: hunter2", "workers: hunter2", "calls: [{pod: hunter2}]"]
    {
        assert!(!minimal(more).unwrap_err().contains("hunter2"), "{more}");
    }
}

#[test]
fn lists_past_their_limits_are_refused() {
    let many = |count: usize, item: &str| Vec::from_iter((0..count).map(|index| format!("a{index}{item}"))).join(", ");
    assert!(minimal(&format!("namespaces: [{}]", many(1_001, ""))).unwrap_err().contains("limit of 1000"));
    assert!(minimal(&format!("policies: {{{}}}", many(101, ": {module: a}"))).unwrap_err().contains("limit of 100"));
}

#[test]
fn a_damaged_manifest_is_read_or_refused_with_a_line() {
    let whole = serde_saphyr::to_string(document(FULL).value()).unwrap().into_bytes();
    let mut random = StdRng::seed_from_u64(1);
    let mut refused = 0;
    for _ in 0..500 {
        let mut bytes = whole.clone();
        let at = random.random_range(0..bytes.len());
        match *b"\n :-[]{}&*!|'\"#0\xc3$".choose(&mut random).unwrap() {
            b'$' => bytes.truncate(at),
            byte => bytes[at] = byte,
        }
        let parse = |one: &Document| validate::parse(one.value(), Path::new("")).map_err(|error| one.locate(error));
        let parse_all = |documents: Vec<Document>| documents.iter().try_for_each(|one| parse(one).map(drop));
        if let Err(error) = yaml::read(&bytes, FileLimits::MANIFEST).and_then(parse_all) {
            assert!(error.position.is_some_and(|position| position.line > 0), "{error}");
            refused += 1;
        }
    }
    assert!(refused > 250, "only {refused} were refused");
}

#[test]
fn a_policy_is_told_its_roles_and_kinds() {
    let context: Value = serde_json::from_str(&read(FULL).unwrap().context_of("pod-restart")).unwrap();
    assert_eq!(context["config"], json!({"owners": "all"}));
    assert_eq!(context["roles"], json!(["predicate", "mapper"]));
    assert_eq!(context["for"], json!({"apiVersion": "example.com/v1", "kind": "WebApp"}));
    assert_eq!(context["shown"], json!([{"apiVersion": "v1", "kind": "Pod"}]));
    assert_eq!(context["watched"], json!([context["for"], {"apiVersion": "v1", "kind": "Pod"}]));
    assert_eq!(context["readable"].as_array().unwrap().len(), 4);
    assert_eq!(context["uncached"], json!([{"apiVersion": "v1", "kind": "Secret"}]));
}

#[test]
fn needs_add_up_and_what_is_not_granted_comes_with_the_lines_to_add() {
    let answer = json!({"later": 1, "needs": [
        {"apiVersion": "v1", "kind": "Pod", "fields": ["spec.nodeName"]},
        {"apiVersion": "v1", "kind": "Pod", "fields": ["status.phase"]},
        {"apiVersion": "v1", "kind": "Pod", "verbs": ["evict"]},
        {"apiVersion": "apps/v1", "kind": "Deployment", "verbs": ["apply"]},
        {"apiVersion": "v1", "kind": "Node"},
    ]});
    let needs = Needs::parse(&answer.to_string()).unwrap();
    assert_eq!(needs.fields, [(Kind::pod(), Fields::parse(["spec.nodeName", "status.phase"]).unwrap())].into());
    let [node, pod] = needs.ungranted(&read(FULL).unwrap()).try_into().unwrap();
    assert!(node.ends_with("reads:\n  - {apiVersion: v1, kind: Node}"), "{node}");
    assert!(pod.ends_with("writes:\n  - {apiVersion: v1, kind: Pod, verbs: [evict]}"), "{pod}");
}

#[test]
fn changes_can_be_asked_only_of_a_kind_that_has_events_and_is_no_secret() {
    let causes = |version: &str, kind: &str| {
        let answer = json!({"needs": [{"apiVersion": version, "kind": kind, "changes": true}]});
        Needs::parse(&answer.to_string()).unwrap().ungranted(&read(FULL).unwrap()).join("\n")
    };
    assert_eq!([causes("v1", "Pod"), causes("example.com/v1", "WebApp")], ["", ""]);
    assert!(causes("apps/v1", "Deployment").ends_with("watches:\n  - {apiVersion: apps/v1, kind: Deployment}"));
    assert!(causes("v1", "Secret").contains("never kept"));
}

#[test]
fn idle_policies_and_wide_grants_are_warned_of() {
    let (_, found) = validate::parse(document(FULL).value(), Path::new("")).unwrap();
    let expected = ["has no role", "every Secret in cart, shop", "any service account", "amounts to `delete`"];
    assert_eq!(found.len(), expected.len(), "{found:?}");
    for (warning, cause) in found.iter().zip(expected) {
        assert!(warning.cause.contains(cause), "{warning}");
    }
}

#[test]
fn plurals_follow_the_api_servers() {
    let plurals =
        ["Pod", "Ingress", "NetworkPolicy", "Endpoints", "Gateway"].map(|name| kinds::plural(&Kind::new("v1", name)));
    assert_eq!(plurals, ["pods", "ingresses", "networkpolicies", "endpoints", "gateways"]);
}
