//! Batches to the contents of blocks.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::varint::Put;
use super::{MAX_SYMBOLS, MAX_TEXT, TRUNCATED, tag};
use crate::model::{Batch, Frame, Header, Image, Naming, Sample, StackNode, Thread};

/// A block is closed once it is this long. With one more section it stays below the format's limit.
const BLOCK_LEN: usize = 1 << 20;

#[derive(Default)]
pub struct Encoder {
    /// The header's section, which starts every block so that none is needed to read another.
    header: Vec<u8>,
    blocks: Vec<Vec<u8>>,
    strings: FxHashMap<Arc<str>, u32>,
    /// How many of each were written.
    images: u32,
    frames: u32,
    stacks: u32,
    threads: u32,
}

impl Encoder {
    pub fn new(header: &Header) -> Self {
        let mut body = Vec::new();
        for number in [header.mode as u64, header.arch as u64, header.start_unix_ns, header.period]
        {
            body.number(number);
        }
        put_text(&mut body, &header.unit);
        for (key, value) in header.labels.iter().take(64) {
            put_text(&mut body, key);
            put_text(&mut body, value);
        }
        let mut section = Vec::new();
        section.number(tag::HEADER);
        section.bytes(&body);
        Self { header: section, ..Self::default() }
    }

    /// One block or more.
    pub fn encode(&mut self, batch: &Batch) -> Vec<Vec<u8>> {
        self.blocks.push(self.header.clone());
        self.new_strings(batch);
        // The chunk sizes keep a section of the longest items within a few megabytes.
        batch.images.chunks(128).for_each(|chunk| self.images(chunk));
        batch.frames.chunks(1 << 16).for_each(|chunk| self.frames(chunk));
        batch.stacks.chunks(1 << 16).for_each(|chunk| self.stacks(chunk));
        batch.threads.chunks(1 << 14).for_each(|chunk| self.threads(chunk));
        batch.namings.chunks(1 << 10).for_each(|chunk| self.namings(chunk));
        batch.samples.chunks(1 << 16).for_each(|chunk| self.samples(chunk));
        for loss in &batch.losses {
            self.numbers(tag::LOSSES, &[loss.time_ns, loss.reason as u64, loss.count]);
        }
        for note in &batch.notes {
            let mut body = Vec::new();
            put_text(&mut body, note);
            self.section(tag::NOTES, &body);
        }
        if let Some(summary) = batch.summary {
            self.numbers(tag::SUMMARY, &[summary.duration_ns, summary.profiler_cpu_ns]);
        }
        std::mem::take(&mut self.blocks)
    }

    fn section(&mut self, tag: u64, body: &[u8]) {
        let open = self.blocks.pop_if(|block| block.len() < self.header.len() + BLOCK_LEN);
        let mut block = open.unwrap_or_else(|| self.header.clone());
        block.number(tag);
        block.bytes(body);
        self.blocks.push(block);
    }

    fn numbers(&mut self, tag: u64, numbers: &[u64]) {
        let mut body = Vec::new();
        for &number in numbers {
            body.number(number);
        }
        self.section(tag, &body);
    }

    /// A section whose items are stored field by field, which compresses far better.
    fn columns<const N: usize>(&mut self, tag: u64, mut body: Vec<u8>, columns: &[Vec<u8>; N]) {
        for column in columns {
            body.bytes(column);
        }
        self.section(tag, &body);
    }

    fn new_strings(&mut self, batch: &Batch) {
        let symbols = batch.namings.iter().flat_map(|naming| &naming.symbols);
        let of_symbols = symbols.flat_map(|symbol| symbol.file.iter().chain([&symbol.function]));
        let mut first = self.strings.len() as u32;
        let mut new = Vec::new();
        for text in batch.threads.iter().flat_map(thread_texts).chain(of_symbols) {
            if !self.strings.contains_key(text) {
                self.strings.insert(text.clone(), self.strings.len() as u32);
                new.push(text);
            }
        }
        for chunk in new.chunks(256) {
            let mut body = definitions(&mut first, chunk.len());
            for text in chunk {
                put_text(&mut body, text);
            }
            self.section(tag::STRINGS, &body);
        }
    }

    fn images(&mut self, images: &[Image]) {
        let mut body = definitions(&mut self.images, images.len());
        for image in images {
            put_text(&mut body, &image.path);
            body.bytes(image.build_id.as_ref().map_or(&[], |id| &id.0));
        }
        self.section(tag::IMAGES, &body);
    }

    fn frames(&mut self, frames: &[Frame]) {
        let body = definitions(&mut self.frames, frames.len());
        let [mut kinds, mut images, mut addresses]: [Vec<u8>; 3] = Default::default();
        let mut previous = 0;
        for frame in frames {
            match *frame {
                Frame::Code { kind, image, address, is_return } => {
                    kinds.number((kind as u64) << 1 | u64::from(is_return));
                    images.number(image.0);
                    addresses.delta(&mut previous, address);
                }
                Frame::Truncated(reason) => {
                    kinds.number(TRUNCATED << 1);
                    images.number(reason as u64);
                }
            }
        }
        self.columns(tag::FRAMES, body, &[kinds, images, addresses]);
    }

    fn stacks(&mut self, stacks: &[StackNode]) {
        let ids = self.stacks..;
        let body = definitions(&mut self.stacks, stacks.len());
        let [mut callers, mut frames]: [Vec<u8>; 2] = Default::default();
        for (id, node) in ids.zip(stacks) {
            callers.number(node.caller.map_or(0, |caller| id - caller.0));
            frames.number(node.frame.0);
        }
        self.columns(tag::STACKS, body, &[callers, frames]);
    }

    fn threads(&mut self, threads: &[Thread]) {
        let mut body = definitions(&mut self.threads, threads.len());
        for thread in threads {
            body.number(thread.pid);
            body.number(thread.tid);
            for text in thread_texts(thread) {
                body.number(self.strings[text]);
            }
        }
        self.section(tag::THREADS, &body);
    }

    fn namings(&mut self, namings: &[Naming]) {
        let [mut frames, mut offsets, mut depths, mut functions, mut files, mut lines]: [Vec<u8>;
            6] = Default::default();
        let mut previous = 0;
        for naming in namings {
            let symbols = &naming.symbols[..naming.symbols.len().min(MAX_SYMBOLS)];
            frames.delta(&mut previous, naming.frame.0);
            offsets.number(naming.offset.map_or(0, |offset| u64::from(offset) + 1));
            depths.number(symbols.len() as u64);
            for symbol in symbols {
                functions.number(self.strings[&symbol.function]);
                files.number(symbol.file.as_ref().map_or(0, |file| self.strings[file] + 1));
                lines.number(symbol.line);
            }
        }
        self.columns(tag::NAMINGS, Vec::new(), &[frames, offsets, depths, functions, files, lines]);
    }

    fn samples(&mut self, samples: &[Sample]) {
        let [mut times, mut threads, mut stacks, mut cpus, mut states, mut weights]: [Vec<u8>; 6] =
            Default::default();
        let (mut time, mut weight) = (0, 0);
        for sample in samples {
            times.delta(&mut time, sample.time_ns / 1000);
            threads.number(sample.thread.0);
            stacks.number(sample.stack.0);
            cpus.number(sample.cpu);
            states.number(sample.state as u64);
            weights.delta(&mut weight, sample.weight);
        }
        self.columns(tag::SAMPLES, Vec::new(), &[times, threads, stacks, cpus, states, weights]);
    }
}

/// Starts a section that defines `count` ids from `next` on.
fn definitions(next: &mut u32, count: usize) -> Vec<u8> {
    let mut body = Vec::new();
    body.number(*next);
    *next += count as u32;
    body
}

fn thread_texts(thread: &Thread) -> [&Arc<str>; 5] {
    [&thread.name, &thread.process, &thread.executable, &thread.cgroup, &thread.container]
}

fn put_text(out: &mut Vec<u8>, text: &str) {
    out.bytes(&text.as_bytes()[..text.floor_char_boundary(MAX_TEXT)]);
}
