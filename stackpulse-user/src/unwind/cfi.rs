//! Rules from call frame information: `.eh_frame` and `.debug_frame`.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, LittleEndian,
    RegisterRule, UnwindContext, UnwindSection, UnwindTableRow, Vendor,
};
use object::elf::PT_GNU_EH_FRAME;
use rustc_hash::FxHashMap;

use super::epilogue::{self, InPlace};
use super::frames::Frames;
use super::machine::COLUMNS;
use super::rule::{CFA, Caller, General, Offsets, Recover, Register, Rule};
use crate::elf::Elf;
use crate::model::{Abi, ElfAddress, Truncation};
use crate::sys::sync::lock;

const MAX_LEN: u64 = 256 << 20;
const MAX_EXPRESSION: usize = 256;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

pub struct Cfi {
    abi: Abi,
    is_eh: bool,
    frames: Mutex<Frames>,
    bases: BaseAddresses,
    index: Index,
}

/// Finds the entry for an address.
enum Index {
    /// The linker's table, in `.eh_frame_hdr`.
    Header(Vec<u8>),
    /// Our own: each function's address and the offset of its entry, sorted.
    Built(Vec<(u64, usize)>),
}

/// The rule at an address, and the function around it.
pub struct Found {
    pub rule: Rule,
    pub function: Range<ElfAddress>,
}

/// Evaluates `$body` with `$section` as the kind of section that `$cfi` holds.
macro_rules! with_section {
    ($cfi:expr, $section:ident => $body:expr) => {{
        let vendor = if $cfi.abi == Abi::Aarch64 { Vendor::AArch64 } else { Vendor::Default };
        let frames = lock(&$cfi.frames);
        if $cfi.is_eh {
            let mut $section = EhFrame::new(&frames.bytes, LittleEndian);
            $section.set_address_size($cfi.abi.word() as u8);
            $section.set_vendor(vendor);
            $body
        } else {
            let mut $section = DebugFrame::new(&frames.bytes, LittleEndian);
            $section.set_address_size($cfi.abi.word() as u8);
            $section.set_vendor(vendor);
            $body
        }
    }};
}

impl Cfi {
    pub fn eh_frame(elf: &Arc<Elf>, abi: Abi) -> Option<Self> {
        let mut bases = BaseAddresses::default();
        let header = elf.segment(PT_GNU_EH_FRAME).and_then(|segment| {
            bases = BaseAddresses::default().set_eh_frame_hdr(segment.address.0);
            elf.loaded(segment.address, segment.file_size.min(MAX_LEN)).ok()
        });
        let parsed = header.as_deref().and_then(|bytes| {
            EhFrameHdr::new(bytes, LittleEndian).parse(&bases, abi.word() as u8).ok()
        });
        let (address, len) = match elf.section(".eh_frame") {
            Some(section) => (section.address, section.size),
            None => match &parsed {
                Some(header) => (ElfAddress(header.eh_frame_ptr().direct().ok()?), MAX_LEN),
                None => (search(elf)?, MAX_LEN),
            },
        };
        let (len, is_indexed) = (len.min(MAX_LEN), parsed.is_some_and(|it| it.table().is_some()));
        let text = elf.sections.iter().find(|it| it.is_code()).map_or(0, |it| it.address.0);
        let bases = bases.set_text(text).set_eh_frame(address.0);
        if let Some(header) = header.filter(|_| is_indexed) {
            let frames = Frames::unread(elf, address, len.min(elf.place_of(address)?.1) as usize);
            let index = Index::Header(header);
            return Some(Self { abi, is_eh: true, frames: frames.into(), bases, index });
        }
        // A JIT's object file has no segments.
        let bytes = elf.loaded(address, len).ok().or_else(|| elf.named_contents(".eh_frame"))?;
        Some(Self::indexed(abi, true, Frames::whole(bytes, abi), bases))
    }

    pub fn debug_frame(elf: &Elf, abi: Abi) -> Option<Self> {
        let bytes = elf
            .contents(elf.section(".debug_frame").filter(|section| section.size <= MAX_LEN)?)
            .ok()?;
        Some(Self::indexed(abi, false, Frames::whole(bytes, abi), BaseAddresses::default()))
    }

    fn indexed(abi: Abi, is_eh: bool, frames: Frames, bases: BaseAddresses) -> Self {
        let cfi =
            Self { abi, is_eh, frames: frames.into(), bases, index: Index::Built(Vec::new()) };
        let mut functions = with_section!(cfi, section => list(&section, &cfi.bases));
        functions.sort_unstable();
        Self { index: Index::Built(functions), ..cfi }
    }

    pub fn find(&self, ElfAddress(address): ElfAddress) -> Option<Found> {
        let offset = match &self.index {
            Index::Built(functions) => {
                functions[..functions.partition_point(|&(start, _)| start <= address)].last()?.1
            }
            Index::Header(bytes) => {
                let header = EhFrameHdr::new(bytes, LittleEndian)
                    .parse(&self.bases, self.abi.word() as u8)
                    .ok()?;
                let entry = header.table()?.lookup(address, &self.bases).ok()?.direct().ok()?;
                entry.checked_sub(self.bases.eh_frame.section?)? as usize
            }
        };
        lock(&self.frames).fetch(offset)?;
        with_section!(self, section => self.compile(&section, offset, address))
    }

    fn compile<'a, S: UnwindSection<Bytes<'a>>>(
        &self,
        section: &S,
        offset: usize,
        address: u64,
    ) -> Option<Found> {
        let entry = section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset).ok()?;
        let function = Some(ElfAddress(entry.initial_address())..ElfAddress(entry.end_address()))
            .filter(|_| entry.contains(address))?;
        let caller =
            if entry.is_signal_trampoline() { Caller::Interrupted } else { Caller::Called };
        let mut context = UnwindContext::<usize, InPlace>::new_in();
        let row = entry.unwind_info_for_address(section, &self.bases, &mut context, address).ok();
        let sp = self.abi.sp();
        let may_have_popped =
            self.abi != Abi::Aarch64 && row.is_some_and(|row| epilogue::slots(row, sp)[1] != 0);
        let mut general = row
            .and_then(|row| general(section, row, entry.cie().return_address_register(), caller));
        if may_have_popped && let Some(General { registers, return_address, .. }) = &mut general {
            let table = entry.rows(section, &self.bases, &mut context);
            let popped = table.map_or(0, |table| epilogue::popped(table, address, sp));
            registers.retain(|(it, _)| it == return_address || popped >> it & 1 == 0);
        }
        Some(Found {
            rule: general.map_or(Rule::Stop(Truncation::BadRule), |general| self.simplest(general)),
            function,
        })
    }

    fn simplest(&self, general: General) -> Rule {
        if general.registers.contains(&(general.return_address, Recover::Unknown)) {
            return Rule::Root;
        }
        let word = self.abi.word() as i64;
        let offsets = || {
            let Recover::Is(base, offset) = general.cfa else { return None };
            let is_usual = general.caller == Caller::Called
                && general.return_address == self.abi.return_address();
            let start = Offsets::new(base, offset.try_into().ok().filter(|_| is_usual)?);
            general.registers.iter().try_fold(start, |rule, (register, recover)| match *recover {
                Recover::At(CFA, at) if at % word == 0 && *register != self.abi.sp() => {
                    rule.saving(*register, at / word)
                }
                _ => None,
            })
        };
        offsets().map_or_else(|| Rule::General(Box::new(general)), Rule::Offsets)
    }
}

/// The rule at `address` by an `.eh_frame` that is in no file, and belongs at `place`.
pub fn loose_rule(abi: Abi, (eh_frame, place): (&[u8], u64), address: u64) -> Option<Rule> {
    let bases = BaseAddresses::default().set_eh_frame(place);
    let cfi = Cfi::indexed(abi, true, Frames::whole(eh_frame.into(), abi), bases);
    cfi.find(ElfAddress(address)).map(|found| found.rule)
}

/// Finds `.eh_frame` by its first entry. A static program has no header that points to it, and may
/// have lost its section headers too.
fn search(elf: &Elf) -> Option<ElfAddress> {
    let mut segments =
        elf.loads().filter(|segment| elf.sections.is_empty() && !segment.is_writable).take(4);
    segments.find_map(|segment| {
        let bytes = elf.loaded(segment.address, segment.file_size.min(MAX_LEN)).ok()?;
        // A short length, the id and the version of a common entry, and the usual augmentation.
        let is_first = |entry: &[u8]| entry[1..] == *b"\0\0\0\0\0\0\0\x01zR\0";
        Some(segment.address + bytes.windows(12).position(is_first)? as u64)
    })
}

fn list<'a, S: UnwindSection<Bytes<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let (mut entries, mut functions) = (section.entries(bases), Vec::new());
    // A common entry may be long, and shared by a million others.
    let mut known = FxHashMap::default();
    let mut common = |section: &S, bases: &BaseAddresses, offset: S::Offset| {
        known
            .entry(gimli::UnwindOffset::into(offset))
            .or_insert_with(|| section.cie_from_offset(bases, offset))
            .clone()
    };
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entries of functions that it dropped at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(&mut common)
            && entry.initial_address() != 0
            && entry.len() != 0
        {
            functions.push((entry.initial_address(), entry.offset()));
        }
    }
    functions
}

fn column(register: gimli::Register) -> Option<Register> {
    (usize::from(register.0) < COLUMNS).then_some(register.0 as Register)
}

fn general<'a>(
    section: &impl UnwindSection<Bytes<'a>>,
    row: &UnwindTableRow<usize, InPlace>,
    return_address: gimli::Register,
    caller: Caller,
) -> Option<General> {
    let code = |expression: &gimli::UnwindExpression<usize>| {
        let code = expression.get(section).ok()?.0.slice();
        (code.len() <= MAX_EXPRESSION).then(|| Box::from(code))
    };
    let cfa = match row.cfa() {
        CfaRule::RegisterAndOffset { register, offset } => Recover::Is(column(*register)?, *offset),
        CfaRule::Expression(expression) => Recover::IsExpression(code(expression)?),
    };
    let mut registers = Vec::new();
    // Vector registers and pseudo-registers do not lead to frames.
    for (register, rule) in
        row.registers().filter_map(|(register, rule)| Some((column(*register)?, rule)))
    {
        let recover = match rule {
            RegisterRule::SameValue => continue,
            RegisterRule::Offset(offset) => Recover::At(CFA, *offset),
            RegisterRule::ValOffset(offset) => Recover::Is(CFA, *offset),
            RegisterRule::Register(other) => Recover::Is(column(*other).unwrap_or(CFA - 1), 0),
            RegisterRule::Expression(expression) => Recover::AtExpression(code(expression)?),
            RegisterRule::ValExpression(expression) => Recover::IsExpression(code(expression)?),
            _ => Recover::Unknown,
        };
        registers.push((register, recover));
    }
    Some(General { cfa, registers, return_address: column(return_address)?, caller })
}
