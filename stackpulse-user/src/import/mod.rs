//! Makes a recording from a perf.data, through the pipeline of live capture.

mod address_spaces;
mod files;
mod host;
#[cfg(test)]
mod tests;

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

pub use address_spaces::{AddressSpaces, ReadError};

use crate::model::{
    Consumer, Event, Header, RawSample, RecordingId, Stream, Truncation, UserStack,
};
use crate::pipeline::{Output, Pipeline, Progress, Sink, Streams};
use crate::source::perf_data::{self, Item, Reader};
use crate::symbolize::kernel::{KernelFile, KernelLayout};
use crate::symbolize::{self, DebugFiles};
use crate::sys::root::Root;
use crate::sys::worker::Workers;
use files::Files;
use host::Recorded;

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
    /// The time of the latest sample, once there has been one.
    latest_ns: Option<u64>,
    /// The samples whose stacks perf could have recorded more of.
    shortened: u64,
}

/// Reads all of `reader` into a sink. Unlike live capture it waits for the sink, and drops nothing.
pub fn import<S: Sink>(
    mut reader: Reader,
    options: &Options,
    open_sink: impl FnOnce(&Header) -> io::Result<S>,
) -> Result<Progress, Error> {
    let debug_files = Arc::new(DebugFiles::new(&options.symbols.symbol_dirs));
    let files = Files::new(&reader.facts, options.sysroot.clone(), debug_files.clone());
    let kernel = KernelLayout::recorded(reader.facts.release.clone(), options.kernel_file.clone());
    let host = Recorded::new(files);
    let mut import = Import {
        pipeline: Pipeline::new(host.clone(), kernel, debug_files.clone(), Streams::direct(1)),
        latest_ns: None,
        shortened: 0,
    };
    // The header has the time of the first sample.
    while import.latest_ns.is_none() && import.read(&mut reader, 1)? {}
    let start_ns = import.pipeline.start_ns();
    let sink = open_sink(&header(&reader, options, start_ns)).map_err(Error::Output)?;
    let mut output = Output::start(sink, &options.symbols, debug_files, Workers::inline())
        .map_err(Error::Output)?;

    let mut count = FIRST_BATCH;
    while !output.has_failed() && import.read(&mut reader, count)? {
        output.send_waiting(import.pipeline.take(import.latest_ns.unwrap_or(0)));
        count = BATCH.min(2 * count);
    }
    let progress = import.pipeline.progress();
    let advice = (import.shortened * 20 > progress.samples)
        .then(|| format!("{} stacks are truncated: {}", import.shortened, reader.advice()));
    for note in reader.notes().into_iter().chain(advice).chain(host.files().notes()) {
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
                    sample.with_raw(|sample| self.sample(time_ns, sample));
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
        if let Event::Map { region, .. } = &mut event {
            host::make_unique(region);
        }
        // Until the first sample, the recording has no start.
        if self.latest_ns.is_none() {
            self.pipeline.start_at(time_ns);
        }
        self.pipeline.event(time_ns, event);
    }

    fn sample(&mut self, time_ns: u64, sample: &RawSample<'_>) {
        if self.latest_ns.replace(time_ns).is_none() {
            self.pipeline.start_at(time_ns);
        }
        self.meet(time_ns, sample.pid);
        let complete = self.pipeline.progress().complete;
        let used = self.pipeline.sample(sample);
        let is_for_perf = match sample.user {
            UserStack::Copied(context) => context.cut && used.is_some_and(|it| it.missed.is_some()),
            UserStack::Missing(reason) => reason == Truncation::NotRecorded,
            _ => true,
        };
        self.shortened += u64::from(is_for_perf && self.pipeline.progress().complete == complete);
    }
}

fn header(reader: &Reader, options: &Options, start_ns: u64) -> Header {
    let (facts, counter) = (&reader.facts, reader.counter());
    let labels = [
        ("target", Some(options.path.display().to_string())),
        ("event", Some(counter.name.clone())),
        ("host", facts.host.clone()),
        ("kernel", facts.release.clone()),
        ("version", Some(env!("CARGO_PKG_VERSION").into())),
    ];
    Header {
        id: RecordingId::random(),
        arch: reader.arch,
        start_unix_ns: facts.unix_at(start_ns),
        streams: vec![Stream::of_perf_event(counter.unit(), counter.period())],
        labels: labels.into_iter().filter_map(|(key, value)| Some((key.into(), value?))).collect(),
    }
}
