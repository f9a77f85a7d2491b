//! What needs no registry. `tests/e2e/packages` has the rest.

mod limits;
mod servers;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use docker_credential::DockerCredential;
use serde_json::json;

use super::layout::Layout;
use super::reference::digest_of;
use super::transport::check_lead;
use super::*;

fn reference(text: &str) -> Reference {
    format!("oci://{text}").parse().unwrap()
}

fn files(files: &[(&str, &'static str)]) -> Files {
    files.iter().map(|(path, content)| (path.to_string(), Bytes::from_static(content.as_bytes()))).collect()
}

#[test]
fn a_reference_is_printed_as_it_was_written() {
    let digest = digest_of(b"");
    for text in [
        "example.org/app:v1".to_owned(),
        "example.org:443/a/b__c/d--e.f:_V1.0-x#My app.wasm".to_owned(),
        format!("127.0.0.1:5000/app@{digest}"),
        format!("[::1]:5000/app:v1@{digest}#a.wasm"),
    ] {
        assert_eq!(reference(&text).to_string(), format!("oci://{text}"));
    }
    assert_eq!(reference(&format!("Example.ORG/app:v1@{digest}")).version(), digest);
    assert_eq!(reference("Example.ORG/app:v1").registry(), "example.org");
}

#[test]
fn nothing_in_a_reference_can_change_the_url() {
    let refused = [
        (ReferenceError::Form, "app:v1 example.org"),
        (ReferenceError::Registry, "/app:v1 me:secret@example.org/app:v1 0x7f.1/app:v1 a:99999/app:v1 a?b/app:v1"),
        (ReferenceError::Registry, "a\\b/app:v1 bücher.de/app:v1 a:/app:v1 a%2e/app:v1"),
        (ReferenceError::Repository, "a/:v1 a/App:v1 a/../b:v1 a/b//c:v1 a/b?c:v1 a/b/:v1 a/b..c:v1 a/b%2f:v1"),
        (ReferenceError::Tag, "a/b: a/b:.. a/b:-x a/b:v/1 a/b:1+2 a/b:v1\n"),
        (ReferenceError::Digest, "a/b@ a/b@sha256:abc a/b@sha512:abc"),
        (ReferenceError::NoVersion, "a/b a:5000/b"),
        (ReferenceError::File, "a/b:v1# a/b:v1#../c.wasm a/b:v1#c/d.wasm"),
    ];
    for (cause, texts) in refused {
        for text in texts.split(' ') {
            assert_eq!(format!("oci://{text}").parse::<Reference>().as_ref(), Err(&cause), "{text}");
        }
    }
}

#[test]
fn a_prefix_matches_whole_names() {
    let app = reference("example.org/team/app:v1");
    for prefix in ["example.org", "Example.org/", "oci://example.org/team", "example.org/team/app"] {
        assert!(app.is_within(prefix), "{prefix}");
    }
    for prefix in ["", "example", "example.org:5000", "example.org/te", "example.org/team/app/x"] {
        assert!(!app.is_within(prefix), "{prefix}");
    }
}

#[test]
fn a_registry_leads_only_over_https_and_never_to_this_machine() {
    let allows =
        |registry: &str, target: &str| check_lead(&registry.parse().unwrap(), &target.parse().unwrap()).is_ok();
    let (remote, plain, local) = ("https://example.org", "http://127.0.0.1:5000", "https://localhost:5000");
    for (target, expected) in [
        ("https://cdn.example.net/x", [true, true, true]),
        ("https://10.0.0.7:9000", [true, true, true]),
        ("http://example.org", [false, false, false]),
        ("http://localhost.example.org", [false, false, false]),
        ("file:///a", [false, false, false]),
        ("http://127.0.0.1:5001", [false, true, false]),
        ("https://localhost", [false, true, true]),
        ("https://0x7f.1", [false, true, true]),
        ("https://[::ffff:127.0.0.1]", [false, true, true]),
        ("https://0.0.0.0", [false, false, false]),
        ("https://169.254.0.1", [false, false, false]),
        ("https://[fe80::1]", [false, false, false]),
    ] {
        assert_eq!([remote, plain, local].map(|registry| allows(registry, target)), expected, "{target}");
    }
}

#[test]
fn the_login_is_that_of_the_longest_key_that_matches() {
    let login = |user: &str| json!({"auth": BASE64_STANDARD.encode(format!("{user}:a:b"))});
    let config = json!({"auths": {
        "https://example.org/v1/": login("host"),
        "example.org/team": {"username": "team", "password": "a:b", "auth": ""},
        "https://index.docker.io/v1/": login("hub"),
        "empty.example.org": {},
    }});
    let credentials = Credentials::from_secret(format!("\u{feff}{config}\r\n").as_bytes()).unwrap();
    for (text, user) in [
        ("example.org/teams/app:v1", Some("host")),
        ("example.org/team/app:v1", Some("team")),
        ("docker.io/team/app:v1", Some("hub")),
        ("example.org:5000/team/app:v1", None),
        ("example.org.example.net/app:v1", None),
        ("empty.example.org/app:v1", None),
    ] {
        let expected = user.map(|user| DockerCredential::UsernamePassword(user.into(), "a:b".into()));
        assert_eq!(credentials.login(&reference(text)).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_pull_secret_runs_no_helper_and_is_never_quoted() {
    let config = json!({"auths": {}, "credsStore": "absent", "credHelpers": {"example.org": "absent"}});
    let app = reference("example.org/app:v1");
    assert_eq!(Credentials::from_secret(config.to_string().as_bytes()).unwrap().login(&app).unwrap(), None);

    let broken = Credentials::from_secret(br#"{"auths": {"example.org": {"auth": "hunter2!"}}}"#).unwrap();
    let malformed = Credentials::from_secret(br#"{"auths": "hunter2"}"#).unwrap_err();
    let told = format!("{broken:?} {} {malformed}", broken.login(&app).unwrap_err());
    assert!(told.contains("example.org is malformed") && !told.contains("hunter2"), "{told}");
}

/// Digests are kept in Git and signed, so these bytes must never change.
#[test]
fn the_formats_are_frozen() {
    let (empty, a) = (digest_of(b"{}"), digest_of(b"a"));
    let head = r#"{"schemaVersion":2,"mediaType":"application/vnd.oci.image.manifest.v1+json","#;
    let layer = |kind: &str, title: &str| {
        let annotations = format!(r#"{{"org.opencontainers.image.title":"{title}"}}"#);
        format!(r#"{{"mediaType":"application/{kind}","digest":"{a}","size":1,"annotations":{annotations}}}"#)
    };
    let package = Upload::package(&files(&[("z.json", "a"), ("app.wasm", "a"), ("crds/a.yml", "a")])).unwrap();
    let config = format!(r#"{{"mediaType":"application/vnd.oci.empty.v1+json","digest":"{empty}","size":2}}"#);
    let layers = [layer("wasm", "app.wasm"), layer("yaml", "crds/a.yml"), layer("json", "z.json")].join(",");
    let kind = r#""artifactType":"application/vnd.trimtab.package.v1""#;
    assert_eq!(package.manifest, format!(r#"{head}{kind},"config":{config},"layers":[{layers}]}}"#));

    let module = Upload::module("app.wasm", Bytes::from_static(b"a")).unwrap();
    let config =
        format!(r#"{{"created":"1970-01-01T00:00:00Z","architecture":"wasm","os":"wasip1","layerDigests":["{a}"]}}"#);
    let (digest, size, layer) = (digest_of(config.as_bytes()), config.len(), layer("wasm", "app.wasm"));
    let config = format!(r#"{{"mediaType":"application/vnd.wasm.config.v0+json","digest":"{digest}","size":{size}}}"#);
    assert_eq!(module.manifest, format!(r#"{head}"config":{config},"layers":[{layer}]}}"#));
    assert!(!Layout::parse(&module.manifest, 1).unwrap().is_package);
}

#[test]
fn a_component_is_pushed_with_its_world() {
    let component = wat::parse_str(r#"(component (import "tick" (func)))"#).unwrap();
    let upload = Upload::module("app.wasm", component.into()).unwrap();
    let config: serde_json::Value = serde_json::from_slice(upload.blobs.last().unwrap()).unwrap();
    assert_eq!((&config["os"], &config["component"]), (&json!("wasip2"), &json!({"exports": [], "imports": ["tick"]})));
}
