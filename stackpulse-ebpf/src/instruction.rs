//! Atomic operations and barriers, which `core` lacks on this target.
//!
//! <https://docs.kernel.org/bpf/standardization/instruction-set.html#atomic-operations>

use core::arch::asm;

/// Hides what the compiler knows of `value`. A check of the result then stays in the code, on the
/// very register that is used next, which is the only form that the verifier follows.
#[inline(always)]
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {0} */", inout(reg) value, options(nomem, nostack)) };
    value
}

/// Sets or clears the bits of `mask` in one step.
///
/// # Safety
/// `word` points into a map's value.
#[inline(always)]
pub unsafe fn set_bits(word: *mut u64, mask: u64, on: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        if on {
            asm!("lock *(u64 *)({0} + 0) |= {1}", in(reg) word, in(reg) mask, options(nostack));
        } else {
            asm!("lock *(u64 *)({0} + 0) &= {1}", in(reg) word, in(reg) !mask, options(nostack));
        }
    }
}

/// Adds 1 in one step.
///
/// # Safety
/// `word` points into a map's value.
#[inline(always)]
pub unsafe fn increment(word: *mut u64) {
    // SAFETY: the caller's promise.
    unsafe { asm!("lock *(u64 *)({0} + 0) += {1}", in(reg) word, in(reg) 1_u64, options(nostack)) };
}

/// Stores `value` and returns the old one, in one step that no other read or write moves across.
///
/// # Safety
/// `word` points into a map's value or the stack.
#[inline(always)]
pub unsafe fn swap(word: *mut u64, mut value: u64) -> u64 {
    // SAFETY: the caller's promise.
    unsafe {
        asm!("{1} = xchg_64({0} + 0, {1})", in(reg) word, inout(reg) value, options(nostack))
    };
    value
}

/// Stores `value` so that other CPUs see it after all earlier stores, and before all later ones.
/// x86 keeps stores in order by itself.
///
/// # Safety
/// `word` points into a map's value.
#[inline(always)]
pub unsafe fn store_in_order(word: *mut u64, value: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        if cfg!(bpf_target_arch = "x86_64") {
            asm!("*(u64 *)({0} + 0) = {1}", in(reg) word, in(reg) value, options(nostack));
        } else {
            swap(word, value);
        }
    }
}

/// Keeps the compiler from moving reads and writes across this point.
#[inline(always)]
pub fn compiler_barrier() {
    // SAFETY: there is no instruction.
    unsafe { asm!("", options(nostack)) };
}

/// Keeps also the CPU from moving reads across this point, as the kernel's `smp_rmb` does. BPF has
/// no such instruction, but x86 keeps reads in order by itself, and elsewhere any swap will do.
#[inline(always)]
pub fn read_barrier() {
    if cfg!(bpf_target_arch = "x86_64") {
        compiler_barrier();
    } else {
        let mut unused = 0;
        // SAFETY: the word is on the stack.
        unsafe { swap(&raw mut unused, 0) };
    }
}
