//! Batches to the contents of blocks.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::block::Block;
use super::columns::{self, IdWriter};
use super::layout::{MAX_LABELS, MAX_SYMBOLS, TRUNCATED, tag};
use super::sections::Sections;
use super::varint::{Put, zigzag};
use crate::model::{
    Batch, Frame, Image, LabelSet, Link, Naming, Sample, StackNode, Symbol, Thread,
};

/// A function's name, linkage name + 1 and file + 1, as strings, and its start line.
type Function = [u32; 4];

pub struct Encoder {
    sections: Sections,
    strings: FxHashMap<Arc<str>, u32>,
    functions: FxHashMap<Function, u32>,
    written: Counts,
}

#[derive(Default)]
struct Counts {
    images: u32,
    frames: u32,
    stacks: u32,
    threads: u32,
    label_sets: u32,
    links: u32,
}

impl Encoder {
    /// `header` is the body of that section.
    pub fn new(header: Vec<u8>) -> Self {
        let (strings, functions, written) = Default::default();
        Self { sections: Sections::new(header), strings, functions, written }
    }

    /// One block or more.
    pub fn encode(&mut self, batch: &Batch) -> Vec<Block> {
        self.sections.begin_block(batch.summary.is_some());
        self.new_strings(batch);
        // The chunk sizes keep a section of the longest items within a few megabytes.
        batch.images.chunks(128).for_each(|chunk| self.images(chunk));
        batch.frames.chunks(1 << 16).for_each(|chunk| self.frames(chunk));
        batch.stacks.chunks(1 << 16).for_each(|chunk| self.stacks(chunk));
        batch.threads.chunks(1 << 10).for_each(|chunk| self.threads(chunk));
        batch.label_sets.chunks(1 << 10).for_each(|chunk| self.label_sets(chunk));
        batch.links.chunks(1 << 16).for_each(|chunk| self.links(chunk));
        batch.namings.chunks(1 << 9).for_each(|chunk| self.namings(chunk));
        batch.samples.chunks(1 << 16).for_each(|chunk| self.samples(chunk));
        for change in &batch.periods {
            let fields = [change.time_ns, change.stream.0.into(), change.period];
            self.sections.add_numbers(tag::PERIOD, &fields);
        }
        for loss in &batch.losses {
            let stream = loss.stream.map_or(0, |stream| u64::from(stream.0) + 1);
            let fields = [loss.time_ns, loss.reason.code().into(), loss.count, stream];
            self.sections.add_numbers(tag::LOSS, &fields);
        }
        for note in &batch.notes {
            let mut body = Vec::new();
            body.text(note);
            self.sections.add(tag::NOTE, &body);
        }
        if let Some(summary) = batch.summary {
            let fields = [summary.duration_ns, summary.profiler_cpu_ns, summary.is_stopped.into()];
            self.sections.add_numbers(tag::SUMMARY, &fields);
        }
        self.sections.take_blocks()
    }

    fn new_strings(&mut self, batch: &Batch) {
        let sets = batch.label_sets.iter().chain(batch.threads.iter().map(|it| &it.labels));
        let labels = sets.flat_map(LabelSet::pairs);
        let texts = (batch.threads.iter().flat_map(thread_texts))
            .chain(batch.threads.iter().filter_map(launch_texts).flatten())
            .chain(labels.flat_map(|(key, value)| [key, value]))
            .chain(batch.namings.iter().flat_map(|naming| &naming.symbols).flat_map(symbol_texts));
        let mut first = self.strings.len() as u32;
        let mut new = Vec::new();
        for text in texts {
            if !self.strings.contains_key(text) {
                self.strings.insert(text.clone(), self.strings.len() as u32);
                new.push(text);
            }
        }
        // Names repeat each other's parts, so the longer a section, the better it compresses.
        let mut len = 0;
        let fits = |last: &&Arc<str>, _: &_| {
            len = if len < 1 << 20 { len + last.len() + 3 } else { 0 };
            len != 0
        };
        for chunk in new.chunk_by(fits) {
            let mut body = definitions(&mut first, chunk.len());
            chunk.iter().for_each(|text| body.text(text));
            self.sections.add(tag::STRINGS, &body);
        }
    }

    fn optional_string(&self, text: Option<&Arc<str>>) -> u32 {
        text.map_or(0, |text| self.strings[text] + 1)
    }

    fn images(&mut self, images: &[Image]) {
        let mut body = definitions(&mut self.written.images, images.len());
        for image in images {
            body.text(&image.path);
            body.bytes(image.build_id.as_ref().map_or(&[], |id| &id.0));
        }
        self.sections.add(tag::IMAGES, &body);
    }

    fn frames(&mut self, frames: &[Frame]) {
        let body = definitions(&mut self.written.frames, frames.len());
        let [mut kinds, mut images, mut addresses]: [Vec<u8>; 3] = Default::default();
        let mut previous = 0;
        for frame in frames {
            match *frame {
                Frame::Code { kind, image, address, is_return, .. } => {
                    kinds.number(u64::from(kind.code()) << 1 | u64::from(is_return));
                    images.number(image.0);
                    addresses.delta(&mut previous, address);
                }
                Frame::Truncated(reason) => {
                    kinds.number(TRUNCATED << 1);
                    images.number(reason.code());
                }
            }
        }
        let tiers = columns::optional(frames, |frame| match frame {
            Frame::Code { tier: Some(tier), .. } => tier.code().into(),
            _ => 0,
        });
        self.sections.add_columns(tag::FRAMES, body, &[kinds, images, addresses, tiers]);
    }

    fn stacks(&mut self, stacks: &[StackNode]) {
        let ids = self.written.stacks..;
        let body = definitions(&mut self.written.stacks, stacks.len());
        let (mut callers, mut frames) = (Vec::new(), IdWriter::default());
        for (id, node) in ids.zip(stacks) {
            callers.number(node.caller.map_or(0, |caller| id - caller.0));
            frames.add(node.frame.0);
        }
        let [frames, steps] = frames.finish();
        self.sections.add_columns(tag::STACKS, body, &[callers, frames, steps]);
    }

    fn threads(&mut self, threads: &[Thread]) {
        let mut launches = Vec::new();
        for (id, thread) in (self.written.threads..).zip(threads) {
            if let Some(texts) = launch_texts(thread) {
                launches.number(id);
                texts.into_iter().for_each(|text| launches.number(self.strings[text]));
            }
        }
        if !launches.is_empty() {
            self.sections.add(tag::LAUNCHES, &launches);
        }
        if threads.iter().any(|thread| !thread.labels.pairs().is_empty()) {
            let sets = threads.iter().map(|thread| &thread.labels);
            self.add_labels(tag::THREAD_LABELS, self.written.threads, sets);
        }
        let mut body = definitions(&mut self.written.threads, threads.len());
        for thread in threads {
            body.number(thread.pid);
            body.number(thread.tid);
            thread_texts(thread).into_iter().for_each(|text| body.number(self.strings[text]));
        }
        self.sections.add(tag::THREADS, &body);
    }

    fn label_sets(&mut self, sets: &[LabelSet]) {
        self.add_labels(tag::LABEL_SETS, self.written.label_sets, sets.iter());
        self.written.label_sets += sets.len() as u32;
    }

    fn add_labels<'a>(&mut self, tag: u64, first: u32, sets: impl Iterator<Item = &'a LabelSet>) {
        let mut body = Vec::new();
        body.number(first);
        let [mut sizes, mut keys, mut values]: [Vec<u8>; 3] = Default::default();
        for set in sets {
            sizes.number(set.pairs().len().min(MAX_LABELS) as u64);
            for (key, value) in set.pairs().iter().take(MAX_LABELS) {
                keys.number(self.strings[key]);
                values.number(self.strings[value]);
            }
        }
        self.sections.add_columns(tag, body, &[sizes, keys, values]);
    }

    fn links(&mut self, links: &[Link]) {
        let body = definitions(&mut self.written.links, links.len());
        let [mut roles, mut threads, mut stacks]: [Vec<u8>; 3] = Default::default();
        for link in links {
            roles.number(link.role.code());
            threads.number(link.thread.0);
            stacks.number(link.stack.0);
        }
        self.sections.add_columns(tag::LINKS, body, &[roles, threads, stacks]);
    }

    /// Also defines the functions that the namings are the first to use.
    fn namings(&mut self, namings: &[Naming]) {
        let [mut frames, mut offsets, mut depths, mut files, mut lines]: [Vec<u8>; 5] =
            Default::default();
        let mut functions = IdWriter::default();
        let (first, mut new, mut previous) = (self.functions.len() as u32, Vec::new(), 0);
        for naming in namings {
            let symbols = &naming.symbols[..naming.symbols.len().min(MAX_SYMBOLS)];
            frames.delta(&mut previous, naming.frame.0);
            offsets.number(naming.offset.map_or(0, |offset| u64::from(offset) + 1));
            depths.number(symbols.len() as u64);
            for symbol in symbols {
                let function @ [_, _, own_file, start_line] = self.function(symbol);
                functions.add(*self.functions.entry(function).or_insert_with(|| {
                    new.push(function);
                    first + new.len() as u32 - 1
                }));
                let file = self.optional_string(symbol.file.as_ref());
                files.number(if file == own_file { 0 } else { file + 1 });
                lines.delta(&mut start_line.into(), symbol.line);
            }
        }
        if !new.is_empty() {
            self.new_functions(first, &new);
        }
        let [functions, steps] = functions.finish();
        let columns = [frames, offsets, depths, functions, files, lines, steps];
        self.sections.add_columns(tag::NAMINGS, Vec::new(), &columns);
    }

    fn function(&self, symbol: &Symbol) -> Function {
        [
            self.strings[&symbol.function],
            self.optional_string(symbol.distinct_linkage_name()),
            self.optional_string(symbol.declared_in.as_ref().or(symbol.file.as_ref())),
            symbol.start_line,
        ]
    }

    fn new_functions(&mut self, mut first: u32, functions: &[Function]) {
        let body = definitions(&mut first, functions.len());
        let (mut names, mut previous) = (Vec::new(), 0);
        functions.iter().for_each(|function| names.delta(&mut previous, function[0]));
        // A linkage name is mostly the string after its function's name.
        let linkage_name = |&[name, linkage_name, ..]: &Function| match linkage_name {
            0 => 0,
            id => zigzag(name.into(), id.into()) + 1,
        };
        let columns = [
            names,
            columns::optional(functions, |function| function[2].into()),
            columns::optional(functions, |function| function[3].into()),
            columns::optional(functions, linkage_name),
        ];
        self.sections.add_columns(tag::FUNCTIONS, body, &columns);
    }

    fn samples(&mut self, samples: &[Sample]) {
        let [mut times, mut threads, mut cpus, mut states, mut weights]: [Vec<u8>; 5] =
            Default::default();
        let (mut stacks, mut time, mut weight) = (IdWriter::default(), 0, 0);
        for sample in samples {
            times.delta(&mut time, sample.time_ns / 1000);
            threads.number(sample.thread.0);
            stacks.add(sample.stack.0);
            cpus.number(sample.cpu);
            states.number(sample.state.code());
            weights.delta(&mut weight, sample.weight);
        }
        let [stacks, steps] = stacks.finish();
        let columns = [
            times,
            threads,
            stacks,
            cpus,
            states,
            weights,
            steps,
            columns::optional(samples, |it| it.stream.0.into()),
            columns::optional(samples, columns::encode_duration),
            columns::optional(samples, |it| it.labels.map_or(0, |id| id.index() as u64 + 1)),
            columns::optional(samples, |it| it.link.map_or(0, |id| id.index() as u64 + 1)),
            columns::optional(samples, |it| it.count.wrapping_sub(1).into()),
            columns::optional(samples, |it| it.change.map_or(0, |change| change.code().into())),
        ];
        self.sections.add_columns(tag::SAMPLES, Vec::new(), &columns);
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

/// Most threads have neither.
fn launch_texts(thread: &Thread) -> Option<[&Arc<str>; 2]> {
    Some([&thread.link, &thread.command]).filter(|texts| texts.iter().any(|it| !it.is_empty()))
}

fn symbol_texts(symbol: &Symbol) -> impl Iterator<Item = &Arc<str>> {
    let files = symbol.file.iter().chain(&symbol.declared_in);
    files.chain([&symbol.function]).chain(symbol.distinct_linkage_name())
}
