//! Instructions that Rust has no words for on this target.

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

/// Stores `value` so that a reader who sees it also sees all earlier stores.
///
/// # Safety
/// `word` points into a map's value.
#[inline(always)]
pub unsafe fn publish(word: *mut u64, value: u64) {
    // SAFETY: the caller's promise.
    unsafe {
        if cfg!(bpf_target_arch = "x86_64") {
            asm!("*(u64 *)({0} + 0) = {1}", in(reg) word, in(reg) value, options(nostack));
        } else {
            asm!("{1} = xchg_64({0} + 0, {1})", in(reg) word, inout(reg) value => _, options(nostack));
        }
    }
}

/// Keeps the compiler from moving reads and writes across this point.
#[inline(always)]
pub fn barrier() {
    // SAFETY: there is no instruction.
    unsafe { asm!("", options(nostack)) };
}
