use serde_json::{Value, json};

use super::*;
use crate::manifest::DocumentPath;

fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    read(bytes.as_ref(), FileLimits::MANIFEST).unwrap().into_iter().map(Document::into_value).collect()
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    read(bytes.as_ref(), FileLimits::MANIFEST).unwrap_err().to_string()
}

#[test]
fn every_ordinary_form_of_a_file_gives_the_same_documents() {
    let plain = "kind: A\nnote: |\n  é\n  🙂\n---\nkind: B\n";
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
    let (a, b) = (r#"{"kind":"A","note":"\u00e9\n\ud83d\ude42\n"}"#, "{\n\t\"kind\":\t\"B\"\n}");
    let forms = [
        plain.into(),
        format!("\u{feff}{plain}").into_bytes(),
        plain.replace("---\n", "---\n\u{feff}").into_bytes(),
        plain.replace('\n', "\r\n").into_bytes(),
        plain.replace('\n', "\r").into_bytes(),
        format!("---\n# Source: empty.yaml\n---\n{plain}...\n---\n").into_bytes(),
        utf16(&format!("\u{feff}{plain}"), u16::to_le_bytes),
        utf16(&format!("\u{feff}{plain}"), u16::to_be_bytes),
        utf16(plain, u16::to_le_bytes),
        format!("{a}\n{b}\n").into_bytes(),
        format!("[{a},{b}]").into_bytes(),
        format!(r#"{{"apiVersion":"v1","kind":"List","items":[{a},{b}]}}"#).into_bytes(),
    ];
    for (index, form) in forms.iter().enumerate() {
        assert_eq!(values(form), [json!({"kind": "A", "note": "é\n🙂\n"}), json!({"kind": "B"})], "form {index}");
    }
}

#[test]
fn items_of_a_typed_list_get_their_kind_and_a_named_object_is_no_list() {
    assert_eq!(
        values("{apiVersion: v1, kind: PodList, items: [{a: 1}]}"),
        [json!({"apiVersion": "v1", "kind": "Pod", "a": 1})]
    );
    assert_eq!(values("{kind: AllowList, metadata: {name: a}, items: [1, 2]}")[0]["items"], json!([1, 2]));
}

#[test]
fn words_mean_what_they_mean_to_kubectl() {
    let read =
        values("a: [0644, 089, 0x1F, 1_000, on, no, 'no', 1.10, 1.0, 1e3, ~, !!str 1, 1.2.3, 1:30, 0x, +, 1e999]");
    let expected =
        json!([420, 89, 31, 1000, true, false, "no", 1.1, 1, 1000, null, "1", "1.2.3", "1:30", "0x", "+", "1e999"]);
    assert_eq!(read[0]["a"], expected);
    assert_eq!(
        values("{on: 2026-01-01T00:00:00Z, 1.10: -inf}"),
        [json!({"on": "2026-01-01T00:00:00Z", "1.10": "-inf"})]
    );
}

#[test]
fn integers_are_exact_to_64_bits_and_refused_beyond() {
    let read = values("a: [9007199254740993, -9223372036854775808, 18446744073709551615]");
    assert_eq!(read[0]["a"], json!([9007199254740993u64, i64::MIN, u64::MAX]));
    assert!(refusal("a:\n  b: [18446744073709551616]").starts_with("2:7: a.b[0]: this number does not fit"));
    assert!(refusal("a: -9223372036854775809").contains("64 bits"));
    assert!(refusal("a: .inf").contains("no form in JSON"));
}

#[test]
fn own_keys_win_over_merged_ones_and_earlier_merges_over_later() {
    let read = values("a: &a {p: 1, q: 1}\nb: &b {q: 2, r: 2}\nc: {p: 3, <<: [*a, *b]}\nd: *a");
    assert_eq!(read[0]["c"], json!({"p": 3, "q": 1, "r": 2}));
    assert_eq!(read[0]["d"], read[0]["a"]);
}

#[test]
fn what_is_ambiguous_or_damaged_is_refused_with_its_line() {
    assert_eq!(refusal("a:\n  b: 1\n  b: 2"), "3:3: a: `b` is given twice, here and on line 2");
    assert!(refusal("{\"a\": 1}\n{\"a\": 1,\n\"a\": 2}").starts_with("3:1: `a` is given twice"));
    assert!(refusal("labels: !legacy\n").contains("`!legacy` is read as a YAML tag"));
    assert!(refusal("a: 1\nb: {{ .Values.b }}").contains("template"));
    assert!(refusal("a:\u{a0}1\nb: 2").contains("no-break space"));
    assert!(refusal("// note\n{\"a\": 1}").contains("not `//`"));
    assert!(refusal(b"a: 1\nb: \xe9").starts_with("2:4: this is not UTF-8"));
    assert!(refusal("a: 1\n\0b: 2").starts_with("2:1: a NUL byte"));
    assert!(refusal("a: &a [*a]").contains("inside the value"));
    assert!(refusal("a: [1\nb: 2").contains("not valid YAML"));
}

#[test]
fn input_past_a_limit_is_refused() {
    let laughs = (1..30).map(|level| format!("a{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    assert!(refusal(format!("a0: &a0 x\n{}", laughs.collect::<String>())).contains("aliases expand past"));
    let towers = (1..200).map(|level| format!("a{level}: &a{level} [*a{}]\n", level - 1));
    assert!(refusal(format!("a0: &a0 x\n{}", towers.collect::<String>())).contains("nested deeper"));
    for depth in [200, 100_000] {
        assert!(refusal(format!("a: {}{}", "[".repeat(depth), "]".repeat(depth))).contains("nested deeper"));
    }
    assert!(refusal("#".repeat((4 << 20) + 1)).contains("4 MiB"));
    assert!(read(b"[1, 2, 3]", FileLimits { bytes: 100, values: 3 }).unwrap_err().message.contains("3 values"));
}

#[test]
fn any_path_has_a_position() {
    let documents = read(b"---\nz: 1\nspec:\n  list:\n    - a\n    - {b: 1, a.b: 2}\n", FileLimits::MANIFEST).unwrap();
    let at = |path: DocumentPath| documents[0].locate(documents[0].nearest(&path).error("here")).to_string();
    let list = DocumentPath::of(&["spec", "list"]);
    assert_eq!(at(DocumentPath::of(&["z"])), "2:1: z: here");
    assert_eq!(at(list.item(1).member("a.b")), r#"6:14: spec.list[1]."a.b": here"#);
    assert_eq!(at(list.item(7)), "4:3: spec.list: here");
}

#[test]
fn words_on_which_the_parser_and_kubectl_differ_go_kubectls_way() {
    let read = values("a: [yEs, 0X1F, 1_000.5, !!int '7', &n 0644, *n, '0X1F']\n1: a\n0x1: b\n'<<': c\n~: d");
    let words = json!(["yEs", 31, 1000.5, 7, 420, 420, "0X1F"]);
    assert_eq!(read, [json!({"a": words, "1": "a", "0x1": "b", "<<": "c", "~": "d"})]);
    let times = values("a: [!!timestamp '2026-01-01', '!!timestamp ']");
    assert_eq!(times, [json!({"a": ["2026-01-01", "!!timestamp "]})]);
    assert!(refusal("1: a\n'1': b").contains("given twice"));
    assert!(refusal("a: 0x10000000000000000").contains("64 bits"));
    for (text, value) in [("a: |\n  1", "1"), ("a: |-\n  1", "1"), ("a: |\n  1\n", "1\n"), ("a:\n \"1\\n\"", "1\n")] {
        assert_eq!(values(text), [json!({"a": value})], "{text}");
    }
}

#[test]
fn input_at_a_limit_is_read() {
    let deepest = format!("{}1{}", "{a: ".repeat(100), "}".repeat(100));
    assert_eq!(values(deepest).len(), 1);
    let limits = FileLimits { bytes: 100, values: 4 };
    assert!(read(b"{a: 1, b: 2, c: 3}", limits).is_ok());
    assert!(read(b"{a: 1, b: 2, c: 3, d: 4}", limits).is_err());
}
