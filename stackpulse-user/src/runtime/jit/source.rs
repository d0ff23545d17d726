//! A perf map or a jitdump, followed as it grows.

use std::collections::{BTreeSet, VecDeque};
use std::fs::File;
use std::io;
use std::ops::{ControlFlow, Range};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::blocks::Blocks;
use super::index::{Action, Change};
use super::jitdump::JitDump;
use super::parser::Parser;
use super::perf_map::PerfMap;
use super::record::Item;
use super::search::{Entry, Search, Unknown};
use crate::runtime::target::Target;
use crate::sys::budget::{self, Use};
use crate::sys::worker::ClosedByWorker;

const READ_LEN: u64 = 64 << 10;
/// No more is read while this many changes wait.
const MAX_CHANGES: usize = 1 << 18;
/// By this many of the last bytes that were read we see that a file was only added to.
const OVERLAP: usize = 64;

#[derive(Clone)]
pub struct Source {
    path: PathBuf,
    parser: Parser,
    file: Option<Arc<ClosedByWorker<File>>>,
    offset: u64,
    /// Of all before `offset`.
    blocks: Blocks,
    /// A parent's file only speaks for a child up to this length and this time.
    limit: Option<(u64, u64)>,
    /// When it was last read.
    read_ns: u64,
    /// When all of the file had last been read, and its time of change then.
    caught_up: (u64, Option<SystemTime>),
    last_bytes: Vec<u8>,
    /// The start of a record that is not yet whole.
    partial: Vec<u8>,
    skipped: u64,
    refusal: Option<String>,
}

impl Source {
    fn new(path: PathBuf, parser: Parser) -> Self {
        Self {
            path,
            parser,
            file: None,
            offset: 0,
            blocks: Blocks::default(),
            limit: None,
            read_ns: 0,
            caught_up: (0, None),
            last_bytes: Vec::new(),
            partial: Vec::new(),
            skipped: 0,
            refusal: None,
        }
    }

    pub fn perf_map(pid: u32) -> Self {
        Self::new(format!("/tmp/perf-{pid}.map").into(), Parser::PerfMap(PerfMap::default()))
    }

    pub fn jitdump(path: &Path, target: &dyn Target) -> Self {
        let mut source = Self::new(path.into(), Parser::JitDump(JitDump::default()));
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
        (limit.0 > 0).then(|| Self { limit: Some(limit), skipped: 0, ..self.clone() })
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
        (self.offset, self.blocks, self.parser) = (0, Blocks::default(), self.parser.rewound());
        self.last_bytes.clear();
        self.partial.clear();
    }

    /// Reads on, `most` bytes at most. Only what bears on a `watched` address becomes a change.
    pub fn read(
        &mut self,
        target: &dyn Target,
        (now_ns, most): (u64, u64),
        watched: &BTreeSet<u64>,
        changes: &mut VecDeque<Change>,
    ) {
        self.read_ns = now_ns;
        let opened = self.open(target).and_then(|file| Some((file.metadata().ok()?, file)));
        let Some((metadata, file)) = opened else {
            self.caught_up.0 = now_ns;
            return;
        };
        let (mut len, modified) = (metadata.len(), metadata.modified().ok());
        if let Some((limit, _)) = self.limit {
            len = len.min(limit);
        } else if (len, modified) != (self.offset, self.caught_up.1)
            && !(len > self.offset && self.is_intact(&file))
        {
            self.rewind();
        }

        let end = len.min(self.offset.saturating_add(most));
        while self.offset < end && changes.len() < MAX_CHANGES {
            let (mut bytes, step) =
                (std::mem::take(&mut self.partial), READ_LEN.min(end - self.offset));
            let kept = bytes.len();
            // A long record is gathered only while there is memory for it.
            let has_room = kept as u64 <= READ_LEN || budget::grants(Use::JitNames, kept);
            bytes.resize(kept + if has_room { step as usize } else { 0 }, 0);
            let count = file.read_at(&mut bytes[kept..], self.offset).unwrap_or(0);
            bytes.truncate(kept + count);
            if count == 0 {
                self.partial = bytes;
                break;
            }
            self.offset += count as u64;
            self.last_bytes = bytes[kept + count.saturating_sub(OVERLAP)..].into();
            bytes.drain(..self.parse(&file, &bytes, watched, changes));
            self.partial = bytes;
        }
        self.partial.shrink_to_fit();
        if self.offset >= len {
            self.caught_up = (now_ns, modified);
        }
    }

    /// `bytes` end at our offset. Returns how many it is done with.
    fn parse(
        &mut self,
        file: &File,
        bytes: &[u8],
        watched: &BTreeSet<u64>,
        changes: &mut VecDeque<Change>,
    ) -> usize {
        let (mut rest, written_ns) = (bytes, self.caught_up.0);
        while let Some(item) = self.parser.next(&mut rest) {
            let (offset, is_record) =
                (self.offset - rest.len() as u64, matches!(item, Item::Record(_)));
            self.skipped += u64::from(matches!(item, Item::Malformed));
            if let Item::Record(record) = item {
                record.ranges().for_each(|range| self.blocks.add(range, offset, written_ns));
                if record.ranges().any(|range| watched.range(range).next().is_some()) {
                    let vacated = record.vacated();
                    let entry = Entry::new(record, &self.parser, offset, written_ns);
                    if let Some(change) = self.change(&entry, entry.range.clone()) {
                        changes.extend(vacated.map(|range| Change { range, ..change.clone() }));
                        let action = Search::new(file, &self.parser, &self.blocks).action(entry);
                        changes.push_back(Change { action, ..change });
                    }
                }
            }
            if is_record || self.parser.is_between_records() {
                self.blocks.reach(offset, |bytes| budget::grants(Use::JitNames, bytes));
            }
        }
        bytes.len() - rest.len()
    }

    /// One that empties `range` at the entry's time. `None` if that came after our process's fork.
    fn change(&self, entry: &Entry, range: Range<u64>) -> Option<Change> {
        // A time in the future is on some other clock than ours.
        let exact_ns = entry.time_ns.filter(|time_ns| (1..=self.read_ns).contains(time_ns));
        let time_ns = match (exact_ns, self.limit) {
            (Some(time_ns), Some((_, forked_ns))) if time_ns > forked_ns => return None,
            (Some(time_ns), _) => time_ns,
            // Whatever the child announces itself comes later.
            (None, Some(_)) => 0,
            (None, None) => entry.written_ns,
        };
        Some(Change { time_ns, is_exact: exact_ns.is_some(), range, action: Action::Unload })
    }

    /// From what has been read: the last change of `address` until `time_ns`, and all later ones.
    pub fn history(&self, address: u64, time_ns: u64) -> Result<Vec<Change>, Unknown> {
        let (Some(file), Some(end)) = (&self.file, address.checked_add(1)) else {
            return Ok(Vec::new());
        };
        let (mut search, mut changes) = (Search::new(file, &self.parser, &self.blocks), Vec::new());
        search.visit_back((address, u64::MAX), &mut |search, entry| {
            // The rest of the record's range may have gone to other code since.
            let Some(mut change) = self.change(&entry, address..end) else {
                return ControlFlow::Continue(());
            };
            if entry.range.contains(&address) {
                change.action = search.action(entry);
            }
            if !change.is_exact {
                change.time_ns = change.time_ns.min(time_ns);
            }
            let is_last = change.time_ns <= time_ns;
            changes.push(change);
            if is_last { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        changes.reverse();
        if changes.is_empty() || self.is_intact(file) { Ok(changes) } else { Err(Unknown) }
    }

    /// Whether what we have read is still there, and not written anew as the JVM does with its map.
    fn is_intact(&self, file: &File) -> bool {
        let mut bytes = vec![0; self.last_bytes.len()];
        let start = self.offset - bytes.len() as u64;
        file.read_exact_at(&mut bytes, start).is_ok() && bytes == self.last_bytes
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
