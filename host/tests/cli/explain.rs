//! `trimtab explain` where no host answers, and the flags of `run` that go with it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use crate::support::Scratch;

#[test]
fn a_server_that_is_no_host_is_named_with_what_it_said() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let server = std::thread::spawn(move || {
        ["HTTP/1.1 404 Not Found\r\nContent-Length: 4\r\n\r\nwho?", ""].map(|reply| {
            let stream = listener.accept().unwrap().0;
            let head =
                Vec::from_iter(BufReader::new(&stream).lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            (&stream).write_all(reply.as_bytes()).unwrap();
            head[0].clone()
        })
    });
    let scratch = Scratch::new();
    scratch.run(&format!("explain pod/a&b#c -n x=y --server {address}")).fails_with(&["answered 404 Not Found: who?"]);
    scratch.run(&format!("explain pod/a --server http://{address}/")).fails_with(&["no answer from", "port-forward"]);
    let asked = server.join().unwrap();
    assert_eq!(asked[0], "GET /explain?object=pod%2Fa%26b%23c&namespace=x%3Dy&limit=10&output=text HTTP/1.1");
}

#[test]
fn wrong_flags_are_refused_with_their_cause() {
    let scratch = Scratch::new();
    let lines = [
        ("explain pod/a --server https://127.0.0.1", "serves no HTTPS"),
        ("run . --history-size lots", "expected a size"),
        ("run . --history-size 99999999999999Gi", "expected a size"),
        ("run . --record r --record-size 0", "more than 0"),
        ("run . --record-secrets", "--record <DIR>"),
        ("run . -o json", "--dry-run"),
    ];
    for (line, cause) in lines {
        let ran = scratch.run(line);
        assert!(ran.code == Some(2) && ran.stderr.contains(cause), "{ran:#?}");
    }
    scratch.write("file", "").run("run . --listen 127.0.0.1:0 --record file").fails_with(&["cannot record in file"]);
}
