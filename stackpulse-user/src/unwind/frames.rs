//! The bytes of a section of call frame information:
//! <https://refspecs.linuxfoundation.org/LSB_5.0.0/LSB-Core-generic/LSB-Core-generic/ehframechpt.html>.

use std::sync::Arc;

use crate::elf::{Elf, number};
use crate::model::{Abi, ElfAddress};

const PIECE: usize = 64 << 10;
const MAX_ENTRY: u64 = 1 << 20;

pub struct Frames {
    /// What is not read yet is zeros, and takes no memory.
    pub bytes: Vec<u8>,
    rest: Option<Rest>,
}

/// Where the bytes come from.
struct Rest {
    elf: Arc<Elf>,
    address: ElfAddress,
    is_read: Vec<bool>,
}

impl Frames {
    pub fn whole(mut bytes: Vec<u8>, abi: Abi) -> Self {
        if abi == Abi::Aarch64 {
            drop_unknown_letters(&mut bytes);
        }
        Self { bytes, rest: None }
    }

    /// An `.eh_frame` that [`Self::fetch`] reads in pieces. A compiler's has several megabytes, and
    /// the rings would overflow while we read them all.
    pub fn unread(elf: &Arc<Elf>, address: ElfAddress, len: usize) -> Self {
        let rest = Rest { elf: elf.clone(), address, is_read: vec![false; len.div_ceil(PIECE)] };
        Self { bytes: vec![0; len], rest: Some(rest) }
    }

    /// Reads the function's entry (FDE) at `offset`, and the common entry (CIE) that it refers to.
    pub fn fetch(&mut self, offset: usize) -> Option<()> {
        let Some(rest) = &mut self.rest else { return Some(()) };
        let distance = number(rest.entry(&mut self.bytes, offset)?, 4, 4)?;
        let common = rest.entry(&mut self.bytes, (offset + 4).checked_sub(distance as usize)?)?;
        if rest.elf.abi == Some(Abi::Aarch64) {
            drop_unknown_letters(common);
        }
        Some(())
    }
}

impl Rest {
    /// With its length, which comes first.
    fn entry<'a>(&mut self, all: &'a mut [u8], start: usize) -> Option<&'a mut [u8]> {
        let len = number(self.range(all, start, 4)?, 0, 4).filter(|&len| len <= MAX_ENTRY)?;
        self.range(all, start, 4 + len as usize)
    }

    fn range<'a>(&mut self, all: &'a mut [u8], start: usize, len: usize) -> Option<&'a mut [u8]> {
        let end = start.checked_add(len).filter(|&end| end <= all.len())?;
        for index in (start / PIECE..end.div_ceil(PIECE)).filter(|&index| !self.is_read[index]) {
            let piece = all.chunks_mut(PIECE).nth(index)?;
            let address = self.address + (index * PIECE) as u64;
            let read = self.elf.loaded(address, piece.len() as u64).ok()?;
            piece.copy_from_slice(read.get(..piece.len())?);
        }
        self.is_read[start / PIECE..end.div_ceil(PIECE)].fill(true);
        Some(&mut all[start..end])
    }
}

/// gimli refuses a common entry whose augmentation ends in `B` (return addresses have the other key)
/// or `G` (the frame has memory tags). Neither has data or matters to us. Each is taken out, and the
/// number that follows the text gets a longer encoding, so that nothing else moves.
fn drop_unknown_letters(mut entries: &mut [u8]) -> Option<()> {
    loop {
        let len = u32::from_le_bytes(*entries.first_chunk()?) as usize;
        let entry = entries.split_off_mut(..4 + len).filter(|_| len > 0)?;
        let [_, _, _, _, 0, 0, 0, 0, _version, text @ ..] = entry else { continue };
        while let Some(end @ 1..) = text.iter().take(8).position(|&byte| byte == 0)
            && let [letter @ (b'B' | b'G'), nul, low, ..] = &mut text[end - 1..]
        {
            (*letter, *nul, *low) = (0, *low | 0x80, if *low < 0x80 { 0 } else { 0x80 });
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_letters_of_aarch64_are_dropped_in_place() {
        let mut entry = *b"\x0c\0\0\0\0\0\0\0\x01zRBG\0\x04\x78";
        super::drop_unknown_letters(&mut entry);
        assert_eq!(entry[9..], *b"zR\0\x84\x80\0\x78");
    }
}
