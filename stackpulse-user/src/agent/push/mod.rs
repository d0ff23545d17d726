//! Sends the folder's closed spools to backends, in order, each backend on a thread of its own.

mod answer;
mod backend;
mod client;
mod cursor;
mod headers;
mod payload;
mod pieces;
mod protocol;
mod pusher;
mod pyroscope;
mod sender;
mod series;

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, sync_channel};

pub use backend::{Backend, BackendOptions};
pub use protocol::Protocol;

use super::folder::Folder;
use super::{Error, Shared};
use cursor::Cursor;
use pusher::Pusher;

pub(super) struct Pushers {
    shared: Arc<Shared>,
    /// Nothing is sent on it: it disconnects when all threads have ended.
    ended: Receiver<()>,
}

impl Pushers {
    /// It must come before the first spool, and before any is deleted.
    pub fn start(shared: &Arc<Shared>) -> Result<Self, Error> {
        let Shared { settings, folder, .. } = &**shared;
        let failed = |protocol: Protocol, error: io::Error| Error::Backend {
            backend: protocol.name(),
            problem: error.to_string(),
        };
        let mut cursors = Vec::new();
        for protocol in Protocol::ALL {
            let cursor = read(folder, protocol).map_err(|error| failed(protocol, error))?;
            folder.next_number(cursor.as_ref().map_or(0, Cursor::least_new_number));
            cursors.push((protocol, cursor));
        }
        let (alive, ended) = sync_channel(0);
        for (protocol, cursor) in cursors {
            let Some(slot) = settings.backends.iter().position(|it| it.protocol == protocol) else {
                cursor.into_iter().for_each(|cursor| suspend(folder, protocol, cursor));
                continue;
            };
            let cursor = resume(folder, &settings.backends[slot], cursor.unwrap_or_default());
            let (shared, alive) = (shared.clone(), alive.clone());
            let push_all = move || {
                let Shared { settings, folder, metrics, .. } = &*shared;
                Pusher::new(&settings.backends[slot], folder, &metrics.pushes[slot], cursor).run();
                drop(alive);
            };
            let thread = std::thread::Builder::new().name(protocol.name().into());
            thread.spawn(push_all).map_err(|error| failed(protocol, error))?;
        }
        Ok(Self { shared: shared.clone(), ended })
    }
}

impl Drop for Pushers {
    fn drop(&mut self) {
        let Shared { settings, folder, .. } = &*self.shared;
        folder.finish();
        let _ = self.ended.recv_timeout(sender::GRACE);
        for name in settings.backends.iter().map(|backend| backend.protocol.name()) {
            if let count @ 1.. = folder.backlog(name) {
                log::warn!("{name}: {count} spools are unsent, and go out after the next start");
            }
        }
    }
}

fn resume(folder: &Folder, backend: &Backend, mut cursor: Cursor) -> Cursor {
    let (name, wants_history) = (backend.protocol.name(), backend.options.wants_history);
    if cursor.set(backend.checksum(), folder.next_number(0)) {
        log::info!("{name}: the URL has changed, and gets {} spools", folder.count(&cursor.unsent));
        cursor.begun.take_if(|_| wants_history);
    }
    if wants_history {
        cursor.request_history();
    } else if let count @ 1.. = folder.count(&cursor.history()) {
        log::info!("{name}: {count} spools from before it was set go out only with --push-history");
    }
    apply(folder, backend.protocol, &cursor);
    cursor
}

/// What the backend had yet to get waits for its return.
fn suspend(folder: &Folder, protocol: Protocol, mut cursor: Cursor) {
    cursor.unset(folder.next_number(0));
    if let count @ 1.. = folder.count(&cursor.unsent) {
        let (name, file) = (protocol.name(), file_name(protocol));
        log::info!("{count} spools are kept until {name} is set again, or {file} is deleted");
    }
    apply(folder, protocol, &cursor);
}

fn apply(folder: &Folder, protocol: Protocol, cursor: &Cursor) {
    folder.set_unsent(protocol.name(), cursor.unsent.clone());
    if let Err(error) = save(folder, protocol, cursor) {
        log::warn!("cannot write {} yet: {error}", file_name(protocol));
    }
}

fn file_name(protocol: Protocol) -> String {
    format!(".sent-{}", protocol.name())
}

fn read(folder: &Folder, protocol: Protocol) -> io::Result<Option<Cursor>> {
    let file = file_name(protocol);
    Ok(folder.read_state(&file)?.map(|text| {
        Cursor::parse(&text).unwrap_or_else(|| {
            log::warn!("{file} is damaged, so the spools so far go out only with --push-history");
            Cursor::default()
        })
    }))
}

fn save(folder: &Folder, protocol: Protocol, cursor: &Cursor) -> io::Result<()> {
    folder.save_state(&file_name(protocol), serde_json::json!(cursor).to_string())
}
