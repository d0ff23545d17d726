//! Places the frames of functions in C among the native frames of their group's call.
//!
//! One of them can call the next through any amount of native code, with no evaluator in between.

use super::chain::Chain;
use super::roles::Role;
use crate::runtime::interface::Native;

/// A native frame whose address is less than this past a function's start is taken for its frame.
const NEAR: u64 = 8 << 10;

impl Chain {
    /// Moves each [`LinkFlags::BUILTIN`](stackpulse_common::runtime::interpreter::LinkFlags::BUILTIN)
    /// frame, with those that it calls, to just outside its function's native frame. They become a
    /// group of their own. `is_own` says whether a function is in the interpreter's file.
    pub fn place_builtins(
        &mut self,
        natives: &[Native],
        role: impl Fn(usize) -> Role,
        is_own: impl Fn(u64) -> bool,
    ) {
        // The native frames from here on are those of outer functions.
        let mut taken = natives.len();
        for &(frame, function) in self.builtins.iter().rev() {
            let group = self.ends.partition_point(|&end| end <= frame);
            let Some(place) = (group + self.lone_calls).checked_sub(self.lone_groups) else {
                break;
            };
            let outer = match self.calls.get(place) {
                Some(&call) if call < natives.len() && group >= self.lone_groups => call,
                // A thread or a fiber can start with such a function.
                None if place == self.calls.len() && self.truncation.is_none() => natives.len(),
                _ => continue,
            };
            let inner = place.checked_sub(1).map_or(0, |place| self.calls[place] + 1);
            let inside = (inner..outer.min(taken)).rev();
            let is_near = |&index: &usize| natives[index].pc.0.wrapping_sub(function) < NEAR;
            let is_foreign = |&index: &usize| role(index) == Role::Foreign;
            // A function that has made a tail call has no frame, but its callee is likely of its file.
            let caller = match inside.clone().find(is_near) {
                Some(index) => Some((index, index + 1)),
                None if is_own(function) => {
                    inside.clone().find(|it| !is_foreign(it)).map(|it| (it, it))
                }
                None => inside.clone().find(is_foreign).map(|index| (index, index + 1)),
            };
            let Some((own, caller)) = caller else { continue };
            taken = own;
            let can_hide = |&index: &usize| matches!(role(index), Role::Plumbing | Role::Other);
            if let Some(call) = (caller..outer).find(can_hide) {
                self.ends.insert(group, frame + 1);
                self.calls.insert(place, call);
            }
        }
    }

    /// Whether the native frame with that index has interpreted ones on both sides.
    pub fn is_between_calls(&self, index: usize) -> bool {
        let calls = self.calls.get(self.lone_calls..).unwrap_or_default();
        calls.first().zip(calls.last()).is_some_and(|(&first, &last)| first < index && index < last)
    }
}
