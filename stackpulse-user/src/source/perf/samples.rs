//! From the records in the clocks' rings to samples and counted losses.

use perf_event_open_sys::bindings::PERF_RECORD_SAMPLE;
use rustc_hash::FxHashMap;

use super::copy_size::CopySize;
use super::targets::{Report, Targets};
use super::ticks::Ticks;
use crate::model::{
    Arch, Consumer, Detail, Event, LossReason, RawSample, Span, State, Truncation, UserContext,
    UserStack,
};
use crate::source::records::{
    Chains, CpuMode, Layout, Record, SampleFields, Sideband, ThreadNames,
};
use crate::sys::perf::task::{REGISTERS, Sampling};
use crate::sys::{clock, procfs};

/// The kernel holds back a clock until its next tick, and has a hundred a second at least.
const MAX_THROTTLE_NS: u64 = 10_000_000;

pub struct Reader {
    pub layout: Layout,
    pub names: ThreadNames,
    pub ticks: Ticks,
    pub copy_size: CopySize,
    /// Of all clocks, with those that were lost or dropped.
    pub tick_count: u64,
    /// Samples from before this may be of new clocks that were closed again, and displace no others.
    pub discarded_ns: u64,
    /// For each thread and CPU, the id of its newest clock. It may have an older one too.
    clock_ids: FxHashMap<u32, Vec<u64>>,
    /// By CPU.
    throttled_ns: FxHashMap<u32, u64>,
    /// The kernel ends its own stack here.
    max_chain: usize,
    chains: Chains,
}

impl Reader {
    pub fn new(sampling: Sampling, ticks: Ticks) -> Self {
        let (sample_type, sample_regs_user) = (sampling.sample_type(), REGISTERS);
        Self {
            layout: Layout { sample_type, sample_regs_user, ..Layout::default() },
            names: ThreadNames::default(),
            ticks,
            copy_size: CopySize::new(sampling.stack_bytes),
            tick_count: 0,
            discarded_ns: 0,
            clock_ids: FxHashMap::default(),
            throttled_ns: FxHashMap::default(),
            max_chain: procfs::sysctl("kernel/perf_event_max_stack").unwrap_or(127) as usize,
            chains: Chains::default(),
        }
    }

    pub fn report(&mut self, report: Report, consumer: &mut impl Consumer) {
        report.update(&mut self.names);
        match report.event {
            // A thread that runs a new program takes the id of its main thread.
            Event::Exit { tid, .. } | Event::Exec { pid: tid, .. } => {
                self.clock_ids.remove(&tid);
            }
            Event::Lost { .. } => self.clock_ids.clear(),
            _ => {}
        }
        consumer.event(report.time_ns, report.event);
    }

    /// `time_ns` is the record's, or else that of the sample before it.
    pub fn read(
        &mut self,
        record: &Record<'_>,
        (cpu, time_ns): (u32, u64),
        targets: &Targets,
        consumer: &mut impl Consumer,
    ) {
        if record.kind == PERF_RECORD_SAMPLE {
            self.tick_count += 1;
            if let Some(fields) = SampleFields::parse(&self.layout, record.body)
                && targets.wants(fields.pid)
                && (time_ns < self.discarded_ns
                    || self.is_newest_clock(fields.tid, cpu, self.layout.id(record).unwrap_or(0)))
                && self.ticks.keeps()
            {
                self.sample(&fields, record.cpu_mode(), cpu, consumer);
            }
            return;
        }
        match Sideband::parse(record, &self.layout) {
            Some(Sideband::Lost(ticks)) => {
                let count = self.lose(ticks, LossReason::RingFull, consumer);
                self.copy_size.add_lost(count);
            }
            Some(Sideband::Throttle { time_ns }) => _ = self.throttled_ns.insert(cpu, time_ns),
            Some(Sideband::Unthrottle { time_ns }) => {
                let since_ns = self.throttled_ns.remove(&cpu).unwrap_or(time_ns);
                let held_ns = time_ns.saturating_sub(since_ns).min(MAX_THROTTLE_NS);
                self.lose(held_ns / self.ticks.tick_ns, LossReason::Throttled, consumer);
            }
            _ => {}
        }
    }

    /// Returns how many samples those ticks would have given.
    fn lose(&mut self, ticks: u64, reason: LossReason, consumer: &mut impl Consumer) -> u64 {
        self.tick_count += ticks;
        let count = self.ticks.lose(ticks);
        consumer.event(clock::monotonic(), Event::Lost { reason, count });
        count
    }

    /// The kernel numbers events in the order in which they are opened, and a sample has the number of
    /// the one that its clock was inherited from.
    fn is_newest_clock(&mut self, tid: u32, cpu: u32, id: u64) -> bool {
        let (ids, cpu) = (self.clock_ids.entry(tid).or_default(), cpu as usize);
        ids.resize(ids.len().max(cpu + 1), 0);
        ids[cpu] = ids[cpu].max(id);
        ids[cpu] == id
    }

    fn sample(
        &mut self,
        fields: &SampleFields<'_>,
        mode: CpuMode,
        cpu: u32,
        consumer: &mut impl Consumer,
    ) {
        self.chains.split(fields.chain);
        let thread = self.names.thread(fields.tid);
        thread.is_new &= mode != CpuMode::User;
        let registers = fields.registers.map(|recorded| recorded.decode(Arch::HOST));
        let (memory, context): ([Span<'_>; 1], UserContext<'_>);
        let user = match &registers {
            // The thread runs a virtual machine, whose addresses mean nothing here.
            _ if !matches!(mode, CpuMode::Kernel | CpuMode::User) => {
                UserStack::Missing(Truncation::NotRecorded)
            }
            // The kernel's outer frames are missing, so the user's would not be their callers.
            _ if self.chains.kernel.len() >= self.max_chain.max(1) => {
                UserStack::Missing(Truncation::NotRecorded)
            }
            Some(None) => UserStack::Missing(Truncation::Unsupported),
            // During `exec`, the registers are still those of the program before, whose stack is gone.
            Some(Some(_)) if mode == CpuMode::Kernel && fields.stack.is_empty() => {
                UserStack::Missing(Truncation::Unreadable)
            }
            Some(Some(registers)) => {
                memory = [Span { address: registers.sp, bytes: fields.stack }];
                context = UserContext {
                    memory: &memory,
                    ..registers.context(mode, thread.is_new, fields.is_cut)
                };
                UserStack::Copied(&context)
            }
            None => UserStack::None,
        };
        let stack_use = consumer.sample(&RawSample {
            time_ns: fields.time_ns,
            pid: fields.pid,
            tid: fields.tid,
            cpu,
            comm: thread.comm,
            cgroup: 0,
            state: State::Running,
            trigger: 0,
            weight: self.ticks.period_ns(),
            detail: Detail::NONE,
            kernel: &self.chains.kernel,
            user,
        });
        if let (Some(used), Some(Some(registers))) = (stack_use, &registers) {
            let is_cut = fields.is_cut && !used.reached_root && used.missed.is_some();
            self.copy_size.add(used.end.saturating_sub(registers.sp), is_cut);
        }
    }
}
