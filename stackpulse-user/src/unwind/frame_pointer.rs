//! Steps by the frame pointer. A function that has not set the register leaves it at the record of
//! some caller further out, and the step then passes over all frames up to that one.

use super::machine::Machine;
use super::rule::{Register, Rule};
use super::symbolic::Analysis;
use crate::model::{Abi, Truncation};

/// How far before an address the start of its function is searched for.
const MAX_FUNCTION: u64 = 16 << 10;
/// Within this many bytes after it has saved the frame pointer, a prologue sets it.
const MAX_PROLOGUE: u64 = 48;
const PAGE: u64 = 4096;

/// [`Rule::FramePointer`] if the way from the nearest prologue to `pc` leaves the register set.
/// `read` gives up to so many bytes of the code at an address.
pub fn rule(abi: Abi, pc: u64, read: &dyn Fn(u64, u64) -> Vec<u8>) -> Rule {
    let mut analysis = Analysis::new(read, abi);
    let pages = (pc.saturating_sub(MAX_FUNCTION) / PAGE..=pc / PAGE).rev().map(|it| it * PAGE);
    let mut saves = pages.flat_map(|page| {
        let code = read(page, PAGE.min(pc - page));
        let offsets = (0..code.len()).rev();
        let saves = offsets.filter(move |&offset| abi.saves_fp(&code[offset..]));
        saves.map(move |offset| page + offset as u64)
    });
    let start =
        saves.find(|&start| analysis.sets_frame(&(start..start.saturating_add(MAX_PROLOGUE))));
    if start.is_some_and(|start| analysis.has_frame_at(start, pc)) {
        Rule::FramePointer
    } else {
        Rule::UnprovenFramePointer
    }
}

/// Leaves the frame, and returns the caller's address.
pub fn step(machine: &mut Machine<'_>) -> Result<u64, Truncation> {
    let (abi, used) = (machine.abi, machine.used);
    let fp = machine.get(abi.fp())?;
    if fp % abi.word() != 0 {
        return Err(Truncation::NoRule);
    }
    let Ok(pc) = machine.read(fp.wrapping_add(abi.word())) else {
        // Unless it points just past the copy, the register holds something else.
        if fp.wrapping_sub(machine.sp()) < 64 << 10 {
            return Err(Truncation::Unreadable);
        }
        machine.used = used;
        return Err(Truncation::NoRule);
    };
    machine.set_saved(abi.fp(), fp);
    machine.set(abi.sp(), fp.wrapping_add(2 * abi.word()));
    Ok(pc)
}

/// [`step`], unless the record may be that of a caller further out. That one has then made a call,
/// whose return address is on the stack below its record, or still in the link register of a frame
/// that `was_interrupted`. `owns_record` says whether a word is such an address.
pub fn checked_step(
    machine: &mut Machine<'_>,
    was_interrupted: bool,
    mut owns_record: impl FnMut(u64, &mut Machine<'_>) -> bool,
) -> Result<u64, Truncation> {
    let abi = machine.abi;
    let (sp, fp) = (machine.sp(), machine.get(abi.fp())?);
    let has_link = was_interrupted && abi == Abi::Aarch64;
    let link = has_link.then(|| machine.get(abi.return_address()).ok()).flatten();
    let pc = step(machine)?;
    let mut words = link.filter(|&link| link != pc).into_iter().chain(machine.words(sp..fp));
    if fp < sp || words.any(|word| owns_record(abi.strip_signature(word), machine)) {
        return Err(Truncation::NoRule);
    }
    Ok(pc)
}

/// Whether the frame that is left by `rule` may have a record.
pub fn may_have_record(rule: &Rule) -> bool {
    match rule {
        Rule::Offsets(rule) => {
            // A record is the saved frame pointer, and in the next word the return address.
            let is_record = |abi: Abi, &(register, words): &(Register, i8)| {
                register == abi.fp()
                    && rule.saves().contains(&(abi.return_address(), words.wrapping_add(1)))
            };
            let has = |abi| rule.saves().iter().any(|saved| is_record(abi, saved));
            // A chain does not tell its ABI, but no two have the same pair of registers.
            [Abi::X86_64, Abi::I386, Abi::Aarch64].into_iter().any(has)
        }
        Rule::Root => false,
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Span, UserContext};

    fn rule_at(abi: Abi, code: &[u8], pc: u64) -> Rule {
        let rest = |address: u64| code.iter().copied().skip(address as usize);
        rule(abi, pc, &|address, len| rest(address).take(len as usize).collect())
    }

    #[test]
    fn only_a_prologue_that_leads_here_proves_the_frame_pointer() {
        // push rbp; mov rbp, rsp; jmp .; then a function without a frame: jmp .
        let x86 = b"\x55\x48\x89\xe5\xeb\xfe\xeb\xfe";
        // stp x29, x30, [sp, -16]!; mov x29, sp; b .; b .
        let arm = [0xa9bf_7bfd_u32, 0x9100_03fd, 0x1400_0000, 0x1400_0000].map(u32::to_le_bytes);
        for (abi, code, framed, frameless) in
            [(Abi::X86_64, &x86[..], 4, 6), (Abi::Aarch64, arm.as_flattened(), 8, 12)]
        {
            assert_eq!(rule_at(abi, code, framed), Rule::FramePointer);
            assert_eq!(rule_at(abi, code, frameless), Rule::UnprovenFramePointer);
        }
    }

    #[test]
    fn a_return_address_below_the_record_or_in_the_link_register_ends_the_stack() {
        const CALLER: u64 = 0x7000;
        const SKIPPED: u64 = 0x8000;
        let step = |abi: Abi, local: u64, link: u64| {
            let stack = [1, local, 0, CALLER].map(u64::to_le_bytes);
            let mut registers = [link; _];
            (registers[usize::from(abi.sp())], registers[usize::from(abi.fp())]) = (0x100, 0x110);
            let memory = &[Span { address: 0x100, bytes: stack.as_flattened() }];
            let context = UserContext { memory, ..UserContext::new(abi, 0, registers) };
            checked_step(&mut Machine::new(&context), true, |word, _| word >= CALLER)
        };
        assert_eq!(step(Abi::X86_64, 2, SKIPPED), Ok(CALLER));
        assert_eq!(step(Abi::X86_64, SKIPPED, 0), Err(Truncation::NoRule));
        assert_eq!(step(Abi::Aarch64, 2, CALLER), Ok(CALLER));
        assert_eq!(step(Abi::Aarch64, 2, SKIPPED), Err(Truncation::NoRule));
    }
}
