//! 64-bit Arm. Its 32-bit processes are only told apart.

use stackpulse_common::record::{REGISTERS, SampleFlags};

use crate::task::Kernel;

/// DWARF's number for the stack pointer.
pub const SP: usize = 31;
/// The system calls `futex` and `futex_wait`.
pub const FUTEX_CALLS: [i32; 2] = [98, 455];
/// Those in which YJIT's code keeps Ruby's control frame, and the top of its operands.
pub const YJIT_FRAME: usize = 19;
pub const YJIT_OPERANDS: usize = 21;
pub const FP: usize = 29;
pub const PC: usize = 32;
/// The register in which V8 passes a callee its own closure.
pub const V8_CALLEE: usize = 1;
/// The register in which Go code keeps the running `g`.
pub const GO_G: usize = 28;
/// `ZEND_VM_IP_GLOBAL_REG`, in which PHP keeps the running instruction.
pub const PHP_OPLINE: usize = 28;
/// The ABI has no red zone, but Go saves the frame pointer just below the stack pointer.
pub const RED_ZONE: u64 = 16;

/// Words of `struct pt_regs`, which starts with the registers in DWARF's order.
const PSTATE: u32 = 33;
const ORIG_X0: u32 = 34;
const SYSCALLNO: u32 = 35;

/// Of the code that a program's `context` has interrupted.
#[inline(always)]
pub fn is_in_kernel(context: Kernel) -> bool {
    const EXCEPTION_LEVEL: u64 = 0xf;
    context.load::<u64>(PSTATE * 8) & EXCEPTION_LEVEL != 0
}

#[inline(always)]
pub fn interrupted_sp(context: Kernel) -> u64 {
    context.load(SP as u32 * 8)
}

/// It follows the registers in the `context` of a perf event, a `bpf_perf_event_data`.
#[inline(always)]
pub fn sample_period(context: Kernel) -> u64 {
    context.load((PSTATE + 1) * 8)
}

/// And this follows that.
#[inline(always)]
pub fn sample_address(context: Kernel) -> u64 {
    context.load((PSTATE + 2) * 8)
}

/// The address and the two lengths of the call of `mremap` that is in progress.
#[inline(always)]
pub fn mremap_arguments(pt_regs: Kernel) -> Option<[u64; 3]> {
    const MREMAP: i32 = 216;
    (pt_regs.read::<i32>(SYSCALLNO * 8) == MREMAP)
        .then(|| [register(pt_regs, 0), register(pt_regs, 1), register(pt_regs, 2)])
}

/// The first argument of the call of `bpf` that is in progress.
#[cfg(feature = "legacy")]
#[inline(always)]
pub fn bpf_command(pt_regs: Kernel) -> Option<u64> {
    const BPF: i32 = 280;
    (pt_regs.read::<i32>(SYSCALLNO * 8) == BPF).then(|| register(pt_regs, 0))
}

/// The number of the thread's system call. It is negative if the thread entered the kernel otherwise.
#[inline(always)]
pub fn syscall_number(pt_regs: Kernel) -> i32 {
    pt_regs.read(SYSCALLNO * 8)
}

/// That call's first argument, or with `INDEX` 1 its second. The result takes the first one's register.
#[inline(always)]
pub fn syscall_argument<const INDEX: usize>(pt_regs: Kernel) -> u64 {
    pt_regs.read([ORIG_X0, 1][INDEX] * 8)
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
