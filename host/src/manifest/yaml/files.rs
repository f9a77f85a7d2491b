//! From a directory to its files, and from a file to its text.

use std::borrow::Cow;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use encoding_rs::{UTF_8, UTF_16BE, UTF_16LE};

use super::error::{Position, YamlError};
use super::limits::PastLimit;

/// The `*.yaml`, `*.yml` and `*.json` files directly in a directory, sorted, without those that start with a dot
/// and without those of other tools.
pub fn files_in(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in std::fs::read_dir(directory)? {
        let entry = entry?;
        let path = entry.path();
        let known = |extension| ["yaml", "yml", "json"].iter().any(|ours| ours.eq_ignore_ascii_case(extension));
        let readable = path.extension().and_then(|extension| extension.to_str()).is_some_and(known);
        let readable = readable && !is_another_tools(&entry.file_name().to_string_lossy().to_ascii_lowercase());
        if readable && !entry.file_name().as_encoded_bytes().starts_with(b".") && !path.is_dir() {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// Kustomize's, and those that lie beside the manifests of a project in TypeScript.
fn is_another_tools(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(stem, _)| stem == "kustomization")
        || matches!(name, "package.json" | "package-lock.json" | "pnpm-lock.yaml" | "tsconfig.json")
        || (name.starts_with("tsconfig.") && name.ends_with(".json"))
}

/// The content of a regular file. Anything else, such as a pipe, could block for ever.
pub fn read_bytes(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let too_large = || io::Error::other(PastLimit::Bytes(limit));
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.len() > limit as u64 {
        return Err(too_large());
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize);
    std::fs::File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(too_large()) } else { Ok(bytes) }
}

/// The text, and whether any bytes had to be replaced. A byte-order mark decides the encoding.
pub fn text_of(bytes: &[u8]) -> (Cow<'_, str>, bool) {
    // The manual promises UTF-16 with no mark too, as YAML does: https://yaml.org/spec/1.2.2/#52-character-encodings
    let unmarked = match bytes {
        [0, ..] => UTF_16BE,
        [_, 0, ..] => UTF_16LE,
        _ => UTF_8,
    };
    let (text, _, malformed) = unmarked.decode(bytes);
    (text, malformed)
}

/// The text, unless a part of it would be lost.
pub(super) fn intact_text(bytes: &[u8]) -> Result<Cow<'_, str>, YamlError> {
    let (text, malformed) = text_of(bytes);
    let (before, cause) = match (text.split_once('\0'), text.split_once(char::REPLACEMENT_CHARACTER)) {
        (Some((before, _)), _) => (before, "a NUL byte: this file is damaged, or is neither UTF-8 nor UTF-16 text"),
        (_, Some((before, _))) if malformed => (before, "this is not UTF-8 or UTF-16 text; save it as UTF-8"),
        // Files that were joined end to end keep their marks.
        _ if text.contains('\u{feff}') => return Ok(text.replace("\n\u{feff}", "\n").into()),
        _ => return Ok(text),
    };
    let column = before.chars().rev().take_while(|c| *c != '\n').count() as u32 + 1;
    Err(YamlError::at(Position { line: before.matches('\n').count() as u32 + 1, column }, cause))
}
