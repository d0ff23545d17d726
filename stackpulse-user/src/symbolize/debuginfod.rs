//! A debuginfod client. It shares its settings and its cache with those of elfutils and gdb:
//! <https://sourceware.org/elfutils/Debuginfod.html>.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{env, fs};

use super::caches::debuginfod_cache;
use super::debug_files::supplement_link;
use crate::elf::Elf;
use crate::model::BuildId;
use crate::sys::tls;

/// How long an empty file in the cache says that no server has that ID.
const MISS_LIFETIME: Duration = Duration::from_mins(10);
const PROGRESS_INTERVAL: Duration = Duration::from_secs(3);

pub struct Client {
    agent: ureq::Agent,
    servers: Vec<String>,
    max_size: u64,
}

impl Client {
    /// `None` unless `DEBUGINFOD_URLS` names a server.
    pub fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let servers: Vec<String> =
            urls.split_whitespace().filter(|url| url.contains("://")).map(Into::into).collect();
        let setting = |name: &str| {
            env::var(name).ok()?.parse::<u32>().ok().filter(|&value| value > 0).map(u64::from)
        };
        let timeout = Duration::from_secs(setting("DEBUGINFOD_TIMEOUT").unwrap_or(90));
        let config = ureq::Agent::config_builder()
            .tls_config(tls::config())
            .timeout_resolve(Some(timeout))
            .timeout_connect(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_global(Some(
                setting("DEBUGINFOD_MAXTIME").map_or(10 * timeout, Duration::from_secs),
            ));
        let max_size = setting("DEBUGINFOD_MAXSIZE").unwrap_or(8 << 30);
        (!servers.is_empty()).then(|| Self { agent: config.build().into(), servers, max_size })
    }

    /// Brings the debug file of the program `name`, and its dwz supplement, into the cache.
    /// Returns whether it did, and adds to `notes` what went wrong.
    pub fn fetch(&mut self, id: &BuildId, name: &str, notes: &mut Vec<String>) -> bool {
        let Some(elf) =
            debuginfod_cache(id).and_then(|path| self.fetch_one(id, name, &path, notes))
        else {
            return false;
        };
        if let Some((_, id)) = supplement_link(&elf)
            && let Some(path) = debuginfod_cache(&id)
        {
            self.fetch_one(&id, name, &path, notes);
        }
        true
    }

    /// Where the program itself is in the cache, if a server has it.
    pub fn fetch_program(
        &mut self,
        id: &BuildId,
        name: &str,
        notes: &mut Vec<String>,
    ) -> Option<PathBuf> {
        let path = debuginfod_cache(id)?.with_file_name("executable");
        self.fetch_one(id, name, &path, notes);
        Some(path)
    }

    /// The name of the file in the cache is also what the servers call its kind.
    fn fetch_one(
        &mut self,
        id: &BuildId,
        name: &str,
        path: &Path,
        notes: &mut Vec<String>,
    ) -> Option<Elf> {
        let is_fresh = |file: &fs::Metadata| {
            file.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age < MISS_LIFETIME))
        };
        if fs::metadata(path).is_ok_and(|file| file.len() > 0 || is_fresh(&file)) {
            return None;
        }
        let mut all_answered = !self.servers.is_empty();
        for server in self.servers.clone() {
            match self.download(&server, id, name, path) {
                Ok(elf) => return Some(elf),
                Err(ureq::Error::StatusCode(404)) => {}
                Err(error) => {
                    // The part before an `@` may be a password.
                    let host = server.rsplit('@').next().unwrap_or_default();
                    notes.push(format!("debuginfod server {host} failed for {name} ({error}); check DEBUGINFOD_URLS"));
                    all_answered = false;
                    // One that is down would cost the same wait for every file.
                    self.servers.retain(|other| {
                        *other != server || matches!(error, ureq::Error::StatusCode(_))
                    });
                }
            }
        }
        if all_answered {
            let _ = fs::create_dir_all(path.parent()?).and_then(|()| fs::write(path, ""));
        }
        None
    }

    fn download(
        &self,
        server: &str,
        id: &BuildId,
        name: &str,
        path: &Path,
    ) -> Result<Elf, ureq::Error> {
        let kind = path.file_name().unwrap_or_default().display();
        let body = self
            .agent
            .get(format!("{}/buildid/{id}/{kind}", server.trim_end_matches('/')))
            .call()?
            .into_body();
        let total = body.content_length().map_or("?".into(), |len| (len >> 10).to_string());
        let mut body = body.into_with_config().limit(self.max_size).reader();
        let folder = path.parent().unwrap_or(path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        let (mut done, mut shown) = (0, None::<Instant>);
        while let len @ 1.. = io::copy(&mut body.by_ref().take(256 << 10), &mut file)? {
            done += len;
            if shown.is_none_or(|shown| shown.elapsed() > PROGRESS_INTERVAL) {
                log::info!("fetching debug information for {name}: {} of {total} KiB", done >> 10);
                shown = Some(Instant::now());
            }
        }
        let elf = Elf::open(file.reopen()?).ok().filter(|elf| elf.build_id.as_ref() == Some(id));
        let elf = elf.ok_or_else(|| io::Error::other("it sent another file"))?;
        file.persist(path).map_err(io::Error::from)?;
        Ok(elf)
    }
}
