//! Sends the folder's closed spools to backends, in order, each backend on a thread of its own.

mod client;
mod cursor;
mod headers;
mod protocol;
mod pyroscope;

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};
use std::time::Duration;

pub use client::Backend;
pub use protocol::Protocol;

use super::folder::Closed;
use super::metrics::{Number, Pushes};
use super::{Error, Shared};
use crate::profile::{self, Detail, Filter, Source};
use crate::sys::clock;
use client::{Client, Outcome};
use cursor::Cursor;

const FIRST_DELAY: Duration = Duration::from_secs(1);
const LONGEST_DELAY: Duration = Duration::from_mins(1);
/// How long an ending agent goes on sending. The rest goes out after its next start.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Pushers {
    shared: Arc<Shared>,
    /// Nothing is sent on it: it disconnects when all threads have ended.
    ended: Receiver<()>,
}

impl Pushers {
    pub fn start(shared: &Arc<Shared>) -> Result<Self, Error> {
        let (alive, ended) = sync_channel(0);
        for (slot, backend) in shared.settings.backends.iter().enumerate() {
            let name = backend.protocol.name();
            let failed = |error: std::io::Error| Error::Backend {
                backend: name,
                problem: error.to_string(),
            };
            let cursor = Cursor::open(&shared.folder.path, name).map_err(failed)?;
            shared.metrics.pushes[slot].next.set(shared.folder.seek(cursor.number));
            let (shared, alive) = (shared.clone(), alive.clone());
            let push_all = move || {
                let (backend, counts) =
                    (&shared.settings.backends[slot], &shared.metrics.pushes[slot]);
                let (client, protocol) = (Client::new(backend), backend.protocol);
                Pusher { shared: &shared, counts, protocol, client, cursor, last_warning: None }
                    .run();
                drop(alive);
            };
            std::thread::Builder::new().name(name.into()).spawn(push_all).map_err(failed)?;
        }
        Ok(Self { shared: shared.clone(), ended })
    }

    pub fn finish(self) {
        self.shared.folder.finish();
        let _ = self.ended.recv_timeout(GRACE);
    }
}

struct Pusher<'a> {
    shared: &'a Shared,
    counts: &'a Pushes,
    protocol: Protocol,
    client: Client<'a>,
    cursor: Cursor,
    /// So that an outage does not fill the log with one message.
    last_warning: Option<String>,
}

impl<'a> Pusher<'a> {
    fn run(mut self) {
        let Pushes { next, expired, .. } = self.counts;
        while let Some(spool) = self.shared.folder.wait_for(next.get()) {
            expired.add(spool.index - next.get());
            if let Err(reason) = self.push(&spool) {
                reason.add(1);
            }
            self.cursor.save(spool.name.number + 1, 0);
            next.set(spool.index + 1);
        }
    }

    /// Fails with the count of the spools that were given up for the same reason.
    fn push(&mut self, spool: &Closed) -> Result<(), &'a Number> {
        self.check_age(spool)?;
        let path = self.shared.folder.path_of(spool.name);
        let streams =
            profile::load_streams(Source::of_paths(&[path]), &Filter::default(), Detail::Totals)
                .map_err(|error| {
                    self.warn_once(format!("{error}, so it is not sent"));
                    &self.counts.unreadable
                })?;
        let bodies = streams.into_iter().flat_map(|mut profile| {
            let start = &mut profile.facts.start_unix_ns;
            *start = start.saturating_add_signed(spool.stepped_ns);
            self.protocol.bodies(&profile)
        });
        let bodies: Vec<_> = bodies.collect();
        let sent = if self.cursor.number == spool.name.number { self.cursor.requests } else { 0 };
        for (position, body) in bodies.iter().enumerate().skip(sent) {
            self.deliver(body, spool)?;
            self.cursor.save(spool.name.number, position + 1);
        }
        Ok(())
    }

    fn check_age(&mut self, spool: &Closed) -> Result<(), &'a Number> {
        let now = clock::unix_at(clock::monotonic()).saturating_add_signed(-spool.stepped_ns);
        let age =
            Duration::from_nanos(now).saturating_sub(Duration::from_secs(spool.name.unix_seconds));
        if self.protocol.max_age().is_some_and(|limit| age > limit) {
            self.warn_once("it takes no profiles older than an hour, so those are not sent".into());
            return Err(&self.counts.too_old);
        }
        Ok(())
    }

    /// Tries until the server has taken or refused the body, or the spool is too old.
    fn deliver(&mut self, body: &[u8], spool: &Closed) -> Result<(), &'a Number> {
        let mut delay = FIRST_DELAY;
        loop {
            match self.client.send(body) {
                Outcome::Accepted => {
                    self.counts.accepted.add(1);
                    if self.last_warning.take().is_some() {
                        log::info!("{}: profiles are accepted", self.protocol.name());
                    }
                    return Ok(());
                }
                Outcome::Rejected(problem) => {
                    self.counts.rejected.add(1);
                    self.warn_once(format!("{problem}; that profile is not sent again"));
                    return Ok(());
                }
                Outcome::Retry { problem, after } => {
                    self.counts.retried.add(1);
                    self.warn_once(format!("{problem}; profiles wait in the folder"));
                    // Jitter keeps the agents of a fleet from retrying at the same instant.
                    let jitter = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
                    std::thread::sleep(
                        after.unwrap_or_default().max(delay / 2) + delay.mul_f64(jitter / 2.0),
                    );
                    delay = LONGEST_DELAY.min(delay * 2);
                }
            }
            self.check_age(spool)?;
            if self.shared.folder.wait_for(spool.index).is_none_or(|it| it.index != spool.index) {
                return Err(&self.counts.expired);
            }
        }
    }

    fn warn_once(&mut self, warning: String) {
        if self.last_warning.as_ref() != Some(&warning) {
            log::warn!("{}: {warning}", self.protocol.name());
        }
        self.last_warning = Some(warning);
    }
}
