//! From a file's bytes to its text.

use std::borrow::Cow;

use super::{Error, Position};

/// Takes UTF-8, and UTF-16 with or without a byte-order mark.
pub fn decode(bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
    let text = match bytes {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => return Err(after("", "this is UTF-32; save it as UTF-8")),
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Cow::Owned(utf16(bytes, u16::from_le_bytes)?),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Cow::Owned(utf16(bytes, u16::from_be_bytes)?),
        _ => Cow::Borrowed(std::str::from_utf8(bytes).map_err(|error| {
            after(&String::from_utf8_lossy(&bytes[..error.valid_up_to()]), "this is not UTF-8 text; save it as UTF-8")
        })?),
    };
    // The parser would take a NUL for the end of the file, and lose the rest.
    if let Some((before, _)) = text.split_once('\0') {
        return Err(after(before, "a NUL byte: this is not a text file, or it is damaged"));
    }
    if !text.contains('\u{feff}') {
        return Ok(text);
    }
    // Files that were joined end to end keep their marks.
    Ok(text.trim_start_matches('\u{feff}').replace("\n\u{feff}", "\n").into())
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, Error> {
    let (pairs, rest) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for character in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(character.map_err(|_| after(&text, "this is not valid UTF-16 text"))?);
    }
    if rest.is_empty() { Ok(text) } else { Err(after(&text, "this UTF-16 text is cut short")) }
}

fn after(text: &str, message: &str) -> Error {
    let column = text.chars().rev().take_while(|c| *c != '\n').count() as u32 + 1;
    Error::at(Position { line: text.matches('\n').count() as u32 + 1, column }, message)
}
