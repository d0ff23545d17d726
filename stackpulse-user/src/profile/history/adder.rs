//! Adds up the samples of one spool, under that spool's ids.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::builds::{self, Build};
use super::cells::{Cell, Cells};
use super::groups::Groups;
use super::levels::{Step, integrate};
use super::rows::{Key, Row, Rows};
use crate::model::{Header, LabelSet, LabelSetId, Sample, StackId, Stream, Tables, ThreadId};
use crate::profile::labels::Labels;
use crate::profile::measure::Total;
use crate::profile::waits::LateWakers;

/// Those of one stream.
pub struct Sums {
    rows: Rows,
    cells: Option<Cells>,
    /// Of a live stream, in place of those until the spool's end is known.
    steps: Vec<Step>,
    late_wakers: Option<LateWakers>,
}

impl Sums {
    pub fn new(stream: &Stream, step_ns: Option<u64>) -> Self {
        let late_wakers = stream.has_wakers().then(LateWakers::default);
        Self {
            rows: Rows::default(),
            cells: step_ns.map(Cells::new),
            steps: Vec::new(),
            late_wakers,
        }
    }
}

/// A group, unless the conditions drop it.
type Verdict = Option<u32>;

pub struct Adder<'a, 'g> {
    pub tables: Tables,
    /// By stream, if that is wanted.
    sums: Vec<Option<Sums>>,
    groups: &'a mut Groups<'g>,
    recording: LabelSet,
    /// As far as they were needed.
    by_thread: Vec<Option<Verdict>>,
    by_labels: FxHashMap<(ThreadId, LabelSetId), Verdict>,
    /// By stack, whether it counts in cells. The default is that all do.
    charted: Option<Vec<bool>>,
    /// The first sample of each row.
    firsts: Vec<(u64, ThreadId, StackId)>,
}

impl<'a, 'g> Adder<'a, 'g> {
    pub fn new(
        header: &Header,
        sums: Vec<Option<Sums>>,
        groups: &'a mut Groups<'g>,
        charted: Option<Vec<bool>>,
    ) -> Self {
        let recording = header.labels.iter().map(|(key, it)| (&**key, &**it)).collect();
        let (tables, by_thread, by_labels, firsts) = Default::default();
        Self { tables, sums, groups, recording, by_thread, by_labels, charted, firsts }
    }

    /// Their times count from 1970.
    pub fn add(&mut self, samples: &[Sample]) {
        self.by_thread.resize(self.tables.threads.len(), None);
        for run in samples.chunk_by(|one, next| one.stream == next.stream) {
            let Some(sums) = &mut self.sums[run[0].stream.index()] else { continue };
            let settled = sums.late_wakers.as_mut().map(|it| it.pass(run));
            settled.as_deref().unwrap_or(run).iter().for_each(|sample| self.count(sample));
        }
    }

    #[inline]
    fn count(&mut self, sample: &Sample) {
        let (group, sums) = (self.group(sample), &mut self.sums[sample.stream.index()]);
        let (Some(group), Some(sums)) = (group, sums) else { return };
        let Sample { time_ns, duration_ns, thread, stack, state, link, weight, count, .. } =
            *sample;
        let key = Key { stack, group, state, link };
        if sample.change.is_some() {
            sums.steps.push(Step { key, time_ns, amount: sample.signed_weight() });
            return self.firsts.push((time_ns, thread, stack));
        }
        if sums.rows.add(Row { key, total: Total::of(sample), count: count.into(), duration_ns }) {
            self.firsts.push((time_ns, thread, stack));
        }
        if let Some(cells) =
            sums.cells.as_mut().filter(|_| is_charted(self.charted.as_deref(), key))
        {
            cells.add(group, time_ns, duration_ns, weight);
        }
    }

    #[inline]
    fn group(&mut self, sample: &Sample) -> Verdict {
        let Self { tables, groups, recording, by_thread, by_labels, .. } = self;
        let thread = &tables.threads[sample.thread.index()];
        let mut resolve = |own: &LabelSet| groups.of(Labels { own, recording, thread });
        match sample.labels {
            None => *by_thread[sample.thread.index()]
                .get_or_insert_with(|| resolve(&LabelSet::default())),
            Some(id) => *by_labels
                .entry((sample.thread, id))
                .or_insert_with(|| resolve(&tables.label_sets[id.index()])),
        }
    }

    /// For each stream. `recorded` is the spool's time, as far as it is in the window.
    pub fn finish(&mut self, recorded: &Range<u64>) -> Vec<(Vec<Row>, Vec<Cell>)> {
        let late_wakers = self.sums.iter_mut().flatten().filter_map(|it| it.late_wakers.take());
        let unended: Vec<_> = late_wakers.flat_map(LateWakers::finish).collect();
        self.add(&unended);
        let charted = self.charted.as_deref();
        let finish = |Sums { mut rows, mut cells, steps, .. }| {
            integrate(steps, recorded, (&mut rows, cells.as_mut()), |it| is_charted(charted, it));
            (rows.all, cells.map(Cells::finish).unwrap_or_default())
        };
        self.sums.drain(..).map(|it| it.map(finish).unwrap_or_default()).collect()
    }

    pub fn builds(&self, end_ns: u64) -> Vec<Build> {
        builds::find(&self.tables, &self.recording, &self.firsts, end_ns)
    }
}

/// A spool may have grown since its stacks were judged.
fn is_charted(charted: Option<&[bool]>, key: Key) -> bool {
    charted.is_none_or(|it| it.get(key.stack.index()) == Some(&true))
}
