//! Sums by group and step of time.

use crate::profile::interval::Interval;

#[derive(Clone, Copy)]
pub struct Cell {
    /// Counted from 1970.
    pub step: u64,
    pub group: u32,
    pub weight: u64,
}

/// Sorts them, and leaves one for each step and group.
pub fn compact(cells: &mut Vec<Cell>) {
    cells.sort_by_key(|cell| (cell.step, cell.group));
    cells.dedup_by(|next, kept| {
        let is_same = (next.step, next.group) == (kept.step, kept.group);
        kept.weight = kept.weight.saturating_add(if is_same { next.weight } else { 0 });
        is_same
    });
}

/// Makes cells of samples that come roughly in time order.
pub struct Cells {
    step_ns: u64,
    closed: Vec<Cell>,
    /// How many were left when they were last compacted.
    compacted: usize,
    /// The step that is being summed: its start, each group's weight, and those that have any.
    open_ns: u64,
    weights: Vec<u64>,
    weighted: Vec<u32>,
}

impl Cells {
    pub fn new(step_ns: u64) -> Self {
        let (closed, weights, weighted) = Default::default();
        Self { step_ns, closed, compacted: 0, open_ns: 0, weights, weighted }
    }

    #[inline]
    pub fn add(&mut self, group: u32, unix_ns: u64, duration_ns: u64, weight: u64) {
        let Some(interval) = Interval::new(unix_ns, duration_ns, weight) else {
            return self.add_instant(group, unix_ns, weight);
        };
        interval.parts(self.step_ns).for_each(|(at, weight)| self.add_instant(group, at, weight));
    }

    #[inline]
    fn add_instant(&mut self, group: u32, unix_ns: u64, weight: u64) {
        if unix_ns.wrapping_sub(self.open_ns) >= self.step_ns {
            self.close();
            self.open_ns = unix_ns - unix_ns % self.step_ns;
        }
        if group as usize >= self.weights.len() {
            self.weights.resize(group as usize + 1, 0);
        }
        let sum = &mut self.weights[group as usize];
        if *sum == 0 && weight > 0 {
            self.weighted.push(group);
        }
        *sum = sum.saturating_add(weight);
    }

    fn close(&mut self) {
        let step = self.open_ns / self.step_ns;
        self.closed.extend(self.weighted.drain(..).map(|group| Cell {
            step,
            group,
            weight: std::mem::take(&mut self.weights[group as usize]),
        }));
        if self.closed.len() > 2 * self.compacted + (1 << 16) {
            compact(&mut self.closed);
            self.compacted = self.closed.len();
        }
    }

    pub fn finish(mut self) -> Vec<Cell> {
        self.close();
        compact(&mut self.closed);
        self.closed
    }
}
