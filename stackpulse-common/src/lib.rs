//! What the BPF programs and user space share: settings, ring records and hints.
//!
//! Every type is `repr(C)`, has no padding and is valid for any bytes. See [`Plain`].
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

pub mod config;
pub mod hint;
pub mod python;
pub mod record;
pub mod ring;
pub mod runtime;
pub mod skeleton;
pub mod symbol;
pub mod wait;

/// A type that can cross between the kernel and user space as bytes.
///
/// # Safety
/// The type has no padding, and every bit pattern is a value of it.
pub unsafe trait Plain: Copy {
    /// The value's bytes.
    fn as_bytes(&self) -> &[u8] {
        // SAFETY: without padding, all bytes of `self` are initialized.
        unsafe { core::slice::from_raw_parts(core::ptr::from_ref(self).cast(), size_of::<Self>()) }
    }

    /// Takes a value off the front of `bytes`.
    fn take(bytes: &mut &[u8]) -> Option<Self> {
        let front = bytes.split_off(..size_of::<Self>())?;
        // SAFETY: `front` is as long as `Self`, which any bytes are a value of.
        Some(unsafe { front.as_ptr().cast::<Self>().read_unaligned() })
    }
}

/// Implements [`Plain`], given the sum of the sizes of the type's fields.
macro_rules! plain {
    ($type:ty, $size:expr) => {
        const _: () = assert!(size_of::<$type>() == $size);
        // SAFETY: the fields are integers, and the assertion shows that nothing lies between them.
        unsafe impl $crate::Plain for $type {}
    };
}
use plain;

plain!(u16, 2);
plain!(u32, 4);
plain!(u64, 8);
