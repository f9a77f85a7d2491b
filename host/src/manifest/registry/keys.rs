//! The keys of `--verify-key`, and what it takes for one of them to have signed a digest.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::SubjectPublicKeyInfoDer;
use rustls::pki_types::pem::PemObject;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use webpki::RawPublicKeyEntity;

/// How the DER of every uncompressed P-256 public key starts.
const P256: &[u8] = b"\x30\x59\x30\x13\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// Any other predicate is an attestation, which may as well say that the artifact is bad.
const SIGNS: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(Default)]
pub struct Keys(Vec<SubjectPublicKeyInfoDer<'static>>);

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("--verify-key {} cannot be read: {cause}", .path.display())]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error("--verify-key {} holds no public key in PEM, such as cosign.pub does", .0.display())]
    NoKey(PathBuf),
    #[error("--verify-key {} holds a key that is not ECDSA P-256, as `cosign generate-key-pair` makes", .0.display())]
    Algorithm(PathBuf),
}

/// A signature with what it signs, both in base64. The cache keeps it, and it is checked anew at each reading.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Proof {
    /// Cosign's format before version 3: https://github.com/sigstore/cosign/blob/v3.0.4/specs/SIGNATURE_SPEC.md
    SimpleSigning { payload: String, signature: String },
    /// An in-toto statement from a Sigstore bundle: https://github.com/secure-systems-lab/dsse/blob/v1.0.2/protocol.md
    Dsse { payload: String, signature: String },
}

impl Keys {
    pub fn read(paths: &[PathBuf]) -> Result<Self, KeyError> {
        let mut keys = Vec::new();
        for path in paths {
            let content = std::fs::read(path).map_err(|cause| KeyError::Unreadable { path: path.clone(), cause })?;
            let text = encoding_rs::UTF_8.decode(&content).0;
            let found: Result<Vec<_>, _> = SubjectPublicKeyInfoDer::pem_slice_iter(text.as_bytes()).collect();
            let found = found.ok().filter(|found| !found.is_empty()).ok_or_else(|| KeyError::NoKey(path.clone()))?;
            if !found.iter().all(|key| key.starts_with(P256)) {
                return Err(KeyError::Algorithm(path.clone()));
            }
            keys.extend(found);
        }
        Ok(Self(keys))
    }

    pub(super) fn are_required(&self) -> bool {
        !self.0.is_empty()
    }

    pub(super) fn accept(&self, proof: &Proof, digest: &str) -> bool {
        let (Proof::SimpleSigning { payload, signature } | Proof::Dsse { payload, signature }) = proof;
        let (Ok(payload), Ok(signature)) = (BASE64_STANDARD.decode(payload), BASE64_STANDARD.decode(signature)) else {
            return false;
        };
        let Ok(claim) = serde_json::from_slice::<Value>(&payload) else { return false };
        match proof {
            Proof::SimpleSigning { .. } => {
                claim["critical"]["type"] == "cosign container image signature"
                    && claim["critical"]["image"]["docker-manifest-digest"] == digest
                    && self.signed(&payload, &signature)
            }
            Proof::Dsse { .. } => {
                let is_ours = |subject: &Value| subject["digest"]["sha256"] == digest.trim_start_matches("sha256:");
                let head = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len());
                claim["predicateType"] == SIGNS
                    && claim["subject"].as_array().is_some_and(|subjects| subjects.iter().any(is_ours))
                    && self.signed(&[head.as_bytes(), &payload].concat(), &signature)
            }
        }
    }

    fn signed(&self, message: &[u8], signature: &[u8]) -> bool {
        let mut keys = self.0.iter().filter_map(|key| RawPublicKeyEntity::try_from(key).ok());
        keys.any(|key| key.verify_signature(webpki::ring::ECDSA_P256_SHA256, message, signature).is_ok())
    }
}
