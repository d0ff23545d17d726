//! What a query wants of one spool or one summary, and how a spool gives that.

use std::ops::Range;

use super::adder::{Adder, Sums};
use super::call_tree::stacks_through;
use super::cells::Cell;
use super::coverage::{Coverage, Head};
use super::groups::Groups;
use super::rows::Row;
use crate::model::{Batch, Tables};
use crate::profile::input::Input;
use crate::profile::interval::{clip, spread_if_heavy};
use crate::profile::read::describe_damage;
use crate::spool;

#[derive(Clone)]
pub struct Wanted<'a> {
    /// In nanoseconds since 1970.
    pub window: Range<u64>,
    /// The default is all.
    pub stream: Option<&'a str>,
    /// That of the cells, if any are wanted.
    pub step_ns: Option<u64>,
    /// Only the samples with this function count in cells.
    pub function: Option<&'a str>,
}

impl Wanted<'_> {
    pub fn has(&self, stream: &Coverage) -> bool {
        self.stream.is_none_or(|name| name == stream.stream.name)
    }
}

#[derive(Default)]
pub struct Part {
    pub head: Head,
    pub tables: Tables,
    /// For each of the head's streams.
    pub sums: Vec<(Vec<Row>, Vec<Cell>)>,
}

impl Part {
    /// It cuts samples to the window as [`read`](crate::profile::read::read) does.
    pub fn of_spool(
        input: &Input,
        wanted: &Wanted<'_>,
        groups: &mut Groups<'_>,
    ) -> Result<Self, spool::Error> {
        let charted = wanted.function.map(|name| stacks_with(input, name)).transpose()?;
        let (header, mut reader) = (&input.header, input.reader()?);
        let (start_ns, window) = (header.start_unix_ns, &wanted.window);
        let mut streams: Vec<_> = header.streams.iter().cloned().map(Coverage::new).collect();
        let sums =
            streams.iter().map(|it| wanted.has(it).then(|| Sums::new(&it.stream, wanted.step_ns)));
        let mut adder = Adder::new(header, sums.collect(), groups, charted);
        let (mut length, mut latest, mut reach) = (None, 0, 0);
        while let Some(mut batch) = reader.next_batch()? {
            adder.tables.absorb(&mut batch);
            batch.samples.retain_mut(|sample| {
                latest = sample.time_ns.saturating_add(sample.duration_ns).max(latest);
                spread_if_heavy(sample, &header.streams[sample.stream.index()]);
                reach = sample.time_ns.saturating_add(sample.duration_ns.max(1)).max(reach);
                sample.time_ns = start_ns.saturating_add(sample.time_ns);
                // A change from before the window has made what is held in it.
                let counts = sample.change.is_some() || clip(sample, window);
                streams[sample.stream.index()].samples += u64::from(counts);
                counts
            });
            adder.add(&batch.samples);
            add_facts(&mut streams, &batch, start_ns, window);
            reach =
                batch.losses.iter().map(|it| it.time_ns.saturating_add(1)).fold(reach, u64::max);
            length = batch.summary.map(|it| it.duration_ns).or(length);
        }

        let end_ns = start_ns.saturating_add(length.unwrap_or(latest));
        let recorded = start_ns.max(window.start)..end_ns.min(window.end);
        streams.iter_mut().for_each(|stream| stream.recorded.push(recorded.clone()));
        let sums = adder.finish(&recorded);
        let head = Head {
            extent: Some(start_ns..end_ns.max(start_ns.saturating_add(reach))),
            streams,
            builds: wanted.step_ns.map(|_| adder.builds(end_ns)).unwrap_or_default(),
            warnings: describe_damage(&input.path, reader.damage()).into_iter().collect(),
            ..Head::default()
        };
        Ok(Self { head, tables: adder.tables, sums })
    }

    pub fn of_warnings(warnings: Vec<String>) -> Self {
        Self { head: Head { warnings, ..Head::default() }, ..Self::default() }
    }
}

fn add_facts(streams: &mut [Coverage], batch: &Batch, start_ns: u64, window: &Range<u64>) {
    for (index, stream) in streams.iter_mut().enumerate() {
        for loss in batch.losses.iter().filter(|it| it.stream.is_none_or(|it| it.index() == index))
        {
            if window.contains(&start_ns.saturating_add(loss.time_ns)) {
                stream.add_loss(loss.reason.code(), loss.count);
            }
        }
    }
    for change in batch.periods.iter().filter(|it| start_ns.saturating_add(it.time_ns) < window.end)
    {
        streams[change.stream.index()].add_period(change.period);
    }
}

/// A pass of its own, since names can come after their samples.
fn stacks_with(input: &Input, function: &str) -> Result<Vec<bool>, spool::Error> {
    let (mut reader, mut tables) = (input.reader()?, Tables::default());
    while let Some(mut batch) = reader.next_batch()? {
        tables.absorb(&mut batch);
    }
    Ok(stacks_through(&tables, function))
}
