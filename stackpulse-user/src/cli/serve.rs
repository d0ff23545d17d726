//! `serve`: histories in a browser.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};
use std::net::{SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, anyhow, ensure};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::values::{address, duration, memory_size};
use crate::profile::{History, make_private};
use crate::serve::{self, Access, Folders, Jobs, Token};
use crate::sys::user::User;

#[derive(clap::Args)]
#[group(id = "serve")]
pub struct Args {
    /// The folders of agents, which may be at work, or other folders of spools
    #[arg(value_name = "FOLDER", required = true)]
    folders: Vec<PathBuf>,
    /// Listen here; a port alone is on 127.0.0.1, and 0 takes any that is free
    #[arg(long, value_name = "[IP:]PORT", default_value = "7071", value_parser = address)]
    listen: SocketAddr,
    /// Take the token from this file [default: a new one at each start]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Also answer to this name, such as that of a proxy; may be repeated
    #[arg(long, value_name = "NAME", value_parser = host_name)]
    allow_host: Vec<String>,
    /// Keep the index here; it can be deleted at any time [default: ~/.cache/stackpulse-index]
    #[arg(long, value_name = "DIR")]
    index: Option<PathBuf>,
    /// End a query that takes longer, apart from the time for indexing
    #[arg(long, value_name = "TIME", default_value = "5m", value_parser = duration)]
    max_time: Duration,
    /// End a query that needs more memory; four can run at a time
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = memory_size)]
    max_memory: usize,
    /// Answer the query on standard input, for the server that has started this process
    #[arg(long, hide = true, requires = "index")]
    job: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        if self.job {
            return self.run_job();
        }
        let folders = self.folders()?;
        let token = match &self.token_file {
            Some(path) => {
                read_token(path).with_context(|| format!("cannot use {}", path.display()))
            }
            None => Ok(Token::random()?),
        }?;
        let listener = TcpListener::bind(self.listen).with_context(|| {
            format!("cannot listen on {}; choose another address with --listen", self.listen)
        })?;
        let (address, mut names) = (listener.local_addr()?, self.allow_host);
        let (is_local, mut shown) =
            (address.ip().to_canonical().is_loopback(), address.to_string());
        if !is_local {
            let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
            if address.ip().is_unspecified() {
                shown = format!("{host}:{}", address.port());
            }
            names.push(host);
            log::warn!(
                "{address} is plain HTTP, so the network sees the token and the profiles; an SSH tunnel to a loopback address hides them"
            );
        }
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register_conditional_shutdown(signal, 0, Arc::new(true.into()))?;
        }
        let secret = self.token_file.is_none().then(|| format!("?token={}", token.as_str()));
        log::info!("The history is at http://{shown}/{}", secret.unwrap_or_default());

        let options = format!("serve --job --max-memory {} --index", self.max_memory);
        let arguments = (options.split(' ').map(OsString::from))
            .chain([folders.index.into()])
            .chain(folders.spools.into_iter().map(Into::into));
        let (max_time, max_memory) = (self.max_time, self.max_memory as u64);
        let jobs = Jobs { arguments: arguments.collect(), max_time, max_memory };
        Ok(serve::run(listener, Access { token, is_local, names }, jobs)?)
    }

    fn run_job(self) -> anyhow::Result<()> {
        Jobs::become_job(self.max_memory as u64)?;
        let folders = Folders { spools: self.folders, index: self.index.unwrap_or_default() };
        let mut out = BufWriter::with_capacity(1 << 16, io::stdout());
        serve::answer(&folders, &io::read_to_string(io::stdin())?, &mut out)?;
        Ok(out.flush()?)
    }

    /// With absolute paths, and each folder once.
    fn folders(&self) -> anyhow::Result<Folders> {
        let mut spools = Vec::new();
        for folder in &self.folders {
            let name = folder.display();
            ensure!(
                !folder.is_file(),
                "{name} is no folder; name the one that holds it, or run `export {name} -o page.html`"
            );
            let path = fs::read_dir(folder).and_then(|_| folder.canonicalize());
            let path = path.with_context(|| format!("cannot read {name}"))?;
            if !History::has_spools(&path) {
                log::warn!("{name} holds no *.spool file that this user can read yet");
            }
            if !spools.contains(&path) {
                spools.push(path);
            }
        }
        let index = match &self.index {
            Some(path) => {
                let made = make_private(path).and_then(|_| path.canonicalize());
                made.with_context(|| format!("cannot keep the index in {}", path.display()))?
            }
            None => default_index()?,
        };
        Ok(Folders { spools, index })
    }
}

/// In the user's cache, or among the temporary files for a user who has none, as services do.
fn default_index() -> anyhow::Result<PathBuf> {
    let cache = if User::behind_sudo().is_some() {
        // The variables may be those of the calling user.
        User { uid: 0, gid: 0 }.account().map(|(_, home, _)| Path::new(&home).join(".cache"))
    } else {
        let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
        chosen.or_else(|| Some(env::home_dir()?.join(".cache")))
    };
    let own = format!("stackpulse-index-{}", rustix::process::geteuid().as_raw());
    let places = cache.map(|it| it.join("stackpulse-index")).into_iter();
    let mut places = places.chain([env::temp_dir().join(own)]);
    let index = places.find_map(|path| make_private(&path).and_then(|_| path.canonicalize()).ok());
    index.context("there is no private folder for the index; name one with --index")
}

fn read_token(path: &Path) -> anyhow::Result<Token> {
    let text = io::read_to_string(io::Read::take(fs::File::open(path)?, 4096))?;
    Token::parse(&text).map_err(|problem| anyhow!(problem))
}

/// A URL or a port with it does no harm.
fn host_name(text: &str) -> Result<String, &'static str> {
    let uri = text.parse::<hyper::Uri>().ok();
    let name = uri.and_then(|it| Some(it.host()?.trim_end_matches('.').to_owned()));
    name.ok_or("write a name such as profiles.example.com")
}
