//! What is known about some spools besides their samples.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::builds::{self, Build};
use crate::model::{LossReason, Stream};
use crate::profile::error::Error;
use crate::profile::facts::Facts;
use crate::profile::labels::listed;

const MAX_WARNINGS: usize = 10;

#[derive(Serialize, Deserialize)]
#[serde(remote = "Stream")]
struct StreamFields {
    name: String,
    unit: String,
    period: u64,
    attributes: Vec<(String, String)>,
}

/// Of one stream. Times count from 1970.
#[derive(Clone, Serialize, Deserialize)]
pub struct Coverage {
    #[serde(with = "StreamFields")]
    pub stream: Stream,
    pub recorded: Vec<Range<u64>>,
    /// Before any filter.
    pub samples: u64,
    /// By the code of their reason.
    pub losses: BTreeMap<u8, u64>,
    /// The shortest and the longest.
    pub periods: [u64; 2],
}

impl Coverage {
    pub fn new(stream: Stream) -> Self {
        let (recorded, samples, losses) = Default::default();
        Self { periods: [stream.period; 2], stream, recorded, samples, losses }
    }

    pub fn add_loss(&mut self, code: u8, count: u64) {
        let sum = self.losses.entry(code).or_default();
        *sum = sum.saturating_add(count);
    }

    pub fn add_period(&mut self, period: u64) {
        self.periods = [self.periods[0].min(period), self.periods[1].max(period)];
    }

    fn add(&mut self, other: Self) {
        self.stream.period = self.stream.period.min(other.stream.period);
        self.samples = self.samples.saturating_add(other.samples);
        other.periods.into_iter().for_each(|period| self.add_period(period));
        other.losses.into_iter().for_each(|(code, count)| self.add_loss(code, count));
        self.recorded.extend(other.recorded);
    }

    pub fn to_facts(&self, start_unix_ns: u64) -> Facts {
        let losses = (self.losses.iter())
            .filter_map(|(&code, &count)| Some((LossReason::from_code(code.into())?, count)));
        let mut facts = Facts {
            start_unix_ns,
            duration_ns: self.recorded.iter().map(|it| it.end - it.start).sum(),
            is_service: true,
            samples: self.samples,
            losses: losses.collect(),
            ..Facts::default()
        };
        for time in &self.recorded {
            let [start, end] = [time.start, time.end].map(|it| it.saturating_sub(start_unix_ns));
            facts.add_recorded(start..end);
        }
        // A graph tells only between which rates it was sampled.
        for (time_ns, period) in (0..).zip(self.periods) {
            facts.set_period(time_ns, period, self.stream.period);
        }
        facts
    }
}

/// Sorts them, and makes one of those that are at most `gap_ns` apart.
pub fn unite(ranges: &mut Vec<Range<u64>>, gap_ns: u64) {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let is_joined = next.start.saturating_sub(kept.end) <= gap_ns;
        kept.end = kept.end.max(if is_joined { next.end } else { 0 });
        is_joined
    });
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Head {
    /// Holds all that the spools recorded, however far a sample reaches.
    pub extent: Option<Range<u64>>,
    /// The keys by which the samples can no longer be told apart.
    pub omitted: BTreeSet<String>,
    pub streams: Vec<Coverage>,
    pub builds: Vec<Build>,
    pub warnings: Vec<String>,
}

impl Head {
    /// Returns the index that each of `other`'s streams has here.
    pub fn add(&mut self, other: Self) -> Vec<usize> {
        let extents = self.extent.take().into_iter().chain(other.extent);
        self.extent = extents.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
        self.omitted.extend(other.omitted);
        self.warnings.extend(other.warnings);
        self.warnings.truncate(MAX_WARNINGS);
        // Joined whenever their number has doubled.
        let before = self.builds.len().max(1 << 10).ilog2();
        self.builds.extend(other.builds);
        if self.builds.len().max(1).ilog2() > before {
            builds::join(&mut self.builds);
        }
        let add = |other: Coverage| {
            let is_same = |it: &Coverage| it.stream.is_like(&other.stream);
            let index = self.streams.iter().position(is_same).unwrap_or(self.streams.len());
            match self.streams.get_mut(index) {
                Some(known) => known.add(other),
                None => self.streams.push(other),
            }
            index
        };
        other.streams.into_iter().map(add).collect()
    }

    /// Puts all that was added in order.
    pub fn finish(&mut self) {
        builds::join(&mut self.builds);
        self.streams.iter_mut().for_each(|stream| unite(&mut stream.recorded, 0));
    }

    /// The index of a stream, if any of the spools has it.
    pub fn find(&self, name: &str) -> Result<Option<usize>, Error> {
        let mut found = self.streams.iter().enumerate().filter(|it| it.1.stream.name == name);
        let describe = |it: &Coverage| {
            let measured = it.stream.field().unwrap_or(&it.stream.unit);
            listed([format!("the stream {name} of {measured}")])
        };
        match (found.next(), found.next()) {
            (Some((_, one)), Some((_, other))) => Err(Error::Mixed(describe(one), describe(other))),
            (first, _) => Ok(first.map(|(index, _)| index)),
        }
    }
}
