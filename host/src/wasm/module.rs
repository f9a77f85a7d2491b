//! The content of a `.wasm` file.

use bytes::Bytes;
use sha2::{Digest, Sha256};

pub const MODULE_BYTES: usize = 128 << 20;

#[derive(Clone)]
pub struct Module {
    bytes: Bytes,
    digest: String,
}

impl Module {
    pub fn new(bytes: Bytes) -> Self {
        Self { digest: hex::encode(Sha256::digest(&bytes)), bytes }
    }

    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// SHA-256, in hexadecimal.
    pub fn digest(&self) -> &str {
        &self.digest
    }
}
