//! Atomic operations and barriers, which `core` lacks on this target.
//!
//! <https://docs.kernel.org/bpf/standardization/instruction-set.html#atomic-operations>

use core::arch::asm;

#[cfg(feature = "legacy")]
use crate::legacy::instruction::full_barrier;
#[cfg(feature = "legacy")]
pub use crate::legacy::instruction::{release, try_claim};

/// Hides what the compiler knows of `value`. A check of the result then stays in the code, on the
/// very register that is used next, which is the only form that the verifier follows.
#[inline(always)]
pub fn opaque(mut value: u64) -> u64 {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {0} */", inout(reg) value, options(nomem, nostack)) };
    value
}

/// Sets or clears the flag at `bit` in one step. In the legacy objects it has a byte to itself.
///
/// # Safety
/// `word` points into a map's value.
#[inline(always)]
pub unsafe fn set_flag(word: *mut u64, bit: u32, on: bool) {
    let mask = 1_u64 << bit;
    // SAFETY: the caller's promise.
    unsafe {
        if cfg!(feature = "legacy") {
            word.cast::<u8>().add(opaque((bit / 8).into()) as usize % 8).write_volatile(on.into());
        } else if on {
            asm!("lock *(u64 *)({0} + 0) |= {1}", in(reg) word, in(reg) mask, options(nostack));
        } else {
            asm!("lock *(u64 *)({0} + 0) &= {1}", in(reg) word, in(reg) !mask, options(nostack));
        }
    }
}

/// Adds in one step.
///
/// # Safety
/// `word` points into a map's value.
#[inline(always)]
pub unsafe fn add(word: *mut u64, value: u64) {
    // SAFETY: the caller's promise.
    unsafe { asm!("lock *(u64 *)({0} + 0) += {1}", in(reg) word, in(reg) value, options(nostack)) };
}

/// Sets `claim`, and returns whether it was free.
///
/// # Safety
/// It points into a map's value.
#[cfg(not(feature = "legacy"))]
#[inline(always)]
pub unsafe fn try_claim(claim: *mut u64) -> bool {
    // SAFETY: the caller's promise.
    unsafe { swap(claim, 1) == 0 }
}

/// # Safety
/// `claim` points into a map's value.
#[cfg(not(feature = "legacy"))]
#[inline(always)]
pub unsafe fn release(claim: *mut u64) {
    // SAFETY: the caller's promise.
    unsafe { store_in_order(claim, 0) };
}

/// Stores `value` and returns the old one, in one step that no other read or write moves across.
///
/// # Safety
/// `word` points into a map's value or the stack.
#[cfg(not(feature = "legacy"))]
#[inline(always)]
unsafe fn swap(word: *mut u64, mut value: u64) -> u64 {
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
            #[cfg(not(feature = "legacy"))]
            swap(word, value);
            #[cfg(feature = "legacy")]
            {
                full_barrier();
                word.write_volatile(value);
                full_barrier();
            }
        }
    }
}

/// Keeps the compiler from moving reads and writes across this point.
#[inline(always)]
pub fn compiler_barrier() {
    // SAFETY: there is no instruction.
    unsafe { asm!("", options(nostack)) };
}

/// Keeps also the CPU from moving reads across this point, as the kernel's `smp_rmb` does. x86
/// keeps reads in order by itself.
#[inline(always)]
pub fn read_barrier() {
    if cfg!(bpf_target_arch = "x86_64") {
        compiler_barrier();
    } else {
        full_barrier();
    }
}

/// BPF has no such instruction, but any swap will do.
#[cfg(not(feature = "legacy"))]
#[inline(always)]
fn full_barrier() {
    let mut unused = 0;
    // SAFETY: the word is on the stack.
    unsafe { swap(&raw mut unused, 0) };
}
