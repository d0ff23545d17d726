//! The spools in the folder, and which of them each backend has yet to get.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::agent::ranges::Ranges;
use crate::spool::Rotated;
use crate::sys::dir::Dir;

/// A file takes whole blocks.
pub const BLOCK: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Entry {
    bytes: u64,
    /// How far the wall clock had been set forward when it was dated.
    pub stepped_ns: i64,
    /// An instant at which it was closed already, and its age then. Ages ignore the wall clock.
    closed: Option<(Instant, Duration)>,
}

impl Entry {
    /// `None` while it is being written.
    pub fn age(&self) -> Option<Duration> {
        self.closed.map(|(at, age)| age.saturating_add(at.elapsed()))
    }
}

#[derive(Default)]
pub struct Queue {
    pub unsent: Ranges,
    /// How many spools were deleted before they were sent.
    pub expired: u64,
}

pub struct Spools {
    entries: BTreeMap<Rotated, Entry>,
    /// Of the closed ones.
    bytes: u64,
    /// By the backend's name.
    pub queues: BTreeMap<&'static str, Queue>,
}

impl Spools {
    /// Those of earlier runs.
    pub fn list(dir: &Dir) -> io::Result<Self> {
        let own = |file: OsString| {
            let name = Rotated::of(file.as_ref())?;
            let metadata = dir.stat(&file).ok().filter(Metadata::is_file)?;
            let age = metadata.modified().ok()?.elapsed().unwrap_or_default();
            let bytes = metadata.len().next_multiple_of(BLOCK);
            Some((name, Entry { bytes, stepped_ns: 0, closed: Some((Instant::now(), age)) }))
        };
        let entries: BTreeMap<_, _> = dir.list()?.into_iter().filter_map(own).collect();
        let bytes = entries.values().map(|entry| entry.bytes).sum();
        Ok(Self { entries, bytes, queues: BTreeMap::new() })
    }

    pub fn replace_closed(&mut self, mut found: Self) {
        self.entries.retain(|_, entry| entry.closed.is_none());
        self.entries.append(&mut found.entries);
        self.bytes = found.bytes;
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn last_bytes(&self) -> u64 {
        self.entries.values().next_back().map_or(0, |last| last.bytes)
    }

    pub fn greatest_age(&self) -> Duration {
        self.entries.values().filter_map(Entry::age).max().unwrap_or_default()
    }

    /// The number for the first spool of a run. One is left out, since there is a gap in time.
    pub fn first_free_number(&self) -> u64 {
        self.entries.keys().next_back().map_or(1, |last| last.number + 2)
    }

    /// Those with this number or a later one.
    pub fn starting_at(&self, number: u64) -> impl Iterator<Item = (Rotated, Entry)> {
        let entries = self.entries.range(Rotated { number, unix_seconds: 0 }..);
        entries.map(|(&name, &entry)| (name, entry))
    }

    /// How many of these are closed.
    pub fn count(&self, numbers: &Ranges) -> u64 {
        let within = |Range { start, end }| {
            self.starting_at(start).take_while(move |(name, _)| name.number < end)
        };
        numbers.iter().flat_map(within).filter(|(_, entry)| entry.closed.is_some()).count() as u64
    }

    pub fn begin(&mut self, name: Rotated, stepped_ns: i64) {
        self.entries.insert(name, Entry { bytes: 0, stepped_ns, closed: None });
    }

    pub fn close(&mut self, name: Rotated, bytes: u64) {
        if let Some(entry) = self.entries.get_mut(&name) {
            entry.bytes = bytes.next_multiple_of(BLOCK);
            entry.closed = Some((Instant::now(), Duration::ZERO));
            self.bytes += entry.bytes;
        }
    }

    /// Takes the next one out that must go. Age alone costs none that a backend has yet to get.
    pub fn take_expired(&mut self, max_age: Duration, max_bytes: u64) -> Option<Rotated> {
        let is_full = self.bytes > max_bytes;
        let (name, entry) = if is_full { self.starting_at(0).next() } else { self.first_sent() }?;
        entry.age().filter(|&age| is_full || age > max_age)?;
        self.entries.remove(&name);
        self.bytes -= entry.bytes;
        for queue in self.queues.values_mut() {
            queue.expired += u64::from(queue.unsent.contains(name.number));
        }
        Some(name)
    }

    fn first_sent(&self) -> Option<(Rotated, Entry)> {
        let mut found = self.starting_at(0).next()?;
        while let Some(unsent) =
            self.queues.values().find_map(|queue| queue.unsent.around(found.0.number))
        {
            found = self.starting_at(unsent.end).next()?;
        }
        Some(found)
    }
}
