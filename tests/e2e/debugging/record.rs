//! `run --record`, and `replay` of what it wrote. `host/tests/cli/replay.rs` has the rest of `replay`.

use std::fs;
use std::path::Path;

use trimtab_testbed::prelude::*;
use trimtab_testbed::process::scratch_dir;
use trimtab_testbed::{paths, puppet};

use super::{HEADER, PASSWORD_BASE64, Peer, assert_keeps_secrets, secret, shows};

/// All of its files.
fn content(path: &Path) -> Vec<u8> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| content(&entry.unwrap().path())).collect(),
        Err(_) => fs::read(path).unwrap(),
    }
}

fn replay(recording: &Path, more: &[&str]) -> Value {
    let output = trimtab(["replay", recording.to_str().unwrap(), "-o", "json"].iter().chain(more));
    serde_json::from_str(&output.success()).unwrap()
}

/// One policy in every role, which may do anything.
fn controller(peer: &Peer) -> Value {
    let same_spec = json!({"value": "$before/spec", "equals": "$after/spec", "then": [{"drop": "the same spec"}]});
    let config = json!({
        "do": [puppet::copy_size()],
        "filter": [{"if": same_spec}],
        "map": [{"key": "$object/data/widget"}],
        "needs": [POD.with(json!({"fields": ["metadata.labels"]}))],
    });
    let spec = json!({
        "policies": {"puppet": puppet::policy(config)},
        "for": WIDGET.with(json!({"predicates": ["puppet"]})),
        "watches": [CONFIG_MAP.with(json!({"labels": "mapped", "mapper": "puppet"}))],
        "reads": [
            POD.with(json!({"track": false})),
            SECRET.with(json!({"track": false})),
            CONFIG_MAP.with(json!({"track": false})),
            CLUSTER_WIDGET.with(json!({"track": false})),
        ],
        "writes": [
            WIDGET.with(json!({"verbs": ["status", "finalizers"]})),
            CONFIG_MAP.with(json!({"verbs": ["apply", "create", "delete"]})),
            SECRET.with(json!({"verbs": ["create"]})),
            POD.with(json!({"verbs": ["evict"]})),
        ],
        "calls": [{"origin": peer.origin}],
    });
    puppet::controller("widgets", json!([]), spec)
}

/// Has the policy take every kind of action, and end in every way.
fn play(ns: &Namespace, launch: Launch, peer: &Peer) -> Host {
    ns.create(secret("db"));
    ns.create(pod("victim"));
    ns.create(CONFIG_MAP.object("old", json!({})));
    let host = launch.as_admin().flags(["--allow-loopback-calls"]).start();
    let first_time = |steps: Value| json!([{"if": {"value": "$object/status/size", "else": steps}}]);
    let every_action = json!([
        {"get": CONFIG_MAP.with(json!({"as": "old", "name": "old"}))},
        {"get": CLUSTER_WIDGET.with(json!({"as": "none", "name": "none"}))},
        {"find": POD.with(json!({"as": "pods", "labels": "app=victim"}))},
        {"requireUnchanged": "$old"},
        {"applyChild": CONFIG_MAP.object("applied", json!({"data": {"at": "at ${now}", "salt": "$random"}}))},
        {"create": CONFIG_MAP.object("created", json!({}))},
        {"delete": "$old"},
        {"evict": "$pods/0"},
        {"condition": {"type": "Ready", "status": "True", "reason": "Fine", "message": "All is well"}},
        {"addFinalizer": "example.com/hold"},
        {"removeFinalizer": "example.com/hold"},
        {"notify": {"reason": "Done", "message": "Everything"}},
        {"forget": "nothing"},
        {"requeueAfterMs": 3_600_000},
    ]);
    let read_secret = json!({"get": SECRET.with(json!({"as": "db", "name": "db"}))});
    let widgets = json!({
        "actions": first_time(every_action),
        "calls": [peer.call()],
        "retries": first_time(json!([{"retry": "not yet"}])),
        "quits": [{"giveUp": "never"}],
        "quotes": [read_secret, {"giveUp": "it is ${db/data/password}"}],
        "generates": first_time(json!([{"create": SECRET.object("made", json!({"stringData": {"key": "$random"}}))}])),
    });
    for (name, steps) in widgets.as_object().unwrap() {
        ns.create(puppet::widget(name, json!({"size": 42, "do": steps})));
        ns.wait_for_field(WIDGET, name, "/status/size", 42);
    }
    ns.create(puppet::widget("plain", json!({"size": 1.5, "filter": [{"panic": "no verdict"}]})));
    ns.create(CONFIG_MAP.object("link", json!({"metadata": {"labels": {"mapped": ""}}, "data": {"widget": "plain"}})));
    shows(&["/link was created", "to ", "was reconciled"], || host.get("/explain?object=cm/link").body);
    shows(&["the end of call ping"], || host.get("/explain?object=widget/calls").body);
    ns.wait_for_event("Done", "actions");
    host.settles();
    host
}

/// With `TRIMTAB_KEEP_RECORDING=DIR` the recording and its manifest are left there, as a new format's fixture.
#[test]
fn a_killed_host_s_recording_replays_identically_and_holds_no_secret() {
    let (ns, peer, scratch) = (Namespace::shared("shop"), Peer::start(), scratch_dir("recording"));
    let recording = paths::setting("TRIMTAB_KEEP_RECORDING").unwrap_or_else(|| scratch.path().join("new"));
    let launch = ns.host(controller(&peer)).flags(["--record", recording.to_str().unwrap()]);
    let host = play(&ns, launch, &peer);
    let reconciles = host.reconciles();
    host.process.kill();
    let manifests = host.launch.directory();
    let manifest = fs::read_dir(manifests).unwrap().map(|entry| entry.unwrap().path());
    let manifest = manifest.filter(|path| path.extension().is_some_and(|end| end == "yaml")).collect::<Vec<_>>();
    fs::copy(&manifest[0], recording.join("controller.yaml")).unwrap();

    let replayed = replay(&recording, &[]);
    assert_eq!(replayed["decisions"]["reconciler"], reconciles);
    assert!(["predicate", "mapper"].iter().all(|role| replayed["decisions"][role].as_u64() > Some(0)), "{replayed:#}");
    let mut unfit = Vec::from_iter(items(&replayed["records"]).iter().map(|record| {
        (record["object"].as_str().unwrap().rsplit('/').next().unwrap(), record["reason"].as_str().unwrap())
    }));
    unfit.sort();
    unfit.dedup();
    let causes = [("calls", "a reply"), ("generates", "random bytes"), ("quotes", "a Secret's data")];
    let is_as_expected =
        |(seen, wanted): (&(&str, &str), (&str, &str))| seen.0 == wanted.0 && seen.1.contains(wanted.1);
    assert!(unfit.len() == causes.len() && unfit.iter().zip(causes).all(is_as_expected), "{replayed:#}");
    assert_eq!(replay(&recording, &["--manifests", manifests.to_str().unwrap()])["identical"], replayed["identical"]);

    let text = String::from_utf8_lossy(&content(&recording)).into_owned();
    assert_keeps_secrets(&text);
    let encoded = ns.get(SECRET, "made")["data"]["key"].as_str().unwrap().to_owned();
    let generated = base64::Engine::decode(&base64::engine::general_purpose::STANDARD, &encoded).unwrap();
    assert!(!text.contains(&encoded) && !text.contains(str::from_utf8(&generated).unwrap()));
}

#[test]
fn with_secrets_every_decision_is_fit_and_headers_still_stay_out() {
    let (ns, peer, recording) = (Namespace::shared("record"), Peer::start(), scratch_dir("recording"));
    let launch = ns.host(controller(&peer)).flags(["--record", recording.path().to_str().unwrap(), "--record-secrets"]);
    play(&ns, launch, &peer).stop();
    assert_eq!(replay(recording.path(), &[])["records"], json!([]));
    let text = String::from_utf8_lossy(&content(recording.path())).into_owned();
    assert!(text.contains(PASSWORD_BASE64) && !text.contains(HEADER));
}

#[test]
fn a_reply_is_withheld_where_a_secret_could_be_read_and_one_live_read_too_many_is_unfit() {
    let (ns, peer, recording) = (Namespace::shared("record"), Peer::start(), scratch_dir("recording"));
    let spec = json!({"reads": [SECRET.with(json!({"cache": false}))], "calls": [{"origin": peer.origin}]});
    let flags = ["--record", recording.path().to_str().unwrap(), "--allow-loopback-calls"];
    let host = ns.host(puppet::controller("widgets", json!([]), spec)).flags(flags).start();
    let get = json!({"get": SECRET.with(json!({"as": "none", "name": "none-${index}"}))});
    ns.create(puppet::widget("calls", json!({"do": [peer.call()]})));
    ns.create(puppet::widget("reads", json!({"do": [{"repeat": {"times": 33, "do": [get]}}]})));
    shows(&["the end of call ping"], || host.get("/explain?object=widget/calls").body);
    shows(&["reads of uncached objects"], || host.get("/explain?object=widget/reads").body);
    host.stop();

    let unfit = replay(recording.path(), &[])["records"].to_string();
    assert!(unfit.contains("a reply") && unfit.contains("too many live reads"), "{unfit}");
}

#[test]
fn a_recording_stays_within_its_size_and_follows_a_reload() {
    let (ns, recording) = (Namespace::shared("record"), scratch_dir("recording"));
    let controller = |version: u32| puppet::controller("widgets", json!([{"status": {"version": version}}]), json!({}));
    let flags = ["--record", recording.path().to_str().unwrap(), "--record-size", "1Mi"];
    let host = Launch::new(&ns).manifest("widgets.yaml", controller(1)).flags(flags).start();
    for index in 0..12 {
        ns.create(puppet::widget(&format!("w{index}"), json!({"padding": "x".repeat(30_000)})));
        ns.wait_for_field(WIDGET, &format!("w{index}"), "/status/version", 1);
    }
    host.launch.write_manifest("widgets.yaml", controller(2));
    (0..12).for_each(|index| ns.wait_for_field(WIDGET, &format!("w{index}"), "/status/version", 2));
    let reconciles = host.settles().reconciles;
    host.stop();

    assert!((900_000..=1 << 20).contains(&content(recording.path()).len()));
    let replayed = replay(recording.path(), &[]);
    assert!((1..reconciles).contains(&replayed["decisions"]["reconciler"].as_u64().unwrap()), "{replayed:#}");
    assert_eq!(replay(recording.path(), &["--manifests", host.launch.directory().to_str().unwrap()])["different"], 0);
}
