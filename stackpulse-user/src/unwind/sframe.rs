//! Rules from `.sframe`, versions 1 to 3: <https://sourceware.org/binutils/docs/sframe-spec.html>.
//!
//! After a header come the functions (FDEs), sorted, and then their rows (FREs). A row gives the CFA
//! and the places of the return address and the frame pointer, from some offset in its function on.

use object::elf::PT_GNU_SFRAME;
use stackpulse_common::FromBytes;

use super::cfi::Found;
use super::rule::{CFA, Caller, General, Recover, Register, Rule};
use crate::elf::{Elf, number};
use crate::model::{Abi, ElfAddress, Truncation};

const MAX_LEN: u64 = 64 << 20;
/// Of one function. Version 3 has no room for more.
const MAX_ROWS: u32 = u16::MAX as u32;

const MAGIC: u16 = 0xdee2;
const HEADER_LEN: usize = 28;
const IS_SORTED: u8 = 1;
/// A function's address counts from its own field, and not from the start of the section.
const IS_PC_RELATIVE: u8 = 4;
/// In a function's `info`: its rows repeat, as in a PLT.
const REPEATS: u8 = 1 << 4;
const IS_SIGNAL_FRAME: u8 = 1 << 7;
/// Version 1 does not say how often. Only x86-64's PLT does it there.
const PLT_ENTRY_LEN: u8 = 16;

pub struct SFrame {
    abi: Abi,
    address: u64,
    bytes: Vec<u8>,
    version: u8,
    is_pc_relative: bool,
    /// From the CFA, where the ABI has one place for all functions. Otherwise 0.
    fixed_fp: i8,
    fixed_return_address: i8,
    function_count: usize,
    /// Where the two tables start in `bytes`.
    functions: usize,
    rows: usize,
}

struct Function<'a> {
    len: u32,
    /// The first of them starts here.
    rows: &'a [u8],
    row_count: u32,
    info: u8,
    repeat_len: u8,
}

impl SFrame {
    pub fn read(elf: &Elf, abi: Abi) -> Option<Self> {
        let section = elf.section(".sframe").map(|it| (it.address, it.size));
        let segment = || elf.segment(PT_GNU_SFRAME).map(|it| (it.address, it.file_size));
        let (address, len) = section.or_else(segment)?;
        Self::parse(elf.loaded(address, len.min(MAX_LEN)).ok()?, address, abi)
    }

    fn parse(bytes: Vec<u8>, ElfAddress(address): ElfAddress, abi: Abi) -> Option<Self> {
        let header = &mut &bytes[..];
        let magic = u16::take(header)?;
        let [version, flags, arch, fixed_fp, fixed_return_address, extra_len] =
            <[u8; 6]>::take(header)?;
        let [function_count, _row_count, _rows_len, functions, rows] = <[u32; 5]>::take(header)?;
        let is_usable = magic == MAGIC
            && (1..=3).contains(&version)
            && flags & IS_SORTED != 0
            && matches!((arch, abi), (2, Abi::Aarch64) | (3, Abi::X86_64));
        let start = HEADER_LEN + usize::from(extra_len);
        is_usable.then_some(Self {
            abi,
            address,
            bytes,
            version,
            is_pc_relative: flags & IS_PC_RELATIVE != 0,
            fixed_fp: fixed_fp as i8,
            fixed_return_address: fixed_return_address as i8,
            function_count: function_count as usize,
            functions: start + functions as usize,
            rows: start + rows as usize,
        })
    }

    pub fn find(&self, ElfAddress(address): ElfAddress) -> Option<Found> {
        let (mut low, mut high) = (0, self.function_count);
        while low < high {
            let middle = low.midpoint(high);
            (low, high) =
                if self.entry(middle)?.0 <= address { (middle + 1, high) } else { (low, middle) };
        }
        let (start, rest) = self.entry(low.checked_sub(1)?)?;
        let function = self.function(rest)?;
        let range = start..start.checked_add(function.len.into())?;
        range.contains(&address).then(|| Found {
            rule: self.rule(&function, address - start).unwrap_or(Rule::Stop(Truncation::BadRule)),
            function: ElfAddress(range.start)..ElfAddress(range.end),
        })
    }

    /// A function's address, and the fields that follow it.
    fn entry(&self, index: usize) -> Option<(u64, &[u8])> {
        let (len, address_len) = [(17, 4), (20, 4), (16, 8)][usize::from(self.version) - 1];
        let at = self.functions + index * len;
        let mut entry = self.bytes.get(at..at + len)?;
        let base = self.address.wrapping_add(if self.is_pc_relative { at as u64 } else { 0 });
        Some((base.wrapping_add_signed(take_signed(&mut entry, address_len)?), entry))
    }

    /// `None` also for the signal frames and the "flexible" functions of version 3.
    fn function<'a>(&'a self, mut entry: &[u8]) -> Option<Function<'a>> {
        let [len, first_row] = <[u32; 2]>::take(&mut entry)?;
        let mut rows = self.bytes.get(self.rows + first_row as usize..)?;
        if self.version < 3 {
            let (row_count, info) = (u32::take(&mut entry)?, u8::take(&mut entry)?);
            let repeat_len = u8::take(&mut entry).unwrap_or(PLT_ENTRY_LEN);
            return Some(Function { len, rows, row_count, info, repeat_len });
        }
        let (row_count, [info, kind, repeat_len]) =
            (u16::take(&mut rows)?.into(), <[u8; 3]>::take(&mut rows)?);
        let is_plain = kind == 0 && info & IS_SIGNAL_FRAME == 0;
        is_plain.then_some(Function { len, rows, row_count, info, repeat_len })
    }

    fn rule(&self, function: &Function<'_>, mut offset: u64) -> Option<Rule> {
        let &Function { mut rows, row_count, info, repeat_len, .. } = function;
        if info & REPEATS != 0 {
            offset = offset.checked_rem(repeat_len.into())?;
        }
        let (start_len, mut found) = (width(info & 0xf)?, None);
        for _ in 0..Some(row_count).filter(|&count| count <= MAX_ROWS)? {
            if number(rows.split_off(..start_len)?, 0, start_len)? > offset {
                break;
            }
            let info = u8::take(&mut rows)?;
            let (count, len) = (usize::from(info >> 1 & 0xf), width(info >> 5 & 3)?);
            let base = if info & 1 == 1 { self.abi.sp() } else { self.abi.fp() };
            found = Some((base, len, rows.split_off(..count * len)?));
        }
        let (base, len, mut offsets) = found?;
        Some(self.row(base, || take_signed(&mut offsets, len)))
    }

    fn row(&self, base: Register, mut next_offset: impl FnMut() -> Option<i64>) -> Rule {
        let Some(cfa) = next_offset() else { return Rule::Root };
        let abi = self.abi;
        let places = [(abi.return_address(), self.fixed_return_address), (abi.fp(), self.fixed_fp)];
        let saved = places.into_iter().filter_map(|(register, fixed)| {
            let offset = if fixed == 0 { next_offset()? } else { fixed.into() };
            Some((register, Recover::At(CFA, offset)))
        });
        // Nothing says where the others are. A caller whose own rule needs one must not get ours.
        let lost =
            (0..abi.pc()).filter(|&it| abi.is_preserved(it) && it != abi.sp() && it != abi.fp());
        Rule::General(Box::new(General {
            cfa: Recover::Is(base, cfa),
            registers: saved.chain(lost.map(|register| (register, Recover::Unknown))).collect(),
            return_address: abi.return_address(),
            caller: Caller::Called,
        }))
    }
}

/// The size in bytes that a two-bit code stands for.
fn width(code: u8) -> Option<usize> {
    [1, 2, 4].get(usize::from(code)).copied()
}

fn take_signed(bytes: &mut &[u8], len: usize) -> Option<i64> {
    let unused = 64 - 8 * len;
    Some((number(bytes.split_off(..len)?, 0, len)? << unused) as i64 >> unused)
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use stackpulse_tests::{Session, succeed};

    use super::*;
    use crate::unwind::cfi::Cfi;

    /// The base and the offset of the CFA, and where the return address and the frame pointer are.
    fn essence(abi: Abi, rule: Rule) -> (Recover, [Option<Recover>; 2]) {
        let wanted = [abi.return_address(), abi.fp()];
        match rule {
            Rule::Offsets(rule) => {
                let find = |wanted| rule.saves().iter().find(|it| it.0 == wanted);
                let places = wanted.map(|it| Some(Recover::At(CFA, 8 * i64::from(find(it)?.1))));
                (Recover::Is(rule.base, rule.offset.into()), places)
            }
            Rule::General(rule) => {
                let find = |wanted| rule.registers.iter().find(|it| it.0 == wanted);
                (rule.cfa.clone(), wanted.map(|it| Some(find(it)?.1.clone())))
            }
            other => panic!("{other:?}"),
        }
    }

    /// The assembler's version 1 in a later form, with addresses that count from their own fields.
    fn rewritten(old: &SFrame, version: u8) -> SFrame {
        let entry_len = if version == 2 { 20 } else { 16 };
        let (mut entries, mut rows) = (Vec::new(), Vec::<u8>::new());
        for index in 0..old.function_count {
            let (start, rest) = old.entry(index).unwrap();
            let it = old.function(rest).unwrap();
            let start = start.wrapping_sub(old.address + (HEADER_LEN + entries.len()) as u64);
            entries.extend(&start.to_le_bytes()[..if version == 2 { 4 } else { 8 }]);
            entries.extend([it.len, rows.len() as u32].map(u32::to_le_bytes).concat());
            if version == 2 {
                entries.extend([it.row_count.to_le_bytes(), [it.info, 16, 0, 0]].concat());
            } else {
                rows.extend([it.row_count as u8, 0, it.info, 0, 16]);
            }
            rows.extend(it.rows);
        }
        let mut header = old.bytes[..20].to_vec();
        header[2..4].copy_from_slice(&[version, IS_SORTED | IS_PC_RELATIVE]);
        header.extend([0, (old.function_count * entry_len) as u32].map(u32::to_le_bytes).concat());
        SFrame::parse([header, entries, rows].concat(), ElfAddress(old.address), old.abi).unwrap()
    }

    #[test]
    fn each_version_says_what_the_eh_frame_says() {
        // Frames and functions of the sizes that need offsets of 1, 2 and 4 bytes.
        let x86_64 = |size: u32| {
            format!(
                "sub ${size}, %rsp; .cfi_adjust_cfa_offset {size}; .skip {size}; push %rbp
                .cfi_adjust_cfa_offset 8; .cfi_rel_offset 6, 0; nop; .cfi_def_cfa_register 6; ret"
            )
        };
        let aarch64 = |size: u32| {
            format!(
                "nop; .cfi_def_cfa_offset {size}; .skip {size}; nop; .cfi_offset 29, -16
                .cfi_offset 30, -8; nop; .cfi_def_cfa_register 29; ret"
            )
        };
        let sizes = [32, 1024, 70_000];
        for (tools, bodies) in [("", sizes.map(x86_64)), ("aarch64-linux-gnu-", sizes.map(aarch64))]
        {
            let session = Session::empty();
            let source = bodies.map(|body| format!(".cfi_startproc; {body}; .cfi_endproc\n"));
            std::fs::write(session.path("a.s"), source.concat()).unwrap();
            let build = format!("{tools}as --gsframe a.s -o a.o; {tools}ld -shared a.o -o a.so");
            succeed(&mut session.shell(&build));
            let elf =
                Arc::new(Elf::from_bytes(std::fs::read(session.path("a.so")).unwrap()).unwrap());
            let (abi, text) = (elf.abi.unwrap(), elf.section(".text").unwrap());
            let (cfi, own) = (Cfi::eh_frame(&elf, abi).unwrap(), SFrame::read(&elf, abi).unwrap());
            let tables = [rewritten(&own, 2), rewritten(&own, 3), own];
            // The middle of the last function is all alike.
            for address in (0..1200).chain(text.size - 100..text.size).map(|it| text.address + it) {
                let expected = cfi.find(address).unwrap();
                let expected = (expected.function, essence(abi, expected.rule));
                for found in tables.iter().map(|table| table.find(address).unwrap()) {
                    assert_eq!((found.function, essence(abi, found.rule)), expected);
                }
            }
            let outside = [text.address - 1, text.address + text.size];
            assert!(tables.iter().all(|table| outside.iter().all(|&it| table.find(it).is_none())));
        }
    }
}
