//! What a probe in a target's code sees.

use aya_ebpf::EbpfContext;
use aya_ebpf::helpers::generated::{bpf_get_attach_cookie, bpf_probe_read_kernel};
use stackpulse_common::probe::Operand;
use stackpulse_common::record::{SampleFlags, SampleHead};

use crate::arch;
use crate::maps::config;
use crate::memory::{Current, Memory};
use crate::task::Kernel;

/// The `struct pt_regs` that is a probe's context.
#[derive(Clone, Copy)]
pub struct Registers(Kernel);

impl Registers {
    #[inline(always)]
    pub fn of(context: &impl EbpfContext) -> Self {
        Self(Kernel(context.as_ptr().cast()))
    }

    /// By DWARF's number.
    #[inline(always)]
    pub fn get(self, number: usize) -> u64 {
        arch::register(self.0, number)
    }

    #[inline(always)]
    pub fn sp(self) -> u64 {
        self.get(arch::SP)
    }

    /// At a C function's entry, counted from 0.
    #[inline(always)]
    pub fn argument<const N: usize>(self) -> u64 {
        self.get(if cfg!(bpf_target_arch = "x86_64") { const { [5, 4, 1, 2, 8, 9][N] } } else { N })
    }

    /// At a return.
    #[inline(always)]
    pub fn result(self) -> u64 {
        self.get(0)
    }

    /// At a function's entry, and at its exits.
    #[inline(always)]
    pub fn return_address(self) -> u64 {
        const LINK: usize = 30;
        if cfg!(bpf_target_arch = "x86_64") { Current.word(self.sp()) } else { self.get(LINK) }
    }

    /// A plain load from the context needs its offset in the instruction.
    #[inline(always)]
    fn word(self, index: u8) -> u64 {
        let (mut word, from) = (0_u64, self.0.0.wrapping_add(8 * usize::from(index)));
        if index != Operand::NO_REGISTER {
            // SAFETY: the length is the word's; the helper checks `from`.
            unsafe { bpf_probe_read_kernel((&raw mut word).cast(), 8, from.cast()) };
        }
        word
    }

    /// The number that the probe's cookie leads to. It needs Linux 5.15.
    #[inline(always)]
    pub fn operand(self) -> u64 {
        // SAFETY: it is the program's context, and any eight bytes are an `Operand`.
        let operand: Operand =
            unsafe { core::mem::transmute(bpf_get_attach_cookie(self.0.0.cast_mut().cast())) };
        self.read(operand)
    }

    #[inline(always)]
    pub fn read(self, operand: Operand) -> u64 {
        let Operand { displacement, base, index, flags, size } = operand;
        let sum = self.word(base).wrapping_add(self.word(index) << (flags & Operand::SHIFT));
        let mut value = sum.wrapping_add_signed(displacement.into());
        if flags & Operand::IN_MEMORY != 0 {
            let len = crate::instruction::opaque(size.into());
            let from = core::mem::take(&mut value);
            if len <= 8 {
                // SAFETY: the length is at most the word's.
                unsafe { Current.copy((&raw mut value).cast(), len as u32, from) };
            }
        }
        let unused = 64_u32.wrapping_sub(8 * u32::from(size));
        let top = value.wrapping_shl(unused);
        if flags & Operand::SIGNED != 0 && (top as i64) < 0 { 0 } else { top.wrapping_shr(unused) }
    }
}

/// The kernel runs most probed instructions as a copy, in a page of its own (`pre_ssout` in
/// `kernel/events/uprobes.c`). A thread that is sampled there is put back in the original.
#[inline(always)]
pub fn leave_copy(head: &mut SampleHead, memory: impl Memory) {
    const LONGEST: u64 = 15;
    const BREAKPOINT: u8 = 0xcc;
    if config!(stepping.task_utask) == 0 || !head.flags.contains(SampleFlags::USER) {
        return;
    }
    let pc = &mut head.registers[arch::PC];
    let utask = memory.task().0.follow(config!(stepping.task_utask));
    let copy = if utask.0.is_null() {
        0
    } else {
        utask.probe(config!(stepping.utask_xol_vaddr)).unwrap_or(0)
    };
    if copy != 0 && pc.wrapping_sub(copy) <= LONGEST {
        *pc -= copy;
        *pc += utask.probe(config!(stepping.utask_vaddr)).unwrap_or(0);
    } else if cfg!(bpf_target_arch = "x86_64")
        && memory.word(pc.wrapping_sub(1)) as u8 == BREAKPOINT
    {
        head.flags |= SampleFlags::AFTER_BREAKPOINT;
    }
}

/// If `g` is a goroutine whose stack holds `sp`, the top of that stack, or else 0. It needs to know
/// nothing of the program: `g` starts with the bounds, which `stackalloc` in Go's `runtime/stack.go` aligns.
#[inline(always)]
pub fn goroutine_top(memory: impl Memory, g: u64, sp: u64) -> u64 {
    // A read that faults is slow, and in other code the register may hold anything.
    if g >> 32 == 0 || g >> 48 != 0 || g & 7 != 0 {
        return 0;
    }
    let [low, high] = memory.words(g);
    let size = high.wrapping_sub(low);
    let is_stack = (size & size.wrapping_sub(1)) | ((low | size) & 2047) == 0;
    if is_stack && sp.wrapping_sub(low) < size { high } else { 0 }
}
