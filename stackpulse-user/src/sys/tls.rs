//! The host's trust store.

use std::sync::Arc;

use ureq::tls::{RootCerts, TlsConfig};

/// Trusts the certificates that the host trusts.
#[expect(deprecated, reason = "ring has no post-quantum key exchange, but builds minutes faster")]
pub fn config() -> TlsConfig {
    TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build()
}
