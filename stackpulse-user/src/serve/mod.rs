//! `serve`: the flame graph's page over the histories in some folders.
//!
//! The server itself reads no spool. Each query is a job in a process of its own, which has limits
//! and is killed when nobody waits for it any longer.

mod access;
mod answer;
mod body;
mod job;
mod query;
mod routes;

use std::io;
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub use access::{Access, Token};
pub use answer::answer;
pub use job::Jobs;
use routes::Routes;

use crate::sys::http;

/// The folders of spools, and the one for their index.
pub struct Folders {
    pub spools: Vec<PathBuf>,
    pub index: PathBuf,
}

/// An agent closes a spool as often.
const INDEX_INTERVAL: Duration = Duration::from_mins(1);

/// Returns only if it cannot start.
pub fn run(listener: TcpListener, access: Access, jobs: Jobs) -> io::Result<()> {
    let (server, routes) = (http::Server::new(listener)?, Arc::new(Routes::new(access, jobs)?));
    let indexer = routes.clone();
    std::thread::Builder::new().name("indexer".into()).spawn(move || {
        let mut last_failure = None;
        loop {
            let failure = indexer.update_index().err().map(|it| it.message);
            if let Some(message) = failure.as_ref().filter(|_| failure != last_failure) {
                log::warn!("long ranges will be slow, since the index is not kept: {message}");
            }
            last_failure = failure;
            std::thread::sleep(INDEX_INTERVAL);
        }
    })?;
    server.run_async(move |request, ends| routes.clone().answer(request, ends));
    Ok(())
}
