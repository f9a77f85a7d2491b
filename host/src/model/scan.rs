//! Walks JSON text without building a tree. Most of a cached object's cost is this one pass.
//!
//! It finds where values end and checks nothing else, so it is for JSON that a real parser or the API
//! server wrote. On other text it gives `None` or stops early; it never panics.

use std::borrow::Cow;

pub struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    /// The next byte that is not white space.
    #[inline]
    pub fn peek(&mut self) -> Option<u8> {
        let bytes = self.text.as_bytes();
        while matches!(bytes.get(self.at)?, b' ' | b'\n' | b'\r' | b'\t') {
            self.at += 1;
        }
        Some(bytes[self.at])
    }

    /// Consumes `byte` if it comes next.
    #[inline]
    pub fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Inside an object: the next member's name, still quoted, or `Some(None)` at the closing brace.
    #[inline]
    pub fn member(&mut self) -> Option<Option<&'a str>> {
        if self.eat(b'}') {
            return Some(None);
        }
        self.eat(b',');
        (self.peek()? == b'"').then_some(())?;
        let name = self.value()?;
        self.eat(b':').then_some(Some(name))
    }

    /// Inside a list: whether another item follows.
    pub fn item(&mut self) -> Option<bool> {
        self.eat(b',');
        self.peek()?;
        Some(!self.eat(b']'))
    }

    /// Consumes one value and returns its text.
    #[inline]
    pub fn value(&mut self) -> Option<&'a str> {
        let first = self.peek()?;
        let (bytes, start) = (self.text.as_bytes(), self.at);
        self.at = match first {
            b'"' => string_end(bytes, start + 1)?,
            b'{' | b'[' => container_end(bytes, start + 1)?,
            _ => {
                let rest = &bytes[start..];
                let length = rest.iter().position(|byte| b",}] \n\r\t".contains(byte)).unwrap_or(rest.len());
                (length > 0).then_some(start + length)?
            }
        };
        self.text.get(start..self.at)
    }
}

#[inline]
fn string_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    // Most strings are short, so eight bytes at a time in a register beats a call to a vector search.
    const ONES: u64 = u64::MAX / 255;
    let holds = |word: u64, byte: u8| {
        let zeroed = word ^ (ONES * u64::from(byte));
        zeroed.wrapping_sub(ONES) & !zeroed & (ONES << 7)
    };
    loop {
        if let Some(chunk) = bytes.get(at..)?.first_chunk() {
            let word = u64::from_le_bytes(*chunk);
            let found = holds(word, b'"') | holds(word, b'\\');
            at += found.trailing_zeros() as usize / 8;
            if found == 0 {
                continue;
            }
        }
        match bytes.get(at)? {
            b'"' => return Some(at + 1),
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
}

fn container_end(bytes: &[u8], mut at: usize) -> Option<usize> {
    let mut depth = 1_usize;
    while depth > 0 {
        let byte = *bytes.get(at)?;
        at += 1;
        match byte {
            b'"' => at = string_end(bytes, at)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
    }
    Some(at)
}

/// The content of a JSON string.
#[inline]
pub fn string(raw: &str) -> Option<Cow<'_, str>> {
    let inner = raw.strip_prefix('"')?.strip_suffix('"')?;
    if inner.contains('\\') { serde_json::from_str(raw).ok().map(Cow::Owned) } else { Some(Cow::Borrowed(inner)) }
}

/// The names and raw values of an object's members. Nothing for any other value.
pub fn members(raw: &str) -> impl Iterator<Item = (Cow<'_, str>, &str)> {
    let mut scanner = Scanner::new(raw);
    let is_object = scanner.eat(b'{');
    std::iter::from_fn(move || {
        is_object.then_some(())?;
        Some((string(scanner.member()??)?, scanner.value()?))
    })
    .fuse()
}

/// The raw items of a list. Nothing for any other value.
pub fn items(raw: &str) -> impl Iterator<Item = &str> {
    let mut scanner = Scanner::new(raw);
    let is_list = scanner.eat(b'[');
    std::iter::from_fn(move || if is_list && scanner.item()? { scanner.value() } else { None }).fuse()
}

/// The raw value under a chain of member names.
pub fn at<'a>(raw: &'a str, names: &[impl AsRef<str>]) -> Option<&'a str> {
    let mut scanner = Scanner::new(raw);
    for name in names {
        scanner.eat(b'{').then_some(())?;
        while string(scanner.member()??)? != name.as_ref() {
            scanner.value()?;
        }
    }
    scanner.value()
}

/// The string under a chain of member names.
pub fn string_at<'a>(raw: &'a str, names: &[&str]) -> Option<Cow<'a, str>> {
    string(at(raw, names)?)
}
