//! Seeded property tests of selectors, field paths and projection.

use std::borrow::Cow;
use std::collections::BTreeMap;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use trimtab::model::{FieldPath, Fields, Kind, Object, Selector};

use crate::laws;

const PIECES: &[&str] = &[
    "a", "b.c", "x.io/a", "0", "-", "=", "==", "!=", "!", ",", " ", " in ", " notin ", "(", ")", "(a,b)", "<", ">",
    ".", "\"", "\\", "\\,", "[]", "[", "é", "\0", "\\u00e9", "\n",
];

fn name() -> impl Strategy<Value = String> {
    select(&["a", "b", "c", "a.b", "\"", "\\", "}", "é", ""][..]).prop_map(str::to_owned)
}

fn tree() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        any::<f64>().prop_map(Value::from),
        r#"[a{}\[\]",:\\é\n]{0,20}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 5, |inner| {
        prop_oneof![
            1 => vec(inner.clone(), 0..4).prop_map(Value::from),
            3 => btree_map(name(), inner, 0..6).prop_map(Value::from_iter),
        ]
    })
}

fn fields() -> impl Strategy<Value = Fields> {
    vec(vec(name(), 1..4), 0..8).prop_map(|paths| {
        let mut fields = Fields::identity();
        paths.iter().for_each(|path| fields.add(&Fields::at(path)));
        fields
    })
}

fn object() -> impl Strategy<Value = Value> {
    btree_map(name(), tree(), 0..5).prop_map(|members| {
        let mut object = Value::from_iter(members);
        object["metadata"] = json!({"name": "a", "uid": "u", "resourceVersion": "7", "managedFields": [{"a": {}}]});
        object
    })
}

/// A requirement's text, its label, and the values of that label which it admits.
fn requirement() -> impl Strategy<Value = (String, &'static str, &'static [Option<&'static str>])> {
    const FORMS: &[(&str, &[Option<&str>])] = &[
        ("_", &[Some(""), Some("1"), Some("x")]),
        ("!_", &[None]),
        ("_=x", &[Some("x")]),
        (" _ == 1 ", &[Some("1")]),
        ("_=", &[Some("")]),
        ("_!=x", &[None, Some(""), Some("1")]),
        ("_ in (x, 1)", &[Some("1"), Some("x")]),
        ("_ notin(x,)", &[None, Some("1")]),
        ("_>0", &[Some("1")]),
        ("_<1", &[]),
    ];
    (select(FORMS), select(LABELS)).prop_map(|((form, admitted), label)| (form.replace('_', label), label, admitted))
}

const LABELS: &[&str] = &["a", "in", "x.io/a"];

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_selector_or_path_is_refused_or_prints_as_what_it_means(pieces in vec(select(PIECES), 0..8)) {
        laws::printing_keeps_the_meaning(&pieces.concat());
    }

    #[test]
    fn any_names_can_be_written_as_a_path(names in vec(".{0,6}", 1..5)) {
        let path = FieldPath(names);
        prop_assert_eq!(FieldPath::parse(&path.to_string()), Ok(path));
    }

    #[test]
    fn a_selector_matches_where_each_requirement_does(
        requirements in vec(requirement(), 0..3),
        labels in btree_map(select(LABELS), select(&["", "1", "x"][..]), 0..4),
    ) {
        let labels: BTreeMap<&str, &str> = labels;
        let text = requirements.iter().map(|(text, ..)| text.as_str()).collect::<Vec<_>>().join(",");
        let expected = requirements.iter().all(|(_, label, admitted)| admitted.contains(&labels.get(label).copied()));
        let matched = Selector::parse(&text).unwrap().matches_labels(|name| labels.get(name).map(|value| Cow::from(*value)));
        prop_assert_eq!(matched, expected);
    }

    #[test]
    fn projecting_text_is_projecting_the_tree(tree in tree(), fields in fields()) {
        laws::scanning_agrees_with_parsing(&tree.to_string(), &fields);
        laws::scanning_agrees_with_parsing(&format!(" {tree:#}\n"), &fields);
    }

    #[test]
    fn an_object_that_is_cut_short_is_never_taken(object in object(), fields in fields(), cut: prop::sample::Index) {
        let text = object.to_string();
        let start = &text[..text.floor_char_boundary(cut.index(text.len()))];
        laws::scanning_agrees_with_parsing(start, &fields);
        prop_assert!(Object::parse(&Kind::pod(), start, &fields).is_none());
    }

    #[test]
    fn a_policy_sees_the_same_whatever_else_the_cache_keeps(object in object(), needs in fields(), others in fields()) {
        let mut kept = others;
        kept.add(&needs);
        let shown = |kept| Object::parse(&Kind::pod(), &object.to_string(), kept).unwrap().show(&needs);
        prop_assert_eq!(shown(&kept), shown(&Fields::All));
    }

    #[test]
    fn a_whole_object_loses_only_its_managed_fields(mut object in object()) {
        let cached = Object::parse(&Kind::pod(), &object.to_string(), &Fields::All).unwrap().to_value();
        object["metadata"].as_object_mut().unwrap().remove("managedFields");
        (object["apiVersion"], object["kind"]) = (json!("v1"), json!("Pod"));
        prop_assert_eq!(cached, object);
    }
}
