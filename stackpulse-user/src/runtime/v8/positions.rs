//! From an offset in code to a place in a script.
//!
//! <https://github.com/v8/v8/blob/main/src/codegen/source-position-table.cc>

use crate::elf::varint;

/// <https://github.com/v8/v8/blob/main/src/codegen/source-position.h>
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position(pub u64);

impl Position {
    /// In UTF-16 units.
    pub fn script_offset(self) -> Option<u32> {
        let is_external = self.0 & 1 == 1;
        (self.0 as u32 >> 1 & 0x3fff_ffff).checked_sub(1).filter(|_| !is_external)
    }

    /// Which inlined call it is in.
    pub fn inlining(self) -> Option<usize> {
        usize::from((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Pairs of differences from the last entry. Few entries are ever asked for, so they stay encoded.
#[derive(Default)]
pub struct PositionTable {
    pub bytes: Vec<u8>,
    /// Each offset has two flags below it. Otherwise its sign is the one flag.
    pub has_flags: bool,
}

impl PositionTable {
    /// That of the last entry up to `offset`.
    pub fn at(&self, offset: u64) -> Position {
        let (mut bytes, mut at, mut position) = (&self.bytes[..], 0_u64, 0_u64);
        while let Some((distance, change)) = varint(&mut bytes).zip(varint(&mut bytes)) {
            at = at.saturating_add(distance >> if self.has_flags { 2 } else { 1 });
            if at > offset {
                break;
            }
            position = position.wrapping_add(change >> 1 ^ (change & 1).wrapping_neg());
        }
        Position(position)
    }
}

/// Baseline code has a stretch of instructions for each bytecode, and lists their lengths:
/// <https://github.com/v8/v8/blob/main/src/baseline/bytecode-offset-iterator.h>.
pub struct Stretches {
    pub lengths: Vec<u8>,
    pub bytecode: Vec<u8>,
}

impl Stretches {
    /// The offset of the bytecode whose instructions hold `offset`. `sizes` are those of the build.
    pub fn bytecode_offset(&self, offset: u64, sizes: &[Vec<u8>]) -> Option<u64> {
        let (mut lengths, mut at) = (&self.lengths[..], 0);
        // The first is the prologue.
        let mut end = varint(&mut lengths).filter(|&end| end <= offset)?;
        loop {
            end = end.checked_add(varint(&mut lengths)?)?;
            if end > offset {
                return Some(at as u64);
            }
            // The first two bytecodes are prefixes, which make the next one's operands wider.
            let row = match self.bytecode.get(at)? {
                prefix @ (0 | 1) => usize::from(*prefix) + 1,
                _ => 0,
            };
            at += usize::from(row > 0);
            at += usize::from(*sizes.get(row)?.get(usize::from(*self.bytecode.get(at)?))?);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_encodings_give_the_same_places() {
        // The start of one function's table, from Node 24 and from Node 26.
        for (bytes, has_flags) in [
            (b"\x01\x38\x02\x38\x04\x38\x04\x0c\x05\x00\x0a\x2c", false),
            (b"\x02\x38\x07\x38\x0b\x38\x0b\x0c\x0a\x00\x1b\x2c", true),
        ] {
            let table = PositionTable { bytes: bytes.into(), has_flags };
            let offsets = [0, 1, 2, 3, 5, 99].map(|at| table.at(at).script_offset().unwrap());
            assert_eq!(offsets, [13, 27, 27, 41, 44, 55]);
        }
    }

    #[test]
    fn a_prefix_belongs_to_the_bytecode_that_it_widens() {
        let sizes = [vec![1, 1, 2], vec![1, 1, 3], vec![1, 1, 5]];
        let code = Stretches { lengths: vec![4, 2, 3, 1], bytecode: vec![2, 9, 0, 2, 9, 9, 2, 9] };
        let found = [3, 4, 5, 6, 8, 9, 10].map(|offset| code.bytecode_offset(offset, &sizes));
        assert_eq!(found, [None, Some(0), Some(0), Some(2), Some(2), Some(6), None]);
    }
}
