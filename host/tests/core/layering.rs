//! The shape of the source tree, as `docs/architecture.md` draws it.

use std::fs;
use std::path::{Path, PathBuf};

/// Each may use only those before it.
const LAYERS: [&str; 12] = [
    "model",
    "wasm",
    "manifest",
    "cache",
    "cluster",
    "decide",
    "controller",
    "http",
    "observe",
    "testing",
    "live",
    "cli",
];

fn files_below(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The folder, path and code of each Rust file in a folder of `src`.
fn sources() -> Vec<(String, PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let source = |file: PathBuf| {
        let folder = file.strip_prefix(&root).unwrap().parent()?.iter().next()?.to_str()?.to_owned();
        let text = fs::read_to_string(&file).ok().filter(|_| file.extension().is_some_and(|end| end == "rs"))?;
        let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
        Some((folder, file, code))
    };
    let sources: Vec<_> = files_below(&root).into_iter().filter_map(source).collect();
    assert!(sources.len() > LAYERS.len());
    sources
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The first name of each path that starts with `root::`, braces included.
fn names_after<'a>(root: &str, code: &'a str) -> Vec<&'a str> {
    let prefix = format!("{root}::");
    let first_name = |text: &'a str| text.trim_start().split(|c| !is_word(c)).next().unwrap();
    let starts = code.match_indices(&prefix).filter(|(at, _)| !code[..*at].ends_with(is_word));
    let mut names = Vec::new();
    for (at, _) in starts {
        let rest = &code[at + prefix.len()..];
        let Some(group) = rest.strip_prefix('{') else {
            names.push(first_name(rest));
            continue;
        };
        let mut depth = 1;
        let items = group.split(|c| {
            depth += i32::from(depth > 0 && c == '{') - i32::from(depth > 0 && c == '}');
            depth == 1 && c == ','
        });
        names.extend(items.map(first_name).filter(|name| !name.is_empty()));
    }
    names
}

#[test]
fn paths_are_found_in_every_form_of_import() {
    let code = "use crate::{a::{b, c}, d};\nuse crate::e::{f, g};\nlet x = (crate::h::I, my_crate::j);";
    assert_eq!(names_after("crate", code), ["a", "d", "e", "h"]);
}

#[test]
fn a_folder_uses_only_the_folders_before_it() {
    let rank = |name: &str| LAYERS.iter().position(|layer| *layer == name).unwrap_or_else(|| panic!("`{name}` is new"));
    for (folder, file, code) in sources() {
        for used in names_after("crate", &code) {
            assert!(rank(used) <= rank(&folder), "{} uses {used}", file.display());
        }
    }
}

#[test]
fn kube_and_wasmtime_each_stay_in_one_folder() {
    for (library, home) in [("kube", "cluster"), ("wasmtime", "wasm")] {
        let users = sources().into_iter().filter(|(_, _, code)| !names_after(library, code).is_empty());
        let mut folders: Vec<_> = users.map(|(folder, ..)| folder).collect();
        folders.sort();
        folders.dedup();
        assert_eq!(folders, [home], "{library}");
    }
}
