//! A watch on the wire: its request, and one pass over each event.

use kube::core::params::WatchParams;

use crate::cache::Scope;
use crate::cluster::api::{HttpRequest, accept_metadata};
use crate::cluster::discovery::ServedResource;
use crate::cluster::paging::parameter;
use crate::cluster::reply::refusal;
use crate::model::scan::{self, Scanner};
use crate::model::{ApiError, Fields, Kind, Object};

pub(super) fn watch_request(
    resource: &ServedResource,
    scope: &Scope,
    fields: &Fields,
    version: &str,
    seconds: u64,
) -> Result<HttpRequest, ApiError> {
    let params = WatchParams {
        label_selector: parameter(&scope.labels),
        field_selector: parameter(&scope.field_selector),
        timeout: Some(u32::try_from(seconds).unwrap_or(u32::MAX)),
        bookmarks: true,
        send_initial_events: false,
    };
    let request = resource.requests(scope.namespace.as_deref()).watch(&params, version)?;
    Ok(if fields.only_metadata() { accept_metadata(request, "PartialObjectMetadata") } else { request })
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
    if !scanner.eat(b'{') {
        return None;
    }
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
