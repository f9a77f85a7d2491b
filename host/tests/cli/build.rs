//! `scripts/check-templates` builds real projects. These bring their modules ready, or a stand-in for Cargo.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use walkdir::WalkDir;

use crate::support::Scratch;

const MODULE: &[u8] = include_bytes!("../../builtin/pod-restart.wasm");
const CRD: &str =
    "apiVersion: apiextensions.k8s.io/v1\nkind: CustomResourceDefinition\nmetadata: {name: a.example.com}\n";
const CASE: &str = "apiVersion: trimtab.dev/v1alpha1\nkind: Test\nmetadata: {name: a}\n";

/// The shipped manifest of `pod-restart`, with these settings for its policy.
fn manifest(name: &str, policy: &str) -> String {
    let shipped = include_str!("../../../policies/manifests/pod-restart.yaml");
    format!(
        "{}  policies: {{pod-restart: {{{policy}}}}}\n",
        shipped.replace("name: pod-restart", &format!("name: {name}"))
    )
}

fn dist(scratch: &Scratch) -> Vec<String> {
    let entries = WalkDir::new(scratch.path("dist")).sort_by_file_name().into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file());
    files.map(|file| file.path().strip_prefix(scratch.path("dist")).unwrap().display().to_string()).collect()
}

#[test]
fn dist_has_controllers_modules_and_crds_and_runs_as_it_is() {
    let scratch = Scratch::new();
    let text = manifest("a", "module: out/deep/a.wasm, candidate: {module: ./next}");
    scratch.write("a.yaml", &text).write("out/deep/a.wasm", MODULE).write("next", MODULE).write("cases.yaml", CASE);
    scratch.write("mixed.yaml", [CRD, &manifest("b", "module: out/deep/a.wasm"), CASE].join("---\n"));
    scratch.write("crd/c.yaml", CRD).write("crd/samples/d.yaml", "kind: A").write("old.wasm", "");
    scratch.write("sample.yaml", "apiVersion: v1\nkind: ConfigMap\n");
    scratch.write("dist/stale.yaml", "").write("dist/crds/stale.yaml", "").write("dist/notes.txt", "mine");

    let built = scratch.run("build");
    assert!(
        built.stderr.contains("its ConfigMap is left out") && built.stderr.contains("old.wasm: left out"),
        "{built:#?}"
    );
    built.succeeds();
    let all = ["a.wasm", "a.yaml", "crds/c.yaml", "crds/mixed.yaml", "mixed.yaml", "next.wasm", "notes.txt"];
    assert_eq!(dist(&scratch), all);
    let read = |file| fs::read_to_string(scratch.path(file)).unwrap();
    assert_eq!(read("dist/a.yaml"), text.replace("out/deep/", "").replace("./next", "next.wasm"));
    assert!(!read("dist/mixed.yaml").contains("Test") && !read("dist/crds/mixed.yaml").contains("Controller"));

    let rbac = scratch.run("rbac .").succeeds();
    fs::remove_dir_all(scratch.path("out")).unwrap();
    let checked = scratch.run("check dist");
    assert_eq!((checked.code, checked.stderr.as_str()), (Some(0), ""));
    assert_eq!(scratch.run("rbac dist").succeeds(), rbac);

    scratch.run("build").fails_with(&["a.yaml:22:", "out/deep/a.wasm cannot be read"]);
    assert_eq!(dist(&scratch), all);
}

#[test]
fn two_modules_cannot_share_a_name() {
    let scratch = Scratch::new();
    scratch.write("a.yaml", manifest("a", "module: v1/a.wasm, candidate: {module: v2/a.wasm}"));
    scratch.write("v1/a.wasm", MODULE).write("v2/a.wasm", [MODULE, b"\x00\x02\x01x"].concat());
    scratch.run("build").fails_with(&["/a.wasm: another file is also a.wasm", "rename one"]);
    assert!(!scratch.path("dist").exists());
}

#[test]
fn a_missing_tool_is_named_with_how_to_install_it() {
    let scratch = Scratch::new();
    let fails = |project: &str, advice: &str| {
        let output =
            scratch.command(&format!("build {project}")).env("PATH", scratch.path("bin")).env_remove("RUSTC").output();
        let (output, told) =
            output.map(|output| (output.status.code(), String::from_utf8(output.stderr).unwrap())).unwrap();
        assert!(output == Some(1) && told.contains(advice), "{told}");
    };
    let install = |name: &str, script: &str| {
        scratch.write(&format!("bin/{name}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(scratch.path("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    };
    scratch.run("new snake --lang python").succeeds();
    scratch.run("new crab").succeeds();
    fails("snake", "pip install -r requirements.txt");
    install("python3", "exit 1");
    fails("snake", "the package trimtab is not installed");
    scratch.run("new gopher --lang go").succeeds();
    fails("gopher", "https://go.dev/dl");
    scratch.run("new script --lang typescript").succeeds();
    fails("script", "https://nodejs.org");
    install("npm", "exit 127");
    fails("script", "run `npm install`");
    fails("crab", "https://rustup.rs");
    install("cargo", "exit 101");
    install("rustc", "echo /no/such/directory");
    fails("crab", "rustup target add wasm32-unknown-unknown");
    install("rustc", "echo /");
    fails("crab", "cargo build failed");

    // The crate was renamed, and the manifest still names what an earlier build left.
    scratch.write("crab/target/wasm32-unknown-unknown/release/crab.wasm", MODULE);
    install("cargo", r#"echo '{"filenames": ["/elsewhere/lobster.wasm"]}'"#);
    fails("crab", "Cargo does not build it, but lobster.wasm");
}
