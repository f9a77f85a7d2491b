//! `scripts/check-templates` builds and runs what is generated here.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::{Scratch, repository};

#[test]
fn the_sdk_is_a_copy_a_path_or_a_git_url() {
    let scratch = Scratch::new();
    symlink(repository(""), scratch.path("checkout")).unwrap();
    let path = format!("path = {:?}", repository("guest-sdk").canonicalize().unwrap());
    for (name, flags, dependency) in [
        ("copy", "", r#"path = "sdk""#),
        ("root", " --sdk checkout", &path),
        ("crate", " --sdk checkout/guest-sdk", &path),
        ("url", " --sdk https://example.org/a.git", r#"git = "https://example.org/a.git""#),
        ("ssh", " --sdk git@example.org:a.git", r#"git = "ssh://git@example.org/a.git""#),
    ] {
        scratch.run(&format!("new {name}{flags}")).succeeds();
        let manifest = fs::read_to_string(scratch.path(name).join("Cargo.toml")).unwrap();
        assert!(manifest.contains(&format!("trimtab-sdk = {{ {dependency}, ")), "{manifest}");
        for copied in ["sdk/src/lib.rs", "sdk/logic/Cargo.toml", "sdk/logic/src/lib.rs"] {
            assert_eq!(scratch.path(name).join(copied).exists(), name == "copy");
        }
    }
}

#[test]
fn any_accepted_name_gives_a_valid_manifest() {
    let scratch = Scratch::new();
    for (directory, language) in
        [("no", "rust"), ("deep/My_App", "python"), ("status-loop", "rust"), ("gopher", "go"), ("script", "typescript")]
    {
        scratch.run(&format!("new {directory} --lang {language}")).succeeds();
        assert!(scratch.run(&format!("rbac {directory}")).succeeds().contains("poddisruptionbudgets"));
    }
}

#[test]
fn a_project_in_another_language_carries_its_sdk_and_needs_no_reuse() {
    let scratch = Scratch::new();
    for (language, files) in [
        ("go", ["go.mod", "sdk/go.mod", "sdk/fake/host.go"]),
        ("typescript", ["package.json", "sdk/package.json", "sdk/wit/policy.wit"]),
        ("python", ["requirements.txt", "sdk/pyproject.toml", "sdk/trimtab/wit/policy.wit"]),
    ] {
        scratch.run(&format!("new {language} --lang {language}")).succeeds();
        let read = |file| fs::read_to_string(scratch.path(language).join(file)).expect(file);
        assert!(files.iter().all(|file| !read(file).is_empty()));
        assert!(!read("controller.yaml").contains("reuse"));
        assert!(std::path::Path::new(read(".trimtab/host").trim_end()).is_file());
        assert!(read(".gitignore").contains(".trimtab/host"));
    }
    scratch.run("new other --lang go --sdk https://example.org/sdk").fails_with(&["--sdk is for Rust"]);
}

#[test]
fn a_refusal_writes_nothing() {
    let scratch = Scratch::new();
    scratch.write("taken/README.md", "mine").run("new taken").fails_with(&["already exists"]);
    scratch.run("new 9lives").fails_with(&["start with a letter"]);
    scratch.run("new fresh --sdk taken").fails_with(&["neither the crate"]);
    assert_eq!(fs::read_to_string(scratch.path("taken/README.md")).unwrap(), "mine");
    assert_eq!(fs::read_dir(scratch.path("")).unwrap().count(), 1);
}

#[test]
fn a_project_with_a_kind_has_it_in_its_manifest_and_its_types() {
    let scratch = Scratch::new();
    scratch.run("new a --kind Proxy --group net.example.org").succeeds();
    let rbac = scratch.run("rbac a").succeeds();
    assert!(rbac.contains("proxies/status") && rbac.contains("net.example.org"), "{rbac}");
    let source = fs::read_to_string(scratch.path("a/src/lib.rs")).unwrap();
    assert!(source.contains(r#"Kind::new("net.example.org/v1alpha1", "Proxy")"#));

    scratch.run("new b --kind 9\"lives").fails_with(&["not the name of a kind"]);
    scratch.run("new b --kind Proxy --group apps").fails_with(&["a domain with a dot"]);
    scratch.run("new b --kind Proxy --lang python").fails_with(&["needs --lang rust"]);
    assert!(!scratch.path("b").exists());
}
