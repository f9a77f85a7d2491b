//! Turns what a policy writes to standard output and standard error into lines for its log.

use std::collections::VecDeque;

use crate::model::{Level, limits};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StdStream {
    Out,
    Error,
}

#[derive(Default)]
pub struct StdLines {
    /// What each stream has had since its last line break.
    unfinished: [Vec<u8>; 2],
    /// The end of standard error, where a language's runtime says why it gives up. Newest first.
    last_lines: VecDeque<String>,
}

impl StdLines {
    /// What does not fit in a line is dropped.
    pub fn append(&mut self, stream: StdStream, bytes: &[u8]) {
        let line = &mut self.unfinished[stream as usize];
        line.extend(bytes.iter().take(limits::LOG_LINE_BYTES - line.len()));
    }

    /// A blank line gives `None`.
    pub fn end_line(&mut self, stream: StdStream) -> Option<(Level, String)> {
        let bytes = std::mem::take(&mut self.unfinished[stream as usize]);
        if bytes.trim_ascii().is_empty() {
            return None;
        }
        let line = String::from_utf8_lossy(bytes.trim_ascii_end()).into_owned();
        if stream == StdStream::Out {
            return Some((Level::Info, line));
        }
        // Indented lines are a stack's frames, which would crowd out the cause.
        if !line.starts_with(char::is_whitespace) {
            self.last_lines.truncate(2);
            self.last_lines.push_front(line.clone());
        }
        Some((Level::Warn, line))
    }

    pub fn last_words(&self) -> String {
        Vec::from_iter(self.last_lines.iter().rev().map(String::as_str)).join("; ")
    }

    pub fn forget_last_words(&mut self) {
        self.last_lines.clear();
    }
}
