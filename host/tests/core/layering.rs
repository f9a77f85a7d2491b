//! The shape of the source tree, as `docs/architecture.md` draws it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

/// Each may use only those before it.
const LAYERS: [&str; 14] = [
    "model",
    "scheduler",
    "wasm",
    "tls",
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

/// Such as `["cache", "store"]`.
type ItemPath = Vec<String>;

/// The code of each file, without comments, by its module's path.
struct Tree(BTreeMap<ItemPath, String>);

impl Tree {
    fn read() -> Self {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
        let mut files = Vec::new();
        for entry in walkdir::WalkDir::new(&root).min_depth(1) {
            let path = entry.unwrap().into_path();
            let is_root = path == root.join("lib.rs") || path == root.join("main.rs");
            if !is_root && path.extension().is_some_and(|extension| extension == "rs") {
                let name = path.strip_prefix(&root).unwrap().to_str().unwrap().to_owned();
                files.push((name, fs::read_to_string(&path).unwrap()));
            }
        }
        assert!(files.len() > LAYERS.len());
        Self::of(files.iter().map(|(name, text)| (name.as_str(), text.as_str())))
    }

    fn of<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let module = |(name, text): (&str, &str)| {
            let path = name.trim_end_matches(".rs").trim_end_matches("/mod").split('/').map(str::to_owned).collect();
            let code: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
            (path, code.join("\n"))
        };
        Self(files.into_iter().map(module).collect())
    }

    /// What a path that is written in `module` stands for. `None` if it leads out of the crate.
    fn absolute(&self, module: &[String], path: &[String]) -> Option<ItemPath> {
        match path[0].as_str() {
            "crate" => Some(path[1..].to_vec()),
            "self" => Some([module, &path[1..]].concat()),
            "super" => {
                let ups = path.iter().take_while(|name| *name == "super").count();
                Some([&module[..module.len().saturating_sub(ups)], &path[ups..]].concat())
            }
            _ if path.len() > 1 && self.0.contains_key(&[module, &path[..1]].concat()) => Some([module, path].concat()),
            _ => None,
        }
    }

    /// The file that defines an item, however often it has been imported or exported on the way.
    fn home(&self, item: &[String]) -> ItemPath {
        let length = (1..=item.len()).rfind(|length| self.0.contains_key(&item[..*length])).unwrap_or(0);
        let (module, rest) = item.split_at(length);
        let Some((code, name)) = self.0.get(module).zip(rest.first()) else { return item[..length.max(1)].to_vec() };
        for statement in without_tests(code).split(';').filter(|statement| statement.contains("use ")) {
            let imported = paths(statement).into_iter().find(|path| path.last() == Some(name));
            if let Some(origin) = imported.and_then(|path| self.absolute(module, &path)).filter(|origin| origin != item)
            {
                return self.home(&origin);
            }
        }
        module.to_vec()
    }

    /// The other files whose items a file's code uses. To export an item again is not to use it.
    fn used_by(&self, module: &ItemPath, code: &str) -> BTreeSet<ItemPath> {
        let is_export =
            |statement: &&str| statement.lines().any(|line| line.starts_with("pub") && line.contains(" use "));
        let written = code.split(';').filter(|statement| !is_export(statement)).flat_map(paths);
        let homes = written.filter_map(|path| self.absolute(module, &path)).map(|item| self.home(&item));
        homes.filter(|home| home != module).collect()
    }

    /// The files that are part of a circle, or lie between two.
    fn circles(&self) -> Vec<String> {
        let files = self.0.iter().filter(|(module, _)| !module.contains(&"tests".into()));
        let mut uses: BTreeMap<_, _> =
            files.map(|(module, code)| (module.clone(), self.used_by(module, without_tests(code)))).collect();
        loop {
            let is_inner = |module: &ItemPath| {
                uses[module].iter().any(|used| uses.contains_key(used))
                    && uses.values().any(|used| used.contains(module))
            };
            let Some(outer) = uses.keys().find(|module| !is_inner(module)).cloned() else { break };
            uses.remove(&outer);
        }
        let describe = |(module, used): (&ItemPath, &BTreeSet<ItemPath>)| {
            let within = used.iter().filter(|used| uses.contains_key(*used)).map(|used| used.join("/"));
            format!("{} uses {}", module.join("/"), Vec::from_iter(within).join(", "))
        };
        uses.iter().map(describe).collect()
    }
}

fn without_tests(code: &str) -> &str {
    code.split_once("#[cfg(test)]\nmod tests {").map_or(code, |(code, _)| code)
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Every path of two or more names, with braces multiplied out.
fn paths(code: &str) -> Vec<ItemPath> {
    let (mut found, mut rest) = (Vec::new(), code);
    while let Some(start) = rest.find(is_word) {
        rest = read_path(&rest[start..], Vec::new(), &mut found);
    }
    found.retain(|path: &ItemPath| path.len() > 1);
    found
}

fn read_path<'a>(mut code: &'a str, mut path: ItemPath, found: &mut Vec<ItemPath>) -> &'a str {
    loop {
        if let Some(mut group) = code.strip_prefix('{') {
            loop {
                group = read_path(group.trim_start(), path.clone(), found);
                let end = group.find([',', '}']).unwrap();
                if group[end..].starts_with('}') {
                    return &group[end + 1..];
                }
                group = &group[end + 1..];
            }
        }
        let (name, after) = code.split_at(code.find(|c| !is_word(c)).unwrap_or(code.len()));
        if name.is_empty() && after.starts_with('}') {
            return after;
        }
        if !name.is_empty() && (name != "self" || path.is_empty()) {
            path.push(name.to_owned());
        }
        let Some(next) = after.strip_prefix("::") else {
            found.push(path);
            return after;
        };
        code = next;
    }
}

#[test]
fn paths_are_found_in_every_form_of_import() {
    let code = "use crate::{a::{self, b as c}, d,\n};\nuse super::super::e::{f, g};\nlet x = (crate::h::I, j, k::<L>);";
    let found = Vec::from_iter(paths(code).iter().map(|path| path.join("::")));
    let wanted = ["crate::a", "crate::a::b", "crate::d", "super::super::e::f", "super::super::e::g", "crate::h::I"];
    assert_eq!(found, wanted);
}

#[test]
fn a_circle_is_seen_through_an_export_and_an_export_alone_is_none() {
    let circles = |b| {
        let files =
            [("x/mod.rs", "mod a;\nmod b;\npub use a::A;\npub use b::B;"), ("x/a.rs", "use super::B;"), ("x/b.rs", b)];
        Tree::of(files).circles()
    };
    assert_eq!(circles("pub struct B;"), [""; 0]);
    assert_eq!(circles("pub struct B(super::super::x::A);"), ["x/a uses x/b", "x/b uses x/a"]);
}

#[test]
fn a_folder_uses_only_the_folders_before_it() {
    let rank = |module: &ItemPath| {
        LAYERS.iter().position(|layer| *layer == module[0]).unwrap_or_else(|| panic!("`{}` is new", module[0]))
    };
    let tree = Tree::read();
    for (module, code) in &tree.0 {
        for used in paths(code).iter().filter_map(|path| tree.absolute(module, path)).filter(|used| !used.is_empty()) {
            // Inside `mod tests`, `super` is the file itself.
            let is_folder = tree.0.contains_key(&used[..1]);
            assert!(!is_folder || rank(&used) <= rank(module), "{} uses {}", module.join("/"), used.join("::"));
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = Tree::read().circles();
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn kube_and_wasmtime_each_stay_in_one_folder() {
    let tree = Tree::read();
    for (library, home) in [("kube", "cluster"), ("wasmtime", "wasm")] {
        let users = tree.0.iter().filter(|(_, code)| paths(code).iter().any(|path| path[0] == library));
        let folders = BTreeSet::from_iter(users.map(|(module, _)| module[0].as_str()));
        assert_eq!(folders, [home].into(), "{library}");
    }
}
