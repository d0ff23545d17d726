//! The folder as the queue of the backends.

use std::fs::File;
use std::io;
use std::time::{Duration, Instant};

use super::{Folder, State, claim};
use crate::agent::ranges::Ranges;
use crate::spool::Rotated;
use crate::sys::sync::unpoisoned;

/// A spool that is complete.
pub struct Closed {
    pub name: Rotated,
    /// How far the wall clock has been set forward since the spool was dated.
    pub stepped_ns: i64,
}

impl Folder {
    /// `None` if there is no such file.
    pub fn read_state(&self, name: &str) -> io::Result<Option<String>> {
        claim::read_state(&self.claim().dir, name)
    }

    /// After an error, it is tried again with each new spool.
    pub fn save_state(&self, name: &str, text: String) -> io::Result<()> {
        let mut claim = self.claim();
        claim.set_state(name, text);
        claim.save_states()
    }

    /// The number of the next spool, which is `least` or more from now on.
    pub fn next_number(&self, least: u64) -> u64 {
        let mut state = self.state();
        state.next_number = state.next_number.max(least);
        state.next_number
    }

    /// These spools stay for as long as the size allows.
    pub fn set_unsent(&self, backend: &'static str, numbers: Ranges) {
        self.state().spools.queues.entry(backend).or_default().unsent = numbers;
    }

    /// How many of these spools there are, but for the open ones.
    pub fn count(&self, numbers: &Ranges) -> u64 {
        self.state().spools.count(numbers)
    }

    /// How many closed spools wait for a backend.
    pub fn backlog(&self, backend: &str) -> u64 {
        let spools = &self.state().spools;
        spools.queues.get(backend).map_or(0, |queue| spools.count(&queue.unsent))
    }

    /// How many were deleted before it got them.
    pub fn expired(&self, backend: &str) -> u64 {
        self.state().spools.queues.get(backend).map_or(0, |queue| queue.expired)
    }

    pub fn has(&self, name: Rotated) -> bool {
        self.state().spools.starting_at(name.number).next().is_some_and(|(found, _)| found == name)
    }

    pub fn open_spool(&self, name: Rotated) -> io::Result<File> {
        self.claim().dir.open_file(name.to_string())
    }

    /// Waits until the first spool from this number on is closed. `None` if no more will come.
    pub fn wait_for(&self, number: u64) -> Option<Closed> {
        let closed = |state: &State| {
            let (name, entry) = state.spools.starting_at(number).next()?;
            entry.age().map(|_| Closed { name, stepped_ns: state.stepped_ns - entry.stepped_ns })
        };
        let waits = |state: &mut State| closed(state).is_none() && state.finished.is_none();
        let state = unpoisoned(self.changed.wait_while(self.state(), waits));
        closed(&state)
    }

    /// Tells those who wait that no more spools will come.
    pub fn finish(&self) {
        self.state().finished = Some(Instant::now());
        self.changed.notify_all();
    }

    /// The time since [`Self::finish`].
    pub fn finished_for(&self) -> Option<Duration> {
        self.state().finished.map(|then| then.elapsed())
    }

    /// Sleeps, but no longer than until [`Self::finish`].
    pub fn sleep(&self, time: Duration) {
        drop(self.changed.wait_timeout_while(self.state(), time, |state| state.finished.is_none()));
    }
}
