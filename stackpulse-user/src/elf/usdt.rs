//! The notes of USDT probes: <https://sourceware.org/systemtap/wiki/UserSpaceProbeImplementation>.

use super::file::ElfFile;
use super::number::number;
use crate::model::ElfAddress;

const NT_STAPSDT: u64 = 3;

/// One place of a probe, which may have several.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UsdtNote {
    pub provider: String,
    pub name: String,
    pub address: ElfAddress,
    /// A counter by which the program sees that the probe is in use.
    pub semaphore: Option<ElfAddress>,
    /// In the assembler's syntax, such as `-4@%eax 8@16(%rsp)`.
    pub arguments: String,
}

impl ElfFile {
    pub fn usdt_notes(&self) -> Vec<UsdtNote> {
        let bytes = self.section(".note.stapsdt").and_then(|it| self.read(it.offset, it.size).ok());
        parse(
            &bytes.unwrap_or_default(),
            self.word(),
            self.section(".stapsdt.base").map(|section| section.address),
        )
    }
}

/// A tool that moves the file's addresses leaves the notes alone, and `base` tells by how much.
fn parse(mut bytes: &[u8], word: usize, base: Option<ElfAddress>) -> Vec<UsdtNote> {
    let notes = std::iter::from_fn(|| {
        let head = bytes.split_off(..12)?;
        let mut part = |at| bytes.split_off(..(number(head, at, 4)? as usize).next_multiple_of(4));
        let (owner, contents) = (part(0)?, part(4)?);
        Some((owner == b"stapsdt\0" && number(head, 8, 4)? == NT_STAPSDT).then_some(contents))
    });
    let note = |contents: &[u8]| {
        let address = |index: usize| number(contents, index * word, word).map(ElfAddress);
        let noted_base = address(1)?;
        let moved = base.map_or(0, |base| base - noted_base);
        let mut texts = contents.get(3 * word..)?.split(|&byte| byte == 0);
        let mut text = || texts.next().map(|text| String::from_utf8_lossy(text).into_owned());
        Some(UsdtNote {
            provider: text()?,
            name: text()?,
            arguments: text()?,
            address: address(0)? + moved,
            semaphore: Some(address(2)?).filter(|it| it.0 != 0).map(|it| it + moved),
        })
    };
    notes.flatten().filter_map(note).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_follows_a_moved_file_and_damage_does_no_harm() {
        let mut bytes = [8_u32, 44, 3].map(u32::to_le_bytes).concat();
        bytes.extend(b"stapsdt\0");
        bytes.extend([0x1000_u64, 0x2000, 0x3000].map(u64::to_le_bytes).concat());
        bytes.extend(b"shop\0sale\0-4@%eax\0\0\0");
        let [note] = &parse(&bytes, 8, Some(ElfAddress(0x2010)))[..] else { panic!() };
        assert_eq!((&*note.provider, &*note.name, &*note.arguments), ("shop", "sale", "-4@%eax"));
        assert_eq!((note.address, note.semaphore), (ElfAddress(0x1010), Some(ElfAddress(0x3010))));

        let mut rng = fastrand::Rng::with_seed(25);
        for _ in 0..2000 {
            let mut damaged = bytes.repeat(2);
            damaged[rng.usize(..bytes.len())] = rng.u8(..);
            damaged.truncate(rng.usize(..=damaged.len()));
            assert!(parse(&damaged, 8, None).len() <= 2);
        }
    }
}
