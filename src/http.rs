//! What all of frit's HTTP clients share: TLS by rustls, trusting the system's certificates or
//! those in `SSL_CERT_FILE`.

use reqwest::{Client, ClientBuilder};

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only cc to build")]
pub(crate) fn cryptography() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Must come before any TLS client is made.
pub(crate) fn choose_tls() {
    // This fails only if the choice has been made already.
    let _ = cryptography().install_default();
}

/// A machine without certificates gets a client too, which can then speak plain HTTP only.
pub(crate) fn client(adjust: impl Fn(ClientBuilder) -> ClientBuilder) -> reqwest::Result<Client> {
    choose_tls();
    let agent = concat!("frit/", env!("CARGO_PKG_VERSION"));
    let builder = || adjust(Client::builder().user_agent(agent));
    builder().build().or_else(|_| builder().tls_certs_only([]).build())
}
