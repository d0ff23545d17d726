//! Cuts a recording into spools that each stand alone.
//!
//! The recording's definitions are kept here, so a rotation makes nobody unwind or name anything
//! again. When they have grown large, the recording is renewed and gets a new history.

mod memory;
mod pause;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Shared;
use super::folder::BLOCK;
use super::segment::{Segment, split_before};
use crate::model::{
    Batch, Change, FrameId, Header, Inventory, Loss, LossReason, Mode, PeriodChange, RecordingId,
    State, Stream, Summary, Tables,
};
use crate::record::{Mark, Sink};
use crate::spool::Rotated;
use crate::sys::{budget, clock};
use memory::memory_for;
use pause::PauseSpool;

/// How many ended spools may wait for the names of their last frames.
const MAX_ENDED: usize = 16;
/// A runtime may buffer the names of its code, or never give them.
const JIT_PATIENCE_NS: u64 = 10_000_000_000;
/// A wait is told of when it ends or is polled, and may then be held back for a few polls.
const WAIT_PATIENCE_NS: u64 = 4_000_000_000;
const MAX_NOTES: usize = 200;
/// The memory that definitions may take: a fixed part, and one for each CPU.
const BUDGET: (usize, usize) = (16 << 20, 2 << 20);

struct Open {
    name: Rotated,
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
    /// What the live streams hold. Every spool starts with that too.
    inventory: Inventory,
    /// `None` while writing is paused.
    current: Option<Open>,
    ended: VecDeque<(Open, Summary)>,
    /// The last [`Mark`]s.
    now_ns: u64,
    named: usize,
    rotate_at_ns: u64,
    /// Our CPU time when the current spool began.
    cpu_ns: u64,
    /// The samples that were lost in this pause, and the spool that counts them, if one could be made.
    unwritten: u64,
    pause_spool: Option<PauseSpool>,
}

impl History {
    pub(super) fn new(header: &Header, shared: Arc<Shared>) -> Self {
        let (mut header, own) = (header.clone(), &shared.settings.labels);
        header.labels.retain(|(key, _)| own.iter().all(|(own, _)| own != key));
        header.labels.extend_from_slice(own);
        let cpus = crate::sys::procfs::cpus("online").map_or(1, |cpus| cpus.len());
        let mut history = Self {
            number: shared.histories.fetch_add(1, Ordering::Relaxed) + 1,
            header,
            stepped_ns: shared.folder.stepped_ns(),
            tables: Tables::default(),
            room: Some(budget::share(8).min(BUDGET.0 + BUDGET.1 * cpus)),
            notes: Vec::new(),
            periods: Vec::new(),
            inventory: Inventory::default(),
            current: None,
            ended: VecDeque::new(),
            now_ns: 0,
            named: 0,
            rotate_at_ns: 0,
            cpu_ns: 0,
            unwritten: 0,
            pause_spool: None,
            shared,
        };
        if history.number == 1
            && let count @ 1.. = history.shared.folder.expire(0)
        {
            log::info!("Deleted {count} spools that were beyond the limits");
        }
        history.tick();
        history.shared.metrics.ticked_ns.set(clock::monotonic());
        history
    }

    /// Rotates if it is time, tries again after a pause, and applies the retention.
    fn tick(&mut self) {
        let Shared { settings, folder, should_rotate, .. } = &*self.shared;
        let step_ns = folder.stepped_ns() - self.stepped_ns;
        self.stepped_ns += step_ns;
        self.header.start_unix_ns = self.header.start_unix_ns.wrapping_add_signed(step_ns);
        let is_due = self.now_ns >= self.rotate_at_ns;
        if is_due {
            let every = u64::try_from(settings.rotate.as_nanos()).unwrap_or(u64::MAX);
            self.rotate_at_ns = (self.now_ns - self.now_ns % every).saturating_add(every);
        }
        let has_room = |open: &Open| open.segment.bytes() < folder.max_spool_bytes();
        let is_asked = should_rotate.swap(false, Ordering::Relaxed);
        let can_go_on = self.current.as_ref().is_some_and(has_room) && !folder.is_removed();
        if is_due || is_asked || step_ns != 0 || !can_go_on {
            self.end();
            self.begin();
        }
        self.close_named();
        self.shared.folder.expire(self.open_bytes());
    }

    /// What the spools take that are not closed yet.
    fn open_bytes(&self) -> u64 {
        let open = self.ended.iter().map(|(open, _)| open).chain(&self.current);
        open.map(|open| open.segment.bytes().next_multiple_of(BLOCK)).sum()
    }

    /// The header of a spool that starts now.
    fn new_header(&self) -> Header {
        let start_unix_ns = self.header.start_unix_ns.wrapping_add(self.now_ns);
        Header { id: RecordingId::random(), start_unix_ns, ..self.header.clone() }
    }

    fn begin(&mut self) {
        let created = self
            .create()
            .or_else(|error| if self.make_room(&error) { self.create() } else { Err(error) });
        match created {
            Ok(open) => {
                self.close_pause_spool();
                if self.shared.metrics.is_paused.swap(false, Ordering::Relaxed) {
                    log::info!("Writing goes on; {} samples were lost", self.unwritten);
                }
                self.current = Some(open);
                (self.unwritten, self.cpu_ns) = (0, clock::process_cpu());
            }
            Err(error) => self.pause(&error),
        }
    }

    fn create(&self) -> io::Result<Open> {
        let header = self.new_header();
        let untold = self.unwritten - self.pause_spool.as_ref().map_or(0, |spool| spool.count);
        let (notes, periods) = (self.notes.clone(), self.periods.clone());
        let samples = self.inventory.samples(self.now_ns, Change::Carried).collect();
        let losses = pause::unwritten(untold);
        let first = Batch { samples, periods, losses, notes, ..Batch::default() };
        let begin = |file| {
            let mut segment = Segment::new(file, &header, self.now_ns)?;
            segment.write(&self.tables, &[], &first).map(|()| segment)
        };
        let (start_unix_ns, reserve) = (header.start_unix_ns, PauseSpool::room(&header)?);
        let created = self.shared.folder.create(start_unix_ns, reserve, self.open_bytes(), begin);
        created.map(|(name, segment)| Open { name, segment })
    }

    fn make_room(&self, error: &io::Error) -> bool {
        self.shared.folder.make_room(error, self.open_bytes())
    }

    /// Writes to the current spool, if there is one. An error closes that.
    fn append(&mut self, named: &[FrameId], batch: &Batch) -> io::Result<()> {
        if let Some(mut open) = self.current.take() {
            open.segment.write(&self.tables, named, batch).inspect_err(|_| self.close(&open))?;
            self.current = Some(open);
        }
        Ok(())
    }

    fn end(&mut self) {
        if let Some(open) = self.current.take() {
            let duration_ns = self.now_ns.saturating_sub(open.segment.start_ns);
            let profiler_cpu_ns = clock::process_cpu() - self.cpu_ns;
            self.ended
                .push_back((open, Summary { duration_ns, profiler_cpu_ns, is_stopped: true }));
        }
    }

    /// Closes the ended spools that no more names or waits will come for.
    fn close_named(&mut self) {
        while let Some((open, summary)) = self.ended.front()
            && (self.ended.len() > MAX_ENDED || !self.awaits_more(&open.segment, summary))
            && let Some((mut open, summary)) = self.ended.pop_front()
        {
            let last = Batch { summary: Some(summary), ..Batch::default() };
            // Without its summary a spool only reads as unfinished.
            let _ = open.segment.write(&self.tables, &[], &last).and_then(|()| open.segment.sync());
            self.close(&open);
        }
    }

    fn awaits_more(&self, segment: &Segment, summary: &Summary) -> bool {
        let is_within = |time_ns| self.now_ns < segment.start_ns + summary.duration_ns + time_ns;
        segment.frame_limit > self.named
            || (is_within(WAIT_PATIENCE_NS) && self.header.streams.iter().any(Stream::has_waits))
            || (is_within(JIT_PATIENCE_NS) && segment.lacks_jit_names(&self.tables))
    }

    fn close(&self, open: &Open) {
        self.shared.folder.close(open.name, open.segment.bytes());
    }

    fn pause(&mut self, error: &io::Error) {
        let Shared { folder, metrics, .. } = &*self.shared;
        metrics.write_errors.add(1);
        if !metrics.is_paused.swap(true, Ordering::Relaxed) {
            let path = folder.path.display();
            log::warn!("cannot write in {path}: {error}; samples are lost until that is mended");
        }
        if self.pause_spool.is_none() {
            self.pause_spool = PauseSpool::create(folder, self.new_header()).ok();
        }
    }

    fn close_pause_spool(&mut self) {
        if let Some(spool) = self.pause_spool.take() {
            spool.close(&self.shared.folder);
        }
    }

    fn count(&mut self, batch: &Batch) {
        let metrics = &self.shared.metrics;
        let cpu = [Mode::Cpu, Mode::Wall].iter().find_map(|it| self.header.stream_named(it.name()));
        let on_cpu =
            batch.samples.iter().filter(|it| Some(it.stream) == cpu && it.state == State::Running);
        metrics.profiled_ns.add(on_cpu.map(|sample| sample.weight).sum());
        batch.losses.iter().for_each(|loss| metrics.lose(loss.reason, loss.count));
        // A renewal would not be rid of what the one before had to carry over.
        let is_carried = batch.samples.first().is_some_and(|it| it.change == Some(Change::Carried));
        if let Some(room) = self.room.filter(|_| !is_carried) {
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
            let end_ns = open.segment.start_ns + summary.duration_ns;
            let late =
                Batch { samples: split_before(&mut batch.samples, end_ns), ..Batch::default() };
            if open.segment.write(&self.tables, &named, &late).is_ok() {
                self.ended.push_back((open, summary));
            } else {
                self.close(&open);
                batch.samples.extend(late.samples);
            }
        }
        let appended = self.append(&named, &batch).or_else(|error| {
            if !self.make_room(&error) {
                return Err(error);
            }
            self.begin();
            self.append(&named, &batch)
        });
        if let Err(error) = appended {
            self.pause(&error);
        }
        self.inventory.apply(&batch.samples);
        if self.current.is_none() {
            let count = batch.samples.len() as u64;
            self.shared.metrics.lose(LossReason::Unwritten, count);
            self.unwritten += count + batch.losses.iter().map(Loss::samples).sum::<u64>();
            if let Some(spool) = &mut self.pause_spool {
                spool.set_count(self.unwritten);
            }
        }

        if let Some(summary) = summary {
            self.now_ns = summary.duration_ns;
            self.end();
            (self.now_ns, self.named) = (u64::MAX, usize::MAX);
            self.close_named();
            self.close_pause_spool();
        }
        Ok(())
    }

    fn into_tables(self) -> Tables {
        self.tables
    }

    fn reach(&mut self, mark: Mark) {
        match mark {
            // The spools of a later history must get the later numbers.
            Mark::Time(_) if self.number < self.shared.histories.load(Ordering::Relaxed) => {}
            Mark::Time(time_ns) => {
                let has_moved = std::mem::replace(&mut self.now_ns, time_ns) < time_ns;
                self.tick();
                if has_moved {
                    self.shared.metrics.ticked_ns.set(clock::monotonic());
                }
            }
            Mark::Named(frames) => {
                self.named = frames;
                self.close_named();
            }
        }
    }
}
