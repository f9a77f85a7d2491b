//! As much of Kubernetes' protobuf as the replay needs. Field numbers are from the `generated.proto` files of
//! `k8s.io/apimachinery` and `k8s.io/api`.

use trimtab_testbed::kinds::Kind;

pub const CONTENT_TYPE: &str = "application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";

fn varint(mut value: usize) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}

fn take_varint(bytes: &mut &[u8]) -> Option<usize> {
    let length = bytes.iter().position(|byte| *byte < 0x80)? + 1;
    Some(bytes.split_off(..length)?.iter().rev().fold(0, |value, byte| value << 7 | usize::from(byte & 0x7f)))
}

/// A string or a message.
pub fn field(number: usize, content: impl AsRef<[u8]>) -> Vec<u8> {
    [&varint(number << 3 | 2), &varint(content.as_ref().len()), content.as_ref()].concat()
}

/// The first string or message of that number.
fn find(mut message: &[u8], number: usize) -> Option<&[u8]> {
    loop {
        let (tag, value) = (take_varint(&mut message)?, take_varint(&mut message)?);
        if tag & 7 == 2 {
            let content = message.split_off(..value)?;
            if tag >> 3 == number {
                return Some(content);
            }
        }
    }
}

/// A container's `restartCount`, always in three bytes, so that the messages around it keep their lengths.
pub fn restart_count(count: u32) -> [u8; 4] {
    [5 << 3, count as u8 | 0x80, (count >> 7) as u8 | 0x80, (count >> 14) as u8]
}

/// After an object, this replaces its `resourceVersion`: a second `metadata` is merged into the first.
pub fn version(version: u64) -> Vec<u8> {
    field(1, field(6, version.to_string()))
}

/// A `runtime.Unknown`, in which every body travels.
pub fn wrap(kind: Kind, message: &[u8]) -> Vec<u8> {
    [MAGIC, &field(1, [field(1, kind.api_version), field(2, kind.kind)].concat()), &field(2, message)].concat()
}

pub fn unwrap(body: &[u8]) -> Option<&[u8]> {
    find(body.strip_prefix(MAGIC)?, 2)
}

pub fn list_metadata(version: u64, next: &str) -> Vec<u8> {
    field(1, [field(2, version.to_string()), field(3, next)].concat())
}

pub fn watch_event(name: &str, kind: Kind, object: &[u8]) -> Vec<u8> {
    let event = [field(1, name), field(2, field(1, wrap(kind, object)))].concat();
    [&(event.len() as u32).to_be_bytes()[..], &event].concat()
}

/// An object with only a version and one annotation that is true.
pub fn bookmark(version: u64, annotation: &str) -> Vec<u8> {
    let annotation = field(12, [field(1, annotation), field(2, "true")].concat());
    field(1, [field(6, version.to_string()), annotation].concat())
}

pub fn status(code: u16, reason: &str) -> Vec<u8> {
    [field(2, "Failure"), field(3, reason), field(4, reason), varint(6 << 3), varint(code.into())].concat()
}

/// The name of the object that an Event is about, and its reason.
pub fn read_event(body: &[u8]) -> Option<[&str; 2]> {
    let event = unwrap(body)?;
    Some([str::from_utf8(find(find(event, 2)?, 3)?).ok()?, str::from_utf8(find(event, 3)?).ok()?])
}
