//! Runs the triggers, and drains their records and perf's events in time order.

mod open;

use std::os::fd::{BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use aya::maps::{MapData, RingBuf};
use aya_log::EbpfLogger;
use stackpulse_common::FromBytes;
use stackpulse_common::ring::{Wakeup, cause};
use stackpulse_common::runtime::Kinds;

use super::cpus::Cpus;
use super::error::{During, Error};
use super::kernel;
use super::muting::Muting;
use super::probes::Probes;
use super::rings::{Entry, Record, Rings};
use super::runtimes::RuntimeNotes;
use super::samplers::Samplers;
use super::spill::Spill;
use super::stack_feedback::StackFeedback;
use super::targets::Targets;
use super::triggers::{Loaded, Output, ScanPurpose};
use crate::model::{Consumer, Event, LossReason};
use crate::sys::{clock, ksym::Resolver, waiter::Waiter};

/// The most events that are kept for a later drain. Only those that come during a drain are early,
/// unless our clock is behind the kernel's, as it can be in a time namespace.
const MAX_EARLY_EVENTS: usize = 1 << 16;

pub struct Capture {
    /// In the order of [`Settings::triggers`](super::Settings::triggers).
    pub(super) triggers: Vec<Box<dyn Loaded>>,
    probes: Probes,
    pub(super) samplers: Arc<Samplers>,
    cpus: Cpus,
    pub(super) rings: Rings,
    spill: Spill,
    feedback: StackFeedback,
    targets: Arc<Targets>,
    notes: RuntimeNotes,
    resolver: Option<Arc<Resolver>>,
    wakeups: RingBuf<MapData>,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    waiter: Waiter,
    /// Keeps the tracepoints' programs attached.
    _links: Vec<OwnedFd>,
    period_ns: u64,
    /// Our CPU time for the samples of each trigger, if it is measured.
    pub(super) costs_ns: Option<Vec<u64>>,
    /// Events that were read and are not yet due.
    events: Vec<(u64, Event)>,
    /// Empty between drains, and only kept for its allocation.
    entries: Vec<Entry>,
}

impl Capture {
    pub fn targets(&self) -> &Arc<Targets> {
        &self.targets
    }

    /// Names kernel frames, if there are any.
    pub fn resolver(&self) -> Option<Arc<Resolver>> {
        self.resolver.clone()
    }

    /// Loads the programs that write samples, with the runtimes that were [set](super::Runtimes::set) so far
    /// and those that are `expected`. It blocks while they are verified. Any other runtime is loaded
    /// in the background when it appears, and its first samples are marked.
    pub fn load_samplers(&self, expected: Kinds) -> Result<(), Error> {
        self.samplers.want(expected);
        self.samplers.begin().map_err(kernel::explain)
    }

    /// Finds the places of the triggers' probes, in the files of `pids` and of a command's `program`.
    pub fn prepare_probes(&mut self, pids: &[u32], program: Option<&Path>) -> Result<(), Error> {
        self.probes.prepare(&self.targets, pids, program)
    }

    /// Starts sampling, after [`Self::load_samplers`] if that is still to do.
    pub fn start(&mut self, consumer: &mut impl Consumer) -> Result<(), Error> {
        self.load_samplers(Kinds::empty())?;
        // A command may be about to start.
        self.cpus.muting = Muting::default();
        self.triggers.iter_mut().try_for_each(|trigger| trigger.start())?;
        self.probes.start()?;
        self.scan_threads(ScanPurpose::Open, consumer)
    }

    /// Changes the timer's period, and so the weight of the samples that are drained from now on.
    pub fn set_period(&mut self, period_ns: u64) -> Result<(), Error> {
        self.period_ns = period_ns;
        self.triggers.iter_mut().try_for_each(|trigger| trigger.set_period(period_ns))
    }

    /// Copies this many times fewer stacks of waits and counted events than at first.
    pub fn set_wait_stride(&mut self, stride: u32) {
        self.rings.set_stride(stride);
        self.triggers.iter_mut().for_each(|trigger| trigger.set_wait_stride(stride));
    }

    /// Ends sampling, and passes on what is left.
    pub fn stop(&mut self, consumer: &mut impl Consumer) -> Result<(), Error> {
        // A trigger's last scan still needs its hooks. The others stop first, so that they take no
        // sample after the totals that it reports.
        let mut result = self.probes.stop();
        let mut scanning = Vec::new();
        for (index, trigger) in self.triggers.iter_mut().enumerate() {
            match trigger.begin_scan(ScanPurpose::Close) {
                Ok(true) => scanning.push(index),
                other => {
                    trigger.stop();
                    result = result.and(other.map(drop));
                }
            }
        }
        for index in scanning {
            result = result.and(self.finish_scan(index, consumer));
            self.triggers[index].stop();
        }
        self.drain(consumer);
        let now = clock::monotonic();
        self.notes.take(true).for_each(|note| consumer.event(now, Event::Note(note)));
        result
    }

    /// Scans all threads, for each trigger that does so.
    pub fn scan_threads(
        &mut self,
        purpose: ScanPurpose,
        consumer: &mut impl Consumer,
    ) -> Result<(), Error> {
        for index in 0..self.triggers.len() {
            if self.triggers[index].begin_scan(purpose)? {
                self.finish_scan(index, consumer)?;
            }
        }
        Ok(())
    }

    fn finish_scan(&mut self, trigger: usize, consumer: &mut impl Consumer) -> Result<(), Error> {
        loop {
            let has_more = self.triggers[trigger].continue_scan()?;
            self.drain(consumer);
            if !has_more {
                return Ok(());
            }
        }
    }

    /// When a scan for [`ScanPurpose::LongWaits`] is due.
    pub fn next_scan_ns(&self) -> Option<u64> {
        self.triggers.iter().filter_map(|trigger| trigger.next_scan_ns()).min()
    }

    /// Makes [`Self::wait`] return `token`, once, when `fd` becomes readable.
    pub fn watch(&self, fd: BorrowedFd<'_>, token: u64) -> Result<(), Error> {
        self.waiter.add_once(fd, token).during("watch a descriptor")
    }

    /// Waits until there is reason to drain, a signal arrives or the time is up.
    pub fn wait(&mut self, timeout: Duration) -> Result<Vec<u64>, Error> {
        let now = clock::monotonic();
        let mut due_ns = self.cpus.muted_until_ns.unwrap_or(u64::MAX);
        for trigger in &mut self.triggers {
            due_ns = due_ns.min(trigger.adjust(now)?.unwrap_or(u64::MAX));
        }
        let timeout = timeout
            .min(Duration::from_nanos(due_ns.saturating_sub(now)))
            .min(self.feedback.take_max_delay(self.period_ns));
        self.waiter
            .wait(if self.events.is_empty() { timeout } else { Duration::ZERO })
            .during("wait for samples")
    }

    /// Passes on all that has happened until now, and returns whether more events are likely to follow.
    pub fn drain(&mut self, consumer: &mut impl Consumer) -> bool {
        let saw_events = self.drain_until_now(consumer);
        // Only an empty ring starts over, and at a high rate a few samples have come meanwhile.
        let is_nearly_empty = self.rings.most_unread() > 0 && !self.is_behind();
        (is_nearly_empty && self.drain_until_now(consumer)) | saw_events
    }

    /// No delay is needed to get the order right: the kernel reports a mapping before any code in
    /// it can run, so whatever a sample depends on is in the sideband by the time we look.
    fn drain_until_now(&mut self, consumer: &mut impl Consumer) -> bool {
        let now = clock::monotonic();
        self.read_events(now);
        let due = self.events.partition_point(|&(time_ns, _)| time_ns <= now);
        let due = due.max(self.events.len().saturating_sub(MAX_EARLY_EVENTS));
        let mut events = self.events.drain(..due).peekable();
        let mut deliver = |record: Record<'_>, consumer: &mut dyn Consumer| {
            while let Some((time_ns, event)) = events.next_if(|&(at_ns, _)| at_ns <= record.time_ns)
            {
                consumer.event(time_ns, event);
            }
            let (trigger, feedback) = (record.trigger, &mut self.feedback);
            let cost_ns = self.costs_ns.as_mut().map(|costs_ns| &mut costs_ns[trigger]);
            let mut output = Output { trigger, feedback, consumer, cost_ns };
            self.triggers[trigger].read(record, &mut output);
        };
        self.rings.list(now, &mut self.entries);
        let mut entries = self.entries.drain(..);
        while let Some(entry) = entries.next()
            && !self.spill.takes_over(&self.rings, consumer)
        {
            entries.as_slice().first().inspect(|&&next| self.rings.prefetch(next));
            self.rings.consume(entry, |record| deliver(record, consumer));
        }
        while let Some(record) = self.spill.next(&self.rings, now, consumer) {
            deliver(record, consumer);
        }
        events.for_each(|(time_ns, event)| consumer.event(time_ns, event));
        match self.rings.take_lost() {
            0 => {}
            count => consumer.event(now, Event::Lost { reason: LossReason::RingFull, count }),
        }
        self.notes.take(false).for_each(|note| consumer.event(now, Event::Note(note)));
        due > 0 && self.cpus.muted_until_ns.is_none()
    }

    /// Whether samples have piled up so that no wake-up will come for them.
    pub fn is_behind(&self) -> bool {
        self.rings.is_filling() || self.undrained_since_ns().is_some()
    }

    /// The time of the oldest sample that has left its ring in a burst, and is not passed on yet.
    pub fn undrained_since_ns(&self) -> Option<u64> {
        self.spill.oldest_ns()
    }

    fn read_events(&mut self, now: u64) {
        let mut cpus_changed = false;
        while let Some(bytes) = self.wakeups.next() {
            match Wakeup::take(&mut &*bytes).unwrap_or_default() {
                Wakeup { cause: cause::MODULE, time_ns } => {
                    self.events.push((time_ns, Event::ModuleLoaded));
                }
                Wakeup { cause: cause::CPU, .. } => cpus_changed = true,
                Wakeup { cause: cause::TARGET, .. } => self.cpus.muting.hold(now),
                _ => {}
            }
        }
        let known = self.events.len();
        self.cpus.read(now, self.period_ns, &self.targets, &mut self.events);
        self.probes.exchange(now, &self.targets, &mut self.events, known);
        if cpus_changed {
            let events = self.cpus.refresh(&mut self.triggers, &self.waiter);
            self.events.extend(events.into_iter().map(|event| (now, event)));
        }
        self.events.sort_by_key(|&(time_ns, _)| time_ns);
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
    }
}
