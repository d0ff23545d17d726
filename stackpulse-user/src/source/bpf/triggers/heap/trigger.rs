//! Runs the probes, and turns their records into samples and releases.

use std::mem::offset_of;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;

use aya::maps::Map;
use fastrand::Rng;
use rustc_hash::FxHashSet;
use stackpulse_common::FromBytes;
use stackpulse_common::heap::{Allocation, Block, Control, source};
use stackpulse_common::record::{RecordHead, SampleHead, kind};

use super::blocks::Blocks;
use super::duty_cycle::{COST_FACTOR, Counts, Demand, DutyCycle};
use super::operands::OperandTable;
use super::programs;
use super::usage::Usage;
use crate::model::{Detail, Event, Leaf};
use crate::source::bpf::error::Error;
use crate::source::bpf::parse::SampleMeta;
use crate::source::bpf::probes::{Finder, Outbox, Switch};
use crate::source::bpf::rings::Record;
use crate::source::bpf::triggers::{Context, Loaded, Needs, Output, Setup, Trigger};
use crate::sys::clock;
use crate::sys::shared::Shared;

/// About what it takes to copy and unwind a stack.
const SAMPLE_COST_NS: f64 = 25_000.0;
/// Beyond this many we start afresh.
const MAX_SELF_REPORTING: usize = 1 << 12;
/// Less than this is within the error of sampling.
const NOTABLE_PERCENT: f64 = 5.0;

const PART_TIME: &str = "the target allocates too often to be probed all the time within \
    --max-overhead, so its allocations are estimated from part of the time, and a rare one can be missed";
const DEAR_FREES: &str = "every free has to be probed, which --max-overhead cannot limit, and this \
    target frees so often that this takes over a tenth of a CPU. A command that is launched with a \
    dynamically linked allocator costs far less, and so does --mode resident";
const UNTRACKED: &str = "the kernel had no room for some sampled blocks, so `live` lacks them";

pub struct Allocations {
    pub finder: Arc<dyn Finder>,
    pub operands: Arc<OperandTable>,
    /// As a share of one CPU.
    pub max_overhead: f64,
    /// Whether that also limits the time in which the functions that allocate have probes.
    pub may_pause: bool,
}

impl Trigger for Allocations {
    fn needs(&self) -> Needs {
        // Samples are thinned before they can fill a ring, so this only sets how long a burst stays whole.
        Needs { context: Context::Any, period_ns: 2_000_000, peak_rate: 500, scans_threads: false }
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        let handlers = programs::load(setup)?;
        self.operands.map(setup.loader.mapped("OPERANDS")?, !setup.object.abilities.is_legacy);
        let probes = Probes {
            control: setup.loader.mapped("HEAP")?,
            blocks: Blocks::new(setup.loader.typed("BLOCKS", Map::HashMap)?, setup.probes.execs()),
            switch: setup.probes.add(self.finder.clone(), handlers),
            share: self.may_pause.then_some(self.max_overhead),
            duty_cycle: None,
            usage: Usage::default(),
            self_reporting: FxHashSet::default(),
            start_ns: 0,
            outbox: setup.probes.outbox.clone(),
            told: Vec::new(),
            rng: Rng::new(),
        };
        probes.set(offset_of!(Control, sample_gap_ns), (SAMPLE_COST_NS / self.max_overhead) as u64);
        probes.set(offset_of!(Control, wake_at), u64::MAX);
        probes.set(offset_of!(Control, window), 1);
        Ok(Box::new(probes))
    }
}

struct Probes {
    control: Shared,
    blocks: Blocks,
    switch: Switch,
    share: Option<f64>,
    /// From the start on, if there is a `share`.
    duty_cycle: Option<DutyCycle>,
    usage: Usage,
    /// The address spaces whose own probes have fired. Ours would count the same blocks again.
    self_reporting: FxHashSet<u64>,
    start_ns: u64,
    outbox: Outbox,
    told: Vec<&'static str>,
    rng: Rng,
}

impl Probes {
    fn set(&self, offset: usize, value: u64) {
        self.control.word(offset).store(value, SeqCst);
    }

    fn counts(&mut self, now_ns: u64) -> Counts {
        let get = |offset| self.control.word(offset).load(SeqCst);
        Counts {
            now_ns,
            calls: get(offset_of!(Control, calls)),
            frees: get(offset_of!(Control, frees)),
            timed_calls: get(offset_of!(Control, timed_calls)),
            timed_ns: get(offset_of!(Control, timed_ns)),
            cpu_ns: self.usage.cpu_ns(),
            faults: None,
        }
    }

    fn note(&mut self, note: &'static str) {
        if !self.told.contains(&note) {
            self.told.push(note);
            self.outbox.note(note.into());
        }
    }

    fn freed(&mut self, time_ns: u64, Block { pid, address }: Block, output: &mut Output<'_>) {
        let (pid, trigger, keys) = (pid as u32, output.trigger, address..address.saturating_add(1));
        self.blocks.remove(pid, address);
        output.consumer.event(time_ns, Event::Release { pid, trigger, keys });
    }

    fn allocated(&mut self, record: &Record<'_>, output: &mut Output<'_>) -> Option<()> {
        let (bytes, end) = record.bytes.split_last_chunk::<{ size_of::<Allocation>() }>()?;
        let Allocation { address, size, weight, call, source, is_untracked } = bytemuck::cast(*end);
        let SampleHead { pid, space, .. } =
            SampleHead::take(&mut bytes.get(size_of::<RecordHead>()..)?)?;
        let (time_ns, mut factor) = (record.time_ns, 1.0);
        let (leaf, tag) = match source {
            source::FUNCTION => {
                if is_untracked == 0 {
                    self.blocks.add(pid, address, time_ns);
                } else {
                    self.note(UNTRACKED);
                }
                if let Some(duty_cycle) = &self.duty_cycle {
                    self.usage.include(pid);
                    factor = duty_cycle.factor(call, time_ns);
                }
                (Leaf::Caller(1), if is_untracked == 0 { address } else { 0 })
            }
            source::PRELOAD => (Leaf::Caller(2), address),
            source::JAVA => (Leaf::Allocating { class: address }, 0),
            _ => (Leaf::Innermost, address),
        };
        if source == source::PROGRAM {
            if self.self_reporting.len() >= MAX_SELF_REPORTING {
                self.self_reporting.clear();
            }
            self.self_reporting.insert(space);
        } else if source != source::JAVA && self.self_reporting.contains(&space) {
            return None;
        }
        let weight = weight as f64 * factor;
        // Rounded at random, the objects add up as the bytes do.
        let count = (weight / size.max(1) as f64 + self.rng.f64()) as u32;
        let detail = Detail { count, tag, leaf, ..Detail::NONE };
        let meta = SampleMeta::running(time_ns, record.cpu.unwrap_or(0), weight as u64);
        output.sample(bytes, SampleMeta { detail, ..meta });
        Some(())
    }
}

impl Loaded for Probes {
    fn start(&mut self) -> Result<(), Error> {
        self.start_ns = clock::monotonic();
        let start = self.counts(self.start_ns);
        self.duty_cycle = self.share.map(|share| DutyCycle::new(share, start, Rng::new()));
        Ok(())
    }

    fn stop(&mut self) {
        self.set(offset_of!(Control, window), 0);
        let counts = self.counts(clock::monotonic());
        let Some(duty_cycle) = &self.duty_cycle else { return };
        let percent = 100.0 * duty_cycle.share_owed(counts, || self.usage.faults());
        if percent >= NOTABLE_PERCENT {
            self.outbox.note(format!(
                "about {percent:.0}% of the allocations came in the last gap between the probes, \
                 and are missing; a longer recording misses a smaller share"
            ));
        }
    }

    fn adjust(&mut self, now_ns: u64) -> Result<Option<u64>, Error> {
        self.blocks.sweep(now_ns);
        self.set(offset_of!(Control, table_bits), self.blocks.least_bits());
        let counts = self.counts(now_ns);
        // A free takes one trap.
        let frees_ns = counts.frees as f64 * counts.call_cost_ns() / COST_FACTOR;
        if frees_ns > 0.1 * (now_ns - self.start_ns).max(1_000_000_000) as f64 {
            self.note(DEAR_FREES);
        }
        let Some(duty_cycle) = &mut self.duty_cycle else { return Ok(None) };
        match duty_cycle.step(counts, self.switch.is_on(), || self.usage.faults()) {
            Demand::Window { number, until_call } => {
                self.set(offset_of!(Control, wake_at), until_call);
                self.set(offset_of!(Control, window), number);
                Ok(None)
            }
            Demand::Gap { wants_probes, until_ns } => {
                self.set(offset_of!(Control, window), 0);
                self.switch.set(wants_probes);
                self.note(PART_TIME);
                Ok(Some(until_ns))
            }
        }
    }

    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) {
        let mut body = record.bytes.get(size_of::<RecordHead>()..).unwrap_or_default();
        if record.kind != kind::FREE {
            self.allocated(&record, output);
        } else if let Some(block) = Block::take(&mut body) {
            self.freed(record.time_ns, block, output);
        }
    }
}
