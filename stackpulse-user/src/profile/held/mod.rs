//! Live streams. Their profile is what was held at one moment, and [`Held`] has all other moments.

mod joiner;
mod steps;
#[cfg(test)]
mod tests;
mod trend;

pub use joiner::{Installment, Joiner};
pub use steps::{Amount, Cause, Step, Steps};
pub use trend::Trend;

use super::entry::{Context, Entry};
use super::event::Event;
use super::measure::{Measure, Total};
use super::timeline::Timeline;
use super::words::span;
use crate::model::Stream;
use steps::{Instant, levels};

/// The moment that a profile is of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Snapshot {
    /// The end of the time range, or just before a recorded command ended.
    #[default]
    End,
    /// When the total was highest.
    Peak,
    /// Just before the last process was killed for lack of memory.
    Oom,
}

pub struct Held {
    /// By [`Step::entry`]. The profile's entries are only those that hold something at its moment.
    pub contexts: Vec<Context>,
    /// In time order.
    pub steps: Vec<Step>,
    pub snapshot: Snapshot,
    /// The profile has only what each entry has gained since the start of the time range.
    pub is_growth: bool,
    /// The steps from here on do not count for the profile.
    limit: Option<Instant>,
    end_ns: u64,
}

impl Held {
    pub(super) fn new(
        mut steps: Steps,
        entries: &[Entry],
        (snapshot, is_growth): (Snapshot, bool),
        end_ns: u64,
    ) -> Self {
        steps.sum();
        let contexts = entries.iter().map(|entry| entry.context).collect();
        let mut held =
            Self { contexts, steps: steps.all, snapshot, is_growth, limit: None, end_ns };
        held.limit = match snapshot {
            Snapshot::End => None,
            Snapshot::Peak => Some((held.peak().0, Cause::Killed)),
            // Without a kill, no step counts.
            Snapshot::Oom => {
                Some(held.kills().last().map_or((0, Cause::Carried), |it| (it, Cause::Killed)))
            }
        };
        held
    }

    /// The steps that lead to the profile's moment.
    pub fn steps_to_moment(&self) -> impl DoubleEndedIterator<Item = &Step> {
        self.steps.iter().filter(|it| self.limit.map_or(!it.is_aftermath, |end| it.instant() < end))
    }

    /// The profile's moment. Of merged commands, it is the last one's.
    pub fn moment_ns(&self) -> u64 {
        match (self.limit, self.aftermath()) {
            (Some((time_ns, _)), _) | (None, Some(&Step { time_ns, .. })) => time_ns,
            (None, None) => self.end_ns,
        }
    }

    /// The first step after the last one that counts for the end.
    fn aftermath(&self) -> Option<&Step> {
        self.steps.iter().rev().take_while(|it| it.is_aftermath).last()
    }

    /// The total after each time at which it changed.
    pub fn levels(&self) -> impl Iterator<Item = (u64, u64)> {
        levels(&self.steps).map(|((time_ns, _), level)| (time_ns, level))
    }

    /// When the total first was at its highest, and that total.
    pub fn peak(&self) -> (u64, u64) {
        self.levels().fold((0, 0), |best, next| if next.1 > best.1 { next } else { best })
    }

    /// When processes were killed for lack of memory.
    pub fn kills(&self) -> impl Iterator<Item = u64> {
        let instants = levels(&self.steps).map(|(instant, _)| instant);
        instants.filter(|&(_, cause)| cause == Cause::Killed).map(|(time_ns, _)| time_ns)
    }

    /// `at its peak, after 2.5 s`.
    pub fn describe_moment(&self) -> String {
        let occasion = match (self.snapshot, self.aftermath().map(|it| it.cause)) {
            (Snapshot::Peak, _) => "its peak",
            (Snapshot::Oom, _) | (_, Some(Cause::Killed)) => "the OOM kill",
            (_, Some(_)) => "the exit",
            (_, None) => "the end",
        };
        let lead = if self.is_growth { "gained until" } else { "at" };
        format!("{lead} {occasion}, after {}", span(self.moment_ns()))
    }

    /// The profile's entries. Each gets one event, at the time when it last grew.
    pub(super) fn entries(&self, measure: &Measure, timeline: &mut Timeline) -> Vec<Entry> {
        let mut sums = vec![(Amount::default(), 0); self.contexts.len()];
        for step in self.steps_to_moment().filter(|it| it.time_ns > 0 || !self.is_growth) {
            let (sum, grown_ns) = &mut sums[step.entry as usize];
            *sum += step.amount;
            if step.amount.weight > 0 {
                *grown_ns = step.time_ns;
            }
        }
        let held = self.contexts.iter().zip(sums).filter(|(_, (sum, _))| sum.weight > 0);
        let entries = (0..).zip(held).map(|(entry, (&context, (sum, time_ns)))| {
            let (weight, samples) = (sum.weight as u64, sum.samples.max(1) as u64);
            timeline.add_sample(Event { time_ns, duration_us: 0, entry, weight }, 0);
            // Bytes are sampled as a Poisson process, with one point in each period.
            let period =
                if measure.unit == Stream::BYTES { measure.period } else { weight / samples };
            let total = Total { samples, weight, variance: weight as f64 * period as f64 };
            Entry { context, total, count: sum.count.max(0) as u64, duration_ns: 0 }
        });
        entries.collect()
    }
}
