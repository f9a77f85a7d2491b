//! Finds the cases below some paths, and runs each.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::Serialize;

use super::case::Case;
use super::faults::run_with_faults;
use super::matching::section;
use super::run::{Run, named};
use crate::manifest::load::Loader;
use crate::manifest::yaml::{self, Document};
use crate::manifest::{DocumentKind, Program, document_kind};

/// Build output, which can be huge.
const SKIPPED: [&str; 2] = ["target", "node_modules"];

/// Also stands for a path or a file that gave no case.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CaseReport {
    pub name: String,
    pub file: String,
    pub line: Option<u32>,
    pub ok: bool,
    pub problems: Vec<String>,
    pub fault_runs: usize,
    pub seconds: f64,
}

impl CaseReport {
    fn new(name: &str, file: &Path, line: Option<u32>, result: Result<usize, String>) -> Self {
        let (name, file, fault_runs) = (name.to_owned(), file.display().to_string(), *result.as_ref().unwrap_or(&0));
        Self { name, file, line, ok: result.is_ok(), problems: Vec::from_iter(result.err()), fault_runs, seconds: 0.0 }
    }

    fn of_path(path: &Path, problem: String) -> Self {
        Self::new(&path.display().to_string(), path, None, Err(problem))
    }
}

impl fmt::Display for CaseReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.line.map(|line| format!(" ({}:{line})", self.file)).unwrap_or_default();
        let text = match self.fault_runs {
            _ if !self.ok => format!("FAIL {}{place}\n{}", self.name, self.problems.join("\n")),
            0 => format!("ok   {}", self.name),
            runs => format!("ok   {} (and {runs} runs with a fault)", self.name),
        };
        // A policy's own words are in here, and must not steer a terminal or pass for a line of ours.
        text.chars().try_for_each(|c| match c {
            '\n' => f.write_str("\n    "),
            _ if c.is_control() => write!(f, "{}", c.escape_default()),
            _ => f.write_char(c),
        })
    }
}

pub struct Suite<'a> {
    loader: &'a Loader,
    faults: bool,
    /// A part of the name of each case to run.
    filter: &'a str,
    /// Keeps each module compiled for all the cases that use it.
    loaded: HashMap<Vec<PathBuf>, Result<Vec<Arc<Program>>, String>>,
}

impl<'a> Suite<'a> {
    pub fn new(loader: &'a Loader, faults: bool, filter: &'a str) -> Self {
        Self { loader, faults, filter, loaded: HashMap::new() }
    }

    /// Reports each case as it ends.
    pub fn run(&mut self, paths: &[PathBuf], report: &mut dyn FnMut(CaseReport)) {
        // Whether each file had anything to report. One that two paths lead to runs once.
        let mut done = HashMap::new();
        for path in paths {
            let (mut files, mut found) = (Vec::new(), false);
            if let Err(problem) = find_files(path, &mut HashSet::new(), &mut files) {
                report(CaseReport::of_path(path, problem));
                continue;
            }
            for file in files {
                found |= *done.entry(canonical(&file)).or_insert_with(|| self.run_file(&file, file == *path, report));
            }
            if !found {
                report(CaseReport::of_path(path, "no case here: no document has `kind: Test`".to_owned()));
            }
        }
    }

    fn run_file(&mut self, file: &Path, named: bool, report: &mut dyn FnMut(CaseReport)) -> bool {
        let documents = match yaml::read_file(file, yaml::Limits::OBJECTS) {
            Ok(documents) => documents,
            Err(_) if !named && !may_hold_cases(file) => return false,
            Err(error) => {
                report(CaseReport::of_path(file, error.in_file(file)));
                return true;
            }
        };
        let mut lines = HashMap::new();
        for document in documents.iter().filter(|document| is_meant_as_case(document)) {
            let (started, root) = (Instant::now(), document.root());
            let (name, line) = (root.value()["metadata"]["name"].as_str().unwrap_or("(no name)"), root.position().line);
            let namesake = lines.insert(name, line);
            if !name.contains(self.filter) {
                continue;
            }
            let result = match (document_kind(&root).and_then(|_| Case::parse(&root, file)), namesake) {
                (Err(error), _) => Err(error.in_file(file)),
                (Ok(_), Some(earlier)) => Err(format!("duplicate name: the case on line {earlier} has it too")),
                (Ok(case), None) => self.run_case(&case),
            };
            report(CaseReport {
                seconds: started.elapsed().as_secs_f64(),
                ..CaseReport::new(name, file, Some(line), result)
            });
        }
        !lines.is_empty()
    }

    fn run_case(&mut self, case: &Case) -> Result<usize, String> {
        let loaded =
            self.loaded.entry(case.manifests.iter().map(|path| canonical(path)).collect()).or_insert_with(|| {
                let loaded = self.loader.load_dirs(&case.manifests);
                if loaded.problems.is_empty() && !loaded.programs.is_empty() {
                    return Ok(loaded.programs);
                }
                Err(section("its `manifest` does not load:", loaded.problems.iter().map(ToString::to_string)))
            });
        let all = loaded.as_ref().map_err(String::clone)?;
        let programs =
            case.controller.as_ref().map_or(Ok(&all[..]), |name| named(all, name).map(std::slice::from_ref))?;
        let mut run = Run::start(case, programs, case.seed)?;
        (0..case.steps.len()).try_for_each(|index| run.check(index))?;
        if self.faults { run_with_faults(case, programs) } else { Ok(0) }
    }
}

fn canonical(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// A case with a slip in its first lines must fail, and not be skipped.
fn is_meant_as_case(document: &Document) -> bool {
    let value = document.value();
    match document_kind(&document.root()) {
        Ok(DocumentKind::Test) => true,
        Ok(_) => false,
        Err(_) => {
            value["kind"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case("Test"))
                || value["spec"]["steps"].is_array()
        }
    }
}

/// A file that is no YAML, such as a Helm template, is no failure unless it looks like a case.
fn may_hold_cases(file: &Path) -> bool {
    let Ok(mut bytes) = yaml::read_bytes(file, yaml::Limits::OBJECTS.bytes) else { return true };
    bytes.retain(|byte| *byte != 0);
    ["trimtab", "Test"].iter().all(|word| memchr::memmem::find(&bytes, word.as_bytes()).is_some())
}

fn find_files(path: &Path, visited: &mut HashSet<PathBuf>, files: &mut Vec<PathBuf>) -> Result<(), String> {
    let unreadable = |cause| format!("{} cannot be read: {cause}", path.display());
    if !path.is_dir() {
        files.push(path.to_owned());
    } else if visited.insert(canonical(path)) {
        files.extend(yaml::files_in(path).map_err(unreadable)?);
        let entries = std::fs::read_dir(path).and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(unreadable)?;
        let wanted = |name: &str| !name.starts_with('.') && !SKIPPED.contains(&name);
        let entries = entries.iter().filter(|entry| wanted(&entry.file_name().to_string_lossy()));
        let mut below: Vec<_> = entries.map(std::fs::DirEntry::path).filter(|path| path.is_dir()).collect();
        below.sort();
        below.iter().try_for_each(|directory| find_files(directory, visited, files))?;
    }
    Ok(())
}
