//! Reads a recording, and goes on past whatever is damaged.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, ensure};
use serde::Serialize;

use super::format::{self, Controller, Json, Occasion, Record};
use super::store;
use crate::manifest::Section;
use crate::model::{Change, Fields, Key, Kind, Object};

pub struct Recording {
    directory: PathBuf,
    files: Vec<PathBuf>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Damage {
    pub file: String,
    /// The first that it affects.
    pub line: usize,
    pub lines: usize,
    pub cause: String,
    /// The file ends inside its last line, as when a host is killed while it writes.
    pub cut_short: bool,
}

/// A good record.
pub struct Entry {
    pub id: String,
    pub record: Record,
    pub controller: Rc<Controller>,
    /// `None` for a reconcile of a controller without `for`.
    pub kind: Option<Kind>,
    pub key: Key,
    /// For a reconcile, its object as if it had just been created.
    pub change: Option<Change>,
}

pub fn object(kind: &Kind, json: &Json) -> Result<Object, String> {
    Object::parse(kind, json.get(), &Fields::All).ok_or_else(|| format!("a {} in it has no name", kind.kind))
}

impl Entry {
    fn new(id: String, record: Record, controller: Rc<Controller>) -> Result<Self, String> {
        let (source, sides, key) = match &record.occasion {
            Occasion::Event { source, before, after, .. } => (controller.sources.get(*source), [before, after], None),
            Occasion::Reconcile { key, object, .. } => {
                (controller.sources.iter().find(|source| source.section == Section::For), [&None, object], Some(key))
            }
        };
        let kind = source.map(format::Source::to_kind);
        let [before, after] = sides.map(|side| Some(object(kind.as_ref()?, side.as_ref()?)));
        let change = Change::between(before.transpose()?, after.transpose()?).next();
        let key = key.or(change.as_ref().map(|change| change.object().key())).ok_or("it is about no object")?.clone();
        Ok(Self { id, record, controller, kind, key, change })
    }

    pub fn is_event(&self) -> bool {
        matches!(self.record.occasion, Occasion::Event { .. })
    }

    /// `KIND KEY`.
    pub fn subject(&self) -> String {
        format!("{} {}", self.kind.as_ref().map_or("key", |kind| &kind.kind), self.key)
    }
}

impl Recording {
    /// `path` is its directory, or one of its files of records.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let unreadable = || format!("cannot read {}", path.display());
        if fs::metadata(path).with_context(unreadable)?.is_file() {
            return Ok(Self { directory: path.parent().unwrap_or(path).to_owned(), files: vec![path.to_owned()] });
        }
        let files = Vec::from_iter(store::segments(path).with_context(unreadable)?.into_iter().map(|(_, path)| path));
        ensure!(!files.is_empty(), "{} holds no recording; `trimtab run --record DIR` makes one", path.display());
        Ok(Self { directory: path.to_owned(), files })
    }

    /// A controller or a module, which is named by its digest.
    pub fn attachment(&self, digest: &str, name_of: fn(&str) -> String) -> Result<Vec<u8>, String> {
        let name = Some(name_of(digest)).filter(|_| format::is_sha256(digest)).ok_or("it names a file wrongly")?;
        let content = fs::read(self.directory.join(&name)).map_err(|cause| format!("cannot read {name}: {cause}"))?;
        Some(content).filter(|content| format::sha256(content) == digest).ok_or_else(|| format!("{name} is damaged"))
    }

    fn controller(&self, digest: &str) -> Result<Rc<Controller>, String> {
        let parsed = serde_json::from_slice::<Controller>(&self.attachment(digest, format::controller_file)?);
        parsed.map(Rc::new).map_err(|cause| format!("its controller makes no sense: {cause}"))
    }

    /// Visits each good record, oldest first. An error of `visit` counts as damage to that record.
    pub fn read(&self, mut visit: impl FnMut(Entry) -> Result<(), String>) -> Vec<Damage> {
        let (mut controllers, mut damage) = (HashMap::<String, _>::new(), Vec::<Damage>::new());
        for path in &self.files {
            let file = path.display().to_string();
            let mut note = |line, cause: String, cut_short: bool| match damage
                .iter_mut()
                .rev()
                .take(8)
                .find(|known| known.file == file && known.cause == cause)
            {
                Some(known) if !cut_short => known.lines += 1,
                _ => damage.push(Damage { file: file.clone(), line, lines: 1, cause, cut_short }),
            };
            let mut reader = match File::open(path) {
                Ok(opened) => BufReader::new(opened),
                Err(cause) => {
                    note(1, format!("it cannot be read: {cause}"), false);
                    continue;
                }
            };
            for number in 1.. {
                let mut line = Vec::new();
                match reader.read_until(b'\n', &mut line) {
                    Ok(0) => break,
                    Ok(_) => {}
                    Err(cause) => {
                        note(number, format!("it cannot be read: {cause}"), false);
                        break;
                    }
                }
                let text = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
                let is_unfinished = !line.ends_with(b"\n") && text.iter().zip(b"{\"format\":").all(|(a, b)| a == b);
                match Record::from_line(text) {
                    Err(_) if text.is_empty() => {}
                    Err(cause) => note(number, cause, is_unfinished),
                    Ok((id, record)) => {
                        let known = controllers.entry(record.controller.clone());
                        let controller = known.or_insert_with_key(|digest| self.controller(digest)).clone();
                        let entry = controller.and_then(|controller| Entry::new(id, record, controller));
                        entry.and_then(&mut visit).unwrap_or_else(|cause| note(number, cause, false));
                    }
                }
            }
        }
        damage
    }
}
