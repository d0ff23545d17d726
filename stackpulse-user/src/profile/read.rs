//! Reads one recording into the profiles of its streams.

use std::ops::Range;

use super::error::Error;
use super::facts::Facts;
use super::filter::Filter;
use super::input::{Input, unreadable};
use super::interval::clip;
use super::measure::{Measure, share};
use super::merge::Merger;
use super::tables::Profile;
use super::tally::Tally;
use super::timeline::Detail;
use crate::model::{Batch, Header, Sample, StreamId, Summary, Tables};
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
}

/// From a recording's times to the profile's.
struct Clock<'a> {
    start_unix_ns: u64,
    window: &'a Range<u64>,
}

impl Clock<'_> {
    #[inline]
    fn unix_ns(&self, time_ns: u64) -> u64 {
        self.start_unix_ns.saturating_add(time_ns)
    }

    #[inline]
    fn is_in_window(&self, time_ns: u64) -> bool {
        self.window.contains(&self.unix_ns(time_ns))
    }

    /// What is before the window counts as its start.
    #[inline]
    fn convert(&self, time_ns: u64) -> u64 {
        self.unix_ns(time_ns).saturating_sub(self.window.start)
    }
}

/// Adds the part of a recording that is in `window` to the builders whose streams it has.
pub fn read(
    input: &Input,
    window: &Range<u64>,
    builders: &mut [Builder<'_>],
    warnings: &mut Vec<String>,
) -> Result<(), Error> {
    let Some(mut reader) = input.reader_or_warn(warnings) else { return Ok(()) };
    let (header, mut tables) = (&input.header, Tables::default());
    let clock = Clock { start_unix_ns: header.start_unix_ns, window };
    let mut parts: Vec<_> =
        builders.iter_mut().filter_map(|builder| Part::begin(builder, header, &clock)).collect();
    let (mut summary, mut latest, mut of_stream) = (None, 0, Vec::new());
    while let Some(mut batch) = reader.next_batch().map_err(unreadable(&input.path))? {
        tables.absorb(&mut batch);
        batch.samples.retain_mut(|sample| {
            latest = sample.time_ns.saturating_add(sample.duration_ns).max(latest);
            sample.time_ns = clock.unix_ns(sample.time_ns);
            let is_in_window = clip(sample, window);
            sample.time_ns = sample.time_ns.saturating_sub(window.start);
            is_in_window
        });
        for part in &mut parts {
            if header.streams.len() == 1 {
                part.add_samples(&batch.samples);
            } else {
                of_stream.clear();
                of_stream.extend(batch.samples.iter().filter(|it| it.stream == part.stream));
                part.add_samples(&of_stream);
            }
            part.add_facts(&batch, &clock);
        }
        summary = batch.summary.or(summary);
    }
    for part in parts {
        part.end(header, &tables, summary, latest, &clock);
    }
    warnings.extend(describe(reader.damage()).map(|what| {
        format!("{} is cut or damaged: {what}; every intact block was read", input.path.display())
    }));
    Ok(())
}

impl<'b, 'a> Part<'b, 'a> {
    fn begin(builder: &'b mut Builder<'a>, header: &Header, clock: &Clock<'_>) -> Option<Self> {
        let stream = header.stream_named(&builder.measure.name)?;
        let period = header.streams[stream.index()].period;
        builder.facts.ids.push(header.id);
        builder.facts.set_period(clock.convert(0), period, builder.measure.period);
        Some(Self { tally: Tally::new(builder.detail), builder, stream })
    }

    fn add_samples(&mut self, samples: &[Sample]) {
        self.tally.add(samples);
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
        self,
        header: &Header,
        tables: &Tables,
        summary: Option<Summary>,
        latest: u64,
        clock: &Clock<'_>,
    ) {
        let Builder { merger, facts, covered_unix_ns: covered, .. } = self.builder;
        merger.add(header, tables, self.tally);
        let start = clock.start_unix_ns.max(clock.window.start);
        let end = clock.unix_ns(summary.map_or(latest, |it| it.duration_ns)).min(clock.window.end);
        facts.duration_ns += end.saturating_sub(start.max(*covered));
        *covered = end.max(*covered);
        facts.finished &= summary.is_some();
        if let Some(summary) = summary {
            let cpu = facts.profiler_cpu_ns.get_or_insert(0);
            let part = share(end.saturating_sub(start), summary.duration_ns);
            *cpu = cpu.saturating_add((part * summary.profiler_cpu_ns as f64) as u64);
        }
    }
}

fn describe(damage: Damage) -> Option<String> {
    match damage {
        Damage { bytes: 0, blocks: 0 } => None,
        Damage { bytes, blocks: 0 } => Some(format!("{bytes} bytes were skipped")),
        Damage { bytes, blocks } => Some(format!("{bytes} bytes and {blocks} blocks were skipped")),
    }
}
