//! A perf map or a jitdump, followed as it grows.

use std::collections::VecDeque;
use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::index::Change;
use super::jitdump::JitDump;
use super::output::Output;
use super::perf_map::PerfMap;
use crate::runtime::target::Target;
use crate::sys::worker::ClosedByWorker;

const READ_LEN: u64 = 256 << 10;
/// No more is read while this many changes wait.
const MAX_CHANGES: usize = 1 << 21;
/// By this many of the last bytes that were read we see that a file was only added to.
const OVERLAP: usize = 64;

#[derive(Clone)]
enum Format {
    PerfMap(PerfMap),
    JitDump(JitDump),
}

#[derive(Clone)]
pub struct Source {
    path: PathBuf,
    format: Format,
    file: Option<Arc<ClosedByWorker<File>>>,
    offset: u64,
    /// A parent's file only speaks for a child up to this length and this time.
    limit: Option<(u64, u64)>,
    /// When all of the file had last been read, and its time of change then.
    caught_up: (u64, Option<SystemTime>),
    last_bytes: Vec<u8>,
    /// The start of a record that is not yet whole.
    partial: Vec<u8>,
    skipped: u64,
    refusal: Option<String>,
}

impl Source {
    fn new(path: PathBuf, format: Format) -> Self {
        Self {
            path,
            format,
            file: None,
            offset: 0,
            limit: None,
            caught_up: (0, None),
            last_bytes: Vec::new(),
            partial: Vec::new(),
            skipped: 0,
            refusal: None,
        }
    }

    pub fn perf_map(pid: u32) -> Self {
        Self::new(format!("/tmp/perf-{pid}.map").into(), Format::PerfMap(PerfMap::default()))
    }

    pub fn jitdump(path: &Path, target: &dyn Target) -> Self {
        let mut source = Self::new(path.into(), Format::JitDump(JitDump::default()));
        source.open(target);
        source
    }

    pub fn follows(&self, path: &Path) -> bool {
        self.path == path
    }

    /// What the file says until now, for a child that was forked at `time_ns`.
    pub fn inherited(&mut self, target: &dyn Target, time_ns: u64) -> Option<Self> {
        let len = self.open(target)?.metadata().ok()?.len();
        let limit = self.limit.unwrap_or((len, time_ns));
        (self.offset < limit.0).then(|| Self { limit: Some(limit), skipped: 0, ..self.clone() })
    }

    /// The file. One that was deleted is kept until another takes its place.
    fn open(&mut self, target: &dyn Target) -> Option<Arc<ClosedByWorker<File>>> {
        let is_linked =
            |file: &Arc<ClosedByWorker<File>>| file.metadata().is_ok_and(|it| it.nlink() > 0);
        if self.limit.is_none() && !self.file.as_ref().is_some_and(is_linked) {
            match target.open(&self.path) {
                Ok(file) => {
                    (self.file, self.refusal) = (Some(Arc::new(file.into())), None);
                    self.rewind();
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => self.refusal = Some(error.to_string()),
            }
        }
        self.file.clone()
    }

    fn rewind(&mut self) {
        self.offset = 0;
        self.last_bytes.clear();
        self.partial.clear();
        match &mut self.format {
            Format::PerfMap(format) => *format = PerfMap::default(),
            Format::JitDump(format) => *format = JitDump::default(),
        }
    }

    /// Reads on, `most` bytes at most.
    pub fn read(
        &mut self,
        target: &dyn Target,
        now_ns: u64,
        most: u64,
        changes: &mut VecDeque<Change>,
    ) {
        let opened = self.open(target).and_then(|file| Some((file.metadata().ok()?, file)));
        let Some((metadata, file)) = opened else {
            self.caught_up.0 = now_ns;
            return;
        };
        let (mut len, modified) = (metadata.len(), metadata.modified().ok());
        if let Some((limit, _)) = self.limit {
            len = len.min(limit);
        } else if (len, modified) != (self.offset, self.caught_up.1) && !self.has_grown(&file, len)
        {
            self.rewind();
        }

        let (end, known) = (len.min(self.offset.saturating_add(most)), changes.len());
        while self.offset < end && changes.len() < MAX_CHANGES {
            let kept = self.partial.len();
            self.partial.resize(kept + (end - self.offset).min(READ_LEN) as usize, 0);
            let count = file.read_at(&mut self.partial[kept..], self.offset).unwrap_or(0);
            self.partial.truncate(kept + count);
            if count == 0 {
                break;
            }
            self.offset += count as u64;
            self.last_bytes = self.partial[kept + count.saturating_sub(OVERLAP)..].into();
            let written = (self.caught_up.0, now_ns);
            let mut out = Output { changes, written, skipped: &mut self.skipped };
            let used = match &mut self.format {
                Format::PerfMap(format) => format.parse(&self.partial, &mut out),
                Format::JitDump(format) => format.parse(&self.partial, &mut out),
            };
            self.partial.drain(..used);
        }
        self.partial.shrink_to_fit();
        if let Some((_, forked_ns)) = self.limit {
            let inherited = changes.split_off(known);
            changes.extend(inherited.into_iter().filter(|change| change.time_ns <= forked_ns));
        }
        if self.offset >= len {
            self.caught_up = (now_ns, modified);
        }
    }

    /// Whether the file was added to, and not written anew as the JVM does with its map.
    fn has_grown(&self, file: &File, len: u64) -> bool {
        let mut bytes = vec![0; self.last_bytes.len()];
        let start = self.offset - bytes.len() as u64;
        len > self.offset
            && file.read_exact_at(&mut bytes, start).is_ok()
            && bytes == self.last_bytes
    }

    /// What the user should know when no more will be read.
    pub fn problem(&self) -> Option<String> {
        let path = self.path.display();
        let skipped = self.skipped + u64::from(!self.partial.is_empty());
        match &self.refusal {
            _ if self.limit.is_some() => None,
            Some(refusal) => Some(format!("ignored {path}: {refusal}")),
            None if skipped == 0 => None,
            None => Some(format!("skipped malformed or half-written records in {path}: {skipped}")),
        }
    }
}
