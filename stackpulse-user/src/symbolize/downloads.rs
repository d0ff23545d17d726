//! A thread that talks to debuginfod, so that no other file waits for a slow server.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use rustc_hash::FxHashMap;

use super::code_file::CodeFile;
use super::debuginfod::Client;
use super::query::Query;

/// How many files may wait for the server, and how many frames of each.
const MAX_FILES: usize = 1024;
pub const MAX_QUERIES: usize = 1 << 20;

pub struct Download {
    pub file: Arc<CodeFile>,
    pub has_come: bool,
    pub notes: Vec<String>,
}

pub struct Downloads {
    requests: SyncSender<Arc<CodeFile>>,
    results: Receiver<Download>,
    /// The frames to name again when a file has come, by the file's address.
    waiting: FxHashMap<usize, Vec<Query>>,
}

impl Downloads {
    pub fn start() -> Option<Self> {
        let mut client = Client::from_environment()?;
        let (requests, wanted) = sync_channel::<Arc<CodeFile>>(MAX_FILES);
        let (done, results) = sync_channel(1);
        let fetch_each = move || {
            for file in wanted {
                let name = file.path.file_name().unwrap_or_default().to_string_lossy();
                let (id, mut notes) = (file.build_id.as_ref(), Vec::new());
                let has_come = id.is_some_and(|id| client.fetch(id, &name, &mut notes));
                let _ = done.send(Download { file: file.clone(), has_come, notes });
            }
        };
        std::thread::Builder::new().name("debuginfod".into()).spawn(fetch_each).ok()?;
        Some(Self { requests, results, waiting: FxHashMap::default() })
    }

    pub fn is_busy(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn request(&mut self, file: &Arc<CodeFile>) {
        let key = Arc::as_ptr(file) as usize;
        if !self.waiting.contains_key(&key) && self.requests.try_send(file.clone()).is_ok() {
            self.waiting.insert(key, Vec::new());
        }
    }

    /// Remembers frames of a file, if it is being downloaded.
    pub fn remember(&mut self, file: &Arc<CodeFile>, queries: &[Query]) {
        let waiting = self.waiting.get_mut(&(Arc::as_ptr(file) as usize));
        waiting.filter(|it| it.len() < MAX_QUERIES).into_iter().for_each(|it| it.extend(queries));
    }

    /// The next that has ended, and its frames.
    pub fn next(&mut self, wait: bool) -> Option<(Download, Vec<Query>)> {
        let wait = wait && self.is_busy();
        let result = if wait { self.results.recv().ok() } else { self.results.try_recv().ok() };
        // Waiting fails only if the thread is gone.
        if wait && result.is_none() {
            self.waiting.clear();
        }
        let download = result?;
        let queries = self.waiting.remove(&(Arc::as_ptr(&download.file) as usize));
        Some((download, queries.unwrap_or_default()))
    }
}
