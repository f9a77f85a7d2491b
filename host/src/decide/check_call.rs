//! Holds an HTTP call to the manifest's `calls`, and settles where it goes.

use http::{HeaderName, HeaderValue, Method};

use super::{invalid, oversized, ungranted};
use crate::manifest::{CallGrant, Manifest, Origin, PeerGrant};
use crate::model::{Endpoint, Failure, Object, Peer, Request, limits, scan};

const MOST_HEADERS: usize = 100;
const MOST_HEAD_BYTES: usize = 64 << 10;
/// These would change the peer or where the request ends.
const HOST_SET_HEADERS: [&str; 9] = [
    "host",
    "content-length",
    "transfer-encoding",
    "connection",
    "upgrade",
    "te",
    "trailer",
    "expect",
    "proxy-connection",
];

/// A granted request. Its method, path and headers are valid HTTP.
#[derive(Clone, Debug)]
pub struct Call {
    pub request: Request,
    pub destination: Destination,
    /// Calls under one grant share its `maxConcurrent`.
    pub grant: CallGrant,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// `ip` is `None` before the Pod has an address, and once it has ended and the address may be another's.
    Pod {
        uid: String,
        ip: Option<String>,
        port: u16,
        host_network: bool,
        host_ip: Option<String>,
    },
    Service {
        namespace: String,
        name: String,
        port: u16,
    },
    Origin(Origin),
}

/// `pod` is the Pod that the request names, as the call saw it.
pub(super) fn check_call(manifest: &Manifest, request: &Request, pod: Option<&Object>) -> Result<Call, Failure> {
    check_text(request)?;
    let destination = destination(manifest, request, pod)?;
    let grants = |grant: &&CallGrant| match (&grant.peer, &destination) {
        (PeerGrant::Pod { port: granted, labels }, Destination::Pod { port, .. }) => {
            granted.is_none_or(|granted| granted == *port) && pod.is_some_and(|pod| labels.matches(pod))
        }
        (
            PeerGrant::Service { namespace: home, name: granted, port: open },
            Destination::Service { namespace, name, port },
        ) => home.as_ref().is_none_or(|home| home == namespace) && granted == name && open == port,
        (PeerGrant::Origin(granted), Destination::Origin(origin)) => granted == origin,
        _ => false,
    };
    let Some(grant) = manifest.calls.iter().find(grants) else {
        return ungranted(format!("nothing under `calls` grants {}", request.peer));
    };
    Ok(Call { request: request.clone(), destination, grant: grant.clone() })
}

fn destination(manifest: &Manifest, request: &Request, pod: Option<&Object>) -> Result<Destination, Failure> {
    let namespace_of = |Endpoint { key, port }: &Endpoint| match key.namespace() {
        _ if *port == 0 => invalid("port 0 cannot be called"),
        Some(namespace) if !key.is_address() => invalid(format!("{namespace:?} and {:?} name no object", key.name())),
        Some(namespace) if manifest.namespaces.is_empty() || manifest.namespaces.iter().any(|one| one == namespace) => {
            Ok(namespace.to_owned())
        }
        Some(namespace) => ungranted(format!("namespace {namespace} is outside `namespaces`")),
        None => invalid(format!("{} has no namespace", request.peer)),
    };
    match &request.peer {
        Peer::Pod(endpoint) => {
            namespace_of(endpoint)?;
            let Some(pod) = pod else { return invalid(format!("this call did not read Pod {}", endpoint.key)) };
            let status = |name| {
                scan::string_at(pod.content(), &["status", name]).filter(|text| !text.is_empty()).map(String::from)
            };
            let ended = matches!(status("phase").as_deref(), Some("Succeeded" | "Failed"));
            Ok(Destination::Pod {
                uid: pod.uid().to_owned(),
                ip: status("podIP").filter(|_| !ended),
                port: endpoint.port,
                host_network: scan::at(pod.content(), &["spec", "hostNetwork"]) == Some("true"),
                host_ip: status("hostIP"),
            })
        }
        Peer::Service(endpoint) => Ok(Destination::Service {
            namespace: namespace_of(endpoint)?,
            name: endpoint.key.name().to_owned(),
            port: endpoint.port,
        }),
        Peer::Origin(text) => match Origin::parse(text) {
            Ok(origin) if request.tls.is_some() && !origin.https => {
                invalid("TLS settings were given for an http:// origin")
            }
            Ok(origin) => Ok(Destination::Origin(origin)),
            Err(cause) => invalid(cause),
        },
    }
}

/// No message quotes a path or a header's value: either can hold a credential.
fn check_text(request: &Request) -> Result<(), Failure> {
    let Request { method, path, headers, body, timeout_ms, tls, .. } = request;
    let pem =
        tls.iter().flat_map(|tls| [&tls.ca, &tls.identity, &tls.server_name]).flatten().map(String::len).sum::<usize>();
    if body.0.len().max(pem) > limits::HTTP_BODY_BYTES {
        return oversized(format!("a request's body or its TLS settings exceed {} bytes", limits::HTTP_BODY_BYTES));
    }
    let head = method.len() + path.len() + headers.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>();
    if headers.len() > MOST_HEADERS || head > MOST_HEAD_BYTES {
        return oversized(format!(
            "a request has more than {MOST_HEADERS} headers, or {MOST_HEAD_BYTES} bytes of them and its path"
        ));
    }
    if *timeout_ms == 0 || u128::from(*timeout_ms) > limits::HTTP_TIMEOUT.as_millis() {
        return invalid(format!(
            "a call's timeout must be between 1 ms and {} h",
            limits::HTTP_TIMEOUT.as_secs() / 3600
        ));
    }
    if !Method::from_bytes(method.as_bytes()).is_ok_and(|method| !method.as_str().eq_ignore_ascii_case("CONNECT")) {
        return invalid("the method is not an HTTP method, or is CONNECT");
    }
    let plain = path.bytes().all(|byte| byte.is_ascii_graphic() && !b"#\\".contains(&byte));
    if !plain || !path.starts_with('/') || path.starts_with("//") || path.parse::<http::uri::PathAndQuery>().is_err() {
        return invalid("the path must start with one slash, and percent-encode all but printable ASCII, `#` and `\\`");
    }
    for (name, value) in headers {
        let Ok(name) = HeaderName::from_bytes(name.as_bytes()) else { return invalid("a header's name is not valid") };
        if HOST_SET_HEADERS.contains(&name.as_str()) {
            return invalid(format!("the header {name} is the host's to set"));
        }
        if HeaderValue::from_str(value).is_err() {
            return invalid(format!("the value of the header {name} holds a line break or another control character"));
        }
    }
    Ok(())
}
