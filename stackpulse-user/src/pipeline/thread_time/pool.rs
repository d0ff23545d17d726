//! The time that a thread has spent in one state, and the samples that chance has taken of it.
//!
//! The clock tells how much time there was, and when. The samples only divide it, in the ratio of
//! their weights. Nothing depends on the gaps between them.

use std::collections::VecDeque;
use std::ops::Range;

use stackpulse_common::wait::THREAD_GAP_NS;

use crate::model::{Sample, State};

/// In this many periods on a CPU, chance alone leaves no sample once in 3,000 times (e⁻⁸).
const PERIODS: u64 = 8;
/// A ratio of few unequal weights is noisy and biased, so a pool of waits gathers this many.
const WAITS: u64 = 32;
/// No sample is held back for much longer than this.
const MAX_HOLD_NS: u64 = 1_500_000_000;
/// Stretches are joined up to this weight, which bounds their number.
const GRAIN_NS: u64 = 2_000_000;
/// A sample's interval does not bridge a longer time in which the pool has nothing.
const MAX_HOLE_NS: u64 = 20_000_000;
/// A stack is shown no further than this, or than [`PERIODS`] of its weight, from where it was seen.
const REACH_NS: u64 = 250_000_000;

/// `weight` nanoseconds that were spent somewhere between two times.
#[derive(Clone, Copy)]
pub struct Stretch {
    start_ns: u64,
    end_ns: u64,
    pub weight: u64,
}

impl Stretch {
    pub fn new(range: &Range<u64>, weight: u64) -> Self {
        Self { start_ns: range.start, end_ns: range.end, weight }
    }

    /// What there is of it before a time.
    pub fn before(self, end_ns: u64) -> Self {
        if self.end_ns <= end_ns {
            return self;
        }
        let kept_ns = end_ns.saturating_sub(self.start_ns);
        let weight = scale(self.weight, kept_ns, self.end_ns - self.start_ns);
        Self { start_ns: self.start_ns, end_ns: self.start_ns + kept_ns, weight }
    }

    /// With the other fields of `sample`. `None` if it weighs nothing.
    pub fn as_sample(self, sample: Sample) -> Option<Sample> {
        let Self { start_ns: time_ns, end_ns, weight } = self;
        (weight > 0).then(|| Sample { time_ns, duration_ns: end_ns - time_ns, weight, ..sample })
    }

    fn join(&mut self, later: Self) {
        (self.end_ns, self.weight) = (self.end_ns.max(later.end_ns), self.weight + later.weight);
    }

    /// Removes and returns its first `weight`, or all that it has.
    fn take(&mut self, weight: u64) -> Self {
        let weight = weight.min(self.weight);
        let end_ns = self.start_ns + scale(self.end_ns - self.start_ns, weight, self.weight);
        let first = Self { start_ns: self.start_ns, end_ns, weight };
        (self.start_ns, self.weight) = (end_ns, self.weight - weight);
        first
    }
}

pub fn scale(value: u64, part: u64, whole: u64) -> u64 {
    (u128::from(value) * u128::from(part) / u128::from(whole.max(1))) as u64
}

/// Divides `total` in the ratio of the weights that it is then called with, which add up to `whole`.
/// No remainder is lost.
pub fn divider(total: u64, whole: u64) -> impl FnMut(u64) -> u64 {
    let mut seen = 0;
    move |weight| {
        let before = scale(total, seen, whole);
        seen += weight;
        scale(total, seen, whole) - before
    }
}

/// Adds a stretch to a row of them, as a part of the last one if that is close.
fn extend_row(row: &mut Vec<Stretch>, stretch: Stretch) {
    match row.last_mut() {
        Some(last) if stretch.start_ns <= last.end_ns + MAX_HOLE_NS => last.join(stretch),
        _ => row.push(stretch),
    }
}

#[derive(Default)]
pub struct Pool {
    /// Both are in time order.
    stretches: VecDeque<Stretch>,
    /// Their weights are right only on average.
    estimates: Vec<Sample>,
    /// The sums of their weights.
    exact: u64,
    estimated: u64,
}

impl Pool {
    pub fn add_time(&mut self, stretch: Stretch) {
        self.exact += stretch.weight;
        match self.stretches.back_mut() {
            _ if stretch.weight == 0 => {}
            Some(last) if last.weight + stretch.weight <= GRAIN_NS => last.join(stretch),
            _ => self.stretches.push_back(stretch),
        }
    }

    pub fn add_estimate(&mut self, sample: Sample) {
        self.estimated += sample.weight;
        self.estimates.push(sample);
    }

    pub fn into_estimates(self) -> Vec<Sample> {
        self.estimates
    }

    /// Whether it is time to settle. Doing so at the first sample would favour the stacks that follow
    /// a quiet time, since they would get all of that.
    pub fn is_ripe(&self, now_ns: u64, state: State, period_ns: u64) -> bool {
        let (count, gap_ns) =
            if state == State::Running { (PERIODS, period_ns) } else { (WAITS, THREAD_GAP_NS) };
        let Some(oldest) = self.estimates.first() else { return self.exact >= PERIODS * gap_ns };
        self.exact / count >= self.estimated / self.estimates.len() as u64
            || oldest.time_ns + MAX_HOLD_NS <= now_ns
    }

    /// Gives out exactly the pool's time. `unattributed` has the pool's state.
    pub fn settle(
        mut self,
        unattributed: Sample,
        period_ns: u64,
        keeps_times: bool,
        out: &mut Vec<Sample>,
    ) {
        // The timer's samples were not just unlucky: some were lost, or a CPU had no timer.
        let has_gaps = unattributed.state == State::Running
            && self.exact > 2 * self.estimated + PERIODS * period_ns;
        let mut row = Vec::new();
        if has_gaps || self.estimates.is_empty() {
            self.stretches.iter().for_each(|&stretch| extend_row(&mut row, stretch));
            let mut share = divider(self.exact - self.estimated, self.exact);
            let missed = row.into_iter().map(|it| Stretch { weight: share(it.weight), ..it });
            out.extend(missed.filter_map(|stretch| stretch.as_sample(unattributed)));
            out.append(&mut self.estimates);
            return;
        }
        if unattributed.state != State::Running {
            self.correct_for_ratio();
        }
        let mut share = divider(self.exact, self.estimated);
        for estimate in std::mem::take(&mut self.estimates) {
            let sample = Sample { weight: share(estimate.weight), ..estimate };
            if !keeps_times {
                self.take_near(&sample, &mut row);
            }
            place(sample, &mut row, out);
        }
    }

    /// A chosen wait adds to the sum that it is divided by, so a plain ratio favours the light ones. This
    /// divides each by what the sum would be if it counted only for its own length, which is right to the
    /// first order.
    fn correct_for_ratio(&mut self) {
        let sum = self.estimated;
        for wait in &mut self.estimates {
            wait.weight = scale(wait.weight, sum, sum - wait.weight + wait.duration_ns);
        }
        self.estimated = self.estimates.iter().map(|wait| wait.weight).sum();
    }

    /// Removes the next stretches that add up to the sample's weight, and keeps those near it in `row`.
    fn take_near(&mut self, sample: &Sample, row: &mut Vec<Stretch>) {
        row.clear();
        let (reach_ns, mut wanted) = (REACH_NS.max(PERIODS * sample.weight), sample.weight);
        while wanted > 0
            && let Some(next) = self.stretches.front_mut()
        {
            let part = next.take(wanted);
            wanted -= part.weight;
            self.stretches.pop_front_if(|next| next.weight == 0);
            if [part.start_ns, part.end_ns].iter().all(|it| it.abs_diff(sample.time_ns) <= reach_ns)
            {
                extend_row(row, part);
            }
        }
    }
}

/// Moves a sample to the time that it stands for, so that any range of time gets its due. Without a
/// `row` of such time it stays where it was seen.
fn place(sample: Sample, row: &mut [Stretch], out: &mut Vec<Sample>) {
    let near: u64 = row.iter().map(|stretch| stretch.weight).sum();
    match row {
        [] => out.extend((sample.weight > 0).then_some(sample)),
        [.., last] if sample.state == State::Running => {
            last.weight += sample.weight - near;
            out.extend(row.iter().filter_map(|stretch| stretch.as_sample(sample)));
        }
        // A wait keeps its length, from which readers tell its chance and so its noise.
        [first, ..] => {
            let slack_ns = (first.end_ns - first.start_ns).saturating_sub(sample.duration_ns);
            out.push(Sample { time_ns: first.start_ns + slack_ns / 2, ..sample });
        }
    }
}
