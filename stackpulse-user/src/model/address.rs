//! The three ways to say where a byte of code is. Each has its own type, so that they cannot be mixed.
//!
//! The numbers come from targets and their files, so all arithmetic wraps and none panics.

use std::fmt;
use std::ops::{Add, Sub};

macro_rules! position {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[repr(transparent)]
        pub struct $name(pub u64);

        #[allow(dead_code, reason = "not every type needs each")]
        impl $name {
            pub fn checked_add(self, len: u64) -> Option<Self> {
                self.0.checked_add(len).map(Self)
            }

            /// How far this lies after `start`. `None` if it lies before.
            pub fn offset_from(self, start: Self) -> Option<u64> {
                self.0.checked_sub(start.0)
            }

            /// A place within the instruction that a frame is at. A return address follows its call,
            /// and may belong to the next line or function.
            pub fn instruction(self, is_return: bool) -> Self {
                self - u64::from(is_return)
            }
        }

        impl Add<u64> for $name {
            type Output = Self;

            fn add(self, len: u64) -> Self {
                Self(self.0.wrapping_add(len))
            }
        }

        impl Sub<u64> for $name {
            type Output = Self;

            fn sub(self, len: u64) -> Self {
                Self(self.0.wrapping_sub(len))
            }
        }

        impl Sub for $name {
            type Output = u64;

            fn sub(self, start: Self) -> u64 {
                self.0.wrapping_sub(start.0)
            }
        }

        impl fmt::LowerHex for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::LowerHex::fmt(&self.0, f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{self:#x}")
            }
        }
    };
}

position! {
    /// An address in a running process or kernel, as a register holds it.
    RuntimeAddress
}

position! {
    /// An address as the linker gave it, which symbols, DWARF and unwind tables use. It is the same
    /// in every process that maps the file.
    ElfAddress
}

position! {
    /// A distance from the start of a file.
    FileOffset
}

/// How far an image was moved when it was loaded: `dlpi_addr` in `dl_iterate_phdr(3)`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct LoadBias(u64);

impl LoadBias {
    /// The bias of an image whose address `linked` is at `loaded`.
    pub fn between(linked: ElfAddress, loaded: RuntimeAddress) -> Self {
        Self(loaded.0.wrapping_sub(linked.0))
    }

    pub fn to_elf(self, address: RuntimeAddress) -> ElfAddress {
        ElfAddress(address.0.wrapping_sub(self.0))
    }

    pub fn to_runtime(self, address: ElfAddress) -> RuntimeAddress {
        RuntimeAddress(address.0.wrapping_add(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_may_be_loaded_below_its_linked_address() {
        let bias = LoadBias::between(ElfAddress(0x40_0000), RuntimeAddress(0x1000));
        assert_eq!(bias.to_elf(RuntimeAddress(0x1010)), ElfAddress(0x40_0010));
        assert_eq!(bias.to_runtime(ElfAddress(0x40_0010)), RuntimeAddress(0x1010));
    }
}
