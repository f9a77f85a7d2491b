//! From a call's destination to a TCP connection.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::guard::Guard;
use super::names::resolve;
use crate::decide::{Call, Destination};

/// How long one address is tried alone before the next joins in (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);
/// Gateways forget a connection that is silent for minutes, and a peer can vanish without closing it.
const KEEPALIVE: Duration = Duration::from_secs(30);

#[derive(Debug, PartialEq)]
pub(super) struct Address {
    /// A name, or an address without brackets.
    pub host: String,
    pub port: u16,
    pub https: bool,
}

impl Address {
    pub fn of(call: &Call, guard: Guard) -> Result<Self, String> {
        let https = call.request.tls.is_some();
        match &call.destination {
            Destination::Pod { ip, port, host_network, host_ip, .. } => {
                let ip = ip.as_deref().ok_or("the Pod has no address, or has ended")?;
                let ip: IpAddr = ip.parse().map_err(|_| "the Pod's status.podIP is not an IP address")?;
                guard.check_pod(ip, *host_network, host_ip.as_deref().and_then(|ip| ip.parse().ok()))?;
                Ok(Self { host: ip.to_string(), port: *port, https })
            }
            Destination::Service { namespace, name, port } => {
                Ok(Self { host: format!("{name}.{namespace}.svc"), port: *port, https })
            }
            Destination::Origin(origin) => {
                Ok(Self { host: origin.host.clone(), port: origin.port, https: origin.https })
            }
        }
    }

    /// The value of the `Host` header.
    pub fn authority(&self) -> String {
        let host = if self.host.contains(':') { format!("[{}]", self.host) } else { self.host.clone() };
        if self.port == if self.https { 443 } else { 80 } { host } else { format!("{host}:{}", self.port) }
    }

    /// The addresses behind it that may be called.
    pub async fn allowed(&self, guard: Guard) -> Result<Vec<SocketAddr>, String> {
        let found = resolve(&self.host).await.map_err(|cause| format!("cannot resolve {}: {cause}", self.host))?;
        guard.screen(found.into_iter().map(|ip| SocketAddr::new(ip, self.port)).collect())
    }
}

/// Takes addresses and no name, so that nothing is resolved again after the guard has looked.
pub(super) async fn to_any(addresses: &[SocketAddr]) -> Result<TcpStream, String> {
    let attempt = |address: SocketAddr| async move {
        TcpStream::connect(address).await.map_err(|error| format!("cannot connect to {address}: {error}"))
    };
    let (mut untried, mut attempts) = (addresses.iter().copied(), FuturesUnordered::new());
    let mut failure = String::new();
    let stream = loop {
        attempts.extend(untried.next().map(attempt));
        tokio::select! {
            ended = attempts.next() => match ended {
                Some(Ok(stream)) => break stream,
                Some(Err(cause)) => failure = cause,
                None => return Err(failure),
            },
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => {}
        }
    };
    // These fail only on a connection that has broken, which the first write reports.
    let _ = stream.set_nodelay(true);
    let _ =
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE));
    Ok(stream)
}
