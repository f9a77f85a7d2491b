//! TLS for one call. No error quotes the PEM text that it was given.

use std::sync::Arc;

use rustls::client::{Resumption, WebPkiServerVerifier};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::{ClientConfig, RootCertStore};
use tokio::net::TcpStream;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::verifier::PrivateTrust;
use crate::model::Tls;

pub(super) struct Client {
    connector: TlsConnector,
    name: ServerName<'static>,
}

impl Client {
    pub async fn new(settings: Option<&Tls>, host: &str) -> Result<Self, String> {
        let defaults = Tls::default();
        let Tls { ca, identity, server_name } = settings.unwrap_or(&defaults);
        let name = ServerName::try_from(server_name.as_deref().unwrap_or(host).to_owned())
            .map_err(|_| "the TLS server name is neither a DNS name nor an IP address")?;
        #[expect(
            deprecated,
            reason = "ring has no post-quantum key exchange, but builds with no more than a C compiler"
        )]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| error.to_string())?;
        let builder = match ca {
            Some(pem) => {
                let trust = private_trust(pem, provider).ok_or("the TLS CA holds no valid PEM certificate")?;
                builder.dangerous().with_custom_certificate_verifier(Arc::new(trust))
            }
            None => builder.with_root_certificates(system_roots().await?),
        };
        let mut config = match identity {
            Some(pem) => {
                let chain = certificates(pem).ok_or("the TLS identity holds no PEM certificate")?;
                let key = PrivateKeyDer::from_pem_slice(without_bom(pem))
                    .map_err(|_| "the TLS identity holds no unencrypted PEM private key")?;
                builder
                    .with_client_auth_cert(chain, key)
                    .map_err(|error| format!("the TLS identity cannot be used: {error}"))?
            }
            None => builder.with_no_client_auth(),
        };
        // The configuration serves one connection, so a session cache would only take up memory.
        config.resumption = Resumption::disabled();
        Ok(Self { connector: Arc::new(config).into(), name })
    }

    pub async fn handshake(self, stream: TcpStream) -> Result<TlsStream<TcpStream>, String> {
        self.connector.connect(self.name, stream).await.map_err(|error| format!("TLS handshake failed: {error}"))
    }
}

fn without_bom(pem: &str) -> &[u8] {
    pem.trim_start_matches('\u{feff}').as_bytes()
}

fn certificates(pem: &str) -> Option<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(without_bom(pem)).collect();
    found.ok().filter(|found| !found.is_empty())
}

fn trusting(certificates: Vec<CertificateDer<'_>>) -> Option<Arc<RootCertStore>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    (!roots.is_empty()).then(|| Arc::new(roots))
}

fn private_trust(pem: &str, provider: Arc<CryptoProvider>) -> Option<PrivateTrust> {
    let trusted = certificates(pem)?;
    let standard = WebPkiServerVerifier::builder_with_provider(trusting(trusted.clone())?, provider).build().ok()?;
    Some(PrivateTrust { standard, trusted })
}

async fn system_roots() -> Result<Arc<RootCertStore>, &'static str> {
    static ROOTS: OnceCell<Arc<RootCertStore>> = OnceCell::const_new();
    let load = || async {
        let loaded = tokio::task::spawn_blocking(|| trusting(rustls_native_certs::load_native_certs().certs)).await;
        loaded.ok().flatten().ok_or("the system has no root certificates: give the call a CA, or set SSL_CERT_FILE")
    };
    ROOTS.get_or_try_init(load).await.cloned()
}
