//! Makes a recording from a perf.data, through the pipeline of live capture.

mod address_spaces;
mod files;
mod host;
mod past_process;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use address_spaces::{AddressSpaces, ReadError};

use crate::model::{Consumer, Event, Header, RawSample, Stream, Truncation, UserStack};
use crate::pipeline::{Output, Pipeline, Progress, Sink, Streams};
use crate::source::perf_data::{self, Item, Reader};
use crate::spool::hide_in_event_names;
use crate::symbolize::kernel::{KernelFile, KernelLayout};
use crate::symbolize::{self, DebugFiles};
use crate::sys::root::Root;
use crate::sys::worker::Workers;
use files::Files;
use host::Recorded;
use past_process::Origin;

/// A batch holds this many items. The first is small, so that naming starts while we read.
const BATCH: u64 = 8192;
const FIRST_BATCH: u64 = 256;

#[derive(Default)]
pub struct Options {
    /// The input's name, for the recording's label.
    pub path: PathBuf,
    /// A copy of the recorded host's files.
    pub sysroot: Option<Arc<Root>>,
    pub kernel_file: Option<KernelFile>,
    pub symbols: symbolize::Settings,
}

#[derive(Debug)]
pub enum Error {
    Input(perf_data::Error),
    Output(io::Error),
}

struct Import {
    pipeline: Pipeline<Recorded>,
    host: Recorded,
    /// The time of the latest sample, once there has been one.
    latest_ns: Option<u64>,
    /// By stream.
    tallies: Vec<Tally>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    samples: u64,
    /// Those whose stacks perf could have recorded more of.
    shortened: u64,
}

/// Reads all of `reader` into a sink. Unlike live capture it waits for the sink, and drops nothing.
pub fn import<S: Sink>(
    mut reader: Reader,
    options: &Options,
    open_sink: impl FnOnce(&Header) -> io::Result<S>,
) -> Result<Progress, Error> {
    let debug_files = Arc::new(DebugFiles::new(&options.symbols.symbol_dirs));
    let files =
        Files::new(&reader.facts, options.sysroot.clone(), debug_files.clone(), &options.symbols);
    let kernel = KernelLayout::recorded(reader.facts.release.clone(), options.kernel_file.clone());
    let host = Recorded::new(files, Origin::new(&reader.facts));
    let streams = reader.streams();
    let routes = Streams::direct(streams.len());
    let mut import = Import {
        pipeline: Pipeline::new(host.clone(), kernel, debug_files.clone(), routes),
        host,
        latest_ns: None,
        tallies: vec![Tally::default(); streams.len()],
    };
    // The header has the time of the first sample.
    while import.latest_ns.is_none() && import.read(&mut reader, 1)? {}
    let start_ns = import.pipeline.start_ns();
    let sink = open_sink(&header(&reader, options, streams, start_ns)).map_err(Error::Output)?;
    let mut output = Output::start(sink, &options.symbols, debug_files, Workers::inline())
        .map_err(Error::Output)?;

    let mut count = FIRST_BATCH;
    while !output.has_failed() && import.read(&mut reader, count)? {
        output.send_waiting(import.pipeline.take(import.latest_ns.unwrap_or(0)));
        count = BATCH.min(2 * count);
    }
    let progress = import.pipeline.progress();
    let notes = [reader.notes(), import.advice(&reader), import.host.files().notes()];
    for note in notes.concat() {
        import.pipeline.note(note);
    }
    let end_ns = import.latest_ns.unwrap_or(start_ns);
    output.finish(import.pipeline.end(end_ns), end_ns - start_ns).map_err(Error::Output)?;
    Ok(progress)
}

impl Import {
    /// Handles `count` items, and returns whether more may follow.
    fn read(&mut self, reader: &mut Reader, count: u64) -> Result<bool, Error> {
        for _ in 0..count {
            match reader.next().map_err(Error::Input)? {
                None => return Ok(false),
                Some((time_ns, Item::Sample(sample))) => {
                    if self.latest_ns.replace(time_ns).is_none() {
                        self.pipeline.start_at(time_ns);
                    }
                    sample.for_each_raw(|sample| self.sample(time_ns, sample));
                }
                Some((time_ns, Item::Event(event))) => self.event(time_ns, event),
                Some((_, Item::Data { .. } | Item::Other)) => {}
            }
        }
        Ok(true)
    }

    /// A process that ran before perf did has no event for its start.
    fn meet(&mut self, time_ns: u64, pid: u32) {
        if !self.pipeline.knows(pid) {
            self.pipeline.event(time_ns, Event::Exec { pid, name: String::new() });
        }
    }

    fn event(&mut self, time_ns: u64, mut event: Event) {
        if let Event::Map { pid, .. } | Event::Rename { pid, .. } = event {
            self.meet(time_ns, pid);
        }
        match event {
            Event::Map { ref mut region, .. } => host::make_unique(region),
            Event::Exec { pid, .. } => self.host.started(pid, time_ns),
            Event::Fork { pid, tid, .. } if pid == tid => self.host.started(pid, time_ns),
            _ => {}
        }
        // Until the first sample, the recording has no start.
        if self.latest_ns.is_none() {
            self.pipeline.start_at(time_ns);
        }
        self.pipeline.event(time_ns, event);
    }

    fn sample(&mut self, time_ns: u64, sample: &RawSample<'_>) {
        self.meet(time_ns, sample.pid);
        let complete = self.pipeline.progress().complete;
        let used = self.pipeline.sample(sample);
        let is_for_perf = match sample.user {
            UserStack::Copied(context) => context.cut && used.is_some_and(|it| it.missed.is_some()),
            UserStack::Missing(reason) => reason == Truncation::NotRecorded,
            _ => true,
        };
        let tally = &mut self.tallies[sample.trigger];
        tally.samples += 1;
        tally.shortened += u64::from(is_for_perf && self.pipeline.progress().complete == complete);
    }

    /// For the streams with many stacks that perf could have recorded more of. Each may have had its
    /// own kind of call graph.
    fn advice(&self, reader: &Reader) -> Vec<String> {
        let mut counts = BTreeMap::<String, u64>::new();
        for (stream, &Tally { samples, shortened }) in self.tallies.iter().enumerate() {
            if shortened * 20 > samples
                && let Some(advice) = reader.advice(stream)
            {
                *counts.entry(advice).or_default() += shortened;
            }
        }
        let note = |(advice, count)| format!("{count} stacks are truncated: {advice}");
        counts.into_iter().map(note).collect()
    }
}

fn header(reader: &Reader, options: &Options, streams: Vec<Stream>, start_ns: u64) -> Header {
    let facts = &reader.facts;
    let labels = [
        ("target", Some(options.path.display().to_string())),
        ("event", Some(reader.event_names().join(","))),
        (Header::ATTACHED, facts.is_attached().then(|| "yes".into())),
        ("host", facts.host.clone()),
        ("kernel", facts.release.clone()),
        ("version", Some(env!("CARGO_PKG_VERSION").into())),
    ];
    let mut header = Header {
        id: reader.id(),
        arch: reader.arch,
        start_unix_ns: facts.unix_at(start_ns),
        streams,
        labels: labels.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect(),
    };
    hide_in_event_names(&mut header);
    header
}
