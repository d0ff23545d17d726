//! The library's way to record, and to walk the stacks.

use std::path::PathBuf;
use std::time::Duration;
use std::{error, fmt};

use crate::model::{self, FrameKind, Tables};
use crate::record::{self, MemorySink, Options, Status, Target};

/// Records processes into memory. That takes the privileges that the program needs.
///
/// ```no_run
/// # fn main() -> Result<(), stackpulse_user::Error> {
/// let second = std::time::Duration::from_secs(1);
/// let recording = stackpulse_user::Recorder::attach(1234).frequency(999).record(second)?;
/// for sample in recording.samples() {
///     let names: Vec<_> = sample.frames().map(|frame| frame.function.unwrap_or("?")).collect();
///     println!("{}: {}", sample.thread_name, names.join(" < "));
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Recorder(Options);

impl Recorder {
    /// For the time on a CPU of a running process and its descendants.
    pub fn attach(pid: u32) -> Self {
        Self(Options::new(Target::Processes(vec![pid])))
    }

    /// Sets the samples a second. The default is 99.
    pub fn frequency(mut self, hz: u32) -> Self {
        self.0.frequency = hz.max(1);
        self
    }

    /// Adds a folder with debug files or unstripped copies.
    pub fn symbol_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.0.symbols.symbol_dirs.push(folder.into());
        self
    }

    /// Blocks for `duration`, or until the process exits. Each mapped file is kept open meanwhile, so
    /// this raises the caller's soft limit on open files to the hard one.
    ///
    /// # Errors
    /// If the process does not exist, or this host or this user cannot record.
    pub fn record(&self, duration: Duration) -> Result<Recording, Error> {
        let sink = MemorySink::default();
        let mut live = record::Recording::start(&self.0, |_| Ok(sink.clone())).map_err(Error)?;
        while let Some(left) = duration.checked_sub(live.elapsed())
            && live.poll(left).map_err(Error)? == Status::Running
        {}
        live.finish().map_err(Error)?;
        let (mut all, mut tables) = (sink.take(), Tables::default());
        tables.absorb(&mut all);
        all.samples.sort_by_key(|sample| sample.time_ns);
        let lost = all.losses.iter().map(model::Loss::samples).sum();
        Ok(Recording { tables, samples: all.samples, lost })
    }
}

/// Why nothing was recorded. Its message names the cause and the cure.
#[derive(Debug)]
pub struct Error(record::Error);

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl error::Error for Error {}

/// What a [`Recorder`] saw.
#[derive(Debug)]
pub struct Recording {
    tables: Tables,
    samples: Vec<model::Sample>,
    lost: u64,
}

impl Recording {
    /// In the order of time.
    pub fn samples(&self) -> impl Iterator<Item = Sample<'_>> {
        self.samples.iter().map(|sample| {
            let thread = &self.tables.threads[sample.thread.index()];
            Sample {
                time: Duration::from_nanos(sample.time_ns),
                pid: thread.pid,
                tid: thread.tid,
                thread_name: &thread.name,
                tables: &self.tables,
                stack: sample.stack,
            }
        })
    }

    /// How many samples were taken and could not be kept.
    #[must_use]
    pub fn lost(&self) -> u64 {
        self.lost
    }
}

/// A thread at one instant.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    /// Since the start of the recording.
    pub time: Duration,
    /// The process.
    pub pid: u32,
    /// The thread.
    pub tid: u32,
    /// The thread's name at that time.
    pub thread_name: &'a str,
    tables: &'a Tables,
    stack: model::StackId,
}

impl fmt::Debug for Sample<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut sample = f.debug_struct("Sample");
        sample.field("time", &self.time).field("pid", &self.pid).field("tid", &self.tid);
        sample.field("thread_name", &self.thread_name).finish_non_exhaustive()
    }
}

impl<'a> Sample<'a> {
    /// From the innermost function to the outermost, inlined ones included.
    pub fn frames(&self) -> impl Iterator<Item = Frame<'a>> + use<'a> {
        let tables = self.tables;
        let code = tables.walk(self.stack).filter_map(|id| match tables.frames[id.index()] {
            model::Frame::Code { kind, image, address, .. } => Some((id, kind, image, address)),
            model::Frame::Truncated(_) => None,
        });
        code.flat_map(move |(id, kind, image, address)| {
            let symbols = tables.naming(id).map_or(&[][..], |naming| &naming.symbols);
            (0..symbols.len().max(1)).rev().map(move |depth| {
                let symbol = symbols.get(depth);
                Frame {
                    function: symbol.map(|symbol| &*symbol.function),
                    file: symbol.and_then(|symbol| symbol.file.as_deref()),
                    line: symbol.map(|symbol| symbol.line).filter(|&line| line != 0),
                    image: &tables.images[image.index()].path,
                    address,
                    is_kernel: kind == FrameKind::Kernel,
                    is_inlined: depth > 0,
                }
            })
        })
    }

    /// Why the stack does not reach its root, such as `stack-limit`. `None` if it is whole.
    #[must_use]
    pub fn truncation(&self) -> Option<&'static str> {
        match self.tables.frames[self.tables.walk(self.stack).last()?.index()] {
            model::Frame::Truncated(reason) => Some(reason.name()),
            model::Frame::Code { .. } => None,
        }
    }
}

/// A function on a stack, and the place in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// Demangled. `None` if no symbol covers the address.
    pub function: Option<&'a str>,
    /// The source file.
    pub file: Option<&'a str>,
    /// The line in that file.
    pub line: Option<u32>,
    /// The path of the executable or library, or a name in brackets such as `[kernel]`.
    pub image: &'a str,
    /// The ELF address in a file, the offset from the start of `image` in the kernel, and the
    /// run-time address in JIT code.
    pub address: u64,
    /// Whether it is the kernel's code.
    pub is_kernel: bool,
    /// Whether it was inlined into the next frame.
    pub is_inlined: bool,
}
