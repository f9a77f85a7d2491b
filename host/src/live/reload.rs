//! Loads manifests and modules again when their files change, and keeps the last good version of each controller.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::bail;
use tokio::sync::{Notify, watch};

use super::Metrics;
use crate::load::{Loaded, Loader};
use crate::manifest::Program;

pub(super) type Programs = BTreeMap<String, Arc<Program>>;

/// Each file's inode, size and time of change, behind any symbolic link. Polling these sees a ConfigMap
/// volume's swap, which file notifications on the files themselves miss.
type Marks = BTreeMap<PathBuf, Option<(u64, u64, Duration)>>;

pub(super) struct Reloader {
    loader: Arc<Loader>,
    dirs: Vec<PathBuf>,
    metrics: Arc<Metrics>,
    programs: watch::Sender<Programs>,
    files: BTreeMap<String, PathBuf>,
    inputs: Vec<PathBuf>,
    /// The files as they were when last loaded; `None` if that is in doubt.
    loaded: Option<Marks>,
}

impl Reloader {
    pub fn new(loader: Loader, dirs: Vec<PathBuf>, metrics: Arc<Metrics>) -> Self {
        let programs = watch::Sender::default();
        Self {
            loader: Arc::new(loader),
            dirs,
            metrics,
            programs,
            files: BTreeMap::new(),
            inputs: Vec::new(),
            loaded: None,
        }
    }

    /// At the start there is no good version to fall back on, so any problem is an error.
    pub async fn first(&mut self) -> anyhow::Result<watch::Receiver<Programs>> {
        let loaded = self.load().await?;
        if !loaded.problems.is_empty() {
            bail!(loaded.problems.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n"));
        }
        self.adopt(loaded);
        Ok(self.programs.subscribe())
    }

    pub async fn run(mut self, interval: Duration, changed: Arc<Notify>) {
        if interval.is_zero() {
            return;
        }
        let mut last = self.marks();
        loop {
            tokio::time::sleep(interval).await;
            let marks = self.marks();
            // Files that are still changing may be half written, or of two versions.
            if std::mem::replace(&mut last, marks.clone()) != marks || self.loaded.as_ref() == Some(&marks) {
                continue;
            }
            let Ok(loaded) = self.load().await else { continue };
            if marks.iter().any(|(path, before)| mark(path) != *before) {
                self.loaded = None;
                continue;
            }
            for problem in &loaded.problems {
                tracing::error!(
                    controller = problem.controller,
                    cause = problem.to_string(),
                    "cannot reload; the last good version stays"
                );
            }
            let problems = loaded.problems.len();
            self.adopt(loaded);
            self.metrics.count_reload(problems);
            changed.notify_one();
        }
    }

    async fn load(&mut self) -> anyhow::Result<Loaded> {
        // File times come from a coarser clock than ours.
        let started = SystemTime::now().duration_since(UNIX_EPOCH)?.saturating_sub(Duration::from_millis(10));
        let (loader, dirs) = (self.loader.clone(), self.dirs.clone());
        let loaded = tokio::task::spawn_blocking(move || loader.load_dirs(&dirs)).await?;
        self.inputs.clone_from(&loaded.inputs);
        let during = started..=SystemTime::now().duration_since(UNIX_EPOCH)?;
        self.loaded =
            Some(self.marks()).filter(|marks| !marks.values().flatten().any(|(.., changed)| during.contains(changed)));
        Ok(loaded)
    }

    fn adopt(&mut self, loaded: Loaded) {
        let mut programs = self.programs.borrow().clone();
        programs.retain(|name, _| {
            loaded.files.contains_key(name) || self.files.get(name).is_some_and(|file| may_still_hold(file, &loaded))
        });
        self.files.retain(|name, _| programs.contains_key(name));
        for program in loaded.programs {
            let name = &program.manifest.name;
            self.files.extend(loaded.files.get(name).map(|file| (name.clone(), file.clone())));
            if !programs.get(name).is_some_and(|running| running.same_as(&program)) {
                for warning in loaded.warnings.iter().filter(|warning| warning.controller.as_ref() == Some(name)) {
                    tracing::warn!(controller = name, cause = warning.to_string(), "check this grant");
                }
                tracing::info!(controller = name, "loaded");
                programs.insert(name.clone(), program);
            }
        }
        self.programs.send_replace(programs);
    }

    fn marks(&self) -> Marks {
        let is_manifest = |path: &PathBuf| {
            let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
            ["yaml", "yml", "json"].iter().any(|known| extension == *known)
                && !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
        };
        let listed = self
            .dirs
            .iter()
            .flat_map(std::fs::read_dir)
            .flatten()
            .flatten()
            .map(|entry| entry.path())
            .filter(is_manifest);
        listed.chain(self.inputs.iter().cloned()).map(|path| (path.clone(), mark(&path))).collect()
    }
}

fn mark(path: &Path) -> Option<(u64, u64, Duration)> {
    let file = std::fs::metadata(path).ok().filter(|file| !file.is_dir())?;
    Some((file.ino(), file.len(), Duration::new(file.ctime() as u64, file.ctime_nsec() as u32)))
}

/// Whether a controller that was not found may yet be in this file: it is broken, emptied in order to be
/// written anew, or its whole directory cannot be read.
fn may_still_hold(file: &Path, loaded: &Loaded) -> bool {
    match std::fs::metadata(file) {
        Ok(metadata) => metadata.len() == 0 || loaded.problems.iter().any(|problem| problem.file == file),
        Err(_) => file.parent().is_some_and(|dir| !dir.as_os_str().is_empty() && std::fs::read_dir(dir).is_err()),
    }
}
