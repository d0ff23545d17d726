//! What is known about a profile besides its stacks.

use std::collections::BTreeMap;
use std::ops::Range;

use super::condition::Unmet;
use super::link_names::LinkNames;
use crate::model::{Loss, LossReason, RecordingId};

/// Months of an agent's history can hold more than anyone reads.
const MAX_PERIODS: usize = 10_000;
/// Recordings that are closer together than this have no gap between them.
const MIN_GAP_NS: u64 = 100_000_000;

#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// Of the recordings that were read.
    pub ids: Vec<RecordingId>,
    /// The names of all their streams, this profile's among them.
    pub streams: Vec<String>,
    /// The wall clock at the profile's time 0.
    pub start_unix_ns: u64,
    /// When the earliest recording began, if only a range of time was asked for.
    pub narrowed_from_unix_ns: Option<u64>,
    /// The time that the recordings cover, without the gaps between them.
    pub duration_ns: u64,
    /// When something was being recorded, in order and in the profile's time. The rest are gaps.
    pub recorded: Vec<Range<u64>>,
    /// Whether every recording has its summary.
    pub finished: bool,
    /// Whether a recording is an excerpt of work that goes on, so that its length says nothing of
    /// that work's cost.
    pub is_service: bool,
    /// Whether a recording ended before its command did, which may be a server or a job.
    pub is_stopped: bool,
    pub profiler_cpu_ns: Option<u64>,
    /// Those on which all recordings agree. [`Profile::labels`](super::Profile::labels) has the rest.
    pub labels: Vec<(String, String)>,
    /// Those in the time range, before any other filter.
    pub samples: u64,
    /// Those of this stream, and those whose stream is not known.
    pub losses: BTreeMap<LossReason, u64>,
    /// How many of the lost samples are of the second sort.
    pub lost_in_any_stream: u64,
    /// The times at which the period changed, and what it became.
    pub periods: Vec<(u64, u64)>,
    /// The recorder's warnings.
    pub notes: Vec<String>,
    /// What could not be read.
    pub warnings: Vec<String>,
    /// Tells of the spools that were left out as copies of others.
    pub copies: Vec<String>,
    pub unmet: Vec<Unmet>,
    pub link_names: LinkNames,
}

/// In RFC 3339.
pub(super) fn date(unix_ns: u64) -> String {
    jiff::Timestamp::from_second((unix_ns / 1_000_000_000) as i64).unwrap_or_default().to_string()
}

impl Facts {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.iter().find(|(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    /// The start, in RFC 3339.
    pub fn start(&self) -> String {
        date(self.start_unix_ns)
    }

    pub fn add_loss(&mut self, loss: &Loss) {
        let count = self.losses.entry(loss.reason).or_default();
        *count = count.saturating_add(loss.count);
        if loss.stream.is_none() {
            self.lost_in_any_stream = self.lost_in_any_stream.saturating_add(loss.samples());
        }
    }

    pub fn lost_samples(&self) -> u64 {
        let samples = self.losses.iter().filter(|(reason, _)| reason.is_of_samples());
        samples.fold(0, |sum, (_, &count)| sum.saturating_add(count))
    }

    /// `time` does not start before any that was added earlier.
    pub(super) fn add_recorded(&mut self, time: Range<u64>) {
        match self.recorded.last_mut() {
            _ if time.is_empty() => {}
            Some(last) if time.start.saturating_sub(last.end) < MIN_GAP_NS => {
                last.end = last.end.max(time.end);
            }
            _ => self.recorded.push(time),
        }
    }

    /// Notes the period from `time_ns` on, unless it is in use already. It was `nominal` at first.
    pub(super) fn set_period(&mut self, time_ns: u64, period: u64, nominal: u64) {
        self.periods.pop_if(|(since, _)| *since == time_ns);
        let in_use = self.periods.last().map_or(nominal, |&(_, period)| period);
        if period != in_use && self.periods.len() < MAX_PERIODS {
            self.periods.push((time_ns, period));
        }
    }
}
