//! Reads one recording into the profiles of its streams.

use std::ops::Range;
use std::path::Path;

use super::error::Error;
use super::facts::Facts;
use super::filter::Filter;
use super::held::{Installment, Steps};
use super::input::{Input, unreadable};
use super::interval::{clip, spread_if_heavy};
use super::measure::{Measure, share};
use super::merge::Merger;
use super::tables::Profile;
use super::tally::Tally;
use super::timeline::Detail;
use crate::model::{Batch, Change, Header, PageNumbers, Sample, Stream, StreamId, Summary, Tables};
use crate::spool::Damage;

/// Months of spools can hold more notes than anyone reads.
const MAX_NOTES: usize = 1000;

/// One stream's profile in the making.
pub struct Builder<'a> {
    measure: Measure,
    detail: Detail,
    merger: Merger<'a>,
    facts: Facts,
    /// The end of the time that the recordings so far cover.
    covered_unix_ns: u64,
}

impl<'a> Builder<'a> {
    pub fn new(filter: &'a Filter, measure: Measure, detail: Detail, facts: Facts) -> Self {
        let merger = Merger::new(filter, measure.clone(), detail);
        Self { measure, detail, merger, covered_unix_ns: facts.start_unix_ns, facts }
    }

    pub fn finish(mut self, warnings: &[String]) -> Profile {
        self.facts.warnings.extend_from_slice(warnings);
        self.merger.finish(self.facts)
    }
}

/// One stream of the recording that is being read.
struct Part<'b, 'a> {
    builder: &'b mut Builder<'a>,
    stream: StreamId,
    tally: Tally,
    has_samples: bool,
}

/// From a recording's times to the profile's.
pub struct Clock<'a> {
    pub start_unix_ns: u64,
    pub window: &'a Range<u64>,
}

impl Clock<'_> {
    #[inline]
    fn unix_ns(&self, time_ns: u64) -> u64 {
        self.start_unix_ns.saturating_add(time_ns)
    }

    #[inline]
    pub fn is_in_window(&self, time_ns: u64) -> bool {
        self.window.contains(&self.unix_ns(time_ns))
    }

    /// What is before the window counts as its start.
    #[inline]
    pub fn convert(&self, time_ns: u64) -> u64 {
        self.unix_ns(time_ns).saturating_sub(self.window.start)
    }

    /// Leaves the part of `sample` that is in the window, and tells whether there is one.
    #[inline]
    pub fn cut(&self, sample: &mut Sample, stream: &Stream) -> bool {
        if let Some(change) = sample.change {
            return self.cut_change(sample, change);
        }
        spread_if_heavy(sample, stream);
        sample.time_ns = self.unix_ns(sample.time_ns);
        let is_in_window = clip(sample, self.window);
        sample.time_ns = sample.time_ns.saturating_sub(self.window.start);
        is_in_window
    }

    /// What came before the window is kept at time 0, since it made what was held then.
    fn cut_change(&self, sample: &mut Sample, change: Change) -> bool {
        let unix_ns = self.unix_ns(sample.time_ns);
        if unix_ns >= self.window.start {
            sample.time_ns = (unix_ns - self.window.start).max(1);
        } else {
            let earlier = if change.sign() > 0 { Change::Carried } else { Change::Released };
            (sample.time_ns, sample.change) = (0, Some(earlier));
        }
        unix_ns < self.window.end
    }

    /// Whether the recording that has this summary was over when the window began.
    pub fn is_over(&self, summary: Option<Summary>) -> bool {
        let is_before = |time_ns| self.unix_ns(time_ns) <= self.window.start;
        summary.is_some_and(|it| it.duration_ns > 0 && is_before(it.duration_ns))
    }
}

/// Adds the part of a recording that is in `window` to the builders whose streams it has.
pub fn read(
    input: &Input,
    window: &Range<u64>,
    filter: &Filter,
    builders: &mut [Builder<'_>],
    kernel_pages: &mut PageNumbers,
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    let Some(mut reader) = input.reader_or_warn(warnings) else { return Ok(()) };
    reader.kernel_pages = std::mem::take(kernel_pages);
    let (header, mut tables) = (&input.header, Tables::default());
    let clock = Clock { start_unix_ns: header.start_unix_ns, window };
    let mut parts: Vec<_> = builders
        .iter_mut()
        .filter_map(|builder| Part::begin(builder, header, filter, &clock))
        .collect();
    let (mut summary, mut latest, mut of_stream) = (None, 0, Vec::new());
    while let Some(mut batch) = reader.next_batch().map_err(unreadable(&input.path))? {
        tables.absorb(&mut batch);
        batch.samples.retain_mut(|sample| {
            latest = sample.time_ns.saturating_add(sample.duration_ns).max(latest);
            clock.cut(sample, &header.streams[sample.stream.index()])
        });
        for part in &mut parts {
            if header.streams.len() == 1 {
                part.add_samples(&batch.samples, filter);
            } else {
                of_stream.clear();
                of_stream.extend(batch.samples.iter().filter(|it| it.stream == part.stream));
                part.add_samples(&of_stream, filter);
            }
            part.add_facts(&batch, &clock);
        }
        summary = batch.summary.or(summary);
    }
    for part in parts {
        part.end(input, &tables, summary, latest, &clock);
    }
    warnings.extend(describe_damage(&input.path, reader.damage()));
    *kernel_pages = reader.kernel_pages;
    Ok(())
}

impl<'b, 'a> Part<'b, 'a> {
    fn begin(
        builder: &'b mut Builder<'a>,
        header: &Header,
        filter: &Filter,
        clock: &Clock<'_>,
    ) -> Option<Self> {
        let stream = header.stream_named(&builder.measure.name)?;
        let period = header.streams[stream.index()].period;
        builder.facts.set_period(clock.convert(0), period, builder.measure.period);
        let tally = Tally::of(&header.streams[stream.index()], filter, builder.detail);
        Some(Self { tally, builder, stream, has_samples: false })
    }

    fn add_samples(&mut self, samples: &[Sample], filter: &Filter) {
        self.tally.add(&filter.weigh(&self.builder.measure, &filter.on_its_cpus(samples)));
        self.has_samples |= !samples.is_empty();
        self.builder.facts.samples += samples.len() as u64;
    }

    fn add_facts(&mut self, batch: &Batch, clock: &Clock<'_>) {
        let Builder { facts, measure, .. } = &mut *self.builder;
        for loss in &batch.losses {
            if loss.stream.is_none_or(|it| it == self.stream) && clock.is_in_window(loss.time_ns) {
                facts.add_loss(loss);
            }
        }
        for change in &batch.periods {
            if change.stream == self.stream && clock.unix_ns(change.time_ns) < clock.window.end {
                facts.set_period(clock.convert(change.time_ns), change.period, measure.period);
            }
        }
        for note in &batch.notes {
            if facts.notes.len() < MAX_NOTES && !facts.notes.contains(note) {
                facts.notes.push(note.clone());
            }
        }
    }

    /// Without a summary, the recording is taken to end at its `latest` sample.
    fn end(
        mut self,
        input: &Input,
        tables: &Tables,
        summary: Option<Summary>,
        latest: u64,
        clock: &Clock<'_>,
    ) {
        let Builder { merger, facts, covered_unix_ns: covered, .. } = self.builder;
        let header = &input.header;
        if clock.is_over(summary) {
            self.tally.steps = Steps::default();
        }
        self.tally.part_of = input.series().map(|series| Installment {
            series,
            start_ns: clock.convert(0),
            end_ns: clock.convert(summary.map_or(latest, |it| it.duration_ns)),
        });
        merger.add(header, tables, self.tally);
        let start = clock.start_unix_ns.max(clock.window.start);
        let end = clock.unix_ns(summary.map_or(latest, |it| it.duration_ns)).min(clock.window.end);
        // It may have been read only because a heavy sample could reach into the window.
        facts.ids.extend((end >= start || self.has_samples).then_some(header.id));
        facts.duration_ns += end.saturating_sub(start.max(*covered));
        // The last sample may be at the very end, or just after it.
        let beyond = clock.unix_ns(latest.saturating_add(1)).min(clock.window.end);
        facts.add_recorded(clock.convert(0)..end.max(beyond).saturating_sub(clock.window.start));
        *covered = end.max(*covered);
        facts.finished &= summary.is_some();
        facts.is_stopped |= summary.is_none_or(|it| it.is_stopped);
        if let Some(summary) = summary {
            let cpu = facts.profiler_cpu_ns.get_or_insert(0);
            let part = share(end.saturating_sub(start), summary.duration_ns);
            *cpu = cpu.saturating_add((part * summary.profiler_cpu_ns as f64) as u64);
        }
    }
}

pub fn describe_damage(path: &Path, damage: Damage) -> Option<String> {
    let what = match damage {
        Damage { bytes: 0, blocks: 0 } => return None,
        Damage { bytes, blocks: 0 } => format!("{bytes} bytes were skipped"),
        Damage { bytes, blocks } => format!("{bytes} bytes and {blocks} blocks were skipped"),
    };
    Some(format!("{} is cut or damaged: {what}; every intact block was read", path.display()))
}
