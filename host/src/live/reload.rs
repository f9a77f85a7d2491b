//! Loads manifests and modules again when their files change, and keeps the last good version of each controller.
//!
//! A file may be caught half written, and then look like a valid manifest with a controller less. So a change counts
//! only once the file was the same at two looks in a row and while it was read, and a controller is removed only on
//! such a file's word.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::sync::{Notify, watch};

use crate::manifest::load::{Loaded, Loader, Mark, Problem};
use crate::manifest::yaml;
use crate::manifest::{ModuleRef, Program};
use crate::observe::Metrics;

pub(super) type Programs = BTreeMap<String, Arc<Program>>;
type Marks = BTreeMap<PathBuf, Mark>;

/// It polls, since notifications miss a ConfigMap volume's swap and network file systems. Its methods block.
pub(super) struct Reloader {
    loader: Loader,
    dirs: Vec<PathBuf>,
    programs: Programs,
    /// Where each of them was last found.
    files: BTreeMap<String, PathBuf>,
    /// The files at the last look.
    seen: Marks,
    /// The files as they were when last loaded; `None` for one that was changing then.
    loaded: BTreeMap<PathBuf, Option<Mark>>,
}

impl Reloader {
    /// At the start there is no good version to fall back on, so any problem is an error.
    pub fn new(loader: Loader, dirs: Vec<PathBuf>) -> anyhow::Result<Self> {
        let mut found = loader.load_dirs(&dirs);
        if !found.problems.is_empty() {
            bail!(found.problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
        }
        let seen = found.inputs.clone();
        let loaded = seen.iter().map(|(path, mark)| (path.clone(), Some(*mark))).collect();
        let mut reloader = Self { loader, dirs, programs: Programs::new(), files: BTreeMap::new(), seen, loaded };
        reloader.adopt(&mut found);
        Ok(reloader)
    }

    /// Looks on a thread of its own, where a slow volume holds up nothing, for as long as the result is held.
    pub fn spawn(
        mut self,
        interval: Duration,
        metrics: Arc<Metrics>,
        changed: Arc<Notify>,
    ) -> std::io::Result<watch::Receiver<Programs>> {
        let (sender, programs) = watch::channel(self.programs.clone());
        std::thread::Builder::new().name("reload".into()).spawn(move || {
            while !interval.is_zero() && !sender.is_closed() {
                std::thread::sleep(interval);
                let Some(problems) = self.look() else { continue };
                for problem in &problems {
                    let (controller, cause) = (&problem.controller, problem.to_string());
                    tracing::error!(controller, cause, "cannot reload; any last good version stays");
                }
                sender.send_replace(self.programs.clone());
                changed.notify_one();
                metrics.count_reload(problems.len());
            }
        })?;
        Ok(programs)
    }

    /// Loads if a file has changed and then stayed the same from one look to the next.
    fn look(&mut self) -> Option<Vec<Problem>> {
        let listed = self.dirs.iter().flat_map(|dir| yaml::files_in(dir).unwrap_or_default());
        let paths = listed.chain(self.loaded.keys().cloned());
        let before = std::mem::replace(&mut self.seen, paths.map(|path| (path.clone(), Mark::of(&path))).collect());
        let is_news = |(path, mark)| before.get(path) == Some(mark) && self.loaded.get(path) != Some(&Some(*mark));
        if !self.seen.iter().any(is_news) {
            return None;
        }
        let Ok(mut found) = catch_unwind(AssertUnwindSafe(|| self.loader.load_dirs(&self.dirs))) else {
            // The next change must still be looked at.
            self.loaded = self.seen.iter().map(|(path, mark)| (path.clone(), Some(*mark))).collect();
            return Some(vec![Problem::of_path(&self.dirs[0], "the host panicked while loading")]);
        };
        let paths = found.inputs.keys().chain(self.files.values());
        let steady = |path: &PathBuf| {
            let now = Mark::of(path);
            // Only a module that has just been named cannot have been looked at before.
            let is_module = !self.seen.contains_key(path) && !found.files.values().any(|file| file == path);
            let was_same = before.get(path).map_or(is_module, |earlier| *earlier == now);
            (was_same && found.inputs.get(path).is_none_or(|read| *read == now)).then_some(now)
        };
        self.loaded = paths.map(|path| (path.clone(), steady(path))).collect();
        self.adopt(&mut found);
        Some(found.problems)
    }

    /// A file that is still changing may be half written, so its controllers stay as they are for now.
    fn adopt(&mut self, found: &mut Loaded) {
        let is_steady = |path: &Path| self.loaded.get(path).is_some_and(Option::is_some);
        self.files.retain(|name, file| {
            found.files.contains_key(name) || !is_steady(file) || may_still_hold(name, file, &mut found.problems)
        });
        self.programs.retain(|name, _| self.files.contains_key(name));
        for (name, file) in &mut self.files {
            if let Some(moved) = found.files.get(name) {
                file.clone_from(moved);
            }
        }
        for program in &found.programs {
            let name = &program.manifest.name;
            let file = &found.files[name];
            let mut modules = program.manifest.policies.values().filter_map(|policy| match &policy.module {
                ModuleRef::File(path) => Some(&**path),
                ModuleRef::Builtin(_) => None,
            });
            let is_new = !self.programs.get(name).is_some_and(|running| running.same_as(program));
            if is_new && is_steady(file) && modules.all(is_steady) {
                for warning in found.warnings.iter().filter(|warning| warning.controller.as_ref() == Some(name)) {
                    tracing::warn!(controller = name, cause = warning.to_string(), "check this manifest");
                }
                tracing::info!(controller = name, "loaded");
                self.files.insert(name.clone(), file.clone());
                self.programs.insert(name.clone(), program.clone());
            }
        }
    }
}

/// Whether a controller that was not found may yet be in this file: it is broken, emptied in order to be
/// written anew, or it or its whole directory cannot be read.
fn may_still_hold(name: &str, file: &Path, problems: &mut Vec<Problem>) -> bool {
    match Mark::of(file) {
        Mark::File { bytes: 0, .. } => {
            let problem = Problem::of_path(file, "the file is empty; to stop its controllers, delete it");
            problems.push(Problem { controller: Some(name.to_owned()), ..problem });
            true
        }
        Mark::File { .. } => problems.iter().any(|problem| problem.file == file),
        Mark::Unreadable => true,
        Mark::Directory => false,
        Mark::Missing => file.parent().is_some_and(|dir| !dir.as_os_str().is_empty() && dir.read_dir().is_err()),
    }
}
