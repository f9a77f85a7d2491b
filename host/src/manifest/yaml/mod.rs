//! The one reader of YAML and JSON files: manifests, test cases and `kubectl get` output.
//!
//! Values mean what they mean to kubectl. Where kubectl would lose something, the file is refused.

mod encoding;
mod node;
mod scalar;
#[cfg(test)]
mod tests;
mod tree;

use std::fmt;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde_json::Value;

pub use node::{Node, closest, suggestion};
use tree::{Builder, Place};

/// How deep maps and lists may nest.
pub const DEPTH: usize = 100;
/// How many values, and how much text, anchors and aliases may copy in one file.
pub const ALIASED_VALUES: usize = 1_000_000;
pub const ALIASED_BYTES: usize = 64 << 20;

/// How much one file may hold.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub bytes: usize,
    pub values: usize,
}

impl Limits {
    pub const MANIFEST: Self = Self { bytes: 4 << 20, values: 250_000 };
    /// Test cases, and the objects that they are given.
    pub const OBJECTS: Self = Self { bytes: 256 << 20, values: 10_000_000 };
}

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// Displayed without the file, which the caller knows: `3:7: cause`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub position: Option<Position>,
    pub message: String,
}

impl Error {
    fn at(position: Position, message: impl Into<String>) -> Self {
        Self { position: Some(position), message: message.into() }
    }

    /// `file:3:7: cause`, as editors and terminals link it.
    pub fn in_file(&self, file: &Path) -> String {
        format!("{}:{}{self}", file.display(), if self.position.is_some() { "" } else { " " })
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(Position { line, column }) => write!(f, "{line}:{column}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl std::error::Error for Error {}

/// A value that knows where each of its parts was written.
#[derive(Clone, Debug)]
pub struct Document {
    value: Value,
    place: Place,
}

impl Document {
    pub fn value(&self) -> &Value {
        &self.value
    }

    pub fn into_value(self) -> Value {
        self.value
    }

    pub fn root(&self) -> Node<'_> {
        Node::root(&self.value, &self.place)
    }
}

/// Every document that is not empty. A Kubernetes List, or a plain list, gives its items as documents.
pub fn read(bytes: &[u8], limits: Limits) -> Result<Vec<Document>, Error> {
    if bytes.len() > limits.bytes {
        return Err(Error { position: None, message: too_large(limits.bytes).to_string() });
    }
    let text = encoding::decode(bytes)?;
    let mut builder = Builder::new(limits);
    let mut documents = Vec::new();
    for (lines_before, part) in parts(&text) {
        for document in builder.documents(part, lines_before)? {
            document.unwrap_into(&mut documents);
        }
    }
    Ok(documents)
}

pub fn read_file(path: &Path, limits: Limits) -> Result<Vec<Document>, Error> {
    let bytes = read_bytes(path, limits.bytes);
    read(&bytes.map_err(|cause| Error { position: None, message: format!("cannot be read: {cause}") })?, limits)
}

/// The content of a regular file. Anything else, such as a pipe, could block for ever.
pub fn read_bytes(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > limit as u64 {
        return Err(too_large(limit));
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    std::fs::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(too_large(limit)) } else { Ok(bytes) }
}

fn too_large(limit: usize) -> io::Error {
    io::Error::other(format!("it is larger than the limit of {} MiB", limit >> 20))
}

/// The `*.yaml`, `*.yml` and `*.json` files directly in a directory, sorted, without those that start with a dot.
pub fn files_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        let path = entry.path();
        let known = |extension| ["yaml", "yml", "json"].iter().any(|ours| ours.eq_ignore_ascii_case(extension));
        let readable = path.extension().and_then(|extension| extension.to_str()).is_some_and(known);
        if readable && !entry.file_name().as_encoded_bytes().starts_with(b".") && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// Splits JSON objects that follow one another, as `jq` prints them, and counts the lines before each.
fn parts(text: &str) -> Vec<(u32, &str)> {
    let mut objects = serde_json::Deserializer::from_str(text).into_iter::<serde::de::IgnoredAny>();
    let (mut parts, mut start, mut lines) = (Vec::new(), 0, 0);
    while text[start..].trim_start().starts_with('{') && matches!(objects.next(), Some(Ok(_))) {
        let part = &text[start..objects.byte_offset()];
        parts.push((lines, part));
        lines += part.matches('\n').count() as u32;
        start = objects.byte_offset();
    }
    if text[start..].trim().is_empty() { parts } else { vec![(0, text)] }
}
