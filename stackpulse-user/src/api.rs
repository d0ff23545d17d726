//! The library's way to record, and to walk the stacks.

use std::path::PathBuf;
use std::time::Duration;
use std::{error, fmt};

use crate::model::{self, FrameKind, Tables};
use crate::record::{self, CaptureMethod, MemorySink, Options, Status, Target};
use crate::source::events::Requests;
use crate::symbolize::Debuginfod;

/// Records processes into memory. It uses BPF where it may, and else perf events, which need no
/// privileges for the user's own processes; [`Recording::notes`] then tells what is missing.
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
pub struct Recorder {
    options: Options,
    events: Requests,
}

impl Recorder {
    /// For the time on a CPU of a running process and its descendants.
    pub fn attach(pid: u32) -> Self {
        let options = Options { modes: Vec::new(), ..Options::new(Target::Processes(vec![pid])) };
        Self { options, events: Requests::default() }
    }

    /// Sets the samples a second. The default is 99.
    pub fn frequency(mut self, hz: u32) -> Self {
        self.options.frequency = hz.max(1);
        self
    }

    /// Samples on an event in place of the time on a CPU, which `cpu-clock` adds again. It is spelled
    /// as for `-e`, such as `page-faults` or `syscalls:sys_enter_write/period=100,weight=count/`, and
    /// needs BPF. Each gives a [stream](Sample::stream).
    pub fn event(mut self, name: impl Into<String>) -> Self {
        self.events.events.push(name.into().into());
        self
    }

    /// Takes one event in `count` by chance, as `-c` does. The default is all, but fewer in a flood.
    pub fn one_in(mut self, count: u64) -> Self {
        self.events.one_in = Some(count);
        self
    }

    /// Adds up this field of the events that have it, as `--weight` does.
    pub fn weight(mut self, field: impl Into<String>) -> Self {
        self.events.weight = Some(field.into());
        self
    }

    /// Samples in this way or fails, in place of taking the best that works.
    pub fn capture(mut self, method: CaptureMethod) -> Self {
        self.options.capture = Some(method);
        self
    }

    /// Names a BTF file or a vmlinux with the kernel's types. It is read only if the kernel has none built in.
    pub fn btf(mut self, file: impl Into<PathBuf>) -> Self {
        self.options.btf = Some(file.into());
        self
    }

    /// Adds a folder with debug files or unstripped copies.
    pub fn symbol_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.options.symbols.symbol_dirs.push(folder.into());
        self
    }

    /// Fetches missing debug files from the servers in `DEBUGINFOD_URLS`, as far as they come in time.
    pub fn debuginfod(mut self) -> Self {
        self.options.symbols.debuginfod = Debuginfod::WhileRecording;
        self
    }

    /// Blocks for `duration`, or until the process exits. Each mapped file is kept open meanwhile, so
    /// this raises the caller's soft limit on open files to the hard one.
    ///
    /// # Errors
    /// If the process or an event does not exist, or this host or this user cannot record.
    pub fn record(&self, duration: Duration) -> Result<Recording, Error> {
        let (mut options, sink) = (self.options.clone(), MemorySink::default());
        options.add_events(&self.events).map_err(Error)?;
        let mut live = record::Recording::start(&options, |_| Ok(sink.clone())).map_err(Error)?;
        while let Some(left) = duration.checked_sub(live.elapsed())
            && live.poll(left).map_err(Error)? == Status::Running
        {}
        live.finish().map_err(Error)?;
        let (mut all, mut tables) = (sink.take(), Tables::default());
        tables.absorb(&mut all);
        all.samples.sort_by_key(|sample| sample.time_ns);
        let lost = all.losses.iter().map(model::Loss::samples).sum();
        Ok(Recording {
            streams: options.streams(),
            tables,
            samples: all.samples,
            lost,
            notes: all.notes,
        })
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
    streams: Vec<model::Stream>,
    tables: Tables,
    samples: Vec<model::Sample>,
    lost: u64,
    notes: Vec<String>,
}

impl Recording {
    /// In the order of time.
    pub fn samples(&self) -> impl Iterator<Item = Sample<'_>> {
        self.samples.iter().map(|sample| {
            let thread = &self.tables.threads[sample.thread.index()];
            let stream = &self.streams[sample.stream.index()];
            Sample {
                time: Duration::from_nanos(sample.time_ns),
                pid: thread.pid,
                tid: thread.tid,
                thread_name: &thread.name,
                stream: &stream.name,
                weight: sample.weight,
                unit: &stream.unit,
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

    /// The recorder's warnings, each with its cure.
    pub fn notes(&self) -> impl Iterator<Item = &str> {
        self.notes.iter().map(String::as_str)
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
    /// `cpu`, or the name of its event.
    pub stream: &'a str,
    /// What it stands for. The weights of a stream add up to its true total.
    pub weight: u64,
    /// That of the weight, such as `nanoseconds`, `events` or `bytes`.
    pub unit: &'a str,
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
