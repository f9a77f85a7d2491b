//! An object as a policy is handed it, whose text need not exist until then.
//!
//! The policy gets a copy of each answer. If the host made the whole text of a long one first, both would hold it at
//! once. So each object is cut as it is handed over, and counts against the call's limit only then.

use std::borrow::Cow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Failure, FailureKind, Fields, Object, limits};

pub struct Shown(Form);

enum Form {
    Text(String),
    Uncut(Object, Arc<Cutter>),
}

/// Cuts the objects of one answer.
pub struct Cutter {
    fields: Fields,
    read: AtomicUsize,
}

impl Cutter {
    /// `read` is how many bytes the call has read so far.
    pub fn new(fields: Fields, read: usize) -> Arc<Self> {
        Arc::new(Self { fields, read: AtomicUsize::new(read) })
    }

    pub fn defer(self: &Arc<Self>, object: Object) -> Shown {
        Shown(Form::Uncut(object, self.clone()))
    }

    /// How many bytes the call has read by now.
    pub fn read(&self) -> usize {
        self.read.load(Ordering::Relaxed)
    }
}

impl Shown {
    /// To be asked once. The error ends the call.
    pub fn text(&self) -> Result<Cow<'_, str>, Failure> {
        match &self.0 {
            Form::Text(text) => Ok(Cow::Borrowed(text)),
            Form::Uncut(object, cutter) => {
                let text = object.show(&cutter.fields);
                check_read_bytes(cutter.read.fetch_add(text.len(), Ordering::Relaxed) + text.len())?;
                Ok(Cow::Owned(text))
            }
        }
    }

    /// A whole answer at once, for an asker that is no module.
    pub fn texts<E>(answer: Result<Vec<Self>, E>) -> Result<Result<Vec<String>, E>, Failure> {
        match answer {
            Ok(shown) => shown.iter().map(|one| Ok(one.text()?.into_owned())).collect::<Result<_, _>>().map(Ok),
            Err(told) => Ok(Err(told)),
        }
    }
}

impl From<String> for Shown {
    fn from(text: String) -> Self {
        Self(Form::Text(text))
    }
}

/// Fails a call that has read so many bytes in all, if that is too many.
pub fn check_read_bytes(bytes: usize) -> Result<(), Failure> {
    if bytes <= limits::READ_BYTES_PER_CALL {
        return Ok(());
    }
    let message = format!("read more than {} MiB in one call", limits::READ_BYTES_PER_CALL >> 20);
    Err(Failure::new(FailureKind::ReadLimit, message))
}
