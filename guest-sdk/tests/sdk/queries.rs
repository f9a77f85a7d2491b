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
