//! Asks the servers in turn for a file, checks it, and puts it in the cache.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Write};
use std::time::{Duration, Instant};

use ureq::Error;
use ureq::http::Uri;

use super::cache::{Artifact, Cache};
use super::environment::{Environment, Server};
use super::ima;
use crate::elf::Elf;
use crate::model::BuildId;
use crate::sys::root::open_regular;
use crate::sys::tls;

const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);
/// A server must send this much within each timeout.
const LEAST_PROGRESS: u64 = 100 << 10;
const NOT_FOUND: u16 = 404;

pub struct Client {
    agent: ureq::Agent,
    environment: Environment,
    cache: Cache,
    /// A server was given up, so we no longer learn that none has a file.
    has_lost_server: bool,
}

/// What is asked for.
#[derive(Clone, Copy)]
struct Request<'a> {
    id: &'a BuildId,
    artifact: Artifact<'a>,
    /// The program's, for messages.
    name: &'a str,
}

struct Answer {
    body: Box<dyn Read>,
    len: Option<u64>,
    signature: Option<String>,
}

impl Client {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_environment() -> Option<Self> {
        let environment = Some(Environment::read()).filter(|it| !it.servers.is_empty())?;
        let config = ureq::Agent::config_builder()
            .tls_config(tls::config())
            .timeout_resolve(environment.timeout)
            .timeout_connect(environment.timeout)
            .timeout_per_read(environment.timeout)
            .timeout_global(environment.max_time);
        let agent = config.build().into();
        Some(Self { agent, environment, cache: Cache::find(), has_lost_server: false })
    }

    /// Brings a file of the program `name` into the cache, and returns it if it is new there. Adds to
    /// `notes` what went wrong.
    pub fn fetch(
        &mut self,
        id: &BuildId,
        artifact: Artifact<'_>,
        name: &str,
        notes: &mut Vec<String>,
    ) -> Option<Elf> {
        Elf::open(self.ask(Request { id, artifact, name }, notes)?).ok()
    }

    /// The source file of a program at an absolute `path`, from the cache or else from a server.
    pub fn fetch_source(
        &mut self,
        id: &BuildId,
        path: &str,
        notes: &mut Vec<String>,
    ) -> Option<File> {
        let artifact = Artifact::Source(path);
        self.ask(Request { id, artifact, name: path }, notes);
        let file = open_regular(self.cache.path(id, artifact)).ok()?;
        file.metadata().is_ok_and(|it| it.len() > 0).then_some(file)
    }

    fn ask(&mut self, request: Request<'_>, notes: &mut Vec<String>) -> Option<File> {
        self.ask_each(request, notes).unwrap_or_else(|error| {
            let folder = self.cache.folder().display();
            notes.push(format!("cannot write in {folder}: {error}; set DEBUGINFOD_CACHE_PATH"));
            self.environment.servers.clear();
            None
        })
    }

    /// An error is the cache's.
    fn ask_each(
        &mut self,
        request: Request<'_>,
        notes: &mut Vec<String>,
    ) -> io::Result<Option<File>> {
        let Request { id, artifact, name } = request;
        if self.environment.servers.is_empty() {
            return Ok(None);
        }
        self.cache.prepare()?;
        if self.cache.has_answer(id, artifact) {
            return Ok(None);
        }
        let mut is_missing = !self.has_lost_server;
        for server in self.environment.servers.clone() {
            let mut result = self.download(&server, request);
            for _ in 0..self.environment.retries {
                if !result.as_ref().is_err_and(may_pass) {
                    break;
                }
                result = self.download(&server, request);
            }
            match result {
                Ok(file) => {
                    return self.cache.store(id, artifact, Some(&file)).map(|()| Some(file));
                }
                Err(Error::StatusCode(NOT_FOUND)) => {}
                Err(error) => {
                    let host = server.host();
                    notes.push(format!(
                        "debuginfod server {host} failed for {name} ({error}); check DEBUGINFOD_URLS"
                    ));
                    is_missing = false;
                    // It would cost the same wait for every file.
                    if is_down(&error) {
                        self.environment.servers.retain(|other| *other != server);
                        self.has_lost_server = true;
                    }
                }
            }
        }
        if is_missing {
            self.cache.store(id, artifact, None)?;
        }
        Ok(None)
    }

    /// The file has no name, so nothing is left of it if we exit meanwhile.
    fn download(&self, server: &Server, request: Request<'_>) -> Result<File, Error> {
        let Answer { body, len, signature } = self.open(server, request)?;
        let file = tempfile::tempfile_in(self.cache.folder())?;
        self.copy((body, len), &file, request.name)?;
        if server.needs_signature {
            ima::verify(&file, signature.as_deref())?;
        }
        if let Artifact::Source(_) = request.artifact {
            return Ok(file);
        }
        let elf = Elf::open(file.try_clone()?).ok();
        // perf keeps the first 20 bytes of an ID.
        let is_wanted = |own: &BuildId| own.0.starts_with(&request.id.0);
        let is_right = elf.is_some_and(|elf| elf.build_id.as_ref().is_some_and(is_wanted));
        if is_right { Ok(file) } else { Err(io::Error::other("it sent another file").into()) }
    }

    fn open(&self, server: &Server, request: Request<'_>) -> Result<Answer, Error> {
        let url = format!("{}/buildid/{}/{}", server.url, request.id, request.artifact.url_path());
        if let Some(path) = url.strip_prefix("file://") {
            let file = open_regular(path).map_err(|error| match error.kind() {
                ErrorKind::NotFound => Error::StatusCode(NOT_FOUND),
                _ => error.into(),
            })?;
            let len = Some(file.metadata()?.len());
            return Ok(Answer { body: Box::new(file), len, signature: None });
        }
        let url: Uri = url.parse().map_err(io::Error::other)?;
        let headers = self.environment.headers().map_err(io::Error::other)?;
        let mut call = self.agent.get(&url);
        if !headers.is_empty() {
            check_private(&url)?;
            // A redirect would take the credentials elsewhere, and so would a proxy for loopback.
            let config = call.config().max_redirects(0);
            call = if tls::is_loopback(&url) { config.proxy(None) } else { config }.build();
        }
        for (name, value) in &headers {
            call = call.header(name, value);
        }
        let (head, body) = call.call()?.into_parts();
        if head.status.is_redirection() {
            return Err(Error::StatusCode(head.status.as_u16()));
        }
        let signature = head.headers.get("x-debuginfod-imasignature");
        let signature = signature.and_then(|it| Some(it.to_str().ok()?.into()));
        Ok(Answer { len: body.content_length(), body: Box::new(body.into_reader()), signature })
    }

    fn copy(
        &self,
        (mut body, len): (Box<dyn Read>, Option<u64>),
        mut file: &File,
        name: &str,
    ) -> Result<(), Error> {
        let Environment { timeout, max_size, .. } = self.environment;
        let total = len.map_or("?".into(), |len| (len >> 10).to_string());
        let (mut buffer, mut done, mut shown) = (vec![0; 64 << 10], 0, None::<Instant>);
        let mut progress = (0, Instant::now());
        while let count @ 1.. = body.read(&mut buffer)? {
            done += count as u64;
            if max_size.is_some_and(|most| done.max(len.unwrap_or(0)) > most) {
                return Err(io::Error::other("the file is larger than DEBUGINFOD_MAXSIZE").into());
            }
            if done - progress.0 >= LEAST_PROGRESS {
                progress = (done, Instant::now());
            } else if timeout.is_some_and(|timeout| progress.1.elapsed() > timeout) {
                return Err(Error::Timeout(ureq::Timeout::RecvBody));
            }
            file.write_all(&buffer[..count])?;
            if shown.is_none_or(|shown| shown.elapsed() > PROGRESS_INTERVAL) {
                log::info!("fetching debug information for {name}: {} of {total} KiB", done >> 10);
                shown = Some(Instant::now());
            }
        }
        Ok(())
    }
}

fn check_private(url: &Uri) -> Result<(), Error> {
    if url.scheme_str() == Some("https") || tls::is_loopback(url) {
        return Ok(());
    }
    let problem = "DEBUGINFOD_HEADERS_FILE is not sent unencrypted; use an https:// URL";
    Err(io::Error::new(ErrorKind::PermissionDenied, problem).into())
}

/// Whether to ask again at once.
fn may_pass(error: &Error) -> bool {
    match error {
        Error::StatusCode(status) => *status >= 500,
        Error::Io(error) => {
            matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof)
        }
        _ => false,
    }
}

/// Whether it is no fault of this one file. Our own refusals are of the kind `Other`.
fn is_down(error: &Error) -> bool {
    match error {
        Error::StatusCode(_) | Error::Timeout(ureq::Timeout::Global) => false,
        Error::Io(error) => error.kind() != ErrorKind::Other,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_go_only_over_tls_or_loopback() {
        let urls = ["https://a.invalid", "http://127.0.0.1:8002", "http://a.invalid"];
        assert_eq!(
            urls.map(|url| check_private(&url.parse().unwrap()).is_ok()),
            [true, true, false]
        );
    }
}
