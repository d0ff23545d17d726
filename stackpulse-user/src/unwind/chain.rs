//! Checks a chain of addresses that somebody else has unwound.

use super::machine::Machine;
use super::rule::Rule;
use super::walk::Code;
use crate::model::{Abi, REGISTERS, RuntimeAddress, Truncation, UserContext};

/// Shows `visit` each frame, from the leaf on, up to the first address that is in no code. A chain
/// that does not stop at a root is truncated, for the reason `end`. Unless they `are_calls`, the
/// callers' addresses are return addresses.
pub fn follow<C: Code>(
    addresses: &[u64],
    are_calls: bool,
    end: Truncation,
    code: &mut C,
    mut visit: impl FnMut(C::Frame),
) -> Result<(), Truncation> {
    // A chain comes without registers or memory.
    let nothing = UserContext::new(Abi::X86_64, 0, [0; REGISTERS]);
    let (mut machine, mut is_root) = (Machine::new(&nothing), false);
    for (depth, &address) in addresses.iter().enumerate() {
        let is_return = depth > 0 && !are_calls;
        let Some((frame, step)) = code.at(RuntimeAddress(address), is_return, &mut machine) else {
            return Err(if depth == 0 { Truncation::Unmapped } else { end });
        };
        visit(frame);
        match &step.rule {
            Rule::Root => return Ok(()),
            rule => is_root = depth > 0 && *rule == Rule::RootIfMarked,
        }
    }
    if is_root { Ok(()) } else { Err(end) }
}
