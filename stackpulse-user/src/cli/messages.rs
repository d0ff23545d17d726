//! Messages on stderr. All that a recording command prints goes through here, and never blocks.

use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use anyhow::Context;
use log::{Level, LevelFilter, Log, Metadata, Record};
use rustix::event::PollFlags;

use super::stderr_queue::StderrQueue;
use crate::model::printable;
use crate::sys::pipe;
use crate::sys::sync::lock;

static QUEUE: LazyLock<StderrQueue> = LazyLock::new(StderrQueue::default);
/// Whether a thread empties the queue.
static IS_QUEUED: AtomicBool = AtomicBool::new(false);
static ABORT_NOTE: Mutex<String> = Mutex::new(String::new());

struct Stderr;

/// Shows our own messages and those of the BPF programs; with `verbose`, the detailed ones too.
pub fn install(verbose: bool) {
    let _ = log::set_logger(&Stderr);
    log::set_max_level(if verbose { LevelFilter::Debug } else { LevelFilter::Info });
}

/// From now on no message blocks its sender. [`flush`] must come before the exit.
pub fn start_queue() -> anyhow::Result<()> {
    let thread = std::thread::Builder::new().name("stderr".into()).stack_size(128 << 10);
    thread.spawn(|| QUEUE.write_for_ever()).context("cannot start a thread")?;
    IS_QUEUED.store(true, Relaxed);
    Ok(())
}

/// For a forked child, which lacks the queue's thread.
pub fn bypass_queue() {
    IS_QUEUED.store(false, Relaxed);
}

/// Waits until all messages are written, unless stderr has stalled. Returns whether they are.
pub fn flush() -> bool {
    !IS_QUEUED.load(Relaxed) || QUEUE.flush()
}

/// Keeps messages back until it is dropped, for a view that they would tear.
pub struct Held(());

pub fn hold() -> Held {
    QUEUE.hold(true);
    Held(())
}

impl Drop for Held {
    fn drop(&mut self) {
        QUEUE.hold(false);
    }
}

/// Prints whole lines as they are.
pub fn print(lines: &[u8]) {
    if IS_QUEUED.load(Relaxed) {
        QUEUE.push(lines);
    } else {
        let _ = pipe::write_all(io::stderr(), lines, || false);
    }
}

/// Rewrites the last line of a terminal. The cursor stays at its start, for whatever comes next.
pub fn progress(line: &str) {
    if io::stderr().is_terminal() {
        QUEUE.set_progress(format!("\r{line}\x1b[K\r").into());
    }
}

/// Sets what the user must know if we end abruptly.
pub fn set_abort_note(note: Option<&str>) {
    let line = note.map(|note| format!("{}\n", printable(note))).unwrap_or_default();
    *lock(&ABORT_NOTE) = line;
}

/// Prints `pieces` and the abort note. It is safe in a signal handler: it neither allocates nor
/// waits for a lock.
pub fn print_at_abort(pieces: &[&str]) {
    let (stderr, note) = (io::stderr(), ABORT_NOTE.try_lock());
    for piece in pieces.iter().copied().chain(note.iter().map(|note| note.as_str())) {
        if pipe::is_ready(&stderr, PollFlags::OUT, Duration::from_millis(100)) {
            let _ = rustix::io::write(&stderr, piece.as_bytes());
        }
    }
}

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("stackpulse")
    }

    fn log(&self, record: &Record<'_>) {
        let label = match record.level() {
            _ if !self.enabled(record.metadata()) => return,
            _ if record.target().starts_with("stackpulse_ebpf") => "bpf: ",
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            _ => "",
        };
        let text = record.args().to_string();
        let lines: Vec<_> = if record.level() == Level::Debug {
            text.lines().map(printable).collect()
        } else {
            vec![printable(&text)]
        };
        // A progress line may be there.
        let erase = if io::stderr().is_terminal() { "\x1b[K" } else { "" };
        print(format!("{erase}{label}{}\n", lines.join("\n")).as_bytes());
    }

    fn flush(&self) {}
}
