use serde_json::{Value, json};

use super::{Kinds, MemoryWatch, Server};
use crate::cache::Scope;
use crate::model::Written;
use crate::model::{FieldSelector, Fields, Key, Kind, PatchFormat, Selector, Target};
use crate::model::{Operation, Subresource, Write};

fn target() -> Target {
    Target::new(&Kind::new("example.com/v1", "Widget"), &Key::parse("shop/a"))
}

fn widget(fields: Value) -> Value {
    let mut object =
        json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"namespace": "shop", "name": "a"}});
    json_patch::merge(&mut object, &fields);
    object
}

fn server_with(fields: Value) -> Server {
    let mut server = Server::new(Kinds::default(), 0);
    server.insert(widget(fields)).unwrap();
    server
}

fn send(
    server: &mut Server,
    manager: &str,
    subresource: Option<Subresource>,
    operation: Operation,
) -> Result<Written, u16> {
    server
        .write(&Write { target: target(), subresource, manager: manager.into(), operation })
        .map_err(|error| error.code().unwrap())
}

fn apply(server: &mut Server, manager: &str, fields: Value, force: bool) -> Result<(), u16> {
    send(server, manager, None, Operation::Apply { object: widget(fields), force }).map(drop)
}

fn patch(server: &mut Server, subresource: Option<Subresource>, body: Value) -> Result<Written, u16> {
    send(server, "patcher", subresource, Operation::Patch { format: PatchFormat::Merge, body })
}

fn stored(server: &Server) -> &Value {
    server.value(&target()).unwrap()
}

#[test]
fn an_apply_with_version_one_only_creates_and_one_with_a_uid_never_does() {
    let mut server = Server::new(Kinds::default(), 0);
    assert_eq!(apply(&mut server, "a", json!({"metadata": {"uid": "gone"}}), true), Err(409));
    assert_eq!(apply(&mut server, "a", json!({"metadata": {"resourceVersion": "1"}}), true), Ok(()));
    assert_eq!(apply(&mut server, "a", json!({"metadata": {"resourceVersion": "1"}}), true), Err(409));
    assert_eq!(apply(&mut server, "a", json!({"metadata": {"uid": "gone"}}), true), Err(409));
}

#[test]
fn a_manager_loses_what_it_stops_applying_and_conflicts_with_others() {
    let mut server = server_with(json!({"spec": {"given": 1}, "metadata": {"finalizers": ["theirs"]}}));
    let first = json!({"spec": {"own": {"deep": 1}, "shared": 1}, "metadata": {"finalizers": ["ours"]}});
    apply(&mut server, "a", first, false).unwrap();
    assert_eq!(stored(&server)["metadata"]["finalizers"], json!(["theirs", "ours"]));
    apply(&mut server, "b", json!({"spec": {"shared": 1}}), false).unwrap();
    apply(&mut server, "a", json!({}), false).unwrap();
    assert_eq!(stored(&server)["spec"], json!({"given": 1, "shared": 1}));
    assert_eq!(stored(&server)["metadata"]["finalizers"], json!(["theirs"]));

    server.edit(&target(), &json!({"spec": {"shared": 2}})).unwrap();
    assert_eq!(apply(&mut server, "b", json!({"spec": {"shared": 1}}), false), Err(409));
    assert_eq!(apply(&mut server, "b", json!({"spec": {"shared": 1}}), true), Ok(()));
    assert_eq!(stored(&server)["spec"]["shared"], 1);
}

#[test]
fn status_is_its_own_endpoint_and_only_real_changes_count() {
    let mut server = server_with(json!({"spec": {"size": 1}}));
    let both = json!({"spec": {"size": 2}, "status": {"size": 2}});
    patch(&mut server, Some(Subresource::Status), both.clone()).unwrap();
    assert_eq!((&stored(&server)["spec"]["size"], &stored(&server)["metadata"]["generation"]), (&json!(1), &json!(1)));
    patch(&mut server, None, json!({"spec": {"size": 2}, "status": {"size": 3}})).unwrap();
    assert_eq!(
        (&stored(&server)["status"]["size"], &stored(&server)["metadata"]["generation"]),
        (&json!(2), &json!(2))
    );
    let changes = server.log().len();
    patch(&mut server, None, both).unwrap();
    assert_eq!(server.log().len(), changes);
}

#[test]
fn a_uid_guards_all_but_a_custom_status_and_a_version_guards_that_too() {
    let mut server = server_with(json!({}));
    let with = |metadata| json!({"metadata": metadata, "status": {"size": 1}});
    assert_eq!(patch(&mut server, None, with(json!({"uid": "other"}))).err(), Some(409));
    assert_eq!(patch(&mut server, Some(Subresource::Status), with(json!({"resourceVersion": "1"}))).err(), Some(409));
    assert_eq!(patch(&mut server, Some(Subresource::Status), with(json!({"uid": "other"}))).err(), None);
}

#[test]
fn finalizers_hold_an_object_and_its_namesake_has_another_uid() {
    let mut server = server_with(json!({"metadata": {"finalizers": ["a"]}}));
    let held = server.delete(&target()).unwrap().unwrap();
    assert!(held.is_terminating() && held.generation() == Some(2));
    assert_eq!(patch(&mut server, None, json!({"metadata": {"finalizers": ["a", "b"]}})).err(), Some(422));
    let Ok(Written::Object(last)) = patch(&mut server, None, json!({"metadata": {"finalizers": []}})) else { panic!() };
    assert!(last.same_version(&held) && server.get(&target()).is_none());
    assert_ne!(server.insert(widget(json!({}))).unwrap().uid(), held.uid());
}

#[test]
fn leaving_a_selector_is_a_deletion_to_its_watch() {
    let mut server = server_with(json!({"metadata": {"labels": {"app": "web"}}}));
    let labels = Selector::parse("app=web").unwrap();
    let scope = Scope { kind: target().kind, namespace: None, labels, field_selector: FieldSelector::default() };
    let mut watch = MemoryWatch::start(&server, &scope, &Fields::All);
    assert_eq!(watch.informer.store().objects().len(), 1);
    server.edit(&target(), &json!({"metadata": {"labels": null}})).unwrap();
    watch.next(&server).unwrap()();
    assert_eq!(watch.informer.store().objects().len(), 0);
    server.edit(&target(), &json!({"spec": 1})).unwrap();
    assert!(watch.next(&server).is_none());
}
