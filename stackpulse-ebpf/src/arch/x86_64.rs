//! x86-64, and the 32-bit processes that it runs.

use stackpulse_common::record::{REGISTERS, SampleFlags};

use crate::task::Kernel;

/// DWARF's number for the stack pointer.
pub const SP: usize = 7;
/// The register in which Go code keeps the running `g`.
pub const GO_G: usize = 14;
/// A function may keep saved registers this far below the stack pointer.
pub const RED_ZONE: u64 = 128;

/// Words of `struct pt_regs`.
const ORIG_AX: u32 = 15;
const CS: u32 = 17;
const DWARF_ORDER: [u32; REGISTERS] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];

#[inline(always)]
pub fn is_in_kernel(pt_regs: Kernel) -> bool {
    pt_regs.read::<u64>(CS * 8).trailing_zeros() >= 2
}

#[inline(always)]
pub fn register(pt_regs: Kernel, number: usize) -> u64 {
    pt_regs.read(DWARF_ORDER[number] * 8)
}

/// Copies the registers, and tells what kind they are.
#[inline(always)]
pub fn read_registers(pt_regs: Kernel, out: &mut [u64; REGISTERS]) -> SampleFlags {
    const USER32_CS: u16 = 0x23;
    const CLONE: u64 = 56;
    const CLONE3: u64 = 435;
    for (number, value) in out.iter_mut().enumerate() {
        *value = register(pt_regs, number);
    }
    if pt_regs.read::<u16>(CS * 8) == USER32_CS {
        return SampleFlags::USER | SampleFlags::COMPAT;
    }
    // `syscall` leaves its return address in rcx. Signal delivery changes only rip.
    let number: u64 = pt_regs.read(ORIG_AX * 8);
    let (rax, rcx, rip) = (out[0], out[2], out[16]);
    match number {
        _ if rcx != rip || (number as i64) < 0 => SampleFlags::USER,
        CLONE | CLONE3 if rax == 0 => {
            SampleFlags::USER | SampleFlags::IN_SYSCALL | SampleFlags::NEWBORN
        }
        _ => SampleFlags::USER | SampleFlags::IN_SYSCALL,
    }
}
