//! What the `DEBUGINFOD_` variables say. One that is empty counts as unset.

use std::time::Duration;
use std::{env, fs};

use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use crate::symbolize::caches::path_variable;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Server {
    /// Without a final slash.
    pub url: String,
    /// It comes after `ima:enforcing`.
    pub needs_signature: bool,
}

impl Server {
    /// For messages. The part before an `@` may be a password.
    pub fn host(&self) -> &str {
        self.url.rsplit('@').next().unwrap_or_default()
    }
}

pub struct Environment {
    pub servers: Vec<Server>,
    /// For each step of a request, and for each 100 KiB of the answer.
    pub(super) timeout: Option<Duration>,
    pub(super) max_time: Option<Duration>,
    pub(super) max_size: Option<u64>,
    pub(super) retries: u64,
}

impl Environment {
    pub fn read() -> Self {
        let number = |name: &str| env::var(name).ok()?.trim().parse::<i64>().ok();
        // For these three, zero or less means no limit.
        let limit = |name: &str, default: i64| {
            u64::try_from(number(name).unwrap_or(default)).ok().filter(|&it| it > 0)
        };
        let time = |seconds: u64| Duration::from_secs(seconds.min(u32::MAX.into()));
        Self {
            servers: servers(&env::var("DEBUGINFOD_URLS").unwrap_or_default()),
            timeout: limit("DEBUGINFOD_TIMEOUT", 90).map(time),
            max_time: limit("DEBUGINFOD_MAXTIME", 0).map(time),
            // elfutils has no default, but an answer without an end must not fill the disk.
            max_size: limit("DEBUGINFOD_MAXSIZE", 8 << 30),
            retries: limit("DEBUGINFOD_RETRY_LIMIT", 2).unwrap_or(0),
        }
    }

    /// They are read for each request, so that a token can be replaced while we run. An error shows
    /// no part of them.
    pub(super) fn headers(&self) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        if let Some(size) = self.max_size {
            headers.insert("x-debuginfod-maxsize", size.into());
        }
        let Some(path) = path_variable("DEBUGINFOD_HEADERS_FILE") else { return Ok(headers) };
        let failed = |cause: String| format!("DEBUGINFOD_HEADERS_FILE {}: {cause}", path.display());
        let text = fs::read_to_string(&path).map_err(|error| failed(error.to_string()))?;
        // Like elfutils, we skip a line that is no header.
        for (name, value) in text.trim_start_matches('\u{feff}').lines().filter_map(header) {
            headers.try_append(name, value).map_err(|error| failed(error.to_string()))?;
        }
        Ok(headers)
    }
}

fn header(line: &str) -> Option<(HeaderName, HeaderValue)> {
    let (name, value) = line.split_once(':')?;
    Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
}

/// A word `ima:POLICY` holds for the servers after it.
fn servers(words: &str) -> Vec<Server> {
    let (mut servers, mut needs_signature) = (Vec::new(), false);
    for word in words.split_whitespace() {
        match word.strip_prefix("ima:") {
            Some("enforcing") => needs_signature = true,
            Some("ignore") => needs_signature = false,
            Some(_) => {}
            None => {
                // As in curl, which elfutils uses.
                let scheme = if word.contains("://") { "" } else { "http://" };
                let url = format!("{scheme}{}", word.trim_end_matches('/'));
                if servers.iter().all(|known: &Server| known.url != url) {
                    servers.push(Server { url, needs_signature });
                }
            }
        }
    }
    servers
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_policy_holds_for_the_servers_after_it() {
        let list = " a:1 ima:enforcing https://b/ ima:new file:///c https://b ima:ignore http://d ";
        let servers = super::servers(list);
        assert_eq!(
            servers.iter().map(|it| (&*it.url, it.needs_signature)).collect::<Vec<_>>(),
            [("http://a:1", false), ("https://b", true), ("file:///c", true), ("http://d", false)]
        );
    }
}
