//! TLS for the server.

use std::path::Path;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use crate::model::fault::{Fault, Result};

pub(super) fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor> {
    let wrong = |path: &Path, cause: String| {
        Fault::user(format!("cannot use {} for TLS: {cause}", path.display()))
    };
    let certificates = CertificateDer::pem_file_iter(chain).and_then(Iterator::collect);
    let certificates: Vec<_> = certificates.map_err(|error| wrong(chain, error.to_string()))?;
    if certificates.is_empty() {
        return Err(wrong(chain, "it holds no certificate in PEM form".into()));
    }
    // The parser's own words may quote the key.
    let unreadable = |_| wrong(key, "it cannot be read as a private key in PEM form".into());
    let secret = PrivateKeyDer::from_pem_file(key).map_err(unreadable)?;
    let config = rustls::ServerConfig::builder_with_provider(crate::http::cryptography().into())
        .with_safe_default_protocol_versions()
        .and_then(|config| config.with_no_client_auth().with_single_cert(certificates, secret));
    Ok(Arc::new(config.map_err(|error| wrong(key, error.to_string()))?).into())
}
