//! Who may see the status page and explanations, which name objects and quote policies.

use std::net::{IpAddr, Ipv4Addr};

/// Istio's sidecar forwards other Pods' requests from this address.
const MESH_INBOUND: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 6));

/// `host` is the request's `Host` header. A web page can make a browser send requests to a forwarded port, but only
/// under a name of its own can it read the answers.
pub fn is_local(peer: IpAddr, host: Option<&str>) -> bool {
    let is_own_name = |host: &str| {
        let Ok(authority) = host.parse::<http::uri::Authority>() else { return false };
        let name = authority.host();
        name.eq_ignore_ascii_case("localhost") || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
    };
    let peer = peer.to_canonical();
    peer.is_loopback() && peer != MESH_INBOUND && host.is_none_or(is_own_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_peers_are_local() {
        let is_allowed = |peer: &str| is_local(peer.parse().unwrap(), Some("localhost:8081"));
        ["127.0.0.1", "::1", "::ffff:127.0.0.1"].iter().for_each(|peer| assert!(is_allowed(peer), "{peer}"));
        for peer in ["10.0.0.1", "192.0.2.1", "::ffff:10.0.0.1", "fe80::1", "0.0.0.0", "::", "127.0.0.6"] {
            assert!(!is_allowed(peer), "{peer}");
        }
    }

    #[test]
    fn a_name_that_was_rebound_to_loopback_is_not() {
        let is_allowed = |host| is_local(Ipv4Addr::LOCALHOST.into(), host);
        for host in [None, Some("LocalHost"), Some("127.0.0.1:8081"), Some("[::1]:8081")] {
            assert!(is_allowed(host), "{host:?}");
        }
        for host in ["example.org", "localhost.example.org:8081", "127.0.0.1.example.org", "a b", ""] {
            assert!(!is_allowed(Some(host)), "{host}");
        }
    }
}
