//! What is inlined at each call in Node 24's Maglev code, which has no table of positions.
//!
//! A call's safepoint has the number of a translation. That tells the deoptimizer how to rebuild the
//! interpreter's frames there, and so lists each function and the offset in its bytecode:
//! <https://github.com/v8/v8/blob/13.6-lkgr/src/deoptimizer/translation-opcode.h>.

use super::safepoints::translation_number;
use crate::elf::varint;

/// The one version of V8 whose formats these are.
pub const VERSION: (u32, u32) = (13, 6);
/// How many operands each opcode has. The next opcode repeats a part of an earlier translation.
const OPERANDS: [u8; 44] = [
    6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3, 3, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
    1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2,
];
const REPEAT: u8 = OPERANDS.len() as u8;
const LAST_INTERPRETED_FRAME: u8 = 1;
/// Those after the interpreter's are of inlined builtins.
const LAST_JAVASCRIPT_FRAME: u8 = 3;
const BEGIN: [u8; 2] = [14, 15];

pub struct CallSites {
    pub translations: Vec<u8>,
    /// Where each translation starts, by its number.
    pub starts: Vec<u32>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    /// The function's index among the code's literals.
    pub literal: usize,
    /// `None` while the function is being entered.
    pub bytecode_offset: Option<u64>,
}

impl CallSites {
    pub fn bytes(&self) -> usize {
        self.translations.len() + size_of_val(&self.starts[..])
    }

    /// The frames of the call that returns to `offset`, the outermost first.
    pub fn frames(&self, safepoints: &[u8], offset: u64) -> Option<Vec<Frame>> {
        let start = *self.starts.get(translation_number(safepoints, offset)?)? as usize;
        let mut own = self.translations.get(start..)?;
        let (opcode, [lookback, _, count]) = operation(&mut own)?;
        BEGIN.contains(&opcode).then_some(())?;
        // A translation keeps step with the earlier one whose operations it may repeat.
        let mut earlier = self.translations.get(start.checked_sub(lookback as usize)?..start)?;
        operation(&mut earlier);
        let (mut frames, mut left, mut repeats) = (Vec::new(), signed(count)?, 0);
        while left > 0 {
            if repeats == 0 && *own.first()? >= REPEAT {
                let beyond = own.split_off_first()? - REPEAT;
                repeats = if beyond == 0 { varint(&mut own)? } else { u64::from(beyond - 1) };
                continue;
            }
            let repeated = operation(&mut earlier);
            let (opcode, [bytecode_offset, literal, _]) =
                if repeats > 0 { repeated } else { operation(&mut own) }?;
            repeats = repeats.saturating_sub(1);
            left -= u64::from(opcode <= LAST_JAVASCRIPT_FRAME);
            if opcode <= LAST_INTERPRETED_FRAME {
                let literal = signed(literal)? as usize;
                frames.push(Frame { literal, bytecode_offset: signed(bytecode_offset) });
            }
        }
        Some(frames)
    }
}

/// The opcode, and the first operands.
fn operation(bytes: &mut &[u8]) -> Option<(u8, [u64; 3])> {
    let (opcode, mut operands) = (*bytes.split_off_first()?, [0; 6]);
    for operand in &mut operands[..usize::from(*OPERANDS.get(usize::from(opcode))?)] {
        *operand = varint(bytes)?;
    }
    Some((opcode, *operands.first_chunk()?))
}

/// `None` if it is negative, as its lowest bit tells.
fn signed(operand: u64) -> Option<u64> {
    (operand & 1 == 0).then_some(operand >> 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Three calls, which return to 10, 20 and 30. The first two have exits at 100 and 104.
    const SAFEPOINTS: [u8; 28] = [
        0, 0, 0, 0, 3, 0, 0, 0, 0x91, 0, 0, 0, 0, 0, 0, 0, 10, 1, 101, 0, 20, 2, 105, 0, 30, 0, 0,
        0,
    ];

    /// The second translation repeats the outer frame of the first, and has a builtin's after it.
    fn sites() -> CallSites {
        let first = [14, 0, 4, 4, 1, 14, 10, 0, 1, 38, 2, 37, 1, 3, 0, 0, 1, 37];
        let second = [14, 18, 6, 6, REPEAT + 1 + 3, 2, 0, 8, 0, 37, 0, 0x80, 2, 2, 0, 1, 0, 0];
        CallSites { translations: [first, second].concat(), starts: vec![0, 18] }
    }

    #[test]
    fn a_call_has_its_frames_also_after_its_code_is_thrown_away() {
        let frame = |literal, bytecode_offset| Frame { literal, bytecode_offset };
        let at = |offset| sites().frames(&SAFEPOINTS, offset);
        assert_eq!(at(10), Some(vec![frame(5, Some(7)), frame(0, None)]));
        assert_eq!(at(20), Some(vec![frame(5, Some(7)), frame(1, Some(128))]));
        assert_eq!([at(100), at(104), at(30), at(11)], [at(10), at(20), None, None]);
    }

    #[test]
    fn damaged_tables_give_no_panic_and_no_more_frames_than_they_could_hold() {
        for seed in 0..5000 {
            let (mut rng, mut sites, mut safepoints) =
                (fastrand::Rng::with_seed(seed), sites(), SAFEPOINTS);
            safepoints[rng.usize(..28)] = rng.u8(..);
            (0..3).for_each(|_| sites.translations[rng.usize(..36)] = rng.u8(..));
            assert!(sites.frames(&safepoints, 20).is_none_or(|frames| frames.len() <= 7));
        }
    }
}
