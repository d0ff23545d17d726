//! Checks a chain of addresses that somebody else has unwound.

use super::frame_pointer::may_have_record;
use super::machine::Machine;
use super::rule::Rule;
use super::walk::Code;
use crate::model::{Abi, REGISTERS, RuntimeAddress, Truncation, UserContext};

/// Shows `visit` each frame, from the leaf on, up to the first address that is in no code. A chain
/// that does not stop at a root is truncated, for the reason `end`. Unless they `are_calls`, the
/// callers' addresses are return addresses that frame pointers have led to. That way passes over the
/// caller of a function without a frame record, and such a chain is never whole.
pub fn follow<C: Code>(
    addresses: &[u64],
    are_calls: bool,
    end: Truncation,
    code: &mut C,
    mut visit: impl FnMut(C::Frame),
) -> Result<(), Truncation> {
    // A chain comes without registers or memory.
    let nothing = UserContext::new(Abi::X86_64, 0, [0; REGISTERS]);
    let (mut machine, mut is_root, mut has_gap) = (Machine::new(&nothing), false, false);
    for (depth, &address) in addresses.iter().enumerate() {
        let is_return = depth > 0 && !are_calls;
        let Some((frame, step)) = code.at(RuntimeAddress(address), is_return, &mut machine) else {
            return Err(if depth == 0 { Truncation::Unmapped } else { end });
        };
        visit(frame);
        is_root = step.rule == Rule::Root || (depth > 0 && step.rule == Rule::RootIfMarked);
        if step.rule == Rule::Root {
            break;
        }
        has_gap |= !are_calls && !may_have_record(&step.rule);
    }
    if is_root && !has_gap { Ok(()) } else { Err(end) }
}

/// The frame at an address that needs no check.
pub fn visit_one<C: Code>(pc: RuntimeAddress, is_return: bool, code: &mut C) -> Option<C::Frame> {
    let nothing = UserContext::new(Abi::X86_64, 0, [0; REGISTERS]);
    code.at(pc, is_return, &mut Machine::new(&nothing)).map(|(frame, _)| frame)
}

#[cfg(test)]
mod tests {
    use std::rc::Rc;

    use super::*;
    use crate::unwind::rule::{Offsets, Step};

    const ROOT: u64 = 1;
    const FRAMED: u64 = 2;
    const FRAMELESS: u64 = 3;

    struct Functions;

    impl Code for Functions {
        type Frame = u64;

        fn at(
            &mut self,
            pc: RuntimeAddress,
            _: bool,
            _: &mut Machine<'_>,
        ) -> Option<(u64, Rc<Step>)> {
            let rule = match pc.0 {
                ROOT => Rule::Root,
                FRAMED => Rule::Offsets(Offsets::new(6, 16).saving(16, -1)?.saving(6, -2)?),
                _ => Rule::Offsets(Offsets::new(7, 8).saving(16, -1)?),
            };
            Some((pc.0, Step::shared(rule)))
        }
    }

    #[test]
    fn a_chain_of_frame_pointers_through_a_function_without_one_is_kept_and_marked() {
        for (leaf, are_calls, outcome) in [
            (FRAMED, false, Ok(())),
            (FRAMELESS, false, Err(Truncation::NoRule)),
            (FRAMELESS, true, Ok(())),
        ] {
            let (chain, mut seen) = ([leaf, FRAMED, ROOT], Vec::new());
            let found =
                follow(&chain, are_calls, Truncation::NoRule, &mut Functions, |it| seen.push(it));
            assert_eq!((found, &seen[..]), (outcome, &chain[..]));
        }
    }
}
