//! Spools with chosen contents, for the readers' tests and benchmarks. They are written from the
//! format's specification, with none of the product's code.

mod busy_host;
mod encoding;
mod large;
mod memory;
mod waits;

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

pub use busy_host::write_busy_host;
use encoding::{block, columns, counted, header, numbers, section, zigzag};
pub use encoding::{rfc_3339, rotated_name};

/// The weight of an ordinary sample, in nanoseconds.
pub const PERIOD: u64 = 10_000_000;
/// When a recording starts unless it says otherwise: 2026-03-14T03:00:00Z, in seconds.
pub const START: u64 = 1_773_457_200;

const SAMPLES_PER_BLOCK: usize = 5000;

/// What a recording measures.
#[derive(Clone, Copy, Default)]
pub enum Mode {
    /// Time on a CPU.
    #[default]
    Cpu,
    /// All time.
    Wall,
}

/// What a thread was doing.
#[derive(Clone, Copy)]
pub enum State {
    /// On a CPU.
    Running,
    /// In an interruptible wait.
    Sleeping,
    /// In an uninterruptible one.
    DiskWait,
    /// Waiting for Python's global lock.
    GilWait = 4,
}

/// A recording in the making.
#[derive(Default)]
pub struct Spool {
    /// The header's section.
    header: Vec<u8>,
    strings: HashMap<String, u64>,
    frames: HashMap<String, u64>,
    stacks: HashMap<(Option<u64>, u64), u64>,
    threads: u64,
    /// Sections that wait for the next block.
    sections: Vec<u8>,
    /// Time, thread, stack, CPU, state, weight, stream, label set + 1, interval, link + 1 and change.
    samples: Vec<[u64; 11]>,
    /// The stream and the label set + 1 of the next samples.
    selected: [u64; 2],
    label_sets: u64,
    links: u64,
    is_format_2: bool,
    /// Written last, as the format allows.
    namings: Vec<Vec<u8>>,
    blocks: Vec<u8>,
    end_us: u64,
    libraries: u64,
}

impl Spool {
    /// A recording that starts `delay` seconds after [`START`].
    #[must_use]
    pub fn new(mode: Mode, delay: u64) -> Self {
        let fields = numbers([mode as u64, 0, (START + delay) * 1_000_000_000, PERIOD]);
        Self::with_header(section(1, &[fields, counted(b"nanoseconds")].concat()))
    }

    fn with_header(header: Vec<u8>) -> Self {
        let mut spool = Self { header, ..Self::default() };
        spool.flush();
        spool.set_build_id(&[0xab, 0xcd]);
        spool
    }

    /// Puts it in format 2, with these labels and with streams of these names. A name other than
    /// `cpu`, `off-cpu`, `wall`, `calls:handle`, `cycles` and `instructions` gives a stream of bytes.
    #[must_use]
    pub fn with_streams(delay: u64, names: &[&str], labels: &[(&str, &str)]) -> Self {
        Self { is_format_2: true, ..Self::with_header(header(delay, names, labels, PERIOD)) }
    }

    /// Chooses the stream and the labels of the samples that follow.
    pub fn select(&mut self, stream: u64, labels: &[(&str, &str)]) {
        self.define_labels(16, self.label_sets, labels);
        self.label_sets += 1;
        self.selected = [stream, self.label_sets];
    }

    /// Gives labels, such as its pod, to the thread that is defined next.
    pub fn label_next_thread(&mut self, labels: &[(&str, &str)]) {
        self.define_labels(20, self.threads, labels);
    }

    fn define_labels(&mut self, tag: u64, id: u64, labels: &[(&str, &str)]) {
        let keys: Vec<u64> = labels.iter().map(|(key, _)| self.string(key)).collect();
        let values = labels.iter().map(|(_, value)| self.string(value)).collect();
        let set = columns([vec![labels.len() as u64], keys, values]);
        self.define(section(tag, &[numbers([id]), set].concat()));
    }

    /// Defines a thread of the process `shop`, in a cgroup and a container named after its pid.
    pub fn thread(&mut self, pid: u64, tid: u64, name: &str) -> u64 {
        self.thread_of("shop", pid, tid, name)
    }

    /// The same for another program.
    pub fn thread_of(&mut self, program: &str, pid: u64, tid: u64, name: &str) -> u64 {
        let (process, path) = (&program[..program.len().min(15)], format!("/opt/{program}"));
        let texts = [name, process, &path, &format!("/slice/{pid}"), &format!("c{pid}")];
        let texts = texts.map(|text| self.string(text));
        self.sections
            .extend(section(6, &numbers([self.threads, pid, tid].into_iter().chain(texts))));
        self.threads += 1;
        self.threads - 1
    }

    /// Defines a stack: its frames from the root, with `|` between them.
    ///
    /// A frame is `[truncated]`, `?` (no name), or `function@file:line`, where the place is optional
    /// and ` + ` adds an inlined function. A prefix makes it kernel (`k:`), JIT (`j:`), interpreted
    /// (`i:`) or evaluator (`e:`) code, or puts it in a library (``/lib/libz.so` ``). In place of
    /// `?`, `0xADDRESS` also gives the address. `~N` at the end gives the code of its tier.
    pub fn stack(&mut self, frames: &str) -> u64 {
        frames.split('|').fold(None, |caller, frame| Some(self.call(caller, frame))).unwrap_or(0)
    }

    /// Defines the stack that is `caller` and one more frame.
    pub fn call(&mut self, caller: Option<u64>, frame: &str) -> u64 {
        let (frame, next) = (self.frame(frame), self.stacks.len() as u64);
        let id = *self.stacks.entry((caller, frame)).or_insert(next);
        if id == next {
            let distance = caller.map_or(0, |caller| id - caller);
            self.define(section(5, &[numbers([id]), columns([[distance], [frame]])].concat()));
        }
        id
    }

    fn frame(&mut self, text: &str) -> u64 {
        if let Some(&id) = self.frames.get(text) {
            return id;
        }
        let id = self.frames.len() as u64;
        self.frames.insert(text.into(), id);
        let kinds =
            [("k:", 1, 1), ("j:", 2, 2), ("i:", 3, 0), ("e:", 4, 0), ("[truncated]", 63, 0)];
        let (prefix, kind, image) =
            kinds.into_iter().find(|it| text.starts_with(it.0)).unwrap_or(("", 0, 0));
        let text = &text[prefix.len()..];
        let tiered =
            text.rsplit_once('~').and_then(|(text, tier)| Some((text, tier.parse().ok()?)));
        let (text, tier) = tiered.unwrap_or((text, 0));
        let (image, symbols) = match text.split_once('`') {
            Some((path, symbols)) if path.starts_with(['/', '[']) => (self.library(path), symbols),
            _ => (image, text),
        };
        let own = symbols.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok());
        let address = zigzag(0, own.unwrap_or(0x1000 + 16 * id));
        self.define(section(
            4,
            &[numbers([id]), columns([[kind << 1], [image], [address], [tier]])].concat(),
        ));

        if own.is_none() && !matches!(symbols, "" | "?") {
            let (mut functions, mut files, mut lines) = (Vec::new(), Vec::new(), Vec::new());
            for symbol in symbols.split(" + ") {
                let (function, place) = symbol.split_once('@').unwrap_or((symbol, ""));
                let place = place.rsplit_once(':');
                functions.push(self.string(function));
                files.push(place.map_or(0, |(file, _)| self.string(file) + 1));
                lines.push(place.and_then(|(_, line)| line.parse().ok()).unwrap_or(0));
            }
            let (frame, offset, depth) =
                (vec![zigzag(0, id)], vec![0x2a + 1], vec![lines.len() as u64]);
            self.namings
                .push(section(7, &columns([frame, offset, depth, functions, files, lines])));
        }
        id
    }

    fn library(&mut self, path: &str) -> u64 {
        // The first three are in every spool.
        let id = 3 + self.libraries;
        self.libraries += 1;
        self.define(section(3, &[numbers([id]), counted(path.as_bytes()), counted(&[])].concat()));
        id
    }

    fn string(&mut self, text: &str) -> u64 {
        let next = self.strings.len() as u64;
        let id = *self.strings.entry(text.into()).or_insert(next);
        if id == next {
            self.define(section(2, &[numbers([id]), counted(text.as_bytes())].concat()));
        }
        id
    }

    /// Adds `count` ordinary samples, one period apart, after those so far.
    pub fn run(&mut self, thread: u64, frames: &str, count: u64) {
        let stack = self.stack(frames);
        for _ in 0..count {
            self.sample(self.end_us, thread, stack, State::Running, PERIOD);
        }
    }

    /// Adds one sample.
    pub fn sample(&mut self, time_us: u64, thread: u64, stack: u64, state: State, weight: u64) {
        let [stream, labels] = self.selected;
        self.samples.push([
            time_us,
            thread,
            stack,
            0,
            state as u64,
            weight,
            stream,
            labels,
            0,
            0,
            0,
        ]);
        self.end_us = self.end_us.max(time_us + PERIOD / 1000);
        if self.samples.len() == SAMPLES_PER_BLOCK {
            self.flush();
        }
    }

    /// Gives the program another build ID. Nothing may have been defined yet.
    pub fn set_build_id(&mut self, id: &[u8]) {
        let images = [("/opt/shop", id), ("[kernel]", &[]), ("[jit]", &[])];
        let images = images.map(|(path, id)| [counted(path.as_bytes()), counted(id)].concat());
        self.sections = section(3, &[numbers([0]), images.concat()].concat());
    }

    /// Reports that the first stream's period is `period` from now on.
    pub fn change_period(&mut self, period: u64) {
        self.define(section(18, &numbers([self.end_us * 1000, 0, period])));
    }

    /// Makes the recording go on after its last sample.
    pub fn last_until(&mut self, time_us: u64) {
        self.end_us = self.end_us.max(time_us);
    }

    /// Reports that samples found their ring full.
    pub fn lose(&mut self, count: u64) {
        self.define(section(9, &numbers([0, 0, count])));
    }

    /// Adds a warning of the recorder.
    pub fn note(&mut self, text: &str) {
        self.define(section(10, &counted(text.as_bytes())));
    }

    fn define(&mut self, mut section: Vec<u8>) {
        self.sections.append(&mut section);
        if self.sections.len() > 1 << 20 {
            self.flush();
        }
    }

    fn flush(&mut self) {
        let samples = std::mem::take(&mut self.samples);
        let column = |field: usize| samples.iter().map(|it| it[field]).collect::<Vec<_>>();
        let mut fields = [0, 1, 2, 3, 4, 5].map(column);
        for field in [0, 5] {
            let mut previous = 0;
            for value in &mut fields[field] {
                *value = zigzag(std::mem::replace(&mut previous, *value), *value);
            }
        }
        let mut body = columns(fields);
        if self.is_format_2 {
            body.extend(columns([
                vec![],
                column(6),
                column(8),
                column(7),
                column(9),
                vec![],
                column(10),
            ]));
        }
        let plain =
            [self.header.clone(), std::mem::take(&mut self.sections), section(8, &body)].concat();
        let data = zstd::bulk::compress(&plain, 1).expect("compressing to memory does not fail");
        self.blocks.extend(block(&data, plain.len()));
    }

    /// Ends the recording and writes it.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn write(mut self, path: &Path) -> io::Result<()> {
        self.flush();
        for naming in std::mem::take(&mut self.namings) {
            self.define(naming);
        }
        self.define(section(11, &numbers([self.end_us * 1000, PERIOD])));
        self.flush();
        let version = (1 + u32::from(self.is_format_2)).to_le_bytes();
        fs::write(path, [b"STKPULSE", &version[..], &self.blocks].concat())
    }
}
