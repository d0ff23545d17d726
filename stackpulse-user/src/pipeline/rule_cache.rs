//! The addresses of one file that samples have hit.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{ElfAddress, FrameId};
use crate::unwind::Step;

/// Beyond this many addresses of one kind we start afresh.
const MAX_SITES: usize = 1 << 18;

/// An address, and whether it is a return address.
pub type Place = (ElfAddress, bool);
pub type Site = (FrameId, Rc<Step>);

#[derive(Default)]
pub struct RuleCache {
    /// The interrupted instructions, and apart the far fewer return addresses.
    sites: [FxHashMap<ElfAddress, Site>; 2],
    /// Thousands of addresses share a few hundred steps, which so stay in the processor's cache.
    steps: FxHashSet<Rc<Step>>,
}

impl RuleCache {
    #[inline]
    pub fn get(&self, (address, is_return): Place) -> Option<Site> {
        self.sites[usize::from(is_return)].get(&address).cloned()
    }

    pub fn insert(&mut self, (address, is_return): Place, frame: FrameId, step: Step) -> Site {
        let sites = &mut self.sites[usize::from(is_return)];
        if sites.len() >= MAX_SITES {
            sites.clear();
            self.steps.clear();
        }
        let step = self.steps.get(&step).cloned().unwrap_or_else(|| Rc::new(step));
        self.steps.insert(step.clone());
        sites.insert(address, (frame, step.clone()));
        (frame, step)
    }
}
