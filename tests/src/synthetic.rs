//! Spools with chosen contents, for the readers' tests and benchmarks. They are written from the
//! format's specification, with none of the product's code.

use std::collections::HashMap;
use std::path::Path;
use std::{fs, io};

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
    /// Time, thread, stack, CPU, state, weight, stream, and label set + 1.
    samples: Vec<[u64; 8]>,
    /// The stream and the label set + 1 of the next samples.
    selected: [u64; 2],
    label_sets: u64,
    is_format_2: bool,
    /// Written last, as the format allows.
    namings: Vec<Vec<u8>>,
    blocks: Vec<u8>,
    end_us: u64,
}

impl Spool {
    /// A recording that starts `delay` seconds after [`START`].
    #[must_use]
    pub fn new(mode: Mode, delay: u64) -> Self {
        let fields = numbers([mode as u64, 0, (START + delay) * 1_000_000_000, PERIOD]);
        Self::with_header(section(1, &[fields, counted(b"nanoseconds")].concat()))
    }

    fn with_header(header: Vec<u8>) -> Self {
        let images = [("/opt/shop", &[0xab, 0xcd][..]), ("[kernel]", &[]), ("[jit]", &[])];
        let images = images.map(|(path, id)| [counted(path.as_bytes()), counted(id)].concat());
        let mut spool = Self { header, ..Self::default() };
        spool.flush();
        spool.sections = section(3, &[numbers([0]), images.concat()].concat());
        spool
    }

    /// Puts it in format 2, with these labels and with streams of these names. A name other than
    /// `cpu` and `off-cpu` gives a stream of bytes.
    #[must_use]
    pub fn with_streams(delay: u64, names: &[&str], labels: &[(&str, &str)]) -> Self {
        let pairs = |pairs: &[(&str, &str)]| {
            let texts = pairs.iter().flat_map(|(key, value)| [key, value]);
            counted(&texts.flat_map(|text| counted(text.as_bytes())).collect::<Vec<_>>())
        };
        let start = numbers([0, (START + delay) * 1_000_000_000]);
        let id = counted(&u128::from(delay).to_be_bytes());
        let mut body = [id, start, pairs(labels), numbers([names.len() as u64])].concat();
        for &name in names {
            let (unit, attributes): (_, &[_]) = match name {
                "cpu" => ("nanoseconds", &[("title", "CPU time"), ("counts", "samples")]),
                "off-cpu" => ("nanoseconds", &[("title", "off-CPU time"), ("waits", "yes")]),
                _ => ("bytes", &[]),
            };
            let [name, unit] = [name, unit].map(|text| counted(text.as_bytes()));
            body.extend([name, unit, numbers([PERIOD]), pairs(attributes)].concat());
        }
        Self { is_format_2: true, ..Self::with_header(section(12, &body)) }
    }

    /// Chooses the stream and the labels of the samples that follow.
    pub fn select(&mut self, stream: u64, labels: &[(&str, &str)]) {
        let keys: Vec<u64> = labels.iter().map(|(key, _)| self.string(key)).collect();
        let values = labels.iter().map(|(_, value)| self.string(value)).collect();
        let set = columns([vec![labels.len() as u64], keys, values]);
        self.define(section(16, &[numbers([self.label_sets]), set].concat()));
        self.label_sets += 1;
        self.selected = [stream, self.label_sets];
    }

    /// Defines a thread of the process `shop`, in a cgroup and a container named after its pid.
    pub fn thread(&mut self, pid: u64, tid: u64, name: &str) -> u64 {
        let texts = [name, "shop", "/opt/shop", &format!("/slice/{pid}"), &format!("c{pid}")];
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
    /// (`i:`) or evaluator (`e:`) code.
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
        let address = zigzag(0, 0x1000 + 16 * id);
        self.define(section(
            4,
            &[numbers([id]), columns([[kind << 1], [image], [address]])].concat(),
        ));

        let symbols = &text[prefix.len()..];
        if !matches!(symbols, "" | "?") {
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
        self.samples.push([time_us, thread, stack, 0, state as u64, weight, stream, labels]);
        self.end_us = self.end_us.max(time_us + PERIOD / 1000);
        if self.samples.len() == SAMPLES_PER_BLOCK {
            self.flush();
        }
    }

    /// Reports that samples found their ring full.
    pub fn lose(&mut self, count: u64) {
        self.define(section(9, &numbers([0, 0, count])));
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
            body.extend(columns([vec![], column(6), vec![], column(7)]));
        }
        let plain =
            [self.header.clone(), std::mem::take(&mut self.sections), section(8, &body)].concat();
        let data = zstd::bulk::compress(&plain, 1).expect("compressing to memory does not fail");
        let lengths = [data.len() as u32, plain.len() as u32, crc32fast::hash(&data)];
        let head = [b"\xf5BLK", lengths.map(u32::to_le_bytes).as_flattened()].concat();
        self.blocks.extend([&head[..], &crc32fast::hash(&head).to_le_bytes(), &data].concat());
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

    /// A large service: `stacks` distinct stacks of about 25 frames in 8 threads, each sampled at
    /// least once and some far more often, at 40,000 samples a second.
    #[must_use]
    pub fn large(stacks: usize, samples: u64) -> Self {
        let (mut spool, mut random) = (Self::new(Mode::Cpu, 0), fastrand::Rng::with_seed(1));
        let threads: Vec<u64> =
            (0..8).map(|n| spool.thread(1, 1 + n, &format!("worker-{n}"))).collect();
        let mut callers =
            vec![(0..12).fold(None, |caller, n| Some(spool.call(caller, &format!("start_{n}"))))];
        let mut leaves = Vec::new();
        while leaves.len() < stacks {
            let (mut stack, known) = (callers[random.usize(..callers.len())], spool.stacks.len());
            for _ in 0..random.u32(1..4) {
                let (function, line) = (random.u32(..5000), random.u32(1..5));
                let module = function / 50;
                let frame = format!(
                    "shop::module_{module}::function_{function}@src/module_{module}.rs:{line}"
                );
                stack = Some(spool.call(stack, &frame));
                callers.push(stack);
            }
            leaves.extend(stack.filter(|_| spool.stacks.len() > known));
        }
        random.shuffle(&mut leaves);
        for n in 0..samples {
            let skewed = (random.f64().powi(4) * stacks as f64) as usize;
            let pick = if n < stacks as u64 { n as usize } else { skewed };
            spool.sample(n * 25, threads[pick % 8], leaves[pick], State::Running, PERIOD);
        }
        spool
    }
}

fn numbers(values: impl IntoIterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut value in values {
        while value >= 0x80 {
            bytes.push(value as u8 | 0x80);
            value >>= 7;
        }
        bytes.push(value as u8);
    }
    bytes
}

fn zigzag(previous: u64, value: u64) -> u64 {
    let step = value.wrapping_sub(previous) as i64;
    ((step << 1) ^ (step >> 63)) as u64
}

fn counted(bytes: &[u8]) -> Vec<u8> {
    [&numbers([bytes.len() as u64]), bytes].concat()
}

fn columns<const N: usize>(columns: [impl IntoIterator<Item = u64>; N]) -> Vec<u8> {
    columns.map(|column| counted(&numbers(column))).concat()
}

fn section(tag: u64, body: &[u8]) -> Vec<u8> {
    [numbers([tag]), counted(body)].concat()
}
