//! Tells BPF how much of a stack unwinding needs. `stackpulse_common::stack_hint` describes the table.

use std::sync::atomic::Ordering::Relaxed;

use stackpulse_common::record::{SampleFlags, SampleHead};
use stackpulse_common::stack_hint::{ANY_STACK, Hint, Key, PAGE, UNBOUNDED};

use super::parse::stack_pointer;
use crate::model::StackUse;
use crate::sys::shared::Shared;

/// Room for a root frame whose rule reads a little higher another time.
const TOP_MARGIN: u64 = 256;
/// Room for a switch of stacks from a little deeper another time.
const LINK_MARGIN: u64 = 8 << 10;
/// The least that is copied of a stack that has no hint of its own.
const LEAST_SHARED: u32 = 32 << 10;

pub struct StackHints(Shared);

impl StackHints {
    pub fn new(table: Shared) -> Self {
        Self(table)
    }

    /// Returns whether a hint has changed.
    pub fn learn(&self, head: &SampleHead, used: StackUse) -> bool {
        if head.flags.contains(SampleFlags::SPARSE) {
            return false;
        }
        let sp = stack_pointer(head);
        // A coroutine's stack may be an array in a frame, and then its caller lies below it.
        let wants = head.flags.contains(SampleFlags::WANTS_HINT)
            || used.missed.is_some_and(|address| address < sp);
        let has_changed = wants && self.update(Key::new(head.space, sp), |old| own(old, sp, used));
        if head.flags.contains(SampleFlags::OTHER_STACK) {
            self.update(Key::new(head.space, ANY_STACK), |old| Some(shared(old, sp, used)));
        }
        has_changed
    }

    fn update(&self, key: Key, improve: impl FnOnce(Hint) -> Option<Hint>) -> bool {
        let start = key.slot() as usize * size_of::<Hint>();
        let (first, link) = (self.0.word(start), self.0.word(start + 8));
        let word = first.load(Relaxed);
        let stored =
            Hint { tag: word as u32, bytes: (word >> 32) as u32, link: link.load(Relaxed) };
        let old = if stored.tag == key.tag() {
            stored
        } else {
            Hint { tag: key.tag(), ..Hint::default() }
        };
        let Some(new) = improve(old).filter(|&new| new != stored) else { return false };
        link.store(new.link, Relaxed);
        first.store(u64::from(new.bytes) << 32 | u64::from(new.tag), Relaxed);
        true
    }
}

fn distance(from: u64, to: u64) -> u32 {
    to.saturating_sub(from).try_into().unwrap_or(UNBOUNDED)
}

/// The hint for the page of `sp`. It only ever widens, so a page misleads us once at most.
fn own(old: Hint, sp: u64, used: StackUse) -> Option<Hint> {
    let bytes = match used.missed {
        Some(_) => UNBOUNDED,
        None if used.reached_root => {
            distance(sp & !(PAGE - 1), used.end.saturating_add(TOP_MARGIN))
        }
        None => return None,
    };
    let link = match used.elsewhere.or(used.missed) {
        Some(address) if address.wrapping_sub(old.link) > 8 * LINK_MARGIN => {
            address.saturating_sub(LINK_MARGIN)
        }
        _ => old.link,
    };
    Some(Hint { tag: old.tag, bytes: bytes.max(old.bytes), link })
}

/// The hint for all of a process's own-made stacks: twice the deepest seen, and whether any leads
/// back to a thread's stack.
fn shared(old: Hint, sp: u64, used: StackUse) -> Hint {
    let factor = if used.missed.is_some() { 4 } else { 2 };
    let bytes = distance(sp, used.end).saturating_mul(factor).max(LEAST_SHARED).max(old.bytes);
    Hint {
        tag: old.tag,
        bytes,
        link: old.link | u64::from(used.elsewhere.or(used.missed).is_some()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHOLE: StackUse =
        StackUse { end: 0x5800, elsewhere: None, missed: None, reached_root: true };

    #[test]
    fn only_a_whole_stack_tells_its_top() {
        assert_eq!(own(Hint::default(), 0x5010, WHOLE).unwrap().bytes, 0x900);
        assert_eq!(own(Hint::default(), 0x5010, StackUse { reached_root: false, ..WHOLE }), None);
    }

    #[test]
    fn a_hint_that_cut_a_stack_is_given_up_for_good() {
        let cut = StackUse { missed: Some(0x90_0000), reached_root: false, ..WHOLE };
        let hint = own(own(Hint::default(), 0x5010, cut).unwrap(), 0x5010, WHOLE).unwrap();
        assert_eq!((hint.bytes, hint.link), (UNBOUNDED, 0x90_0000 - LINK_MARGIN));
    }
}
