//! The suite that the host answers too.

use trimtab_sdk::prelude::*;
use trimtab_sdk::serde_json::{from_str, from_value};

fn suite() -> Value {
    from_str(include_str!("../queries.json")).unwrap()
}

fn needs(kind: Kind, case: &Value) -> Needs {
    let fields: Option<Vec<String>> = from_value(case["needs"].clone()).unwrap();
    fields.map_or(Needs::new(), |fields| Needs::new().fields(kind, fields))
}

#[test]
fn the_fake_answers_queries_as_the_host_does() {
    let suite = suite();
    let objects: Vec<Object> = from_value(suite["objects"].clone()).unwrap();
    for case in suite["queries"].as_array().unwrap() {
        let (kind, text) = (from_value(case.clone()).unwrap(), &case["query"]);
        let fields: Option<Vec<(String, String)>> = from_value(text["fields"].clone()).unwrap();
        let query = fields.into_iter().flatten().fold(Query::all(), |query, (path, value)| query.field(path, value));
        let query = text["namespace"].as_str().into_iter().fold(query, Query::namespace);
        let query = text["labels"].as_str().into_iter().fold(query, Query::labels);
        let query = text["ownerUid"].as_str().into_iter().fold(query, Query::owner_uid);

        let found = Context::fake(&objects).with_needs(needs(kind, case)).find(kind, query);

        let keys = found.map_or(json!("error"), |found| found.iter().map(|object| object.key().to_string()).collect());
        assert_eq!(keys, case["expect"], "{}", case["name"]);
    }
}

fn filter(document: &Value) -> Filter {
    let (test, argument) = document.as_object().unwrap().iter().next().unwrap();
    let path = || argument[0].as_str().unwrap();
    let each = || argument.as_array().unwrap().iter().map(filter);
    match test.as_str() {
        "exists" => Filter::exists(argument.as_str().unwrap()),
        "in" => Filter::one_of(path(), texts(&argument[1])),
        "greater" => Filter::greater(path(), argument[1].as_i64().unwrap()),
        "less" => Filter::less(path(), argument[1].as_i64().unwrap()),
        "item" => Filter::item(path(), filter(&argument[1])),
        "ordinal" => Filter::ordinal(argument[0].as_u64().unwrap()..=argument[1].as_u64().unwrap()),
        "not" => !filter(argument),
        "all" => Filter::all(each()),
        "any" => Filter::any(each()),
        other => panic!("{other}"),
    }
}

fn texts(list: &Value) -> Vec<String> {
    from_value(list.clone()).unwrap()
}

/// The search that makes this document.
fn search<'a>(cx: &'a Context, kind: Kind, document: &Value) -> Search<'a> {
    let terms = &document["query"];
    let query = terms["namespace"].as_str().into_iter().fold(Query::all(), Query::namespace);
    let mut search = cx.search(kind, terms["labels"].as_str().into_iter().fold(query, Query::labels));
    if let Some(prefix) = terms["namePrefix"].as_str() {
        search = if terms["numbered"] == true { search.numbered(prefix) } else { search.name_prefix(prefix) };
    }
    if let Some(name) = terms["ownerKind"].as_str() {
        search = search.owner_kind(Kind::named("v1", name));
    }
    for (name, part) in document.as_object().unwrap() {
        let start = || Object::from_serde(&part["object"]).unwrap();
        let follow = || from_value(part["follow"].clone()).unwrap();
        search = match name.as_str() {
            "below" => search.below(&start(), follow()),
            "above" => search.above(&start(), follow()),
            "filter" => search.filter(filter(part)),
            "order" if part["descending"] == true => search.descending(texts(&part["paths"])),
            "order" => search.ascending(texts(&part["paths"])),
            "fields" => search.fields(texts(part)),
            _ => search,
        };
    }
    search
}

#[test]
fn the_fake_answers_searches_as_the_host_does() {
    let suite: Value = from_str(include_str!("../searches.json")).unwrap();
    let objects: Vec<Object> = from_value(suite["objects"].clone()).unwrap();
    for case in suite["searches"].as_array().unwrap() {
        let kind = from_value(case.clone()).unwrap();
        let cx = Context::fake(&objects).with_needs(needs(kind, case));
        let search = search(&cx, kind, &case["search"]);

        let answer = if case["sum"].is_array() {
            search.sum(texts(&case["sum"])).map(Value::from)
        } else if case["search"]["fields"].is_array() {
            search.objects().map(|objects| objects.map(|object| json!(object)).collect())
        } else {
            search.keys().map(|keys| keys.map(|key| key.to_string()).collect())
        };

        assert_eq!(answer.unwrap_or(json!("error")), case["expect"], "{}", case["name"]);
    }
}

#[test]
fn pages_join_up_and_can_be_skipped() {
    let names: Vec<_> = (0..100).map(|index| format!("shop/p{index:02}")).collect();
    let pods: Vec<_> = names.iter().map(|name| Object::new(POD, name)).collect();
    let cx = Context::fake(&pods);
    let search = cx.search(POD, Query::all());
    assert_eq!(search.keys().unwrap().map(|key| key.to_string()).collect::<Vec<_>>(), names);

    let mut keys = search.keys().unwrap();
    assert_eq!([1, 3, 60].map(|skipped| keys.nth(skipped).unwrap()), ["shop/p01", "shop/p05", "shop/p66"]);
    assert_eq!(keys.len(), 33);
    assert_eq!(keys.last().unwrap(), "shop/p99");
    assert_eq!(search.keys().unwrap().nth(100), None);
    assert_eq!(search.filter(Filter::ordinal(0..0)).count().unwrap(), 0);
}

#[test]
fn keys_are_all_there_and_counted_on_either_side_of_a_page() {
    for count in [0, 1, 15, 16, 17, 48, 49] {
        let pods = Vec::from_iter((0..count).map(|index| Object::new(POD, format!("shop/p{index:02}"))));
        let cx = Context::fake(&pods);
        let keys = cx.search(POD, Query::all()).keys().unwrap();
        assert_eq!(keys.len(), count);
        assert!(keys.eq(pods.iter().map(|pod| pod.key().clone())), "{count}");
    }
}

#[test]
fn the_fake_projects_as_the_host_does() {
    let suite = suite();
    let object = Object::from_serde(&suite["projected"]).unwrap();
    for case in suite["projections"].as_array().unwrap() {
        let shown = Context::fake([&object]).with_needs(needs(POD, case)).require(POD, object.key()).unwrap();
        assert_eq!(*shown.as_value(), case["expect"], "{}", case["name"]);
    }
}

#[test]
#[should_panic(expected = "the manifest does not list v1 Secret")]
fn reading_an_unlisted_kind_ends_the_call() {
    let _ = Context::fake([]).with_readable([POD]).get(SECRET, "shop/token");
}
