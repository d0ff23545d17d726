//! A thread that talks to debuginfod, so that no other file waits for a slow server.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::code_image::CodeImage;
use super::debug_files::supplement_link;
use super::debuginfod::{Artifact, Client};
use super::query::Query;
use crate::model::BuildId;

/// How many files may wait for the server, and how many frames of each.
const MAX_FILES: usize = 1024;
pub const MAX_QUERIES: usize = 1 << 20;

/// An image whose debug file is asked for.
pub struct Download {
    pub image: CodeImage,
    pub has_come: bool,
    /// The frames to name again if it comes.
    pub queries: Vec<Query>,
    /// What the user should know, as things stand.
    pub notes: Vec<String>,
}

/// By [`CodeImage::key`]. The thread holds no image, and so keeps no target's file open.
struct Request(usize, BuildId, String);
struct Reply(usize, bool, Vec<String>);

pub struct Downloads {
    requests: SyncSender<Request>,
    replies: Receiver<Reply>,
    waiting: FxHashMap<usize, Download>,
}

impl Downloads {
    pub fn start() -> Option<Self> {
        let mut client = Client::from_environment()?;
        let (requests, wanted) = sync_channel(MAX_FILES);
        let (done, replies) = sync_channel(MAX_FILES);
        let fetch_each = move || {
            wanted.into_iter().try_for_each(|Request(key, id, name)| {
                let mut notes = Vec::new();
                let debug = client.fetch(&id, Artifact::DebugInfo, &name, &mut notes);
                if let Some((_, id)) = debug.as_ref().and_then(supplement_link) {
                    client.fetch(&id, Artifact::DebugInfo, &name, &mut notes);
                }
                done.send(Reply(key, debug.is_some(), notes))
            })
        };
        std::thread::Builder::new().name("debuginfod".into()).spawn(fetch_each).ok()?;
        Some(Self { requests, replies, waiting: FxHashMap::default() })
    }

    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Takes the `notes` on what the image lacks, which hold only if nothing comes.
    pub fn request(&mut self, image: &CodeImage, notes: &mut Vec<String>) {
        let (key, Some(id)) = (image.key(), image.build_id()) else { return };
        if !self.waiting.contains_key(&key)
            && self.requests.try_send(Request(key, id.clone(), image.name())).is_ok()
        {
            let (image, notes) = (image.clone(), std::mem::take(notes));
            self.waiting.insert(key, Download { image, has_come: false, queries: vec![], notes });
        }
    }

    /// Remembers frames of an image, if it is being downloaded.
    pub fn remember(&mut self, image: &CodeImage, queries: &[Query]) {
        let waiting = self.waiting.get_mut(&image.key());
        if let Some(download) = waiting.filter(|it| it.queries.len() < MAX_QUERIES) {
            download.queries.extend(queries);
        }
    }

    /// The next that ends within `timeout`.
    pub fn next(&mut self, timeout: Duration) -> Option<Download> {
        let timeout = if self.is_busy() { timeout } else { Duration::ZERO };
        let Reply(key, has_come, mut notes) = match self.replies.recv_timeout(timeout) {
            Ok(reply) => reply,
            Err(RecvTimeoutError::Timeout) => return None,
            Err(RecvTimeoutError::Disconnected) => {
                Reply(*self.waiting.keys().next()?, false, vec![])
            }
        };
        let mut download = self.waiting.remove(&key)?;
        if !has_come {
            notes.append(&mut download.notes);
        }
        Some(Download { has_come, notes, ..download })
    }

    /// Returns what the user should know of those that have not ended.
    pub fn abandon(self) -> Vec<String> {
        let mut names: Vec<String> = self.waiting.values().map(|it| it.image.name()).collect();
        names.sort();
        let late = names.first().map(|first| {
            let others = match names.len() - 1 {
                0 => String::new(),
                count => format!(" and {count} more"),
            };
            format!(
                "the recording ended before debuginfod had answered for {first}{others}; \
                 `symbolize` waits for it, and adds the names"
            )
        });
        self.waiting.into_values().flat_map(|it| it.notes).chain(late).collect()
    }
}
