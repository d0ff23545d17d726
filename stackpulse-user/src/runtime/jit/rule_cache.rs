//! The frame and the step for each sampled address of generated code.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::index::{Change, CodeId, Index, Placed};
use crate::model::{Abi, FrameId, FrameKind};
use crate::runtime::interface::FrameSink;
use crate::unwind::{Rule, Step};

/// Beyond this many addresses we start afresh.
pub const MAX_ADDRESSES: usize = 1 << 18;

/// An address, and whether it is a return address.
pub type Place = (u64, bool);

pub struct CachedRule {
    pub frame: FrameId,
    pub step: Rc<Step>,
    /// For rules that come late. A jitdump has a field for it, which CPython leaves at 0.
    abi: Abi,
    first_ns: u64,
}

/// By place and by the code that was there, which is `None` if nothing has announced it. New code
/// at an old address so never gets the old frame or rule.
#[derive(Default)]
pub struct RuleCache(BTreeMap<(Place, Option<CodeId>), CachedRule>);

impl RuleCache {
    pub fn get(&self, place: Place, code: Option<&Placed>) -> Option<&CachedRule> {
        self.0.get(&(place, code.map(|code| code.id)))
    }

    pub fn is_full(&self) -> bool {
        self.0.len() >= MAX_ADDRESSES
    }

    pub fn add(
        &mut self,
        (place, code): (Place, Option<&Placed>),
        (abi, rule): (Abi, Rule),
        first_ns: u64,
        sink: &mut dyn FrameSink,
    ) -> &CachedRule {
        let frame = sink.add(FrameKind::Jit, "[jit]", place.0, place.1);
        code.inspect(|code| code.name(frame, place, sink));
        let cached = CachedRule { frame, step: Step::shared(rule), abi, first_ns };
        self.0.entry((place, code.map(|code| code.id))).or_insert(cached)
    }

    /// `change` has put other code in its range. An entry there is of that code if it was sampled after
    /// the change, or if it has no name and the change no exact time. The others are of dead code.
    pub fn update(&mut self, change: &Change, index: &Index, sink: &mut dyn FrameSink) {
        let range = &change.range;
        let keys = ((range.start, false), None)..=((range.end, true), Some(CodeId::MAX));
        let in_range = |&((pc, is_return), _): &(Place, Option<CodeId>), _: &mut CachedRule| {
            range.contains(&pc.wrapping_sub(is_return.into()))
        };
        for ((place, old), mut cached) in self.0.extract_if(keys, in_range).collect::<Vec<_>>() {
            if (cached.first_ns >= change.time_ns || (old.is_none() && !change.is_exact))
                && let Some(code) = index.at(place)
            {
                code.name(cached.frame, place, sink);
                cached.step = code.rule(cached.abi, place).map_or(cached.step, Step::shared);
                self.0.insert((place, Some(code.id)), cached);
            }
        }
    }

    /// Whether more than a tenth have no name.
    pub fn lack_names(&self) -> bool {
        self.0.keys().filter(|(_, code)| code.is_none()).count() * 10 > self.0.len()
    }
}
