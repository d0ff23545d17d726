//! The addresses of one file that samples have hit.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{ElfAddress, FrameId};
use crate::unwind::Step;

/// Beyond this many addresses of one kind we start afresh.
const MAX_ADDRESSES: usize = 1 << 18;

/// An address, and whether it is a return address.
pub type Place = (ElfAddress, bool);
pub type CachedRule = (FrameId, Rc<Step>);

#[derive(Default)]
pub struct RuleCache {
    /// The interrupted instructions, and apart the far fewer return addresses.
    rules: [FxHashMap<ElfAddress, CachedRule>; 2],
    /// Thousands of addresses share a few hundred steps, which so stay in the processor's cache.
    steps: FxHashSet<Rc<Step>>,
}

impl RuleCache {
    #[inline]
    pub fn get(&self, (address, is_return): Place) -> Option<CachedRule> {
        self.rules[usize::from(is_return)].get(&address).cloned()
    }

    pub fn count(&self) -> usize {
        self.rules.iter().map(FxHashMap::len).sum()
    }

    pub fn insert(
        &mut self,
        (address, is_return): Place,
        frame: FrameId,
        step: Step,
    ) -> CachedRule {
        let rules = &mut self.rules[usize::from(is_return)];
        if rules.len() >= MAX_ADDRESSES {
            rules.clear();
            self.steps.clear();
        }
        let step = self.steps.get(&step).cloned().unwrap_or_else(|| Rc::new(step));
        self.steps.insert(step.clone());
        rules.insert(address, (frame, step.clone()));
        (frame, step)
    }
}
