//! Gives a profile other samples, which were made from its intervals.

use crate::profile::entry::{Context, Entries, Entry};
use crate::profile::event::Event;
use crate::profile::measure::Total;
use crate::profile::series::Series;
use crate::profile::tables::Profile;
use crate::profile::timeline::{Detail, Timeline};

use super::intervals::Piece;

pub struct Refill {
    detail: Detail,
    entries: Entries,
    timeline: Timeline,
}

impl Refill {
    pub fn new(detail: Detail) -> Self {
        Self { detail, entries: Entries::default(), timeline: Timeline::new(detail) }
    }

    /// Adds the part of a piece that has this weight.
    pub fn add(&mut self, context: Context, piece: &Piece, weight: u64) {
        let part = weight as f64 / piece.weight.max(1) as f64;
        let estimated = part * piece.weight.saturating_sub(piece.duration_ns) as f64;
        let total = Total { samples: 1, weight, variance: weight as f64 * estimated };
        let Piece { start_ns: time_ns, duration_ns, count, .. } = *piece;
        let entry = self.entries.add(Entry { context, total, count: count.into(), duration_ns });
        self.timeline.add_sample(Event { time_ns, duration_us: 0, entry, weight }, duration_ns);
    }

    pub fn put_into(mut self, profile: &mut Profile) {
        profile.entries = self.entries.into_vec();
        let same: Vec<_> = (0..profile.entries.len() as u32).map(Some).collect();
        let mut detail = self.detail;
        if detail == Detail::Series {
            profile.series.insert(Series::default()).add(&mut self.timeline, &same);
            detail = Detail::Slices;
        }
        profile.timeline = Timeline::new(detail);
        profile.timeline.absorb(self.timeline, &same);
    }
}

impl Profile {
    /// Keeps the waits or calls of at least this length.
    pub(in crate::profile) fn keep_from(&mut self, least_ns: u64, detail: Detail) {
        self.intervals.keep_from(least_ns);
        let (intervals, mut refill) = (&self.intervals, Refill::new(detail));
        for piece in intervals.kept().flat_map(|it| intervals.pieces_of(it)) {
            refill.add(intervals.source(piece.source).context, piece, piece.weight);
        }
        refill.put_into(self);
    }
}
