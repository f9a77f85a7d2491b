use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use crate::model::truncated;
use crate::observe::redact::secrets::{MOST_PATTERNS, REDACTED, Secrets, mask_request, mask_secret};

fn knowing(action: Value) -> Secrets {
    let mut secrets = Secrets::default();
    secrets.add_action(&serde_json::from_value(action).unwrap());
    secrets
}

#[test]
fn a_value_is_scrubbed_plain_encoded_and_in_part() {
    let url = STANDARD.encode("pg://app:correct-horse@db\n");
    let object = json!({"kind": "Secret", "data": {"url": url}, "stringData": {"pin": "4711", "on": "1"}});
    let secrets = knowing(json!({"create": {"object": object}}));
    let cases = [
        ("cannot reach pg://app:correct-horse@db.", "cannot reach [redacted]."),
        ("correct-horse is wrong", "[redacted] is wrong"),
        (&format!("got {url}!"), "got [redacted]!"),
        ("4711, or NDcxMQ==", "[redacted], or [redacted]"),
        ("1 app is fine", "1 app is fine"),
    ];
    cases.iter().for_each(|(text, wanted)| assert_eq!(secrets.scrub(text), *wanted));
}

#[test]
fn a_value_is_scrubbed_wherever_a_message_is_cut_within_it() {
    let value = String::from_iter((0..900).map(|number| format!("{number}é")));
    let secrets = knowing(json!({"create": {"object": {"kind": "Secret", "stringData": {"a": value}}}}));
    for words in [10, 900, 1000, 1019].map(|length| "x".repeat(length)) {
        assert_eq!(secrets.scrub(truncated(&format!("{words}{value}"), 1024)), format!("{words}{REDACTED}"));
    }
    assert_eq!(secrets.scrub(&format!("{} (trap)", truncated(&value, 40))), "[redacted] (trap)");
    assert_eq!(secrets.scrub("up to 0é1é"), "up to 0é1é");
}

#[test]
fn the_copy_in_an_annotation_counts_even_without_the_data() {
    let annotations = json!({"applied": r#"{"stringData":{"a":"hunter2"}}"#});
    let secrets = knowing(json!({"create": {"object": {"kind": "Secret", "metadata": {"annotations": annotations}}}}));
    assert_eq!(secrets.scrub("it has hunter2"), "it has [redacted]");
}

#[test]
fn headers_and_keys_count_as_secret() {
    let headers = [["Authorization", "Bearer abcdefgh1"], ["Content-Type", "text/plain"]];
    let call = json!({
        "peer": {"origin": "https://example.org"}, "method": "GET", "path": "/", "timeoutMs": 1,
        "headers": headers, "tls": {"identity": "private"},
    });
    let secrets = knowing(json!({"call": {"id": "a", "request": call}}));
    assert_eq!(secrets.scrub("abcdefgh1 private text/plain"), "[redacted] [redacted] text/plain");

    let mut parsed = serde_json::from_value(call).unwrap();
    mask_request(&mut parsed);
    assert!(["abcdefgh1", "private"].iter().all(|value| !json!(parsed).to_string().contains(value)));
}

#[test]
fn with_too_many_values_to_look_for_all_text_is_withheld() {
    let words: Vec<_> = (0..2 * MOST_PATTERNS).map(|index| format!("word-{index:08}")).collect();
    let secrets = knowing(json!({"create": {"object": {"kind": "Secret", "stringData": {"a": words.join(" ")}}}}));
    assert_eq!(secrets.scrub(words.last().unwrap()), REDACTED);
}

#[test]
fn a_secret_loses_its_data_and_every_copy_of_it() {
    let annotations = json!({"applied": r#"{"data":{"a":"b2xk"}}"#, "note": "now hunter2", "team": "shop"});
    let mut object = json!({"metadata": {"annotations": annotations}, "data": {"a": "aHVudGVyMg==", "b": null}});
    mask_secret(&mut object);
    let annotations = json!({"applied": REDACTED, "note": "now [redacted]", "team": "shop"});
    assert_eq!(object, json!({"metadata": {"annotations": annotations}, "data": {"a": REDACTED, "b": null}}));

    let add = |path: &str, value: &str| json!({"op": "add", "path": path, "value": value});
    let mut patch = json!([add("/data/a", "eA=="), add("", "whole"), add("/metadata/labels/a", "x")]);
    mask_secret(&mut patch);
    assert_eq!(patch, json!([add("/data/a", REDACTED), add("", REDACTED), add("/metadata/labels/a", "x")]));
}
