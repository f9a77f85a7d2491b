//! Lists and watches on the wire: their requests, and one pass over what comes back.

use super::Resource;
use super::api::Request;
use super::reply::refusal;
use crate::cache::Scope;
use crate::model::ApiError;
use crate::model::scan::{self, Scanner};
use crate::model::{Fields, Kind, Object};

/// A server that lacks the metadata-only form falls back to the whole.
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const PAGE: &str = "500";

/// With no `resourceVersion`, so that a list is never older than what the cache has already shown.
/// `next` is empty for the first page, and `None` for the whole list in one reply.
pub(super) fn page_request(
    resource: &Resource,
    scope: &Scope,
    fields: &Fields,
    next: Option<&str>,
) -> Request<'static> {
    let query = [("limit", next.map_or("", |_| PAGE)), ("continue", next.unwrap_or_default())];
    request(resource, scope, &query, fields.only_metadata().then_some(METADATA_LIST))
}

pub(super) fn watch_request(
    resource: &Resource,
    scope: &Scope,
    fields: &Fields,
    version: &str,
    seconds: u64,
) -> Request<'static> {
    let seconds = seconds.to_string();
    let query = [
        ("watch", "true"),
        ("allowWatchBookmarks", "true"),
        ("resourceVersion", version),
        ("timeoutSeconds", &seconds),
    ];
    request(resource, scope, &query, fields.only_metadata().then_some(METADATA))
}

fn request(
    resource: &Resource,
    scope: &Scope,
    query: &[(&str, &str)],
    accept: Option<&'static str>,
) -> Request<'static> {
    let (labels, fields) = (scope.labels.to_string(), scope.field_selector.to_string());
    let selectors = [("labelSelector", labels.as_str()), ("fieldSelector", fields.as_str())];
    let query: Vec<_> = query.iter().chain(&selectors).filter(|(_, value)| !value.is_empty()).collect();
    let query = serde_urlencoded::to_string(query).unwrap_or_default();
    let plain = Request::get(format!("{}?{query}", resource.collection(scope.namespace.as_deref())));
    Request { accept: accept.unwrap_or(plain.accept), ..plain }
}

pub(super) enum WatchEvent {
    Put(Object),
    Deleted(Object),
    Bookmark(String),
    Error(ApiError),
}

pub(super) fn read_event(kind: &Kind, fields: &Fields, line: &str, scratch: &mut String) -> Option<WatchEvent> {
    // The server writes `type` first, so finding it reads a few bytes.
    let event = scan::at(line, &["type"])?;
    let mut scanner = Scanner::new(line);
    scanner.eat(b'{').then_some(())?;
    while scanner.member()?? != r#""object""# {
        scanner.value()?;
    }
    Some(match event {
        r#""ADDED""# | r#""MODIFIED""# => WatchEvent::Put(Object::scan(kind, &mut scanner, fields, scratch)?),
        r#""DELETED""# => WatchEvent::Deleted(Object::scan(kind, &mut scanner, fields, scratch)?),
        r#""BOOKMARK""# => {
            WatchEvent::Bookmark(scan::string_at(scanner.value()?, &["metadata", "resourceVersion"])?.into())
        }
        r#""ERROR""# => {
            let status = scanner.value()?;
            let code = scan::at(status, &["code"]).and_then(|code| code.parse().ok());
            WatchEvent::Error(refusal(code.unwrap_or(500), status.as_bytes()))
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const POD: &str = r#"{"metadata":{"name":"a","namespace":"b","uid":"u","resourceVersion":"7"}}"#;

    #[test]
    fn an_event_reads_the_same_in_either_order() {
        for line in
            [format!(r#"{{"type":"DELETED","object":{POD}}}"#), format!(r#"{{"object":{POD}, "type":"DELETED"}}"#)]
        {
            let event = read_event(&Kind::pod(), &Fields::All, &line, &mut String::new());
            assert!(matches!(event, Some(WatchEvent::Deleted(object)) if object.version() == 7));
        }
    }
}
