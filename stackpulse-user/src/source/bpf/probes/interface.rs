//! What a trigger that has probes implements, and what it is given.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex};

use super::file::TargetFile;
use crate::model::{Event, FileOffset, Region};
use crate::sys::sync::lock;

/// Chooses the places of a trigger's probes. It is called on workers, and may read files.
pub trait Finder: Send + Sync {
    /// Is asked once for each file of the targets. `known` are the files so far, with this one. An
    /// error refuses the recording at its start, and is a note later.
    fn find(&self, file: &Arc<TargetFile>, known: &[Arc<TargetFile>]) -> Result<Found, String>;

    /// No file at the start has a site. An error refuses the recording. Otherwise it waits for later
    /// files, maybe with a warning.
    fn explain_absence(&self, known: &[Arc<TargetFile>]) -> Result<Option<String>, String>;

    /// No later file had one either. The recording ends with the error, or gets the note.
    fn conclude_absence(&self) -> Result<Option<String>, String> {
        Ok(None)
    }

    /// The path or the name of a file to look at, even if no target has mapped it yet.
    fn file_name(&self) -> Option<&Path> {
        None
    }
}

#[derive(Default)]
pub struct Found {
    /// One that comes again, even for another file, is planted once.
    pub sites: Vec<Site>,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct Site {
    pub file: Arc<TargetFile>,
    /// Of the start of an instruction.
    pub offset: FileOffset,
    pub semaphore: Option<FileOffset>,
    /// An index into the trigger's [`Handler`]s. Those that come later are planted first, and at one
    /// place they run last.
    pub handler: usize,
    /// For `bpf_get_attach_cookie`. Anything but 0 needs Linux 5.15.
    pub cookie: u64,
}

/// A program of the type `BPF_PROG_TYPE_KPROBE`.
pub struct Handler {
    pub(super) program: OwnedFd,
    pub(super) is_switched: bool,
}

impl Handler {
    pub fn always(program: OwnedFd) -> Self {
        Self { program, is_switched: false }
    }

    /// Its probes are planted only while the trigger's [`Switch`] is on.
    pub fn switched(program: OwnedFd) -> Self {
        Self { program, is_switched: true }
    }
}

/// It starts on.
#[derive(Clone)]
pub struct Switch {
    pub(super) state: Arc<SwitchState>,
    pub(super) inbox: SyncSender<Message>,
}

pub(super) struct SwitchState {
    pub is_wanted: AtomicBool,
    pub is_on: AtomicBool,
}

impl Switch {
    /// Never blocks: the breakpoints come or go in some milliseconds.
    pub fn set(&self, is_on: bool) {
        self.state.is_wanted.store(is_on, SeqCst);
        // If the inbox is full, the planter is about to look anyway.
        let _ = self.inbox.try_send(Message::Wake);
    }

    /// Whether it is on, and all the breakpoints are in place.
    pub fn is_on(&self) -> bool {
        self.state.is_wanted.load(SeqCst) && self.state.is_on.load(SeqCst)
    }
}

pub(super) struct Request {
    pub finder: Arc<dyn Finder>,
    pub handlers: Vec<Handler>,
    pub switch: Arc<SwitchState>,
}

/// From the drain to the planter.
pub(super) enum Message {
    /// A target was forked, or has a new program.
    Process(u32),
    Map {
        tid: u32,
        region: Region,
    },
    Wake,
}

/// Events that the next drain passes on.
#[derive(Clone, Default)]
pub struct Outbox(Arc<Mutex<Vec<Event>>>);

impl Outbox {
    pub fn push(&self, event: Event) {
        lock(&self.0).push(event);
    }

    pub fn note(&self, note: String) {
        self.push(Event::Note(note));
    }

    pub(super) fn take(&self) -> Vec<Event> {
        std::mem::take(&mut lock(&self.0))
    }
}
