//! Applies rules, frame by frame.

use std::rc::Rc;

use super::arch::aarch64;
use super::expression::evaluate;
use super::frame_pointer;
use super::go::{self, Then};
use super::machine::{COLUMNS, Machine};
use super::rule::{CFA, Caller, General, Offsets, Recover, Rule, Step};
use crate::model::{Abi, RuntimeAddress, StackUse, Truncation, UserContext};

/// How many steps of a walk may fail to move up the copied stack: leaves, signals and switches of
/// stacks. Any other step needs a word of the copy for its return address.
const MAX_SIDE_STEPS: u32 = 64;

/// The code of a process.
pub trait Code {
    /// What the caller wants to know of each frame.
    type Frame;

    /// `None` if no code is at `pc`. `machine` holds the registers of the frame that is there.
    fn at(
        &mut self,
        pc: RuntimeAddress,
        is_return: bool,
        machine: &mut Machine<'_>,
    ) -> Option<(Self::Frame, Rc<Step>)>;

    /// The step for a word that may be a return address, and will not become a frame.
    fn peek(&mut self, word: RuntimeAddress, machine: &mut Machine<'_>) -> Option<Rc<Step>> {
        self.at(word, true, machine).map(|(_, step)| step)
    }
}

/// Shows `visit` each frame and its stack pointer, from the leaf on.
pub fn walk<C: Code>(
    context: &UserContext<'_>,
    code: &mut C,
    mut visit: impl FnMut(C::Frame, u64),
) -> (Result<(), Truncation>, StackUse) {
    let mut machine = Machine::new(context);
    let result = match frames(context, &mut machine, code, &mut visit) {
        Err(Truncation::Unreadable) if context.cut => Err(Truncation::StackLimit),
        other => other,
    };
    (result, StackUse { reached_root: result.is_ok(), ..machine.used })
}

fn frames<C: Code>(
    context: &UserContext<'_>,
    machine: &mut Machine<'_>,
    code: &mut C,
    visit: &mut impl FnMut(C::Frame, u64),
) -> Result<(), Truncation> {
    let abi = context.abi;
    let (mut go, mut side_steps) = (context.go, 0);
    let (mut pc, mut caller) =
        (context.pc, if context.in_syscall { Caller::Called } else { Caller::Interrupted });
    // A new thread starts in `clone`, on a stack that is empty. After `fork` it is the parent's.
    let mut is_newborn = context.newborn;
    let mut sp_is_bound = false;
    let words = context.memory.iter().map(|span| span.bytes.len() as u64).sum::<u64>() / abi.word();
    for _ in 0..=words + u64::from(MAX_SIDE_STEPS) {
        let found =
            code.at(RuntimeAddress(pc), caller != Caller::Interrupted, machine).or_else(|| {
                let mut others = abi.narrower(pc).filter(|_| caller != Caller::Interrupted);
                others.find_map(|other| {
                    code.at(RuntimeAddress(other), true, machine).inspect(|_| pc = other)
                })
            });
        let (frame, step) = match found {
            Some((_, step)) if caller == Caller::Inferred && !step.is_return_site => {
                return Err(Truncation::NoRule);
            }
            None if caller == Caller::Inferred && is_newborn => return Ok(()),
            None if caller == Caller::Inferred => return Err(Truncation::NoRule),
            other => other.ok_or(Truncation::Unmapped)?,
        };
        let sp = machine.sp();
        visit(frame, sp);
        is_newborn &= pc == context.pc;
        machine.set(abi.pc(), pc);

        let rule = match &step.rule {
            // Every ABI has a system call's result in register 0.
            Rule::AfterClone(of_caller) if machine.get(0) != Ok(0) => of_caller,
            rule => rule,
        };
        let was_bound = sp_is_bound;
        sp_is_bound =
            abi == Abi::Aarch64 && matches!(rule, Rule::FramePointer | Rule::UnprovenFramePointer);
        let next = match rule {
            Rule::Offsets(rule) if was_bound => {
                let fp = machine.get(abi.fp())?;
                machine.set(abi.sp(), aarch64::stack_pointer_by_record(rule, sp, fp).unwrap_or(sp));
                Next { caller: Caller::Inferred, ..offsets(rule, machine)? }
            }
            Rule::Offsets(rule) => offsets(rule, machine)?,
            // The stack pointer may be too low, so what the rule finds must prove to follow a call.
            Rule::General(rule) if was_bound && rule.caller == Caller::Called => {
                Next { caller: Caller::Inferred, ..general(rule, machine)? }
            }
            Rule::General(rule) => general(rule, machine)?,
            Rule::FramePointer => by_record(frame_pointer::step(machine)?),
            Rule::UnprovenFramePointer => unproven(code, caller, machine)?,
            Rule::GoSwitch(kind, plain) => {
                match go::switch(*kind, plain, go.as_mut().ok_or(Truncation::NoRule)?, machine)? {
                    Then::Leave => Next { caller: Caller::Inferred, ..offsets(plain, machine)? },
                    Then::LeaveByFramePointer => by_record(frame_pointer::step(machine)?),
                    Then::Resume(pc) => Next { pc, caller: Caller::Inferred, from_stack: false },
                    Then::Root => return Ok(()),
                }
            }
            Rule::Found => {
                machine.set(abi.sp(), machine.caller.sp);
                machine.set(abi.fp(), machine.caller.fp);
                by_record(machine.caller.pc)
            }
            Rule::RootIfMarked if machine.get(abi.fp())? != 0 => unproven(code, caller, machine)?,
            Rule::Root | Rule::RootIfMarked | Rule::AfterClone(_) => return Ok(()),
            Rule::Stop(reason) => return Err(*reason),
        };
        if next.pc == 0 && next.caller == Caller::Called {
            return Ok(());
        }
        side_steps += u32::from(!next.from_stack || machine.sp() <= sp);
        if side_steps > MAX_SIDE_STEPS || (next.pc, machine.sp()) == (pc, sp) {
            return Err(Truncation::BadRule);
        }
        (pc, caller) = (abi.strip_signature(next.pc), next.caller);
    }
    Err(Truncation::BadRule)
}

/// The caller.
struct Next {
    pc: u64,
    caller: Caller,
    /// `pc` was read from just below the caller's stack pointer.
    from_stack: bool,
}

#[inline(always)]
#[expect(clippy::inline_always, reason = "it runs for nearly every frame")]
fn offsets(rule: &Offsets, machine: &mut Machine<'_>) -> Result<Next, Truncation> {
    let abi = machine.abi;
    let cfa = machine.get(rule.base)?.wrapping_add_signed(rule.offset.into());
    machine.set_all_saved(cfa, rule.saves());
    machine.set(abi.sp(), cfa);
    let (from_stack, pc) =
        (machine.is_saved(abi.return_address()), machine.get(abi.return_address())?);
    machine.set(abi.return_address(), pc);
    Ok(Next { pc, caller: Caller::Called, from_stack })
}

fn by_record(pc: u64) -> Next {
    Next { pc, caller: Caller::Inferred, from_stack: true }
}

#[inline(never)]
fn unproven(
    code: &mut impl Code,
    own: Caller,
    machine: &mut Machine<'_>,
) -> Result<Next, Truncation> {
    let owns_record = |word, machine: &mut Machine<'_>| {
        let step = code.peek(RuntimeAddress(word), machine);
        step.is_some_and(|step| step.is_return_site && frame_pointer::may_have_record(&step.rule))
    };
    frame_pointer::checked_step(machine, own == Caller::Interrupted, owns_record).map(by_record)
}

#[inline(never)]
fn general(rule: &General, machine: &mut Machine<'_>) -> Result<Next, Truncation> {
    /// A value, or with `true` its address.
    fn locate(
        recover: &Recover,
        cfa: Option<u64>,
        machine: &mut Machine<'_>,
    ) -> Result<(u64, bool), Truncation> {
        let is_address = matches!(recover, Recover::At(..) | Recover::AtExpression(_));
        let value = match *recover {
            Recover::Unknown => return Err(Truncation::NoRule),
            Recover::Is(CFA, offset) | Recover::At(CFA, offset) => {
                cfa.ok_or(Truncation::BadRule)?.wrapping_add_signed(offset)
            }
            Recover::Is(base, offset) | Recover::At(base, offset) => {
                machine.get(base)?.wrapping_add_signed(offset)
            }
            Recover::IsExpression(ref code) | Recover::AtExpression(ref code) => {
                evaluate(code, cfa, machine)?
            }
        };
        Ok((value, is_address))
    }
    let sp = machine.abi.sp();
    let (cfa, _) = locate(&rule.cfa, None, machine)?;
    // Every rule speaks of the callee's registers, so all are worked out before any is changed.
    let mut found = [Err(Truncation::BadRule); COLUMNS];
    for (slot, (_, recover)) in found.iter_mut().zip(&rule.registers) {
        *slot = locate(recover, Some(cfa), machine);
    }
    machine.set(sp, cfa);
    let mut from_stack = false;
    for (result, &(register, _)) in found.into_iter().zip(&rule.registers) {
        match result {
            Err(reason) if register == sp || register == rule.return_address => return Err(reason),
            Err(_) => machine.forget(register),
            Ok((value, false)) => machine.set(register, value),
            Ok((address, true)) if register == sp || register == rule.return_address => {
                let value = machine.read(address)?;
                machine.set(register, value);
                from_stack |= cfa.wrapping_sub(address) <= 16 << 20;
            }
            Ok((address, true)) => machine.set_saved(register, address),
        }
    }
    Ok(Next { pc: machine.get(rule.return_address)?, caller: rule.caller, from_stack })
}
