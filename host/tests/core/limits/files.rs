use std::fs::File;

use serde_json::{Value, json};
use trimtab::manifest::load::{LocalModules, ModuleSource};
use trimtab::manifest::yaml::{self, FileLimits};
use trimtab::manifest::{self, Manifest, ModuleRef, Needs};
use trimtab::model::{FieldPath, FieldSelector, Selector};

use super::{KIB, MIB, assert_boundary};

fn read(text: &str, limits: FileLimits) -> Result<(), String> {
    yaml::read(text.as_bytes(), limits).map(drop).map_err(|error| error.to_string())
}

/// A map with one list of so many items, which makes two values more.
fn list(item: &str, count: usize) -> String {
    format!("list: [{}]\n", vec![item; count].join(","))
}

/// Each member of `spec` replaces that of a small controller.
fn controller(spec: Value) -> Result<Manifest, String> {
    let mut whole = json!({"for": {"apiVersion": "v1", "kind": "Pod"}, "reconciler": "health-check"});
    json_patch::merge(&mut whole, &spec);
    let document =
        json!({"apiVersion": manifest::API_VERSION, "kind": "Controller", "metadata": {"name": "a"}, "spec": whole});
    manifest::from_text(&document.to_string()).map(|mut all| all.remove(0)).map_err(|error| error.to_string())
}

fn limited(name: &str, value: String) -> Result<Manifest, String> {
    controller(json!({"policies": {"health-check": {"limits": {name: value}}}}))
}

#[test]
fn a_manifest_file_has_so_many_bytes_and_values() {
    assert_boundary(4 * MIB, "4 MiB", |bytes| read(&"#".repeat(bytes), FileLimits::MANIFEST));
    assert_boundary(250_000, "250000 values", |values| read(&list("1", values - 2), FileLimits::MANIFEST));
}

#[test]
fn a_test_case_has_so_many_bytes_and_values() {
    let FileLimits { bytes, values } = FileLimits::OBJECTS;
    assert_eq!((bytes, values), (256 * MIB, 10_000_000));
    let (directory, lowered) = (tempfile::tempdir().unwrap(), FileLimits { bytes: MIB, values: 1_000 });
    let file = directory.path().join("case.yaml");
    assert_boundary(MIB, "1 MiB", |bytes| {
        std::fs::write(&file, "#".repeat(bytes)).unwrap();
        yaml::read_file(&file, lowered)
    });
    assert_boundary(1_000, "1000 values", |values| read(&list("1", values - 2), lowered));
}

#[test]
fn a_file_nests_so_deep() {
    assert_boundary(100, "100 levels", |levels| {
        read(&format!("{}1{}", "{a: ".repeat(levels), "}".repeat(levels)), FileLimits::MANIFEST)
    });
}

#[test]
fn aliases_copy_so_many_bytes_and_values() {
    assert_boundary(64, "aliases expand past", |mebibytes| {
        read(&format!("text: &a {}\n{}", "a".repeat(MIB), list("*a", mebibytes)), FileLimits::MANIFEST)
    });
    assert_eq!([FileLimits::MANIFEST, FileLimits::OBJECTS].map(FileLimits::copies), [250_000, 1_000_000]);
    assert_boundary(5_000, "aliases expand past the limit of 5000 values", |copies| {
        let aliases = [vec!["*thousand"; copies / 1_000], vec!["*one"; copies % 1_000]].concat().join(",");
        let text = format!("a: &one 1\nb: &thousand [{}]\nc: [{aliases}]", ["1"; 999].join(","));
        read(&text, FileLimits { values: 5_000, ..FileLimits::MANIFEST })
    });
}

#[test]
fn a_controller_has_so_many_policies() {
    assert_boundary(100, "limit of 100 policies", |count| {
        let policies = (0..count).map(|index| (format!("p{index}"), json!({"module": "a.wasm"})));
        controller(json!({"policies": Value::from_iter(policies)}))
    });
}

#[test]
fn a_list_has_so_many_entries() {
    type Entry = fn(usize) -> Value;
    let many = |count: usize, entry: Entry| Value::from_iter((0..count).map(entry));
    let source = |index| json!({"apiVersion": "example.com/v1", "kind": format!("Kind{index}")});
    let write = |_| json!({"apiVersion": "v1", "kind": "Pod", "verbs": ["status"]});
    let call = |index| json!({"origin": format!("https://host{index}.example.org")});
    let namespace = |index| json!(format!("team-{index}"));
    let lists: [(&str, Entry); 5] =
        [("watches", source), ("reads", source), ("writes", write), ("calls", call), ("namespaces", namespace)];
    for (name, entry) in lists {
        assert_boundary(1_000, "limit of 1000", |count| controller(json!({name: many(count, entry)})));
    }
    let predicate = |_| json!("status-loop");
    let lists: [(&str, Entry); 2] = [("namespaces", namespace), ("predicates", predicate)];
    for (name, entry) in lists {
        assert_boundary(1_000, "limit of 1000", |count| controller(json!({"for": {name: many(count, entry)}})));
    }
}

#[test]
fn a_controller_has_so_many_workers() {
    assert_boundary(1_024, "1024", |workers| controller(json!({"workers": workers})));
}

#[test]
fn a_controller_has_so_many_shards() {
    assert_boundary(256, "256", |shards| controller(json!({"shards": shards})));
}

#[test]
fn a_grant_has_so_many_calls_under_way() {
    let grant = |most: Value| controller(json!({"calls": [{"origin": "https://example.org", "maxConcurrent": most}]}));
    assert_boundary(100_000, "100000", |most| grant(most.into()));
    assert_eq!(grant(Value::Null).unwrap().calls[0].max_concurrent, 100);
}

#[test]
fn a_policy_may_ask_for_so_much_time_and_memory() {
    assert_boundary(600_000, "to 10m", |ms| limited("time", format!("{ms}ms")));
    assert_boundary(4 * MIB, "to 4Gi", |kibibytes| limited("memory", format!("{kibibytes}Ki")));
    let usual = &controller(json!({})).unwrap().policies["health-check"];
    assert_eq!((usual.time.as_millis(), usual.memory_bytes), (1_000, 64 * MIB));
}

#[test]
fn a_selector_or_a_path_is_so_long_and_so_deep() {
    let padded = |start: &str, filler: &str, bytes: usize| start.to_owned() + &filler.repeat(bytes - start.len());
    assert_boundary(16 * KIB, "16384 bytes", |bytes| Selector::parse(&padded("a=b", " ", bytes)));
    assert_boundary(16 * KIB, "16384 bytes", |bytes| FieldSelector::parse(&padded("spec.a=", "b", bytes)));
    assert_boundary(16 * KIB, "16384 bytes", |bytes| FieldPath::parse(&padded("spec.", "a", bytes)));
    assert_boundary(64, "deep", |levels| FieldPath::parse(&vec!["a"; levels].join(".")));
}

#[test]
fn a_module_is_so_large() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("a.wasm");
    assert_boundary(128 * MIB, "128 MiB", |bytes| {
        File::create(&file).unwrap().set_len(bytes as u64).unwrap();
        LocalModules::default().read(&ModuleRef::File(file.clone()))
    });
}

#[test]
fn the_answer_of_configure_is_so_long() {
    assert_boundary(MIB, "1048576 bytes", |bytes| Needs::parse(&format!("{{}}{}", " ".repeat(bytes - 2))));
}
