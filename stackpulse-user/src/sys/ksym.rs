//! Asks the kernel for the symbol at an address. A few thousand questions cost a tenth of one
//! reading of `/proc/kallsyms`, and the kernel knows where each function ends.

use std::mem::offset_of;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;

use stackpulse_common::symbol::{Lookup, MAX_TEXT};

use super::bpf;
use super::shared::Shared;

pub struct Resolver {
    program: OwnedFd,
    lookup: Mutex<Shared>,
}

impl Resolver {
    pub fn new(program: OwnedFd, lookup: Shared) -> Self {
        Self { program, lookup: lookup.into() }
    }

    /// The name and the start of the function at `address`, unless that is a module's.
    pub fn function(&self, address: u64) -> Option<(String, u64)> {
        let lookup = self.lookup.lock().ok()?;
        lookup.word(offset_of!(Lookup, address)).store(address, Relaxed);
        let len = bpf::run(self.program.as_fd()).ok()?.checked_sub(1)? as usize;
        // SAFETY: the program writes it only while we run it, and we hold the lock.
        let text = unsafe { lookup.bytes(offset_of!(Lookup, text), len.min(MAX_TEXT)) };
        let (name, offset) = parse(str::from_utf8(text).ok()?)?;
        Some((name.into(), address.wrapping_sub(offset)))
    }
}

/// A module that the caller does not know of has come since the sample, so its name would be wrong.
fn parse(text: &str) -> Option<(&str, u64)> {
    let (place, owner) = text.split_once(" [").unwrap_or((text, ""));
    let (name, offset) = place.rsplit_once('/')?.0.rsplit_once("+0x")?;
    let offset = u64::from_str_radix(offset, 16).ok()?;
    (owner.is_empty() || owner.starts_with("__builtin__")).then_some((name, offset))
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_kernels_own_symbols_are_answers() {
        let texts = ["vfs_read+0x1c/0x80", "spin+0x1/0x9 [fixture]", "0xffffffffc0001000"];
        assert_eq!(texts.map(super::parse), [Some(("vfs_read", 0x1c)), None, None]);
    }
}
