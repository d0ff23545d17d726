//! From perf's order of registers, in `asm/perf_regs.h`, to DWARF's.

use stackpulse_common::FromBytes;

use super::record::CpuMode;
use crate::model::{Abi, Arch, REGISTERS, UserContext};

/// perf's number for each DWARF number.
const X86_64: [usize; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];
const I386: [usize; 8] = [0, 2, 3, 1, 7, 6, 4, 5];
const X86_CX: usize = 2;
const X86_SP: usize = 7;
const X86_IP: usize = 8;
const AARCH64_SP: usize = 31;
const AARCH64_PC: usize = 32;
/// The vector length, which perf adds on processors with SVE.
const AARCH64_VG: usize = 46;

const ABI_32: u64 = 1;

/// The architecture on which `--call-graph dwarf` asks for these registers.
pub fn arch_of(mask: u64) -> Option<Arch> {
    match mask & !(1 << AARCH64_VG) {
        0xff_0fff | 0xfff => Some(Arch::X86_64),
        0x1_ffff_ffff => Some(Arch::Aarch64),
        _ => None,
    }
}

/// A sample's user registers, as they are in its record.
#[derive(Clone, Copy)]
pub struct Recorded<'a> {
    pub abi: u64,
    pub mask: u64,
    pub values: &'a [u8],
}

pub struct Registers {
    pub abi: Abi,
    pub pc: u64,
    pub sp: u64,
    pub general: [u64; REGISTERS],
    /// If the thread is in the kernel, it came there by a system call.
    pub follows_syscall: bool,
}

impl Registers {
    /// All but the memory. `is_new` is for a thread that has not been seen in user mode since its birth.
    pub fn context<'a>(&self, mode: CpuMode, is_new: bool, cut: bool) -> UserContext<'a> {
        UserContext {
            in_syscall: mode == CpuMode::Kernel && self.follows_syscall,
            newborn: is_new && self.general[0] == 0,
            cut,
            ..UserContext::new(self.abi, self.pc, self.general)
        }
    }
}

impl Recorded<'_> {
    /// `None` for a process that cannot be unwound.
    pub fn decode(mut self, arch: Arch) -> Option<Registers> {
        let mut own = [0; 64];
        while self.mask != 0 {
            own[self.mask.trailing_zeros() as usize] = u64::take(&mut self.values)?;
            self.mask &= self.mask - 1;
        }
        let mut general = [0; REGISTERS];
        let (abi, pc, sp) = match (arch, self.abi == ABI_32) {
            (Arch::X86_64, false) => {
                general[..16].copy_from_slice(&X86_64.map(|number| own[number]));
                (Abi::X86_64, own[X86_IP], own[X86_SP])
            }
            (Arch::X86_64, true) => {
                general[..8].copy_from_slice(&I386.map(|number| own[number] & 0xffff_ffff));
                (Abi::I386, own[X86_IP], general[4])
            }
            (Arch::Aarch64, false) => {
                general.copy_from_slice(&own[..REGISTERS]);
                (Abi::Aarch64, own[AARCH64_PC], own[AARCH64_SP])
            }
            (Arch::Aarch64, true) | (Arch::Unknown(_), _) => return None,
        };
        // `syscall` leaves its return address in rcx. Elsewhere the registers do not tell.
        let follows_syscall = abi == Abi::X86_64 && own[X86_CX] == pc;
        Some(Registers { abi, pc, sp, general, follows_syscall })
    }
}
