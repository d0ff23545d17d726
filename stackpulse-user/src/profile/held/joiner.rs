//! Joins the changes of several recordings into one account.
//!
//! Separate recordings add up. The spools of one agent do not: each restates what was held at its
//! start, so it takes over from the one before.

use rustc_hash::FxHashMap;

use super::steps::{Amount, Cause, Instant, Step, Steps, levels};
use crate::model::LabelSet;

/// A command ends within this time of the last program that it has waited for.
const WINDING_UP_NS: u64 = 1_000_000_000;
/// A spool that starts later than this after the one before leaves a gap.
const MIN_GAP_NS: u64 = 100_000_000;

/// One spool of an agent.
#[derive(Clone)]
pub struct Installment {
    /// What all spools of that agent have in common.
    pub series: LabelSet,
    /// On the profile's clock.
    pub start_ns: u64,
    pub end_ns: u64,
}

#[derive(Default)]
pub struct Joiner {
    pub steps: Steps,
    /// When the last spool of each series ended, and what each entry held then.
    last: FxHashMap<LabelSet, (u64, FxHashMap<u32, Amount>)>,
}

impl Joiner {
    /// `entries` has the profile's entry for each of the recording's, unless the filter drops it.
    pub fn add(&mut self, mut own: Steps, entries: &[Option<u32>], part_of: Option<Installment>) {
        own.all.retain_mut(|step| entries[step.entry as usize].map(|it| step.entry = it).is_some());
        own.sum();
        let mut own = own.all;
        match part_of {
            Some(installment) => self.take_over(&mut own, installment),
            None => {
                if let Some(end) = start_of_aftermath(&own) {
                    own.iter_mut().for_each(|step| step.is_aftermath = step.instant() >= end);
                }
            }
        }
        for mut step in own {
            if step.cause == Cause::Carried {
                (step.time_ns, step.cause) = (0, Cause::Program);
            }
            self.steps.push(step);
        }
    }

    fn take_over(
        &mut self,
        own: &mut [Step],
        Installment { series, start_ns, end_ns }: Installment,
    ) {
        let mut held = FxHashMap::<u32, Amount>::default();
        for step in &mut *own {
            step.time_ns = step.time_ns.min(end_ns.max(1));
            *held.entry(step.entry).or_default() += step.amount;
        }
        let Some((ended_ns, before)) = self.last.insert(series, (end_ns, held)) else { return };
        for step in own.iter_mut().filter(|it| it.cause == Cause::Carried) {
            (step.time_ns, step.cause) = (start_ns, Cause::Program);
        }
        let time_ns =
            if start_ns.saturating_sub(ended_ns) < MIN_GAP_NS { start_ns } else { ended_ns };
        for (entry, amount) in before {
            let cause = Cause::Program;
            self.steps.push(Step { time_ns, cause, is_aftermath: false, entry, amount: -amount });
        }
    }
}

/// Once a command has exited it holds nothing, which nobody asks about. So its end is taken to be
/// the kill for lack of memory, or else that one of its last exits before which most was held.
fn start_of_aftermath(steps: &[Step]) -> Option<Instant> {
    if let Some(kill) = steps.iter().rfind(|it| it.cause == Cause::Killed) {
        return Some(kill.instant());
    }
    let ((last_ns, _), 0) = levels(steps).last()? else { return None };
    let before = std::iter::once(0).chain(levels(steps).map(|(_, level)| level));
    let exits = levels(steps).zip(before).filter(|&(((time_ns, cause), _), _)| {
        cause == Cause::Exited && last_ns - time_ns < WINDING_UP_NS
    });
    exits.max_by_key(|&(_, before)| before).map(|((instant, _), _)| instant)
}
