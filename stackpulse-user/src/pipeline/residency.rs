//! Finds the sampled pages that have left memory, and the memory that came without a fault.
//!
//! No event tells of all the ways in which a page can go: `munmap`, `madvise`, `brk`, reclaim. So we
//! ask. In each round one worker reads the size of every process, and others then look up the
//! sampled pages of those that have changed.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::host::Host;
use super::processor::Processor;
use crate::model::{Sample, StreamId};
use crate::sys::clock;
use crate::sys::pages::{PageMap, resident_bytes};
use crate::sys::worker::{Lane, Task, Unready, Workers};

/// The rounds take one part in so many of a CPU's time.
const CPU_SHARE: u64 = 200;
const MIN_INTERVAL_NS: u64 = 50_000_000;
/// After a round in which no process had changed.
const IDLE_INTERVAL_NS: u64 = 250_000_000;
const MAX_INTERVAL_NS: u64 = 10_000_000_000;
/// How soon we ask again for a job that is under way.
const RETRY_NS: u64 = 3_000_000;
/// So many are kept of one process between two lookups.
const MAX_SHRINKINGS: usize = 256;
/// The key of what has no stack. No page has this address.
const UNATTRIBUTED: u64 = 1;

pub struct Residency {
    stream: StreamId,
    period: u64,
    processes: FxHashMap<u32, Watched>,
    sizes: Option<Task<Sizes>>,
    /// What the workers have found. It waits for one more visit to the rings, which may tell that a
    /// missing page was only moved.
    found: Vec<(u32, Finding)>,
    /// What the round has cost so far.
    cost_ns: u64,
    /// When the next round is due, and when it may be if there is a reason.
    round_ns: u64,
    earliest_ns: u64,
    is_busy: bool,
    has_seen_change: bool,
    /// What each process had resident at the start, once the first round has seen that.
    earlier: Option<Vec<u64>>,
}

#[derive(Default)]
struct Watched {
    /// The bytes that it had before we could see its faults.
    baseline: Option<u64>,
    /// Its size, and the weight of its samples, when its pages were last looked up.
    seen: (u64, u64),
    /// What its samples then left unexplained.
    gap: u64,
    /// When it was seen to have shrunk since, in order.
    shrunk_ns: Vec<u64>,
    lookup: Option<Task<Finding>>,
}

struct Sizes {
    /// A process, one of its threads, and its resident bytes.
    all: Vec<(u32, u32, u64)>,
    cost_ns: u64,
}

struct Finding {
    time_ns: u64,
    /// The addresses of the missing pages, with the times of their samples.
    gone: Vec<(u64, u64)>,
    /// The lesser of the sizes before and after.
    size: Option<u64>,
    cost_ns: u64,
}

fn look_up(tid: u32, size: u64, mut pages: Vec<(u64, u64)>) -> Finding {
    let (time_ns, start_ns, map) = (clock::monotonic(), clock::thread_cpu(), PageMap::open(tid));
    pages
        .retain(|&(address, _)| map.as_ref().is_ok_and(|it| it.is_present(address) == Some(false)));
    let size = resident_bytes(tid).map(|after| after.min(size));
    Finding { time_ns, gone: pages, size, cost_ns: clock::thread_cpu() - start_ns }
}

impl Residency {
    pub fn new(stream: StreamId, period: u64) -> Self {
        let (processes, sizes, found, earlier) = Default::default();
        let (cost_ns, round_ns, earliest_ns, is_busy, has_seen_change) = Default::default();
        Self {
            stream,
            period,
            processes,
            sizes,
            found,
            cost_ns,
            round_ns,
            earliest_ns,
            is_busy,
            has_seen_change,
            earlier,
        }
    }

    /// A new program starts with nothing.
    pub fn exec(&mut self, pid: u32) {
        self.forget(pid);
        self.processes.insert(pid, Watched { baseline: Some(0), ..Watched::default() });
    }

    pub fn shrunk(&mut self, time_ns: u64, pid: u32) {
        let times = &mut self.processes.entry(pid).or_default().shrunk_ns;
        times.extend((times.len() < MAX_SHRINKINGS).then_some(time_ns));
        self.round_ns = self.earliest_ns;
    }

    pub fn forget(&mut self, pid: u32) {
        self.processes.remove(&pid);
        self.found.retain(|&(own, _)| own != pid);
    }

    /// Goes on for a renewed pipeline, whose samples have other times. Returns what to tell again.
    pub fn renew(&mut self) -> Option<String> {
        for watched in self.processes.values_mut() {
            (watched.seen, watched.lookup) = ((0, 0), None);
        }
        self.found.clear();
        describe_earlier(self.earlier.as_ref()?)
    }

    pub fn max_delay(&self) -> Duration {
        let until_round = || self.round_ns.saturating_sub(clock::monotonic());
        Duration::from_nanos(if self.is_busy { RETRY_NS } else { until_round() })
    }

    /// Ends the round that is under way, and makes a last one.
    pub fn finish<H: Host>(&mut self, processor: &mut Processor<H>) {
        for _ in 0..=u8::from(self.is_busy) {
            self.round_ns = 0;
            while self.poll(processor, |_| false) {
                std::thread::sleep(Duration::from_nanos(RETRY_NS));
            }
        }
    }

    /// Does what is due, and returns whether a round is under way. The events of a process that
    /// `is_waiting` have not all been seen.
    pub fn poll<H: Host>(
        &mut self,
        processor: &mut Processor<H>,
        is_waiting: impl Fn(u32) -> bool,
    ) -> bool {
        if !self.is_busy && clock::monotonic() < self.round_ns {
            return false;
        }
        let workers = processor.tracker.mapper.host.workers();
        if !std::mem::replace(&mut self.is_busy, true) {
            self.read_sizes(processor, &workers);
        }
        for (pid, finding) in std::mem::take(&mut self.found) {
            self.cost_ns += finding.cost_ns;
            if !is_waiting(pid) {
                self.apply(pid, &finding, processor);
            }
        }
        match self.sizes.as_mut().map(|task| task.poll(Duration::ZERO)) {
            Some(Err(Unready::Pending)) => return true,
            Some(Ok(sizes)) => self.look_up_changed(sizes, processor, &workers),
            Some(Err(Unready::Stalled)) | None => {}
        }
        self.sizes = None;
        self.is_busy = self.collect();
        if !self.is_busy {
            let pause_ns = std::mem::take(&mut self.cost_ns).saturating_mul(CPU_SHARE);
            let has_seen_change = std::mem::take(&mut self.has_seen_change);
            let least_ns = if has_seen_change { MIN_INTERVAL_NS } else { IDLE_INTERVAL_NS };
            [self.round_ns, self.earliest_ns] = [least_ns, MIN_INTERVAL_NS]
                .map(|least_ns| clock::monotonic() + pause_ns.clamp(least_ns, MAX_INTERVAL_NS));
        }
        self.is_busy
    }

    fn read_sizes<H: Host>(&mut self, processor: &Processor<H>, workers: &Workers) {
        self.processes.retain(|&pid, _| !processor.tracker.has_ended(pid));
        let threads = processor.tracker.living_threads();
        self.sizes = Some(Task::start(workers, Lane::Kernel, move || {
            let start_ns = clock::thread_cpu();
            let all =
                threads.into_iter().filter_map(|(pid, tid)| Some((pid, tid, resident_bytes(tid)?)));
            Sizes { all: all.collect(), cost_ns: clock::thread_cpu() - start_ns }
        }));
    }

    fn look_up_changed<H: Host>(
        &mut self,
        sizes: Sizes,
        processor: &mut Processor<H>,
        workers: &Workers,
    ) {
        let start_ns = clock::thread_cpu();
        let mut earlier = Vec::new();
        for (pid, tid, size) in sizes.all {
            let pages = || self::pages(processor, pid, self.stream);
            let held = pages().map(|(_, sample)| sample.weight).sum();
            let watched = self.processes.entry(pid).or_default();
            if watched.baseline.is_none() {
                earlier.push(*watched.baseline.insert(size.saturating_sub(held)));
                watched.seen = (size, 0);
            }
            if watched.seen != (size, held) && watched.lookup.is_none() {
                let pages = pages().map(|(address, sample)| (address, sample.time_ns)).collect();
                self.has_seen_change = true;
                let job = move || look_up(tid, size, pages);
                watched.lookup = Some(Task::start(workers, Lane::Process(pid), job));
            }
        }
        if self.earlier.is_none() {
            let note = describe_earlier(self.earlier.insert(earlier));
            note.into_iter().for_each(|note| processor.interner.note_on_recording(note));
        }
        self.cost_ns += sizes.cost_ns + clock::thread_cpu() - start_ns;
    }

    /// Takes the findings that have come, and returns whether the round goes on.
    fn collect(&mut self) -> bool {
        let mut is_pending = false;
        for (&pid, watched) in &mut self.processes {
            match watched.lookup.as_mut().map(|task| task.poll(Duration::ZERO)) {
                Some(Ok(finding)) => {
                    watched.lookup = None;
                    self.found.push((pid, finding));
                }
                Some(Err(unready)) => is_pending |= unready == Unready::Pending,
                None => {}
            }
        }
        is_pending || !self.found.is_empty()
    }

    fn apply<H: Host>(&mut self, pid: u32, finding: &Finding, processor: &mut Processor<H>) {
        let Some(watched) = self.processes.get_mut(&pid) else { return };
        let (owner, start_ns) = ((pid, self.stream), processor.start_ns);
        let time_ns = finding.time_ns.saturating_sub(start_ns);
        let shrunk = watched.shrunk_ns.extract_if(.., |it| *it < finding.time_ns);
        let shrunk: Vec<u64> = shrunk.map(|it| it.saturating_sub(start_ns)).collect();
        for &(address, sampled_ns) in &finding.gone {
            let (holdings, out) =
                (&mut processor.streams.holdings, &mut processor.interner.batch.samples);
            // Otherwise it has been touched again since.
            if holdings.get(owner, address).is_some_and(|it| it.time_ns == sampled_ns) {
                // Or else it would add to the peak of what has taken its place.
                let next = shrunk.get(shrunk.partition_point(|&it| it <= sampled_ns));
                holdings.release(owner, &(address..address + 1), *next.unwrap_or(&time_ns), out);
            }
        }
        let Some(size) = finding.size else { return };
        let weights = || pages(processor, pid, self.stream).map(|(_, sample)| sample.weight);
        let held: u64 = weights().sum();
        let variance: f64 = weights().map(|weight| (weight as f64).powi(2)).sum();
        let noise = (3.0 * variance.sqrt()) as u64 + 8 * self.period;
        let gap = size.saturating_sub(watched.baseline.unwrap_or(size)).saturating_sub(held);
        let is_real = gap > noise.max(held / 16) && processor.selection.is_everything();
        let gap = if is_real { gap } else { 0 };
        // Sizes and samples are not of quite the same instant, so a gap counts when it is seen twice.
        let weight = std::mem::replace(&mut watched.gap, gap).min(gap);
        watched.seen = if weight == gap { (size, held) } else { (0, 0) };
        let known = processor.streams.holdings.get(owner, UNATTRIBUTED).map_or(0, |it| it.weight);
        if (weight.abs_diff(known) > self.period || (weight == 0 && known > 0))
            && let Some(sample) = processor.without_stack(finding.time_ns, pid)
        {
            let sample = Sample { stream: self.stream, time_ns, weight, ..sample };
            let out = &mut processor.interner.batch.samples;
            processor.streams.holdings.acquire(pid, UNATTRIBUTED, sample, out);
            processor.progress.samples += 1;
        }
    }
}

/// The samples of a process's pages, by their addresses.
fn pages<H>(
    processor: &Processor<H>,
    pid: u32,
    stream: StreamId,
) -> impl Iterator<Item = (u64, &Sample)> {
    processor.streams.holdings.of((pid, stream)).filter(|&(key, _)| key != UNATTRIBUTED)
}

fn describe_earlier(sizes: &[u64]) -> Option<String> {
    let whose = match sizes.len() {
        0 => return None,
        1 => "the process".into(),
        count => format!("{count} processes"),
    };
    let size = sizes.iter().sum::<u64>() as f64 / 1e6;
    Some(format!(
        "{whose} had {size:.1} MB resident before the recording, which has only what came since"
    ))
}
