//! One request to a backend, and what its answer means.

use std::io::Read;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use ureq::http::{HeaderMap, Response, Uri};

use super::{Protocol, headers};
use crate::agent::Error;
use crate::sys::tls;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: u64 = 64 << 10;
const MAX_MESSAGE: usize = 300;
const MAX_RETRY_AFTER: Duration = Duration::from_mins(15);

pub struct Backend {
    pub protocol: Protocol,
    url: Uri,
    headers_file: Option<PathBuf>,
}

impl Backend {
    /// Appends the protocol's path to `base`, unless it is there. Errors never show the URL, which
    /// may hold a password.
    pub fn new(
        protocol: Protocol,
        base: &str,
        headers_file: Option<PathBuf>,
    ) -> Result<Self, Error> {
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
        let backend = Self { protocol, url, headers_file };
        backend.headers().map_err(error).map(|_| backend)
    }

    /// They are read for each request, so that a token can be replaced while we run.
    fn headers(&self) -> Result<HeaderMap, String> {
        headers::read(self.protocol.variable(), self.headers_file.as_deref())
    }
}

pub enum Outcome {
    Accepted,
    Rejected(String),
    Retry { problem: String, after: Option<Duration> },
}

pub struct Client<'a> {
    backend: &'a Backend,
    agent: ureq::Agent,
}

impl<'a> Client<'a> {
    pub fn new(backend: &'a Backend) -> Self {
        let config = ureq::Agent::config_builder()
            .tls_config(tls::config())
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            // A redirect would take the credentials elsewhere.
            .max_redirects(0)
            .user_agent(concat!("stackpulse/", env!("CARGO_PKG_VERSION")));
        let host = backend.url.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        let config = if is_local { config.proxy(None) } else { config };
        Self { backend, agent: config.build().into() }
    }

    pub fn send(&self, body: &[u8]) -> Outcome {
        let (protocol, retry) =
            (self.backend.protocol, |problem| Outcome::Retry { problem, after: None });
        let own = match self.backend.headers() {
            Ok(headers) => headers,
            Err(problem) => return retry(problem),
        };
        let mut request = self.agent.post(&self.backend.url);
        for &(name, value) in protocol.headers() {
            request = request.header(name, value);
        }
        if let Some(headers) = request.headers_mut() {
            headers.extend(own.clone());
        }
        let tell = |problem: &str| {
            let text = headers::redact(problem, &own);
            text[..text.floor_char_boundary(MAX_MESSAGE)].trim_end().to_owned()
        };
        let mut response = match request.send(body) {
            Ok(response) => response,
            Err(error) => return retry(tell(&error.to_string())),
        };
        // The status alone decides whether to try again, so an error in reading the body is ignored.
        let (status, mut answer) = (response.status(), Vec::new());
        let _ = response.body_mut().as_reader().take(MAX_ANSWER).read_to_end(&mut answer);
        if status.is_success() {
            let verdict = protocol.check_answer(&answer);
            return verdict
                .map_or_else(|problem| Outcome::Rejected(tell(&problem)), |()| Outcome::Accepted);
        }
        let problem = format!("it answers {status} {}", tell(&String::from_utf8_lossy(&answer)));
        let problem = problem.trim_end().to_owned();
        if protocol.retries(status.as_u16()) {
            Outcome::Retry { problem, after: retry_after(&response, Timestamp::now()) }
        } else {
            Outcome::Rejected(problem)
        }
    }
}

/// The header holds seconds, or a date.
fn retry_after<T>(response: &Response<T>, now: Timestamp) -> Option<Duration> {
    let text = response.headers().get("retry-after")?.to_str().ok()?.trim();
    let until = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let seconds = text.parse().ok().map(Duration::from_secs);
    Some(seconds.or_else(|| until()?.duration_since(now).try_into().ok())?.min(MAX_RETRY_AFTER))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let seconds = |text: &str| {
            let response = Response::builder().header("Retry-After", text).body(()).unwrap();
            retry_after(&response, "2026-03-14T03:00:00Z".parse().unwrap()).map(|it| it.as_secs())
        };
        let texts = [
            "7",
            "Sat, 14 Mar 2026 03:01:30 GMT",
            "99999999999",
            "Fri, 13 Mar 2026 03:00:00 GMT",
            "-1",
        ];
        assert_eq!(texts.map(seconds), [Some(7), Some(90), Some(900), None, None]);
    }
}
