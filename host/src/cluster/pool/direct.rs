//! A client that reads ahead on its sockets.
//!
//! rustls asks a socket for 4 KiB at a time, so an event of a Pod takes three system calls and a list takes thousands.
//! kube's own client has no place for a buffer below TLS, so this is the same stack built from kube's parts.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, BytesMut};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::{Body, ConfigExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tower::{ServiceBuilder, ServiceExt};

const AHEAD: usize = 64 << 10;

/// The config's user must have nothing but certificates.
pub(super) fn client(config: kube::Config) -> Result<kube::Client, kube::Error> {
    // Only kube's own builder knows the proxies, and when a plugin's certificate expires.
    if config.proxy_url.is_some() || config.auth_info.exec.is_some() {
        return config.try_into();
    }
    let mut sockets = HttpConnector::new();
    sockets.enforce_http(false);
    sockets.set_connect_timeout(config.connect_timeout);
    let sockets = sockets.map_response(|socket: TokioIo<TcpStream>| TokioIo::new(ReadAhead::new(socket.into_inner())));
    let connector = config.rustls_https_connector_with_connector(sockets)?;
    let http: Client<_, Body> = Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector);
    let service = ServiceBuilder::new().layer(config.base_uri_layer()).layer(config.extra_headers_layer()?);
    Ok(kube::Client::new(service.service(http), config.default_namespace))
}

/// Unlike a `BufReader` it holds no memory while little arrives, and a host may have thousands of quiet watches.
struct ReadAhead<S> {
    socket: S,
    unread: BytesMut,
    /// The last read took all that it had room for.
    expects_more: bool,
}

impl<S> ReadAhead<S> {
    fn new(socket: S) -> Self {
        Self { socket, unread: BytesMut::new(), expects_more: false }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for ReadAhead<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { socket, unread, expects_more } = self.get_mut();
        if unread.is_empty() {
            if !std::mem::take(expects_more) {
                ready!(Pin::new(socket).poll_read(context, out))?;
                *expects_more = out.remaining() == 0;
                return Poll::Ready(Ok(()));
            }
            let mut ahead = BytesMut::with_capacity(AHEAD);
            *expects_more = ready!(std::pin::pin!(socket.read_buf(&mut ahead)).poll(context))? >= AHEAD;
            *unread = ahead;
        }
        let length = unread.len().min(out.remaining());
        out.put_slice(&unread[..length]);
        unread.advance(length);
        if unread.is_empty() {
            *unread = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for ReadAhead<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

impl<S: Connection> Connection for ReadAhead<S> {
    fn connected(&self) -> Connected {
        self.socket.connected()
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn every_byte_comes_once_and_in_order_and_no_memory_is_held_in_between() {
        const PIECE: usize = 4096;
        let (mut server, socket) = duplex(4 * AHEAD);
        let (mut reader, mut piece) = (ReadAhead::new(socket), [0; PIECE]);
        for length in [1, PIECE, PIECE + 1, 7, AHEAD, AHEAD + PIECE, 3 * AHEAD + 5, PIECE] {
            let sent = Vec::from_iter((0..length).map(|index| (index % 251) as u8));
            server.write_all(&sent).await.unwrap();
            let mut received = Vec::new();
            while received.len() < length {
                let count = reader.read(&mut piece).await.unwrap();
                assert!(count > 0, "an end within {length} bytes");
                received.extend_from_slice(&piece[..count]);
            }
            assert!(received == sent, "{length} bytes");
            if length != AHEAD + PIECE {
                assert!(reader.read(&mut piece).now_or_never().is_none());
            }
            assert_eq!(reader.unread.capacity(), 0);
        }
        server.write_all(&[1; 2 * PIECE]).await.unwrap();
        drop(server);
        assert_eq!(reader.read_to_end(&mut Vec::new()).await.unwrap(), 2 * PIECE);
    }
}
