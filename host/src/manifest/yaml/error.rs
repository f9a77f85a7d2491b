//! What is wrong in a file, and on which line.

use std::fmt::{self, Display};
use std::path::Path;

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

/// Displayed without the file, which the caller knows: `3:7: cause`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct YamlError {
    pub position: Option<Position>,
    pub message: String,
}

impl YamlError {
    pub(super) fn at(position: Position, cause: impl Display) -> Self {
        Self { position: Some(position), message: cause.to_string() }
    }

    pub fn of_file(cause: impl Display) -> Self {
        Self { position: None, message: cause.to_string() }
    }

    /// `file:3:7: cause`, as editors and terminals link it.
    pub fn in_file(&self, file: &Path) -> String {
        format!("{}:{}{self}", file.display(), if self.position.is_some() { "" } else { " " })
    }
}

impl Display for YamlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.position {
            Some(Position { line, column }) => write!(f, "{line}:{column}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}
