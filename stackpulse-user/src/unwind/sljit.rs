//! The code that PCRE compiles a regular expression to, with the library sljit.
//!
//! It has no tables, and on x86-64 no frame pointer. But each pattern is one function, in a block of
//! sljit's allocator, and its frame has one size from its prologue to its epilogue. The blocks are
//! described in `sljitExecAllocator.c`.

use std::ops::Range;

use super::arch::Flow;
use super::rule::Rule;
use super::symbolic::Analysis;
use crate::elf::number;
use crate::model::Abi;

/// A block starts with its size and that of the block before it.
const HEADER: u64 = 16;
const MAX_BLOCK: u64 = 1 << 20;
const MIN_BLOCK: u64 = 128;
const PAGE: u64 = 4096;
/// Words that may be the block's size, and are checked against the next header.
const MAX_CANDIDATES: usize = 64;
/// No prologue or epilogue has more instructions.
const MAX_STRAIGHT: usize = 32;

type Read<'a> = &'a dyn Fn(u64, u64) -> Vec<u8>;

/// The function around `pc`, and the rule there. `None` if it is in no block of sljit.
pub fn rule(abi: Abi, pc: u64, is_return: bool, read: Read<'_>) -> Option<(Range<u64>, Rule)> {
    let function = function_around(pc, read).filter(|_| abi.word() == 8)?;
    let mut analysis = Analysis::new(read, abi);
    let rule = if straight_line(abi, pc, read)?.1 == Flow::Return {
        analysis.until_return(pc, is_return)?
    } else {
        // Jumps by register lead to much of the body, so it cannot be followed from the entry.
        let (body, _) = straight_line(abi, function.start, read)?;
        analysis.since_entry(&function, pc.min(body)).ok()?
    };
    Some((function, Rule::General(Box::new(rule))))
}

fn function_around(pc: u64, read: Read<'_>) -> Option<Range<u64>> {
    let starts =
        (0..MAX_BLOCK / PAGE).map_while(|count| (pc - pc % PAGE).checked_sub(count * PAGE));
    let pages = starts.map(|start| (start, read(start, PAGE)));
    let words = pages.take_while(|(_, bytes)| !bytes.is_empty()).flat_map(|(start, bytes)| {
        let word = move |at| Some((start + at as u64, number(&bytes, at, 8)?));
        (0..PAGE as usize).step_by(8).rev().filter_map(word)
    });
    let holds_pc = |&(header, size): &(u64, u64)| {
        (MIN_BLOCK..=MAX_BLOCK).contains(&size)
            && size.is_multiple_of(8)
            && pc.checked_sub(header).is_some_and(|offset| (HEADER..size).contains(&offset))
    };
    words.filter(holds_pc).take(MAX_CANDIDATES).find_map(|(header, size)| {
        let end = header.checked_add(size)?;
        (number(&read(end, HEADER), 8, 8)? == size).then_some(header + HEADER..end)
    })
}

/// Where the instructions from `start` on first do anything but go on, and what.
fn straight_line(abi: Abi, start: u64, read: Read<'_>) -> Option<(u64, Flow)> {
    let (code, mut offset) = (read(start, 16 * MAX_STRAIGHT as u64), 0);
    for _ in 0..MAX_STRAIGHT {
        let instruction = abi.decode(code.get(offset as usize..)?, start + offset)?;
        if instruction.flow != Flow::Next {
            return Some((start + offset, instruction.flow));
        }
        offset += instruction.len;
    }
    Some((start + offset, Flow::Next))
}

#[cfg(test)]
mod tests {
    use super::super::rule::Recover;
    use super::*;

    const BLOCK: u64 = 0x7000_0f80;
    /// `push rbx; push rbp; sub rsp, 0x70; jmp rax; nop; jmp rax; add rsp, 0x70; pop rbp; pop rbx; ret`
    const CODE: &[u8] = b"\x53\x55\x48\x83\xec\x70\xff\xe0\x90\xff\xe0\x48\x83\xc4\x70\x5d\x5b\xc3";

    /// Two pages, with one block across their border.
    fn memory() -> Vec<u8> {
        let (mut bytes, at) = (vec![0; 2 * PAGE as usize], (BLOCK % PAGE) as usize);
        for (offset, part) in [(0, &[0, 2][..]), (16, CODE), (512, &[1]), (520, &[0, 2])] {
            bytes[at + offset..][..part.len()].copy_from_slice(part);
        }
        bytes
    }

    fn cfa(memory: &[u8], offset: u64) -> Option<Recover> {
        let read = |address: u64, len: u64| {
            let rest = memory.get(address.wrapping_sub(BLOCK - BLOCK % PAGE) as usize..);
            rest.unwrap_or_default().iter().take(len as usize).copied().collect()
        };
        match rule(Abi::X86_64, BLOCK + HEADER + offset, false, &read)? {
            (_, Rule::General(rule)) => Some(rule.cfa),
            _ => None,
        }
    }

    #[test]
    fn the_prologue_the_body_and_the_epilogue_have_their_rules() {
        let found = [0, 1, 2, 6, 8, 200, 11, 15, 17].map(|offset| cfa(&memory(), offset));
        assert_eq!(
            found,
            [8, 16, 24, 136, 136, 136, 136, 24, 8].map(|it| Some(Recover::Is(7, it)))
        );
        assert_eq!(cfa(&memory(), 600), None);
    }

    #[test]
    fn damaged_blocks_cause_no_panic() {
        for seed in 0..300 {
            let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), memory());
            for _ in 0..rng.usize(1..6) {
                bytes[(BLOCK % PAGE) as usize + rng.usize(..40) + 500 * rng.usize(..2)] =
                    rng.u8(..);
            }
            let found = cfa(&bytes, rng.u64(..20));
            assert!(found.is_none_or(|cfa| cfa != Recover::Unknown), "with seed {seed}");
        }
    }
}
