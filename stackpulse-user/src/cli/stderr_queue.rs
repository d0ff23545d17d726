//! Text that waits for stderr, which Ctrl-S, a pager or a slow journal can stall for good.

use std::io;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use crate::sys::pipe;
use crate::sys::sync::{lock, unpoisoned};

/// What comes while this much waits is dropped.
const MAX_BYTES: usize = 256 << 10;
/// [`StderrQueue::flush`] gives up on a write that takes this long.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct StderrQueue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    text: Vec<u8>,
    dropped_lines: usize,
    /// Comes after `text`. Only the latest is of interest.
    progress: Vec<u8>,
    is_held: bool,
    /// When the write that is under way began.
    writing_since: Option<Instant>,
}

impl State {
    fn has_output(&self) -> bool {
        !(self.is_held || self.text.is_empty() && self.progress.is_empty())
    }

    fn take(&mut self) -> Vec<u8> {
        let mut text = std::mem::take(&mut self.text);
        if let count @ 1.. = std::mem::take(&mut self.dropped_lines) {
            let note = format!("warning: {count} lines were dropped while stderr took no text\n");
            text.extend(note.bytes());
        }
        text.append(&mut self.progress);
        text
    }
}

impl StderrQueue {
    fn lock(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut self.lock());
        self.changed.notify_all();
    }

    pub fn push(&self, lines: &[u8]) {
        self.change(|state| {
            if state.text.len() < MAX_BYTES {
                state.text.extend_from_slice(lines);
            } else {
                state.dropped_lines += lines.split_inclusive(|&byte| byte == b'\n').count();
            }
        });
    }

    pub fn set_progress(&self, line: Vec<u8>) {
        self.change(|state| state.progress = line);
    }

    /// Nothing more is written while it is held.
    pub fn hold(&self, is_held: bool) {
        self.change(|state| state.is_held = is_held);
    }

    /// Waits until all is written, or stderr has stalled. Returns whether all is.
    pub fn flush(&self) -> bool {
        let mut state = self.lock();
        while state.has_output() || state.writing_since.is_some() {
            let waited = state.writing_since.map_or(Duration::ZERO, |since| since.elapsed());
            let Some(left) = PATIENCE.checked_sub(waited) else { return false };
            state = unpoisoned(self.changed.wait_timeout(state, left)).0;
        }
        true
    }

    /// The work of the one thread that may block.
    pub fn write_for_ever(&self) -> ! {
        loop {
            let waited = self.changed.wait_while(self.lock(), |state| !state.has_output());
            let mut state = unpoisoned(waited);
            let text = state.take();
            state.writing_since = Some(Instant::now());
            drop(state);
            // In pieces, so that `flush` can tell a slow reader from a stalled one.
            for piece in text.split_inclusive(|&byte| byte == b'\n') {
                let _ = pipe::write_all(io::stderr(), piece, || false);
                self.lock().writing_since = Some(Instant::now());
            }
            self.change(|state| state.writing_since = None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_finds_no_room_is_counted() {
        let queue = StderrQueue::default();
        (0..MAX_BYTES / 4 + 3).for_each(|_| queue.push(b"a\nb\n"));
        let text = String::from_utf8(queue.lock().take()).unwrap();
        assert_eq!(&text[MAX_BYTES..], "warning: 6 lines were dropped while stderr took no text\n");
        queue.push(b"c\n");
        assert_eq!(queue.lock().take(), b"c\n");
    }
}
