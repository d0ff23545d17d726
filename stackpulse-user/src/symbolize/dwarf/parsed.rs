//! What is kept of the units that samples have hit.

use std::cell::OnceCell;
use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::functions::Functions;
use super::lines::Lines;
use super::sections::Sections;

/// The units that are on trial take this much at most.
const MAX_ON_TRIAL: usize = 16 << 20;

#[derive(Default)]
pub struct Parsed {
    pub lines: Option<Lines>,
    pub functions: Option<Functions>,
    /// Its `.dwo`, once it has been looked for.
    pub split: OnceCell<Option<Sections>>,
}

impl Parsed {
    fn bytes(&self) -> usize {
        self.lines.as_ref().map_or(0, Lines::bytes)
            + self.functions.as_ref().map_or(0, Functions::bytes)
            + self.split.get().and_then(Option::as_ref).map_or(0, Sections::bytes)
    }
}

/// In a large program most units are hit once, and a few all the time. So a new unit is on trial, and
/// makes room for newer ones. If it is then hit again it stays, and none is parsed more than twice.
#[derive(Default)]
pub struct ParsedUnits {
    by_start: FxHashMap<usize, Parsed>,
    /// With their sizes, the oldest first.
    on_trial: VecDeque<(usize, usize)>,
    on_trial_bytes: usize,
    seen: FxHashSet<usize>,
}

impl ParsedUnits {
    pub fn bytes(&self) -> usize {
        self.by_start.values().map(Parsed::bytes).sum()
    }

    /// Empty for a unit that is not kept.
    pub fn take(&mut self, start: usize) -> Parsed {
        self.by_start.remove(&start).unwrap_or_default()
    }

    /// Shows `dropped` the start of each unit that makes room for it.
    pub fn keep(&mut self, start: usize, unit: Parsed, mut dropped: impl FnMut(usize)) {
        if self.seen.insert(start) {
            self.on_trial_bytes += unit.bytes();
            while self.on_trial_bytes > MAX_ON_TRIAL
                && let Some((oldest, bytes)) = self.on_trial.pop_front()
            {
                self.on_trial_bytes -= bytes;
                self.by_start.remove(&oldest);
                dropped(oldest);
            }
            self.on_trial.push_back((start, unit.bytes()));
        }
        self.by_start.insert(start, unit);
    }
}
