//! How a policy fails.

use std::fmt;

/// The result of anything that a policy does.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. `?` makes one from any error, and the host tries again with backoff.
///
/// ```
/// # use trimtab_sdk::prelude::*;
/// let port = |text: &str| -> Result<u16> { Ok(text.parse()?) };
/// let error = port("http").unwrap_err().context("spec.port");
/// assert_eq!(error.to_string(), "spec.port: invalid digit found in string");
/// assert!(!error.is_permanent());
/// assert!(Error::permanent("no such zone").is_permanent());
/// ```
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    message: String,
    permanent: bool,
}

impl Error {
    /// A failure that may pass.
    pub fn new(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), permanent: false }
    }

    /// A failure that only a change can mend. A reconciler that returns it is not tried again until then.
    pub fn permanent(message: impl fmt::Display) -> Self {
        Self { message: message.to_string(), permanent: true }
    }

    /// Puts `what` before the message.
    #[must_use]
    pub fn context(self, what: impl fmt::Display) -> Self {
        Self { message: format!("{what}: {}", self.message), ..self }
    }

    /// Whether it came from [`Error::permanent`].
    pub fn is_permanent(&self) -> bool {
        self.permanent
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Self {
        Self::new(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}
