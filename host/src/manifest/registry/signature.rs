//! Finds an artifact's cosign signatures in its repository. Nothing found is trusted until `keys` accepts it.

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde_json::Value;

use super::error::{PullError, RequestError};
use super::keys::{Keys, Proof};
use super::layout::{Descriptor, OciManifest};
use super::session::{METADATA_BYTES, Session};

const ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
/// How many referrers are looked at, and how many layers of one manifest.
const MOST: usize = 100;

/// A proof that one of the keys signed this digest.
pub(super) async fn find(session: &mut Session, keys: &Keys, digest: &str) -> Result<Proof, PullError> {
    let mut search = Search { session, keys, digest, is_signed: false };
    // Where there is no referrers API, this tag holds the list.
    let tag = digest.replace(':', "-");
    let mut manifests = vec![format!("{tag}.sig")];
    for path in [format!("referrers/{digest}"), format!("manifests/{tag}")] {
        let Some(index) = present(search.session.get(&path, METADATA_BYTES).await)? else { continue };
        let mut referrers = OciManifest::parse(&index).unwrap_or_default().manifests.unwrap_or_default();
        // Cosign lists its bundle there under the type of its empty config, so the type can only give an order.
        referrers.reverse();
        referrers.sort_by_key(|referrer| !referrer.artifact_type.as_ref().is_some_and(|kind| kind.starts_with(BUNDLE)));
        manifests.extend(referrers.into_iter().take(MOST).map(|referrer| referrer.digest));
    }
    for version in manifests {
        if let Some(proof) = search.in_manifest(&version).await? {
            return Ok(proof);
        }
    }
    Err(if search.is_signed {
        PullError::WronglySigned(digest.to_owned())
    } else {
        PullError::Unsigned(digest.to_owned())
    })
}

struct Search<'a> {
    session: &'a mut Session,
    keys: &'a Keys,
    digest: &'a str,
    /// By anyone.
    is_signed: bool,
}

impl Search<'_> {
    async fn in_manifest(&mut self, version: &str) -> Result<Option<Proof>, RequestError> {
        let Some(manifest) = present(self.session.manifest(version).await)? else { return Ok(None) };
        let mut layers = OciManifest::parse(&manifest).unwrap_or_default().layers;
        layers.retain(|layer| layer.annotations.contains_key(ANNOTATION) || layer.media_type.starts_with(BUNDLE));
        layers.retain(|layer| layer.size <= METADATA_BYTES);
        for layer in layers.into_iter().rev().take(MOST) {
            self.is_signed = true;
            let Some(content) = present(self.session.blob(&layer).await)? else { continue };
            if let Some(proof) = proof_in(&layer, &content).filter(|proof| self.keys.accept(proof, self.digest)) {
                return Ok(Some(proof));
            }
        }
        Ok(None)
    }
}

fn proof_in(layer: &Descriptor, content: &[u8]) -> Option<Proof> {
    if let Some(signature) = layer.annotations.get(ANNOTATION) {
        return Some(Proof::SimpleSigning { payload: BASE64_STANDARD.encode(content), signature: signature.clone() });
    }
    let bundle: Value = serde_json::from_slice(content).ok()?;
    // A bundle has exactly one signature.
    let (payload, signature) = (&bundle["dsseEnvelope"]["payload"], &bundle["dsseEnvelope"]["signatures"][0]["sig"]);
    Some(Proof::Dsse { payload: payload.as_str()?.to_owned(), signature: signature.as_str()?.to_owned() })
}

/// One damaged signature must not hide a good one, and registries refuse an API that they lack in many ways. Only an
/// outage leaves open whether there is a signature.
fn present(answer: Result<Bytes, RequestError>) -> Result<Option<Bytes>, RequestError> {
    match answer {
        Ok(content) => Ok(Some(content)),
        Err(RequestError::Status { status: http::StatusCode::NOT_IMPLEMENTED, .. }) => Ok(None),
        Err(error) if error.is_outage() => Err(error),
        Err(_) => Ok(None),
    }
}
