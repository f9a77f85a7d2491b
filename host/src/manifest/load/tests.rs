use std::io;
use std::path::Path;

use bytes::Bytes;

use super::*;
use crate::manifest::ModuleRef;
use crate::manifest::yaml::{self, FileLimits};

/// Has no module, and notes which were asked for.
#[derive(Default)]
struct EmptyShelf(Vec<String>);

impl ModuleSource for EmptyShelf {
    fn read(&mut self, module: &ModuleRef) -> io::Result<Bytes> {
        self.0.push(module.to_string());
        Err(io::Error::other("the shelf is empty"))
    }
}

#[test]
fn specs_and_modules_need_not_come_from_files_and_each_module_is_asked_for_once() {
    let controller = |name| {
        format!(
            "---\napiVersion: trimtab.dev/v1alpha1\nkind: Controller\nmetadata: {{name: {name}}}\n\
             spec: {{for: {{apiVersion: v1, kind: Pod}}, reconciler: p, policies: {{p: {{module: p.wasm}}}}}}\n"
        )
    };
    let text = controller("a") + &controller("b");
    let (mut specs, mut shelf) = (Specs::default(), EmptyShelf::default());
    specs.add(Path::new("shelf/all"), yaml::read(text.as_bytes(), FileLimits::MANIFEST).unwrap());

    let loader = Loader::new(LoadOptions { no_cache: true, ..LoadOptions::default() }).unwrap();
    let problems = loader.load(specs, &mut shelf).problems;

    assert_eq!(shelf.0, ["shelf/p.wasm"]);
    let cause = "spec.policies.p.module: shelf/p.wasm cannot be read: the shelf is empty";
    let expected =
        [format!("shelf/all:5:72: controller a: {cause}"), format!("shelf/all:10:72: controller b: {cause}")];
    assert_eq!(Vec::from_iter(problems.iter().map(ToString::to_string)), expected);
}
