use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::super::artifact::TOTAL_BYTES;
use super::super::cache::prune;
use super::super::layout::Layout;
use super::super::reference::digest_of;

const MIB: u64 = 1 << 20;

/// Why a package that claims these files is refused.
fn refusal<P: AsRef<str>>(files: impl IntoIterator<Item = (P, u64)>) -> Option<String> {
    let layer = |(path, size): (P, u64)| {
        let annotations = json!({"org.opencontainers.image.title": path.as_ref()});
        json!({"mediaType": "any", "digest": digest_of(b""), "size": size, "annotations": annotations})
    };
    let layers = Vec::from_iter(files.into_iter().map(layer));
    let manifest = json!({"schemaVersion": 2, "artifactType": "application/vnd.trimtab.package.v1", "layers": layers});
    Layout::parse(manifest.to_string().as_bytes(), TOTAL_BYTES).err().map(|cause| cause.to_string())
}

#[track_caller]
fn assert_boundary(most: u64, cause: &str, attempt: impl Fn(u64) -> Option<String>) {
    assert_eq!(attempt(most), None);
    let told = attempt(most + 1).unwrap();
    assert!(told.contains(cause), "{told}");
}

#[test]
fn a_package_has_so_many_files_and_bytes() {
    assert_boundary(256, "256 files", |count| refusal((0..count).map(|number| (format!("{number}.yaml"), 1))));
    assert_boundary(4 * MIB, "4 MiB", |size| refusal([("crds/a.yaml", size)]));
    assert_boundary(128 * MIB, "128 MiB", |size| refusal([("a.wasm", size)]));
    assert_boundary(MIB, "256 MiB", |size| refusal([("a.wasm", 128 * MIB), ("b.wasm", 127 * MIB), ("c.yaml", size)]));
    assert_boundary(250, "cannot be in a package", |length| refusal([("a".repeat(length as usize) + ".yaml", 1)]));
    assert!(refusal([("a.wasm", u64::MAX), ("b.wasm", 2)]).is_some());
}

#[test]
fn a_path_stays_in_its_package() {
    for path in
        ["", "..", "../a.yaml", "/a.yaml", "a/b.yaml", "crds/../a.yaml", "crds/", "a\\b.yaml", "c:a.yaml", "a\n"]
    {
        assert!(refusal([(path, 1)]).unwrap().contains("cannot be in a package"), "{path}");
    }
    assert!(refusal([("a.yaml", 1), ("a.yaml", 1)]).unwrap().contains("twice"));
}

#[test]
fn the_cache_forgets_what_was_used_longest_ago() {
    let directory = tempfile::tempdir().unwrap();
    for (age, name) in [(3, "old.trimtab-pull"), (2, "a.trimtab-pull"), (1, "b.trimtab-pull"), (9, "other")] {
        let file = File::create(directory.path().join(name)).unwrap();
        file.set_len(4096).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
    }
    prune(directory.path(), 2 * 4096).unwrap();
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 3);
    assert!(!directory.path().join("old.trimtab-pull").exists());
}
