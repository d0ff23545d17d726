//! 64-bit Arm. Its 32-bit processes are only told apart.

use stackpulse_common::record::{REGISTERS, SampleFlags};

use crate::task::Kernel;

/// DWARF's number for the stack pointer.
pub const SP: usize = 31;
/// The register in which Go code keeps the running `g`.
pub const GO_G: usize = 28;
/// The ABI has no red zone, but Go saves the frame pointer just below the stack pointer.
pub const RED_ZONE: u64 = 16;

/// Words of `struct pt_regs`, which starts with the registers in DWARF's order.
const PSTATE: u32 = 33;
const SYSCALLNO: u32 = 35;

#[inline(always)]
pub fn is_in_kernel(pt_regs: Kernel) -> bool {
    const EXCEPTION_LEVEL: u64 = 0xf;
    pt_regs.read::<u64>(PSTATE * 8) & EXCEPTION_LEVEL != 0
}

#[inline(always)]
pub fn register(pt_regs: Kernel, number: usize) -> u64 {
    pt_regs.read(number as u32 * 8)
}

/// Copies the registers, and tells what kind they are.
#[inline(always)]
pub fn read_registers(pt_regs: Kernel, out: &mut [u64; REGISTERS]) -> SampleFlags {
    const MODE32: u64 = 0x10;
    const CLONE: i32 = 220;
    const CLONE3: i32 = 435;
    // The verifier wants constant offsets, and the compiler does not unroll a loop this long.
    macro_rules! copy {
        ($($number:literal)*) => { $(out[$number] = register(pt_regs, $number);)* };
    }
    copy!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
    if pt_regs.read::<u64>(PSTATE * 8) & MODE32 != 0 {
        return SampleFlags::USER | SampleFlags::COMPAT;
    }
    // A call's number stays in x8, until `exec` or `sigreturn` puts another context in its place.
    let number: i32 = pt_regs.read(SYSCALLNO * 8);
    match number {
        _ if number < 0 || number != out[8] as i32 => SampleFlags::USER,
        CLONE | CLONE3 if out[0] == 0 => {
            SampleFlags::USER | SampleFlags::IN_SYSCALL | SampleFlags::NEWBORN
        }
        _ => SampleFlags::USER | SampleFlags::IN_SYSCALL,
    }
}
