//! One request to a backend.

use std::io::Read;
use std::time::Duration;

use jiff::Timestamp;
use ureq::http::Response;

use super::answer::{Verdict, judge};
use super::{Backend, headers};
use crate::sys::tls;

pub const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER: u64 = 64 << 10;
/// Pyroscope names all labels of a series before the reason.
const MAX_MESSAGE: usize = 1000;
/// Pyroscope 2 answers after its flush, which comes every 500 ms. With this many requests at once,
/// that allows 3,800 series a minute.
pub const MAX_IN_FLIGHT: usize = 32;
const MAX_RETRY_AFTER: Duration = Duration::from_mins(15);

pub struct Outcome {
    pub verdict: Verdict,
    /// Fit for the log.
    pub problem: String,
    pub retry_after: Duration,
}

impl Outcome {
    pub fn failed(problem: String) -> Self {
        Self { verdict: Verdict::Failed, problem, retry_after: Duration::ZERO }
    }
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
            .max_idle_connections(MAX_IN_FLIGHT)
            .max_idle_connections_per_host(MAX_IN_FLIGHT)
            .http_status_as_error(false)
            // A redirect would take the credentials elsewhere, and so would a proxy for loopback.
            .max_redirects(0)
            .user_agent(concat!("stackpulse/", env!("CARGO_PKG_VERSION")));
        let config = if backend.is_loopback() { config.proxy(None) } else { config };
        Self { backend, agent: config.build().into() }
    }

    /// The last request on a connection closes it, since those of a whole fleet would stay open.
    pub fn send(&self, body: &[u8], is_last: bool) -> Outcome {
        let protocol = self.backend.protocol;
        let own = match self.backend.headers() {
            Ok(headers) => headers,
            Err(problem) => return Outcome::failed(problem),
        };
        let mut request = self.agent.post(&self.backend.url);
        for &(name, value) in protocol.headers() {
            request = request.header(name, value);
        }
        if is_last {
            request = request.header("connection", "close");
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
            Err(error) => return Outcome::failed(tell(&error.to_string())),
        };
        let mut answer = Vec::new();
        if response.body_mut().as_reader().take(MAX_ANSWER).read_to_end(&mut answer).is_err() {
            // The status stands: a server that has said yes has the profile.
            answer.clear();
        }
        let status = response.status();
        let (verdict, said) = judge(protocol, status.as_u16(), &answer);
        let advice = match status.as_u16() {
            _ if status.is_success() && verdict == Verdict::Failed => " (check its URL)",
            _ if status.is_redirection() => " (redirects are not followed; give the final URL)",
            401 | 403 => " (check its headers)",
            404 | 405 => " (check its URL)",
            _ => "",
        };
        Outcome {
            verdict,
            problem: format!("it answers {status}{advice} {}", tell(&said)).trim_end().to_owned(),
            retry_after: retry_after(&response, Timestamp::now()).unwrap_or_default(),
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
