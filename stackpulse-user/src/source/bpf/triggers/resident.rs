//! Page faults, weighed by what they map. [`stackpulse_common::resident`] has the method.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT;
use perf_event_open_sys::bindings::{
    PERF_COUNT_SW_PAGE_FAULTS, PERF_COUNT_SW_PAGE_FAULTS_MAJ, PERF_COUNT_SW_PAGE_FAULTS_MIN,
};
use rustc_hash::FxHashMap;
use stackpulse_common::FromBytes;
use stackpulse_common::record::{SampleHead, kind};
use stackpulse_common::resident::{BLOCK_PAGES, Mapped, Marks, Moved, Settings};

use super::interface::{Context, Loaded, Needs, Output, Setup, Trigger};
use super::oom::Watcher;
use crate::model::{Detail, Event, Stream};
use crate::source::bpf::error::{During, Error};
use crate::source::bpf::object::Hook;
use crate::source::bpf::parse::SampleMeta;
use crate::source::bpf::rings::Record;
use crate::sys::btf::Btf;
use crate::sys::perf::event::{self, Attributes, Pace};
use crate::sys::{perf, shared::Shared};

/// A huge page is taken for this many samples at most, so that parts of it can be seen to go.
const MAX_PARTS: u64 = 4;
/// Beyond this many we forget their sizes.
const MAX_PROCESSES: usize = 4096;
/// A rate is judged over this time.
const REVIEW_NS: u64 = 250_000_000;
/// In a flood, cells grow to this many pages at most, as a power of 2.
const MAX_ORDER: u32 = 18;

/// Each sample weighs bytes, and has the address of a page that it stands for as its tag.
#[derive(Clone, Copy)]
pub struct Resident {
    /// The higher it is, the shorter is the period, and the more samples are a flood.
    pub frequency: u32,
}

fn page_shift() -> u32 {
    rustix::param::page_size().ilog2()
}

impl Resident {
    /// In bytes.
    pub fn period(self) -> u64 {
        let finer = (self.frequency / 99).max(1).ilog2();
        (Stream::PERIOD_BYTES >> finer.min(16)).max(BLOCK_PAGES << page_shift())
    }

    /// Samples a second, on all CPUs together.
    fn max_rate(self) -> u32 {
        self.frequency.max(40).saturating_mul(5)
    }
}

impl Trigger for Resident {
    fn needs(&self) -> Needs {
        // Until the next review, a CPU can map 4 GB a second.
        let peak_rate = ((4 << 30) / self.period()) as u32;
        Needs { context: Context::Any, period_ns: 10_000_000, peak_rate, scans_threads: false }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        let lack = || Error::UnknownKernel("known form of mm_struct.rss_stat".into());
        setup.config.resident = settings(setup.btf).ok_or_else(lack)?;
        let hook = Hook::Any(BPF_PROG_TYPE_PERF_EVENT);
        let mut faults = Faults {
            begin: setup.load("on_fault", hook)?,
            end: setup.load_with_sampler("on_fault_end", "sample_fault", hook)?,
            moves: Watcher::load(setup, "on_new_address", c"vm_unmapped_area")?,
            events: BTreeMap::new(),
            has_started: false,
            sizes: FxHashMap::default(),
            shared_order: setup.loader.mapped("FAULT_ORDER")?,
            rate: Rate::new(self.period().ilog2() - page_shift(), self.max_rate()),
        };
        faults.publish_order();
        Ok(Box::new(faults))
    }
}

fn settings(btf: &Btf) -> Option<Settings> {
    let common = Settings {
        page_shift: page_shift(),
        seed: fastrand::u32(..),
        mm_hugetlb: btf.offset("mm_struct.hugetlb_usage").unwrap_or(0),
        ..Settings::default()
    };
    if let Some(mm_counts) = btf.offset("mm_struct.rss_stat.count") {
        let task_pending = btf.offset("task_struct.rss_stat.count").unwrap_or(0);
        return Some(Settings { mm_counts, count_size: 8, task_pending, ..common });
    }
    let counters = btf.array_of("mm_struct", "rss_stat", "percpu_counter")?;
    Some(Settings {
        mm_counts: counters + btf.offset("percpu_counter.count")?,
        count_size: btf.size("percpu_counter")?,
        // A kernel for one CPU has none.
        mm_pending: btf.offset("percpu_counter.counters").map_or(0, |it| counters + it),
        array_pointers: btf.offset("bpf_array.pptrs")?,
        ..common
    })
}

/// Chooses [`Marks::order`].
struct Rate {
    least_order: u32,
    order: u32,
    /// Samples a second.
    limit: u32,
    /// The agent asks for this many times fewer samples.
    stride: u32,
    since_ns: u64,
    samples: u64,
}

impl Rate {
    fn new(order: u32, limit: u32) -> Self {
        Self { least_order: order, order, limit, stride: 1, since_ns: 0, samples: 0 }
    }

    fn review(&mut self, now_ns: u64) {
        let passed_ns = now_ns.saturating_sub(self.since_ns);
        if passed_ns < REVIEW_NS {
            return;
        }
        // How many cells of the least size a second would have had, for each sample that is allowed.
        let cells =
            (self.samples << (self.order - self.least_order)) as f64 * 1e9 / passed_ns as f64;
        let excess = cells / f64::from(self.limit);
        let coarser = excess.max(1.0).log2().ceil() as u32 + self.stride.max(1).ilog2();
        self.order = (self.least_order + coarser).min(MAX_ORDER).max(self.least_order);
        (self.since_ns, self.samples) = (now_ns, 0);
    }
}

struct Faults {
    begin: OwnedFd,
    end: OwnedFd,
    moves: Watcher,
    /// By CPU.
    events: BTreeMap<u32, Vec<event::Event>>,
    has_started: bool,
    shared_order: Shared,
    rate: Rate,
    /// The pages that each process had at its last sample.
    sizes: FxHashMap<u32, u64>,
}

impl Faults {
    fn publish_order(&mut self) {
        self.shared_order.word(0).store(self.rate.order.into(), Relaxed);
    }

    fn read_sample(&mut self, record: Record<'_>, output: &mut Output<'_>) -> Option<()> {
        let end = record.bytes.len().checked_sub(size_of::<Mapped>())?;
        let (bytes, mut trailer) = record.bytes.split_at(end);
        let (mapped, pid) =
            (Mapped::take(&mut trailer)?, SampleHead::take(&mut record.body())?.pid);
        if self.sizes.len() == MAX_PROCESSES {
            self.sizes.clear();
        }
        if self.sizes.insert(pid, mapped.resident).is_some_and(|last| last > mapped.resident) {
            output.consumer.event(record.time_ns, Event::Shrunk { pid });
        }
        for (page, weight) in parts(mapped) {
            let meta = SampleMeta::running(
                record.time_ns,
                record.cpu.unwrap_or(0),
                weight << page_shift(),
            );
            let detail = Detail { tag: page << page_shift(), ..Detail::NONE };
            output.sample(bytes, SampleMeta { detail, ..meta });
            self.rate.samples += 1;
        }
        Some(())
    }
}

/// The pages by which a fault's memory is watched, each with the pages that it stands for.
fn parts(
    Mapped { page, span, weight, seed, order, .. }: Mapped,
) -> impl Iterator<Item = (u64, u64)> {
    let (marks, span) = (Marks { seed, order }, span.max(1));
    let count = (span >> order).clamp(1, MAX_PARTS);
    let starts = (0..count).map(move |part| page - page % span + part * (span / count));
    starts.map(move |start| (if span == 1 { page } else { marks.near(start) }, weight / count))
}

impl Loaded for Faults {
    fn open(&mut self, cpu: u32, _sideband: &perf::Sideband) -> Result<(), Error> {
        let all = [
            (PERF_COUNT_SW_PAGE_FAULTS_MIN, &self.end),
            (PERF_COUNT_SW_PAGE_FAULTS_MAJ, &self.end),
            (PERF_COUNT_SW_PAGE_FAULTS, &self.begin),
        ];
        let events = all.into_iter().map(|(id, program)| {
            event::Event::on_cpu(&Attributes::software(id), cpu, Pace::Period(1), program.as_fd())
        });
        let events: Vec<_> = events.collect::<io::Result<_>>().during("watch page faults")?;
        if self.has_started {
            events.iter().try_for_each(event::Event::start).during("watch page faults")?;
        }
        self.events.insert(cpu, events);
        Ok(())
    }

    fn close(&mut self, cpu: u32) {
        self.events.remove(&cpu);
    }

    fn start(&mut self) -> Result<(), Error> {
        self.has_started = true;
        self.moves.start()?;
        self.events.values().flatten().try_for_each(event::Event::start).during("watch page faults")
    }

    fn stop(&mut self) {
        self.has_started = false;
        self.events.clear();
        self.moves.stop();
    }

    fn adjust(&mut self, now_ns: u64) -> Result<Option<u64>, Error> {
        self.rate.review(now_ns);
        self.publish_order();
        Ok(None)
    }

    fn set_wait_stride(&mut self, stride: u32) {
        self.rate.stride = stride;
    }

    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) {
        if record.kind != kind::MOVED {
            self.read_sample(record, output);
        } else if let Some(Moved { pid, from, len, to }) = Moved::take(&mut record.body()) {
            let (pid, trigger, keys) = (pid as u32, output.trigger, from..from.saturating_add(len));
            output.consumer.event(record.time_ns, Event::Move { pid, trigger, keys, to });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_page_is_watched_through_pages_of_its_own() {
        for order in [4, 7, 9, 12] {
            let marks = Marks { seed: 7, order };
            let (page, weight) = (marks.near(1 << 30), 512.max(1 << order));
            let parts: Vec<_> =
                parts(Mapped { page, span: 512, weight, seed: 7, order, resident: 0 }).collect();
            assert!(parts.iter().all(|(own, _)| own / 512 == page / 512));
            assert_eq!(parts.iter().map(|(_, weight)| weight).sum::<u64>(), weight);
        }
    }

    #[test]
    fn cells_grow_in_a_flood_and_shrink_after_it() {
        let mut rate = Rate::new(7, 500);
        let orders = (1..).zip([400, 3000, 375, 0]).map(|(second, samples)| {
            rate.samples = samples;
            rate.review(second * 1_000_000_000);
            rate.order
        });
        assert_eq!(orders.collect::<Vec<_>>(), [7, 10, 10, 7]);
    }
}
