//! What is wrong with a file, and where.

use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::manifest::yaml::YamlError;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Problem {
    /// A manifest, or a directory that gave none.
    #[serde(serialize_with = "lossy")]
    pub file: PathBuf,
    /// `None` where the file is too broken to give a valid name.
    pub controller: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    /// The cause. Any further lines are the ones to add to the manifest.
    pub message: String,
}

impl Problem {
    pub fn new(file: &Path, controller: Option<&str>, YamlError { position, message }: YamlError) -> Self {
        let (line, column) = position.map(|position| (position.line, position.column)).unzip();
        Self { file: file.to_owned(), controller: controller.map(str::to_owned), line, column, message }
    }

    pub fn of_path(path: &Path, cause: impl fmt::Display) -> Self {
        Self::new(path, None, YamlError::of_file(cause))
    }
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = self.file.display().to_string();
        if let (Some(line), Some(column)) = (self.line, self.column) {
            write!(text, ":{line}:{column}")?;
        }
        if let Some(name) = &self.controller {
            write!(text, ": controller {name}")?;
        }
        write!(f, "{}", Printable(&format!("{text}: {}", self.message)))
    }
}

/// Text with names or a policy's own words in it, shown so that it cannot steer a terminal or pass for a line of ours.
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for c in self.0.chars() {
            match c {
                '\n' => f.write_str("\n    ")?,
                _ if c.is_control() => write!(f, "{}", c.escape_default())?,
                _ => f.write_char(c)?,
            }
        }
        Ok(())
    }
}
