//! Where profiles go, and with which credentials.

use std::path::PathBuf;

use ureq::http::{HeaderMap, Uri};

use super::{Protocol, headers};
use crate::agent::Error;
use crate::sys::tls;

/// It names a tenant of Pyroscope, and proves nothing. Any other header may hold a secret.
const TENANT: &str = "x-scope-orgid";

pub struct BackendOptions {
    pub headers_file: Option<PathBuf>,
    /// Send the headers also where anyone on the way can read them.
    pub allows_plain_http: bool,
    /// Also send the spools from before the backend was set.
    pub wants_history: bool,
}

pub struct Backend {
    pub protocol: Protocol,
    pub(super) url: Uri,
    pub(super) options: BackendOptions,
}

impl Backend {
    /// Appends the protocol's path to `base`, unless it is there. Errors never show the URL, which
    /// may hold a password.
    pub fn new(protocol: Protocol, base: &str, options: BackendOptions) -> Result<Self, Error> {
        let error = |problem: String| Error::Backend { backend: protocol.name(), problem };
        if base.contains(['@', '?', '#']) {
            let variable = protocol.variable();
            return Err(error(format!(
                "its URL has `@`, `?` or `#`; credentials go in {variable}, or a file of headers"
            )));
        }
        let url = base.trim_end_matches('/').trim_end_matches(protocol.path()).to_owned()
            + protocol.path();
        let is_http = |url: &Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.host().is_some_and(|it| !it.is_empty())
        };
        let url = url.parse().ok().filter(is_http);
        let url =
            url.ok_or_else(|| error("write its URL as http://HOST:PORT or https://HOST".into()))?;
        let backend = Self { protocol, url, options };
        backend.headers().map_err(error).map(|_| backend)
    }

    /// They are read, and checked, for each request, so that a token can be replaced while we run.
    pub(super) fn headers(&self) -> Result<HeaderMap, String> {
        let BackendOptions { headers_file, allows_plain_http, .. } = &self.options;
        let headers = headers::read(self.protocol.variable(), headers_file.as_deref())?;
        let is_private = self.is_https() || self.is_loopback();
        if !is_private && !allows_plain_http && headers.keys().any(|name| name != TENANT) {
            return Err("its headers would cross the network unencrypted; use an https:// URL, \
                        or give --allow-plain-http if you trust that network"
                .into());
        }
        Ok(headers)
    }

    fn is_https(&self) -> bool {
        self.url.scheme_str() == Some("https")
    }

    fn host(&self) -> String {
        self.url.host().unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase()
    }

    pub(super) fn is_loopback(&self) -> bool {
        tls::is_loopback(&self.url)
    }

    /// Tells URLs apart in a file that must not show them.
    pub(super) fn checksum(&self) -> u32 {
        let port = self.url.port_u16().unwrap_or(if self.is_https() { 443 } else { 80 });
        crc32fast::hash(format!("{}:{port}{}", self.host(), self.url.path()).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_token_goes_only_over_tls_or_loopback_even_if_it_comes_later() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let sends_token = |url: &str, allows_plain_http: bool| {
            fs::write(&file, "X-Scope-OrgID: team-a").unwrap();
            let headers_file = Some(file.path().into());
            let options = BackendOptions { headers_file, allows_plain_http, wants_history: false };
            let backend = Backend::new(Protocol::Otlp, url, options).unwrap();
            fs::write(&file, "X-Scope-OrgID: team-a\nApi-Key: s3cret").unwrap();
            backend.headers().is_ok()
        };
        for host in ["LocalHost:1", "127.0.0.1", "127.9.9.9:80", "[::1]:1", "[::ffff:127.0.0.1]"] {
            assert!(sends_token(&format!("http://{host}"), false), "{host}");
        }
        for host in ["a.invalid", "localhost.invalid", "127.0.0.1.invalid", "192.0.2.1", "[::]"] {
            let urls = [("http", false), ("HTTP", false), ("http", true), ("https", false)];
            let found =
                urls.map(|(scheme, allows)| sends_token(&format!("{scheme}://{host}"), allows));
            assert_eq!(found, [false, false, true, true], "{host}");
        }
    }
}
