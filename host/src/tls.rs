//! Checks a server's certificate against a private CA, for policies' calls and for registries.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, OtherError, SignatureScheme};

/// As `standard`, but a server may present one of the trusted certificates itself. `openssl req -x509` marks a
/// self-signed certificate as a CA, which curl and Go accept from a server and webpki does not.
#[derive(Debug)]
pub struct PrivateTrust {
    pub standard: Arc<WebPkiServerVerifier>,
    pub trusted: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for PrivateTrust {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match self.standard.verify_server_cert(presented, intermediates, name, ocsp, now) {
            // webpki has checked the dates by then, which a test pins. rustls has no variant of its own for this error.
            Err(Error::InvalidCertificate(CertificateError::Other(OtherError(cause))))
                if cause.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
                    && self.trusted.contains(presented) =>
            {
                verify_server_name(&ParsedCertificate::try_from(presented)?, name)?;
                Ok(ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.standard.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.standard.supported_verify_schemes()
    }
}

pub fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    #[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds with no more than a C compiler")]
    Arc::new(rustls::crypto::ring::default_provider())
}
