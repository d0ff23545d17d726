//! The stubs through which code calls other libraries. No symbol table lists them.

use rustc_hash::FxHashMap;

use super::dynamic::Dynamic;
use super::file::ElfFile;
use super::layout::Section;
use super::number::number;
use super::relocate::Relocation;
use super::symbols::Symbol;
use crate::model::{Abi, ElfAddress};

/// Finds what a stub calls, by the slot of the GOT that it jumps through.
#[derive(Default)]
pub struct Plt {
    /// By slot. Read on first use.
    relocations: Option<FxHashMap<u64, Relocation>>,
}

impl ElfFile {
    /// The section of stubs that holds `address`.
    pub fn plt_at(&self, address: ElfAddress) -> Option<&Section> {
        let is_plt = |section: &&Section| {
            [".plt", ".plt.sec", ".plt.got", ".iplt"].contains(&&*section.name)
        };
        self.sections.iter().filter(is_plt).find(|section| section.holds(address))
    }
}

impl Plt {
    /// The stub at `address`, under its callee's name. `symbol` looks in the fullest table.
    pub fn stub(
        &mut self,
        elf: &ElfFile,
        address: ElfAddress,
        symbol: impl Fn(ElfAddress) -> Option<Symbol>,
    ) -> Option<Symbol> {
        let section = elf.plt_at(address)?;
        let dynamic = Dynamic::of(elf);
        let (start, size, slot) = match elf.abi? {
            Abi::X86_64 | Abi::I386 => x86_stub(elf, section, address, dynamic.as_ref())?,
            Abi::Aarch64 => aarch64_stub(elf, address)?,
        };
        let relocation = self.relocation(elf, dynamic.as_ref(), slot)?;
        let name = match relocation.symbol {
            // The slot is filled by a resolver function, which bears the callee's name.
            0 => {
                let resolver = ElfAddress(relocation.addend);
                symbol(resolver).filter(|found| found.address == resolver)?.name
            }
            index => dynamic?.symbols()?.name_by_index(elf, index)?,
        };
        Some(Symbol { name, address: start, size: Some(size), file: None })
    }

    /// The imported function that the instruction `call`, which ends at `end`, leads to.
    pub fn callee(&mut self, elf: &ElfFile, call: &[u8], end: ElfAddress) -> Option<String> {
        let operand = i32::from_le_bytes(*call.last_chunk()?);
        let stub = match (elf.abi?, call) {
            (Abi::Aarch64, _) if operand as u32 >> 26 == 0b10_0101 => {
                end - 4 + i64::from(operand << 6 >> 4) as u64
            }
            (Abi::X86_64 | Abi::I386, [0xe8, ..]) => end + i64::from(operand) as u64,
            // With `-fno-plt`, a call goes through the slot itself.
            (Abi::X86_64, [0xff, 0x15, ..]) => {
                return self.import_in(elf, end + i64::from(operand) as u64);
            }
            _ => return None,
        };
        Some(self.stub(elf, stub, |_| None)?.name)
    }

    /// The imported function whose address the dynamic linker puts in `slot`.
    pub fn import_in(&mut self, elf: &ElfFile, slot: ElfAddress) -> Option<String> {
        let dynamic = Dynamic::of(elf)?;
        let index = self.relocation(elf, Some(&dynamic), slot)?.symbol;
        dynamic.symbols()?.name_by_index(elf, index)
    }

    fn relocation(
        &mut self,
        elf: &ElfFile,
        dynamic: Option<&Dynamic<'_>>,
        slot: ElfAddress,
    ) -> Option<&Relocation> {
        self.relocations.get_or_insert_with(|| relocations(elf, dynamic)).get(&slot.0)
    }
}

fn relocations(elf: &ElfFile, dynamic: Option<&Dynamic<'_>>) -> FxHashMap<u64, Relocation> {
    let all = if let Some(dynamic) = dynamic {
        let by_name =
            dynamic.relocations(false).into_iter().filter(|relocation| relocation.symbol != 0);
        by_name.chain(dynamic.relocations(true)).collect()
    } else {
        let table = elf.section(".rela.plt").and_then(|it| elf.read(it.offset, it.size).ok());
        Relocation::parse(&table.unwrap_or_default(), elf.is_64).collect::<Vec<Relocation>>()
    };
    all.into_iter().map(|relocation| (relocation.offset, relocation)).collect()
}

/// A stub's start, size and slot.
fn x86_stub(
    elf: &ElfFile,
    section: &Section,
    address: ElfAddress,
    dynamic: Option<&Dynamic<'_>>,
) -> Option<(ElfAddress, u64, ElfAddress)> {
    // A short stub is one jump and a two-byte `nop`.
    let is_short =
        section.entry_size == 8 || elf.loaded(section.address, 8).ok()?.ends_with(&[0x66, 0x90]);
    let size = if is_short { 8 } else { 16 };
    let start = address - (address - section.address) % size;
    let code = elf.loaded(start, size).ok()?;
    let at = code.windows(2).position(|opcode| matches!(opcode, [0xff, 0x25 | 0xa3]))?;
    let operand = i64::from(number(&code, at + 2, 4)? as i32);
    let base = match (elf.is_64, code[at + 1]) {
        (true, _) => start + at as u64 + 6,
        (false, 0x25) => ElfAddress(0),
        (false, _) => dynamic?.got()?,
    };
    Some((start, size, base + operand as u64))
}

/// A stub is `adrp x16, page; ldr x17, [x16, offset]; add; br`, maybe with `bti` before or `aut` within.
fn aarch64_stub(elf: &ElfFile, address: ElfAddress) -> Option<(ElfAddress, u64, ElfAddress)> {
    const BTI_C: u64 = 0xd503_245f;
    let word = |at: ElfAddress| number(&elf.loaded(at, 4).ok()?, 0, 4);
    let address = address - address.0 % 4;
    let last = if word(address)? == BTI_C { address + 4 } else { address };
    let is_adrp = |at: &ElfAddress| word(*at).is_some_and(|word| word & 0x9f00_001f == 0x9000_0010);
    let start = (0..5_u64).map(|back| last - 4 * back).find(is_adrp)?;
    let (adrp, load) = (word(start)?, word(start + 4)?);
    let pages = ((adrp >> 5 & 0x7_ffff) << 45 | (adrp >> 29 & 3) << 43) as i64 >> 31;
    Some((
        start.min(address),
        16,
        ElfAddress(start.0 & !0xfff) + pages as u64 + (load >> 10 & 0xfff) * 8,
    ))
}
