//! V8's code keeps frame pointers, but not at the start and the end of a function, and many builtins
//! make no frame at all. It also moves its return address about, and aligns no stack, so neither
//! [`generated`](super::generated) nor [`infer`](super::infer) can follow it.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::arch::{Effect, Flow};
use super::machine::Machine;
use super::rule::{Caller, General, Recover, Register, Rule};
use crate::model::{Abi, Truncation};

/// Where the stack pointer is taken to be after it has moved by an unknown amount.
const FAR: i64 = 1 << 32;
/// Only the last few words that were pushed can be a return address.
const MAX_STORES: usize = 16;

/// How far to look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It may have no frame for all of its length, and may end in a jump to other code.
    Builtin,
    /// It lacks its frame only for a few instructions at either end.
    Function,
    /// The same, but the call that ends at this offset is what makes the frame.
    FramedByCall(usize),
}

pub fn frame_pointer(machine: &mut Machine<'_>) -> Result<u64, Truncation> {
    machine.get(machine.abi.fp())
}

/// The offset after the first call of `code`, if that comes soon.
pub fn first_call_end(abi: Abi, code: &[u8]) -> Option<usize> {
    let mut offset = 0;
    (0..8).find_map(|_| {
        let instruction = abi.decode(code.get(offset..)?, 0)?;
        offset += instruction.len as usize;
        (instruction.flow == Flow::Call).then_some(offset)
    })
}

/// One way through the code. Values are in terms of the registers at its start.
#[derive(Clone)]
struct Path {
    offset: u64,
    /// How far the stack pointer has moved.
    moved: i64,
    registers: Vec<(Register, Recover)>,
    stores: Vec<(i64, Recover)>,
}

enum Finding {
    Framed,
    /// Where the return address is, and how far the stack pointer is from the caller's.
    Unframed(Recover, i64),
}

impl Path {
    fn register(&self, register: Register) -> Recover {
        let known = self.registers.iter().find(|(known, _)| *known == register);
        known.map_or(Recover::Is(register, 0), |(_, value)| value.clone())
    }

    fn set(&mut self, register: Register, value: Recover) {
        self.registers.retain(|(known, _)| *known != register);
        self.registers.push((register, value));
    }

    fn slot(&self, abi: Abi, offset: i64) -> Recover {
        match self.stores.iter().rfind(|(known, _)| *known == offset) {
            Some((_, value)) => value.clone(),
            None if (0..FAR / 2).contains(&offset) => Recover::At(abi.sp(), offset),
            None => Recover::Unknown,
        }
    }

    /// The way ends with the stack as a call has left it.
    fn left(&self, abi: Abi) -> Finding {
        let address = match abi.pushed_by_call() {
            0 => self.register(abi.return_address()),
            _ => self.slot(abi, self.moved),
        };
        Finding::Unframed(address, self.moved + abi.pushed_by_call())
    }

    fn apply(&mut self, abi: Abi, effect: Effect) -> Option<Finding> {
        let (sp, fp) = (abi.sp(), abi.fp());
        match effect {
            Effect::Add { to, from, amount } if (to, from) == (sp, sp) => self.moved += amount,
            Effect::Add { to, from, amount } if (to, from) == (fp, sp) => {
                let record = self.moved + amount;
                return Some(Finding::Unframed(self.slot(abi, record + 8), record + 16));
            }
            Effect::Add { to, from, .. } if (to, from) == (sp, fp) => return Some(Finding::Framed),
            Effect::Add { to, .. } | Effect::Load { to, .. } | Effect::Clobber(to) if to == fp => {
                return Some(Finding::Framed);
            }
            Effect::Add { to, .. } | Effect::Load { to, .. } | Effect::Clobber(to) if to == sp => {
                self.moved += FAR;
            }
            Effect::Add { to, from, amount: 0 } if from != sp => self.set(to, self.register(from)),
            Effect::Load { to, base, offset } if base == sp => {
                self.set(to, self.slot(abi, self.moved + offset));
            }
            Effect::Add { to, .. } | Effect::Load { to, .. } | Effect::Clobber(to) => {
                self.set(to, Recover::Unknown);
            }
            Effect::Store { from, base, offset } if base == sp => {
                self.stores.drain(..self.stores.len().saturating_sub(MAX_STORES));
                self.stores.push((self.moved + offset, self.register(from)));
            }
            Effect::Store { .. } => {}
        }
        None
    }
}

/// Whether `code` starts with a jump to a computed address that is not taken from a table.
fn is_tail_call(abi: Abi, code: &[u8]) -> bool {
    match (abi, code) {
        (Abi::Aarch64, &[_, _, 0x1f, 0xd6, ..]) => true,
        (Abi::X86_64, &([0xff, modrm, ..] | [0x40..=0x4f, 0xff, modrm, ..])) => {
            modrm >> 3 & 7 == 4 && (modrm >> 6 == 3 || modrm & 7 != 4)
        }
        _ => false,
    }
}

/// The rule at `offset` in `code`, if the frame pointer there proves to be still, or again, the
/// caller's. That is shown by whatever comes first on a way from there: a new frame, or a return.
pub fn frameless_rule(abi: Abi, code: &[u8], offset: usize, kind: Kind) -> Option<Rule> {
    let Finding::Unframed(address, distance) = explore(abi, code, offset, kind)? else {
        return None;
    };
    // V8's callers step by their frame pointers, so a stack pointer that is too low does no harm.
    let distance = if (0..FAR / 2).contains(&distance) { distance } else { 0 };
    (address != Recover::Unknown).then(|| {
        Rule::General(Box::new(General {
            cfa: Recover::Is(abi.sp(), distance),
            registers: vec![(abi.return_address(), address)],
            return_address: abi.return_address(),
            caller: Caller::Inferred,
        }))
    })
}

fn explore(abi: Abi, code: &[u8], offset: usize, kind: Kind) -> Option<Finding> {
    let reach = if kind == Kind::Builtin { 512 } else { 24 };
    let start = Path { offset: offset as u64, moved: 0, registers: Vec::new(), stores: Vec::new() };
    let (mut paths, mut seen, mut by_jump) = (VecDeque::from([start]), FxHashSet::default(), None);
    'paths: while let Some(mut path) = paths.pop_front() {
        while seen.len() < reach && seen.insert(path.offset) {
            let rest = code.get(path.offset as usize..).unwrap_or_default();
            let Some(instruction) = abi.decode(rest, path.offset) else { continue 'paths };
            if let Some(finding) = instruction.effects.iter().find_map(|&it| path.apply(abi, it)) {
                return Some(finding);
            }
            path.offset += instruction.len;
            match instruction.flow {
                // It may also be a `switch`, so it counts only if no other way tells more.
                Flow::Return | Flow::Dispatch if is_tail_call(abi, rest) => {
                    by_jump = by_jump.or_else(|| Some(path.left(abi)));
                    continue 'paths;
                }
                Flow::Call if kind == Kind::FramedByCall(path.offset as usize) => {
                    return Some(path.left(abi));
                }
                Flow::Call => return Some(Finding::Framed),
                Flow::Return => return Some(path.left(abi)),
                Flow::Dispatch | Flow::Stop => continue 'paths,
                Flow::Jump(target) => path.offset = target,
                Flow::Branch(target) => paths.push_back(Path { offset: target, ..path.clone() }),
                Flow::Next => {}
            }
        }
    }
    by_jump.filter(|_| kind == Kind::Builtin)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn return_address(abi: Abi, code: &[u8], offset: usize, kind: Kind) -> Option<Recover> {
        let Rule::General(rule) = frameless_rule(abi, code, offset, kind)? else { panic!() };
        Some(rule.registers[0].1.clone())
    }

    #[test]
    fn the_return_address_is_found_while_a_function_drops_its_arguments() {
        // push rbp; mov rbp, rsp; push rsi; mov rsp, rbp; pop rbp;
        // pop r10; lea rsp, [rsp + 8 * rcx]; push r10; ret
        let code = b"\x55\x48\x89\xe5\x56\x48\x89\xec\x5d\x41\x5a\x48\x8d\x24\xcc\x41\x52\xc3";
        let (top, r10) = (Some(Recover::At(7, 0)), Some(Recover::Is(10, 0)));
        assert_eq!(
            [0, 1, 4, 5, 8, 9, 11, 15, 17].map(|offset| return_address(
                Abi::X86_64,
                code,
                offset,
                Kind::Function
            )),
            [
                top.clone(),
                Some(Recover::At(7, 8)),
                None,
                None,
                None,
                top.clone(),
                r10.clone(),
                r10,
                top
            ]
        );
    }

    #[test]
    fn a_computed_jump_counts_only_in_a_builtin_that_shows_no_frame() {
        // je +2; jmp rcx; call rax
        let code = b"\x74\x02\xff\xe1\xff\xd0";
        let at = |offset, kind| return_address(Abi::X86_64, code, offset, kind);
        assert_eq!(at(2, Kind::Builtin), Some(Recover::At(7, 0)));
        assert_eq!([at(2, Kind::Function), at(0, Kind::Builtin)], [None, None]);
        assert_eq!(at(4, Kind::FramedByCall(6)), Some(Recover::At(7, 0)));
    }

    #[test]
    fn on_aarch64_it_is_in_the_link_register_until_the_record_is_stored() {
        // stp x29, x30, [sp, -16]!; mov x29, sp; mov sp, x29; ldp x29, x30, [sp], 16; ret
        let code = [0xa9bf_7bfd_u32, 0x9100_03fd, 0x9100_03bf, 0xa8c1_7bfd, 0xd65f_03c0];
        let code = code.map(u32::to_le_bytes);
        let link = Some(Recover::Is(30, 0));
        assert_eq!(
            [0, 4, 8, 12, 16].map(|at| return_address(
                Abi::Aarch64,
                code.as_flattened(),
                at,
                Kind::Function
            )),
            [link.clone(), Some(Recover::At(31, 8)), None, None, link]
        );
    }
}
