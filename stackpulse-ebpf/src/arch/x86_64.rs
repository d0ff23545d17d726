//! x86-64, and the 32-bit processes that it runs.

use stackpulse_common::record::{REGISTERS, SampleFlags};
use stackpulse_common::x86_64::Entry;

use crate::task::Kernel;

/// DWARF's number for the stack pointer.
pub const SP: usize = 7;
/// The system calls `futex` and `futex_wait`.
pub const FUTEX_CALLS: [i32; 2] = [202, 455];
/// Those in which YJIT's code keeps Ruby's control frame, and the top of its operands.
pub const YJIT_FRAME: usize = 13;
pub const YJIT_OPERANDS: usize = 3;
pub const FP: usize = 6;
pub const PC: usize = 16;
/// The register in which V8 passes a callee its own closure.
pub const V8_CALLEE: usize = 5;
/// The register in which Go code keeps the running `g`.
pub const GO_G: usize = 14;
/// `ZEND_VM_IP_GLOBAL_REG`, in which PHP keeps the running instruction.
pub const PHP_OPLINE: usize = 15;
/// A function may keep saved registers this far below the stack pointer.
pub const RED_ZONE: u64 = 128;

/// Words of `struct pt_regs`.
const ORIG_AX: u32 = 15;
const CS: u32 = 17;
const SS: u32 = 20;
const DWARF_ORDER: [u32; REGISTERS] = [10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16];

/// Of the code that a program's `context` has interrupted.
#[inline(always)]
pub fn is_in_kernel(context: Kernel) -> bool {
    context.load::<u64>(CS * 8).trailing_zeros() >= 2
}

#[inline(always)]
pub fn interrupted_sp(context: Kernel) -> u64 {
    context.load(DWARF_ORDER[SP] * 8)
}

/// It follows the registers in the `context` of a perf event, a `bpf_perf_event_data`.
#[inline(always)]
pub fn sample_period(context: Kernel) -> u64 {
    context.load((SS + 1) * 8)
}

/// And this follows that.
#[inline(always)]
pub fn sample_address(context: Kernel) -> u64 {
    context.load((SS + 2) * 8)
}

/// The address and the two lengths of the call of `mremap` that is in progress.
#[inline(always)]
pub fn mremap_arguments(pt_regs: Kernel) -> Option<[u64; 3]> {
    const MREMAP: u64 = 25;
    (pt_regs.read::<u64>(ORIG_AX * 8) == MREMAP)
        .then(|| [register(pt_regs, 5), register(pt_regs, 4), register(pt_regs, 1)])
}

/// The first argument of the call of `bpf` that is in progress.
#[cfg(feature = "legacy")]
#[inline(always)]
pub fn bpf_command(pt_regs: Kernel) -> Option<u64> {
    const BPF: u64 = 321;
    (pt_regs.read::<u64>(ORIG_AX * 8) == BPF).then(|| register(pt_regs, 5))
}

/// The number of the thread's system call. It is negative if the thread entered the kernel otherwise.
#[inline(always)]
pub fn syscall_number(pt_regs: Kernel) -> i32 {
    pt_regs.read::<u64>(ORIG_AX * 8) as i32
}

/// That call's first argument, or with `INDEX` 1 its second.
#[inline(always)]
pub fn syscall_argument<const INDEX: usize>(pt_regs: Kernel) -> u64 {
    register(pt_regs, [5, 4][INDEX])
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
    let (orig_ax, ss) = (pt_regs.read(ORIG_AX * 8), pt_regs.read(SS * 8));
    let [ax, dx, cx, si, sp, ip] = [out[0], out[1], out[2], out[4], out[SP], out[16]];
    match orig_ax {
        _ if !(Entry { orig_ax, ax, cx, dx, si, ip, sp, ss }).follows_syscall() => {
            SampleFlags::USER
        }
        CLONE | CLONE3 if ax == 0 => {
            SampleFlags::USER | SampleFlags::IN_SYSCALL | SampleFlags::NEWBORN
        }
        _ => SampleFlags::USER | SampleFlags::IN_SYSCALL,
    }
}
