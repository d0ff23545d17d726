//! The samples of some recordings that pass a filter, as one new spool.

use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::definitions::{Definitions, Ids};
use super::error::Error;
use super::filter::Filter;
use super::input::{Input, Source};
use super::load::{MAX_STREAMS, Plan, shared_labels};
use super::merge::Merger;
use super::progress::{Progress, Stage};
use super::read::Clock;
use super::tables::Profile;
use super::tally::{Key, Tally};
use super::timeline::Detail;
use super::words::span;
use crate::model::{
    Batch, Change, Header, Inventory, Loss, PeriodChange, RecordingId, Sample, StreamId, Summary,
    Tables,
};
use crate::spool::Writer;

pub struct Excerpt<'a> {
    filter: &'a Filter,
    plan: Plan,
    /// Of each stream that it holds.
    pub profiles: Vec<Profile>,
}

impl<'a> Excerpt<'a> {
    /// It has all streams, unless the filter names one. Frames are never taken out.
    pub fn new(sources: Vec<Source>, filter: &'a Filter) -> Result<Self, Error> {
        let plan = Plan::new(
            if filter.stream.is_some() { 1 } else { MAX_STREAMS },
            sources,
            filter,
            Detail::Totals,
        )?;
        Ok(Self { profiles: plan.load(filter, Detail::Totals)?, plan, filter })
    }

    fn duration_ns(&self) -> u64 {
        let ends = self.profiles.iter().filter_map(|it| it.facts.recorded.last());
        ends.map(|it| it.end).max().unwrap_or_default()
    }

    /// A spool is one stretch of time, so it cannot tell a gap from a time without samples.
    pub fn caveat(&self) -> Option<String> {
        let recorded = &self.profiles[0].facts.recorded;
        let gaps = recorded.last()?.end - recorded.iter().map(|it| it.end - it.start).sum::<u64>();
        (gaps > 0).then(|| {
            format!("{} of this excerpt were not recorded, and look idle in it", span(gaps))
        })
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Plan { inputs, window, measures, .. } = &self.plan;
        let header = Header {
            id: RecordingId::random(),
            start_unix_ns: window.start,
            streams: measures.iter().map(|it| it.0.clone()).collect(),
            labels: shared_labels(inputs.iter()),
            ..inputs[0].header.clone()
        };
        let (mut writer, mut definitions) = (Writer::new(out, &header)?, Definitions::default());
        let mut held = FxHashMap::default();
        Progress::begin(Stage::Reading, inputs.len());
        for input in inputs.iter().filter(|input| input.may_overlap(window)) {
            let before = input.series().and_then(|series| held.remove(&series));
            let after =
                self.copy(input, &header, &mut definitions, before.as_ref(), &mut writer)?;
            held.extend(input.series().map(|series| (series, after)));
            Progress::advance(1);
        }

        let facts = &self.profiles[0].facts;
        let periods = (0..).map(StreamId).zip(&self.profiles).flat_map(|(stream, profile)| {
            let changes = profile.facts.periods.iter();
            changes.map(move |&(time_ns, period)| PeriodChange { time_ns, stream, period })
        });
        let profiler_cpu_ns = facts.profiler_cpu_ns.unwrap_or_default();
        writer.write(&Batch {
            periods: periods.collect(),
            notes: facts.notes.iter().cloned().chain(self.caveat()).collect(),
            summary: Some(Summary {
                duration_ns: self.duration_ns(),
                profiler_cpu_ns,
                is_stopped: facts.is_stopped,
            }),
            ..Batch::default()
        })
    }

    /// Reads `input` twice, since the names that the filter needs may come after their samples.
    /// It takes over from the spool of its agent that left `before`, and returns what it leaves itself.
    fn copy(
        &self,
        input: &Input,
        header: &Header,
        definitions: &mut Definitions,
        before: Option<&Inventory>,
        writer: &mut Writer<&mut dyn Write>,
    ) -> io::Result<Inventory> {
        let (mut tables, mut summary) = (Tables::default(), None);
        let mut tallies: Vec<_> =
            header.streams.iter().map(|_| Tally::new(Detail::Totals)).collect();
        self.each_batch(input, header, |mut batch| {
            tables.absorb(&mut batch);
            summary = batch.summary.or(summary);
            for samples in batch.samples.chunk_by(|one, next| one.stream == next.stream) {
                tallies[samples[0].stream.index()].add(samples);
            }
            Ok(())
        })?;
        let kept = tallies.into_iter().zip(&self.plan.measures).map(|(tally, measure)| {
            let keys: Vec<Key> = tally.entries.iter().map(|&(key, _)| key).collect();
            let mut merger = Merger::new(self.filter, measure.clone(), Detail::Totals);
            let entries = merger.add(&input.header, &tables, tally);
            keys.into_iter().zip(entries).filter_map(|(key, entry)| entry.map(|_| key)).collect()
        });
        let kept: Vec<FxHashSet<Key>> = kept.collect();

        // The labels on which the recordings differ go to their samples.
        let own = input.header.labels.iter().filter(|it| !header.labels.contains(it));
        let labels =
            own.map(|(key, it)| (key.strip_prefix(Header::USER_LABEL).unwrap_or(key), &**it));
        let mut ids = Ids::new(&tables, labels.collect(), definitions);
        let clock = Clock { start_unix_ns: input.header.start_unix_ns, window: &self.plan.window };
        let (is_over, mut after) = (clock.is_over(summary), Inventory::default());
        let released = before.iter().flat_map(|it| it.samples(clock.convert(0), Change::Released));
        let mut released: Vec<Sample> = released.collect();
        self.each_batch(input, header, |Batch { mut samples, losses, .. }| {
            samples.retain(|it| kept[it.stream.index()].contains(&Key::of(it)));
            samples.retain(|it| it.change.is_none() || !is_over);
            let mut samples: Vec<_> = samples.into_iter().map(|it| ids.sample(it)).collect();
            for sample in samples.iter_mut().filter(|it| it.change == Some(Change::Carried)) {
                sample.change = before.map_or(sample.change, |_| Some(Change::Acquired));
            }
            after.apply(&samples);
            samples.append(&mut released);
            let batch = Batch { samples, losses, ..std::mem::take(&mut ids.new.batch) };
            if batch.is_empty() { Ok(()) } else { writer.write(&batch) }
        })?;
        Ok(after)
    }

    /// With the samples and losses that are in the window, in the times and streams of `header`.
    fn each_batch(
        &self,
        input: &Input,
        header: &Header,
        mut take: impl FnMut(Batch) -> io::Result<()>,
    ) -> io::Result<()> {
        let unreadable = |error| io::Error::other(format!("{}: {error}", input.path.display()));
        let (mut reader, own) = (input.reader().map_err(unreadable)?, &input.header.streams);
        let clock = Clock { start_unix_ns: input.header.start_unix_ns, window: &self.plan.window };
        let streams: Vec<_> = own.iter().map(|it| header.stream_named(&it.name)).collect();
        while let Some(mut batch) = reader.next_batch().map_err(unreadable)? {
            let samples = self.filter.on_its_cpus(&batch.samples);
            let samples = samples.iter().filter_map(|&(mut sample)| {
                let (index, stream) = (sample.stream.index(), streams[sample.stream.index()]?);
                clock.cut(&mut sample, &own[index]).then_some(Sample { stream, ..sample })
            });
            let losses = batch.losses.iter().filter(|it| clock.is_in_window(it.time_ns));
            let losses = losses.filter_map(|loss| {
                let stream = loss.stream.map_or(Some(None), |it| streams[it.index()].map(Some))?;
                Some(Loss { time_ns: clock.convert(loss.time_ns), stream, ..*loss })
            });
            (batch.samples, batch.losses) = (samples.collect(), losses.collect());
            take(batch)?;
        }
        Ok(())
    }
}
