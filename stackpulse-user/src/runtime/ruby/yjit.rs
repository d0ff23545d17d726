//! Leaves the native frame of YJIT's code, which has no unwind tables.
//!
//! The interpreter enters that code by a call through a register. The code pushes three registers,
//! and then runs any number of Ruby's frames in this one, since its own calls are jumps:
//! `gen_entry_prologue` in <https://github.com/ruby/ruby/blob/v3_4_0/yjit/src/codegen.rs>.

use crate::elf::Elf;
use crate::model::{Abi, ElfAddress, LoadBias, RuntimeAddress, Truncation};
use crate::unwind::{CallerRegisters, Machine};

/// No interpreter has more code than this.
const MAX_CODE: u64 = 256 << 20;
/// Nor a larger stack for one fiber.
const MAX_VM_STACK: u64 = 1 << 30;

/// DWARF's numbers on x86-64. The code keeps the top of the operands and the control frame in the
/// first two.
const RBX: u8 = 3;
const R13: u8 = 13;
const RBP: u8 = 6;
/// How many words a frame has there once it is made, and with `--yjit-perf`.
const SAVED: u64 = 3;
const SAVED_WITH_RECORD: u64 = 5;
/// Around some calls the code pushes the registers that hold operands, too.
const MOST_PUSHED: u64 = 13;

/// And on AArch64.
const X29: u8 = 29;
const X30: u8 = 30;

/// The addresses in the interpreter's file that follow a call through a register.
pub struct ReturnSites(Box<[u32]>);

impl ReturnSites {
    /// A few of them are parts of other instructions, which no stack points to.
    pub fn find(elf: &Elf) -> Self {
        let mut sites = Vec::new();
        for segment in elf.loads().filter(|segment| segment.is_executable).take(1) {
            let code = elf.loaded(segment.address, segment.file_size.min(MAX_CODE));
            let code = code.unwrap_or_default();
            let mut add =
                |end: usize| sites.extend(u32::try_from((segment.address + end as u64).0));
            if elf.abi == Some(Abi::Aarch64) {
                let is_blr = |word: [u8; 4]| u32::from_le_bytes(word) & 0xffff_fc1f == 0xd63f_0000;
                let words = code.as_chunks().0.iter().enumerate();
                words.filter(|(_, word)| is_blr(**word)).for_each(|(index, _)| add(4 * index + 4));
            } else {
                let is_call = |at: &usize| matches!(code.get(at + 1), Some(0xd0..=0xd7));
                memchr::memchr_iter(0xff, &code).filter(is_call).for_each(|at| add(at + 2));
            }
        }
        Self(sites.into())
    }

    fn contains(&self, address: ElfAddress) -> bool {
        u32::try_from(address.0).is_ok_and(|address| self.0.binary_search(&address).is_ok())
    }

    /// The caller of generated code, or why it is unknown. `None` if the code is not YJIT's.
    pub fn caller(&self, bias: LoadBias, is_return: bool, machine: &mut Machine<'_>) -> Found {
        let abi = machine.abi;
        let is_site = |word| self.contains(bias.to_elf(RuntimeAddress(abi.strip_signature(word))));
        match abi {
            Abi::X86_64 => x86_64(is_site, is_return, machine),
            Abi::Aarch64 => aarch64(is_site, is_return, machine),
            Abi::I386 => Ok(None),
        }
    }
}

type Found = Result<Option<CallerRegisters>, Truncation>;

/// The frame is made by pushes alone, so it has no slot with a stale word. The first that is a
/// return site is therefore its return address, wherever in the code the thread is.
fn x86_64(is_site: impl Fn(u64) -> bool, is_return: bool, machine: &mut Machine<'_>) -> Found {
    let has_vm_registers = match (machine.get(R13), machine.get(RBX)) {
        (Ok(frame), Ok(top)) => frame.wrapping_sub(top) < MAX_VM_STACK && (frame | top) % 8 == 0,
        _ => true,
    };
    let counts = match (has_vm_registers, is_return) {
        (true, true) => SAVED..=MOST_PUSHED,
        (true, false) => 0..=MOST_PUSHED,
        // The frame is being made or left.
        (false, false) => 0..=SAVED_WITH_RECORD,
        (false, true) => return Ok(None),
    };
    for count in counts {
        let slot = machine.sp().wrapping_add(8 * count);
        let pc = machine.read(slot)?;
        if is_site(pc) {
            let fp = machine.get(RBP)?;
            let has_record = count > 0 && fp == slot.wrapping_sub(8);
            let fp = if has_record { machine.read(fp)? } else { fp };
            return Ok(Some(CallerRegisters { pc, sp: slot.wrapping_add(8), fp }));
        }
    }
    Ok(None)
}

/// The frame has a record, but for its first two instructions and its last.
fn aarch64(is_site: impl Fn(u64) -> bool, is_return: bool, machine: &mut Machine<'_>) -> Found {
    let (sp, fp) = (machine.sp(), machine.get(X29)?);
    let recorded = machine.read(fp.wrapping_add(8));
    let link = machine.get(X30).ok().filter(|&link| !is_return && is_site(link));
    if let Some(pc) = link.filter(|&link| Ok(link) != recorded) {
        let is_pushed = machine.read(sp)? == fp && machine.read(sp.wrapping_add(8))? == pc;
        return Ok(Some(CallerRegisters {
            pc,
            sp: sp.wrapping_add(16 * u64::from(is_pushed)),
            fp,
        }));
    }
    let caller = CallerRegisters { pc: recorded?, sp: fp.wrapping_add(16), fp: machine.read(fp)? };
    Ok(is_site(caller.pc).then_some(caller))
}
