//! What the BPF programs and user space share: settings, ring records and hints.
//!
//! What crosses between the two as bytes is `repr(C)` and [`bytemuck::Pod`].
#![no_std]

#[cfg(not(any(
    target_arch = "bpf",
    all(
        target_os = "linux",
        target_endian = "little",
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64"),
    ),
)))]
compile_error!("stackpulse supports only 64-bit little-endian Linux, on x86-64 and AArch64");

pub mod choice;
pub mod config;
pub mod heap;
pub mod legacy;
pub mod probe;
pub mod record;
pub mod resident;
pub mod ring;
pub mod runtime;
pub mod sparse_stack;
pub mod stack_hint;
pub mod symbol;
pub mod wait;
pub mod wake;
pub mod x86_64;

/// Reads plain values from a run of bytes, one after another.
pub trait FromBytes: bytemuck::Pod {
    /// Takes a value off the front of `bytes`, which need not be aligned.
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        bytes.split_off(..size_of::<Self>()).map(bytemuck::pod_read_unaligned)
    }
}

impl<T: bytemuck::Pod> FromBytes for T {}
