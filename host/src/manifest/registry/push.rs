//! Publishing: https://github.com/opencontainers/distribution-spec/blob/v1.1.0/spec.md#push

use bytes::Bytes;
use http::Method;

use super::credentials::Credentials;
use super::error::RequestError;
use super::layout::{MANIFEST, Upload};
use super::reference::{Reference, digest_of};
use super::session::{Session, location};
use super::transport::wait_for;

const OCTETS: &str = "application/octet-stream";

/// Blocks, and returns the reference by digest. The tag moves last, so a push that fails changes nothing that runs.
pub fn push(upload: Upload, target: &Reference) -> Result<Reference, RequestError> {
    let (mut session, target) = (Session::new(target, &Credentials::Host, "pull,push"), target.clone());
    wait_for(async move {
        for blob in upload.blobs {
            push_blob(&mut session, blob).await?;
        }
        let (digest, url) =
            (digest_of(&upload.manifest), session.url(&format!("manifests/{}", target.version())).await?);
        let stored = session.send(Method::PUT, url, Some((MANIFEST, upload.manifest))).await?;
        match stored.headers().get("docker-content-digest") {
            Some(told) if *told != *digest => Err(RequestError::Protocol("gives the artifact another digest")),
            _ => Ok(target.pinned(digest)),
        }
    })
}

async fn push_blob(session: &mut Session, blob: Bytes) -> Result<(), RequestError> {
    let digest = digest_of(&blob);
    match session.head(&format!("blobs/{digest}")).await {
        Ok(_) => return Ok(()),
        Err(error) if error.is_not_found() => {}
        Err(error) => return Err(error),
    }
    let url = session.url("blobs/uploads/").await?;
    let mut url = location(&session.send(Method::POST, url, Some((OCTETS, Bytes::new()))).await?)?;
    url.query_pairs_mut().append_pair("digest", &digest);
    session.send(Method::PUT, url, Some((OCTETS, blob))).await.map(drop)
}
