//! Rules for generated code. Even if it keeps frame pointers, at the start and the end of a function
//! the register is the caller's. The next few instructions tell those places.

use super::arch::{Effect, Flow};
use super::rule::{Caller, General, Recover, Register, Rule};
use crate::model::Abi;

/// How far we look from an interrupted instruction, and from a call.
const REACH: usize = 12;
const REACH_AFTER_CALL: usize = 2;

/// The rule at the start of `code`, if that is such a place.
pub fn rule(abi: Abi, code: &[u8], is_return: bool) -> Option<Rule> {
    let edge = at_edge(abi, code, if is_return { REACH_AFTER_CALL } else { REACH });
    edge.map(|rule| Rule::General(Box::new(rule)))
}

/// All offsets are from the present stack pointer.
fn at_edge(abi: Abi, mut code: &[u8], reach: usize) -> Option<General> {
    let (sp, fp, word) = (abi.sp(), abi.fp(), abi.word() as i64);
    let (mut moved, mut will_save_fp, mut record) = (0_i64, false, None::<i64>);
    for _ in 0..reach {
        let Some(instruction) = abi.decode(code, 0) else { break };
        code = code.get(instruction.len as usize..)?;
        let before = record;
        for effect in instruction.effects {
            match effect {
                Effect::Add { to, from, amount } if (to, from) == (sp, sp) => moved += amount,
                Effect::Add { to, from, amount } if (to, from) == (fp, sp) => {
                    record = Some(moved + amount)
                }
                Effect::Add { to, from, amount } if (to, from) == (fp, fp) => {
                    record = Some(record? + amount)
                }
                Effect::Store { from, base, .. } => will_save_fp |= (from, base) == (fp, sp),
                Effect::Add { to, .. } | Effect::Load { to, .. } | Effect::Clobber(to)
                    if record.is_none() && (to == sp || to == fp) =>
                {
                    return None;
                }
                _ => {}
            }
        }
        match instruction.flow {
            _ if before.is_some() && before == record => break,
            Flow::Return if record.is_none() => return unframed(abi, moved),
            Flow::Next | Flow::Branch(_) => {}
            _ => break,
        }
    }
    match record? {
        _ if will_save_fp && abi.pushed_by_call() == 0 => unframed(abi, 0),
        record if will_save_fp => unframed(abi, record + word),
        record => {
            let saved = [(fp, record), (abi.return_address(), record + word)];
            (record >= 0).then(|| general(abi, record + 2 * word, &saved))
        }
    }
}

/// The stack will be as the call left it once the stack pointer has moved by `offset`.
fn unframed(abi: Abi, offset: i64) -> Option<General> {
    let pushed = abi.pushed_by_call();
    let saved = (pushed > 0).then_some((abi.return_address(), offset));
    (offset >= 0).then(|| general(abi, offset + pushed, saved.as_slice()))
}

fn general(abi: Abi, cfa: i64, saved: &[(Register, i64)]) -> General {
    let at = |&(register, offset): &(Register, i64)| (register, Recover::At(abi.sp(), offset));
    General {
        cfa: Recover::Is(abi.sp(), cfa),
        registers: saved.iter().map(at).collect(),
        return_address: abi.return_address(),
        caller: Caller::Inferred,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_instruction_of_a_function_finds_its_return_address() {
        // push rbp; mov rbp, rsp; sub rsp, 16; nop; leave; ret
        let code = b"\x55\x48\x89\xe5\x48\x83\xec\x10\x90\xc9\xc3";
        let cfa = |offset: usize| at_edge(Abi::X86_64, &code[offset..], REACH).map(|it| it.cfa);
        let above = |offset: i64| Some(Recover::Is(7, offset));
        assert_eq!([0, 1, 4, 8, 9, 10].map(cfa), [above(8), above(16), None, None, None, above(8)]);
    }

    #[test]
    fn a_trampoline_needs_no_frame_pointer() {
        // add rsp, 8; ret
        let found = at_edge(Abi::X86_64, b"\x48\x83\xc4\x08\xc3", REACH_AFTER_CALL).unwrap();
        assert_eq!(found.registers, [(16, Recover::At(7, 8))]);
    }
}
