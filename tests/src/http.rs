//! Plain HTTP to a loopback server: the host's routes, and etcd.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::wait::patience;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    pub status: u16,
    /// The status line and the headers.
    pub head: String,
    pub body: String,
}

/// HTTP/1.0, so the body is never chunked and ends with the connection.
pub fn request(server: SocketAddr, method: &str, path: &str, body: &str) -> io::Result<Reply> {
    let mut stream = TcpStream::connect(server)?;
    stream.set_read_timeout(Some(patience()))?;
    let request = format!("{method} {path} HTTP/1.0\r\nHost: {server}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    stream.write_all(request.as_bytes())?;
    let mut text = String::new();
    stream.read_to_string(&mut text)?;
    let parse = || {
        let (head, body) = text.split_once("\r\n\r\n")?;
        Some(Reply { status: head.split(' ').nth(1)?.parse().ok()?, head: head.to_owned(), body: body.to_owned() })
    };
    parse().ok_or_else(|| io::Error::other(format!("not an HTTP response: {text:?}")))
}
