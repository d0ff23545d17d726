//! Cuts a recording into spools that each stand alone.
//!
//! The recording's definitions are kept here, so a rotation makes nobody unwind or name anything
//! again. When they have grown large, the recording is renewed and gets a new history.

#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Shared;
use super::segment::Segment;
use crate::model::{
    Batch, FrameId, Header, LabelSet, Loss, LossReason, Mode, PeriodChange, RecordingId, Summary,
    Symbol, Tables,
};
use crate::record::{Mark, Sink};
use crate::sys::clock;

/// How many ended spools may wait for the names of their last frames.
const MAX_ENDED: usize = 16;
/// A runtime may buffer the names of its code, or never give them.
const JIT_PATIENCE_NS: u64 = 10_000_000_000;
const MAX_NOTES: usize = 200;
/// The memory that definitions may take: a fixed part, and one for each CPU.
const BUDGET: (usize, usize) = (16 << 20, 2 << 20);

struct Open {
    /// Its place in the folder.
    index: u64,
    segment: Segment,
}

pub struct History {
    shared: Arc<Shared>,
    /// Its place among [`Shared::histories`], from 1 on.
    number: u64,
    /// Its start is the recording's, by the wall clock as that is set now.
    header: Header,
    stepped_ns: i64,
    tables: Tables,
    /// What the tables may still take, until a renewal has been asked for.
    room: Option<usize>,
    /// Every spool repeats them.
    notes: Vec<String>,
    /// The last change of each stream that has had one. Every spool starts with them.
    periods: Vec<PeriodChange>,
    /// `None` while writing is paused.
    current: Option<Open>,
    ended: VecDeque<(Open, Summary)>,
    /// The last [`Mark`]s.
    now_ns: u64,
    named: usize,
    rotate_at_ns: u64,
    /// Our CPU time when the current spool began.
    cpu_ns: u64,
    /// Samples that were lost in a pause, until a spool tells of them.
    unwritten: u64,
}

impl History {
    pub(super) fn new(header: &Header, shared: Arc<Shared>) -> Self {
        let (mut header, own) = (header.clone(), &shared.settings.labels);
        header.labels.retain(|(key, _)| own.iter().all(|(own, _)| own != key));
        header.labels.extend_from_slice(own);
        let cpus = crate::sys::procfs::online_cpus().map_or(1, |cpus| cpus.len());
        let mut history = Self {
            number: shared.histories.fetch_add(1, Ordering::Relaxed) + 1,
            header,
            stepped_ns: shared.folder.stepped_ns(),
            tables: Tables::default(),
            room: Some(BUDGET.0 + BUDGET.1 * cpus),
            notes: Vec::new(),
            periods: Vec::new(),
            current: None,
            ended: VecDeque::new(),
            now_ns: 0,
            named: 0,
            rotate_at_ns: 0,
            cpu_ns: 0,
            unwritten: 0,
            shared,
        };
        history.tick();
        history
    }

    /// Rotates if it is time, tries again after a pause, and applies the retention.
    fn tick(&mut self) {
        let Shared { settings, folder, metrics, should_rotate, .. } = &*self.shared;
        let step_ns = folder.stepped_ns() - self.stepped_ns;
        self.stepped_ns += step_ns;
        self.header.start_unix_ns = self.header.start_unix_ns.wrapping_add_signed(step_ns);
        let is_due = self.now_ns >= self.rotate_at_ns;
        if is_due {
            let every = u64::try_from(settings.rotate.as_nanos()).unwrap_or(u64::MAX);
            self.rotate_at_ns = (self.now_ns - self.now_ns % every).saturating_add(every);
        }
        let has_room = |open: &Open| open.segment.bytes() < settings.retention.open_bytes();
        let is_asked = should_rotate.swap(false, Ordering::Relaxed);
        metrics.ticked_ns.set(clock::monotonic());
        if is_due || is_asked || step_ns != 0 || !self.current.as_ref().is_some_and(has_room) {
            self.end();
            self.begin();
        }
        self.close_named();
        self.shared.folder.expire();
    }

    fn begin(&mut self) {
        let start_unix_ns = self.header.start_unix_ns.wrapping_add(self.now_ns);
        let header = Header { id: RecordingId::random(), start_unix_ns, ..self.header.clone() };
        let loss = Loss {
            time_ns: self.now_ns,
            stream: None,
            reason: LossReason::Unwritten,
            count: self.unwritten,
        };
        let losses = Vec::from_iter((loss.count > 0).then_some(loss));
        let (notes, periods) = (self.notes.clone(), self.periods.clone());
        let first = Batch { periods, losses, notes, ..Batch::default() };
        let created = self.shared.folder.create(start_unix_ns, |file| {
            let mut segment = Segment::new(file, &header, self.now_ns)?;
            segment.write(&self.tables, &[], &first).map(|()| segment)
        });
        match created {
            Ok((index, segment)) => {
                if self.shared.metrics.is_paused.swap(false, Ordering::Relaxed) {
                    log::info!("Writing goes on; {} samples were lost", self.unwritten);
                }
                self.current = Some(Open { index, segment });
                (self.unwritten, self.cpu_ns) = (0, clock::process_cpu());
            }
            Err(error) => self.pause(&error),
        }
    }

    fn end(&mut self) {
        if let Some(open) = self.current.take() {
            let duration_ns = self.now_ns.saturating_sub(open.segment.start_ns);
            let profiler_cpu_ns = clock::process_cpu() - self.cpu_ns;
            self.ended.push_back((open, Summary { duration_ns, profiler_cpu_ns }));
        }
    }

    /// Closes the ended spools that no more names will come for.
    fn close_named(&mut self) {
        while let Some((open, summary)) = self.ended.front()
            && (self.ended.len() > MAX_ENDED || !self.awaits_names(&open.segment, summary))
            && let Some((mut open, summary)) = self.ended.pop_front()
        {
            let last = Batch { summary: Some(summary), ..Batch::default() };
            // Without its summary a spool only reads as unfinished.
            let _ = open.segment.write(&self.tables, &[], &last).and_then(|()| open.segment.sync());
            self.close(&open);
        }
    }

    fn awaits_names(&self, segment: &Segment, summary: &Summary) -> bool {
        let is_recent = self.now_ns < segment.start_ns + summary.duration_ns + JIT_PATIENCE_NS;
        segment.frame_limit > self.named || (is_recent && segment.lacks_jit_names(&self.tables))
    }

    fn close(&self, open: &Open) {
        self.shared.folder.close(open.index, open.segment.bytes());
    }

    fn pause(&self, error: &io::Error) {
        let Shared { folder, metrics, .. } = &*self.shared;
        metrics.write_errors.add(1);
        if !metrics.is_paused.swap(true, Ordering::Relaxed) {
            let path = folder.path.display();
            log::warn!("cannot write in {path}: {error}; samples are lost until that is mended");
        }
    }

    fn count(&mut self, batch: &Batch) {
        let metrics = &self.shared.metrics;
        let cpu = self.header.stream_named(Mode::Cpu.name());
        let on_cpu = batch.samples.iter().filter(|sample| Some(sample.stream) == cpu);
        metrics.profiled_ns.add(on_cpu.map(|sample| sample.weight).sum());
        batch.losses.iter().for_each(|loss| metrics.lose(loss.reason, loss.count));
        if let Some(room) = self.room {
            self.room = room.checked_sub(memory_for(batch));
            self.shared.should_renew.fetch_or(self.room.is_none(), Ordering::Relaxed);
        }
    }
}

impl Sink for History {
    /// Never fails: what cannot be written is counted.
    fn write(&mut self, mut batch: Batch) -> io::Result<()> {
        self.count(&batch);
        let named: Vec<FrameId> = batch.namings.iter().map(|naming| naming.frame).collect();
        self.tables.absorb(&mut batch);
        self.notes.extend(batch.notes.iter().take(MAX_NOTES - self.notes.len()).cloned());
        for &change in &batch.periods {
            self.periods.retain(|earlier| earlier.stream != change.stream);
            self.periods.push(change);
        }
        let summary = batch.summary.take();

        for (mut open, summary) in std::mem::take(&mut self.ended) {
            match open.segment.write(&self.tables, &named, &Batch::default()) {
                Ok(()) => self.ended.push_back((open, summary)),
                Err(_) => self.close(&open),
            }
        }
        if let Some(mut open) = self.current.take() {
            match open.segment.write(&self.tables, &named, &batch) {
                Ok(()) => self.current = Some(open),
                Err(error) => {
                    self.close(&open);
                    self.pause(&error);
                }
            }
        }
        if self.current.is_none() {
            let count = batch.samples.len() as u64;
            self.shared.metrics.lose(LossReason::Unwritten, count);
            self.unwritten += count + batch.losses.iter().map(Loss::samples).sum::<u64>();
        }

        if let Some(summary) = summary {
            self.now_ns = summary.duration_ns;
            self.end();
            (self.now_ns, self.named) = (u64::MAX, usize::MAX);
            self.close_named();
        }
        Ok(())
    }

    fn reach(&mut self, mark: Mark) {
        match mark {
            // The spools of a later history must get the later numbers.
            Mark::Time(_) if self.number < self.shared.histories.load(Ordering::Relaxed) => {}
            Mark::Time(time_ns) => {
                self.now_ns = time_ns;
                self.tick();
            }
            Mark::Named(frames) => {
                self.named = frames;
                self.close_named();
            }
        }
    }
}

/// Roughly what a batch's definitions take, here and in the recording's caches.
fn memory_for(batch: &Batch) -> usize {
    let symbols = batch.namings.iter().flat_map(|naming| &naming.symbols);
    let text = |it: &Symbol| it.function.len() + it.linkage_name.as_deref().map_or(0, str::len);
    let names: usize = symbols.map(|symbol| size_of::<Symbol>() + 24 + text(symbol)).sum();
    let labels = batch.label_sets.iter().flat_map(LabelSet::pairs);
    let labels: usize = labels.map(|(key, value)| 128 + key.len() + value.len()).sum();
    let nodes = batch.stacks.len() + batch.links.len();
    let others = batch.images.len() + batch.threads.len();
    names + labels + nodes * 48 + batch.frames.len() * 160 + others * 320
}
