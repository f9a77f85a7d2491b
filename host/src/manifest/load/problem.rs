//! What is wrong with a file, and where.

use std::fmt::{self, Write};
use std::path::{Path, PathBuf};

use serde::{Serialize, Serializer};

use crate::manifest::yaml;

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
    pub fn new(file: &Path, controller: Option<&str>, yaml::Error { position, message }: yaml::Error) -> Self {
        let (line, column) = position.map(|position| (position.line, position.column)).unzip();
        Self { file: file.to_owned(), controller: controller.map(str::to_owned), line, column, message }
    }

    pub fn of_path(path: &Path, message: impl Into<String>) -> Self {
        Self::new(path, None, yaml::Error { position: None, message: message.into() })
    }
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = self.line.zip(self.column).map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
        let controller = self.controller.as_ref().map(|name| format!("controller {name}: ")).unwrap_or_default();
        // Names and a policy's own words are in here, and must not steer a terminal or pass for a line of ours.
        format!("{}{place}: {controller}{}", self.file.display(), self.message).chars().try_for_each(|c| match c {
            '\n' => f.write_str("\n    "),
            _ if c.is_control() => write!(f, "{}", c.escape_default()),
            _ => f.write_char(c),
        })
    }
}
