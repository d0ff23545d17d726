//! Takes one backend through the folder's spools.

use std::io::{self, ErrorKind};
use std::time::Duration;

use super::client::Client;
use super::cursor::{Cursor, Progress};
use super::payload::Payload;
use super::pieces::Pieces;
use super::sender::{Sender, Stop};
use super::{Backend, Protocol, series};
use crate::agent::folder::{Closed, Folder};
use crate::agent::metrics::Pushes;
use crate::agent::ranges::Ranges;
use crate::profile::{self, Detail, Filter, Profile, Source};
use crate::spool;

pub struct Pusher<'a> {
    protocol: Protocol,
    folder: &'a Folder,
    counts: &'a Pushes,
    client: Client<'a>,
    sender: Sender<'a>,
    cursor: Cursor,
    /// The spools that were refused before the server took another. A second refusal is final.
    retried: Ranges,
}

/// What a server has done with the requests of one spool.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reception {
    NoneSent,
    AllRefused,
    SomeAccepted,
}

impl<'a> Pusher<'a> {
    pub fn new(
        backend: &'a Backend,
        folder: &'a Folder,
        counts: &'a Pushes,
        cursor: Cursor,
    ) -> Self {
        let sender = Sender::new(backend, folder, counts);
        Self {
            protocol: backend.protocol,
            folder,
            counts,
            client: Client::new(backend),
            sender,
            cursor,
            retried: Ranges::default(),
        }
    }

    pub fn run(mut self) {
        while let Some(spool) = self.folder.wait_for(self.cursor.position().number) {
            let (wanted, found) = (self.cursor.position().number, spool.name.number);
            if found > wanted {
                self.cursor.finish(wanted..found);
                continue;
            }
            match self.push(&spool) {
                Ok(Reception::SomeAccepted) => {
                    self.cursor.finish(found..found + 1);
                    self.cursor.retry_refused().iter().for_each(|range| self.retried.insert(range));
                }
                Ok(Reception::AllRefused) if self.retried.contains(found) => {
                    self.cursor.give_up(found)
                }
                Ok(Reception::AllRefused) => {
                    self.cursor.set_aside(found);
                    self.sender.note_stuck();
                }
                Ok(Reception::NoneSent) | Err(Stop::Deleted) => {
                    self.cursor.finish(found..found + 1)
                }
                Err(Stop::TooOld) => {
                    self.counts.too_old.add(1);
                    self.cursor.give_up(found);
                }
                Err(Stop::Unreadable) => {
                    self.counts.unreadable.add(1);
                    self.cursor.finish(found..found + 1);
                }
                Err(Stop::AgentEnds) => return,
            }
            self.retried.remove(found..found + 1);
            save(self.folder, self.protocol, &self.cursor);
            self.folder.set_unsent(self.protocol.name(), self.cursor.kept());
        }
    }

    fn push(&mut self, spool: &Closed) -> Result<Reception, Stop> {
        let (protocol, progress) = (self.protocol, self.cursor.position());
        let mut payloads = Vec::new();
        for mut profile in self.load(spool)? {
            let start = &mut profile.facts.start_unix_ns;
            *start = start.saturating_add_signed(spool.stepped_ns);
            // Over OTLP, release 0.1 has counted the payloads of the whole profile.
            if protocol == Protocol::Otlp && progress.payloads > 0 {
                payloads.extend(Payload::all(protocol, profile));
            } else {
                let series = series::of(&profile, protocol);
                payloads.extend(series.flat_map(|series| Payload::all(protocol, series)));
            }
        }
        let (mut pieces, Self { folder, client, sender, cursor, .. }) =
            (Pieces::new(&payloads, progress), self);
        sender.deliver(client, &mut pieces, spool, |progress| {
            if progress.has_accepted && cursor.begun.as_ref() != Some(progress) {
                cursor.begun = Some(progress.clone());
                save(folder, protocol, cursor);
            }
        })?;
        Ok(match pieces.progress {
            Progress { has_accepted: true, .. } => Reception::SomeAccepted,
            _ if payloads.is_empty() => Reception::NoneSent,
            _ => Reception::AllRefused,
        })
    }

    /// A spool is given up only for a fault of its own.
    fn load(&mut self, spool: &Closed) -> Result<Vec<Profile>, Stop> {
        loop {
            self.sender.check(spool)?;
            let error = match self.read(spool) {
                Ok(streams) => return Ok(streams),
                Err(error) => error,
            };
            let problem = format!("cannot read {}: {error}", spool.name);
            if !is_shortage(&error) {
                self.sender.warn(&format!("{problem}, so it is not sent"));
                return Err(Stop::Unreadable);
            }
            self.sender.back_off(&problem, Duration::ZERO);
        }
    }

    fn read(&self, spool: &Closed) -> io::Result<Vec<Profile>> {
        let file = Some(self.folder.open_spool(spool.name)?);
        let sources = vec![Source { path: spool.name.to_string().into(), file }];
        match profile::load_streams(sources, &Filter::default(), Detail::Totals) {
            // It could not be opened again after its header was read.
            Ok(streams) if streams[0].facts.ids.is_empty() => Err(ErrorKind::ResourceBusy.into()),
            Ok(streams) => Ok(streams),
            Err(profile::Error::Unreadable { source: spool::Error::Io(error), .. }) => Err(error),
            Err(profile::Error::Unreadable { source, .. }) => Err(io::Error::other(source)),
            Err(error) => Err(io::Error::other(error)),
        }
    }
}

fn save(folder: &Folder, protocol: Protocol, cursor: &Cursor) {
    // It is tried again, and the history tells of a disk that cannot be written.
    let _ = super::save(folder, protocol, cursor);
}

fn is_shortage(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
        || matches!(error.kind(), ErrorKind::OutOfMemory | ErrorKind::ResourceBusy)
}
