//! A record's header, `struct perf_event_header`.

use perf_event_open_sys::bindings as abi;
use stackpulse_common::FromBytes;

const HEADER_LEN: usize = size_of::<abi::perf_event_header>();

#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// `PERF_RECORD_*`.
    pub kind: u32,
    /// `PERF_RECORD_MISC_*`.
    pub misc: u16,
    pub body: &'a [u8],
}

/// Whose code a record is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuMode {
    Kernel,
    User,
    /// A virtual machine's kernel or programs.
    Guest,
    Other,
}

impl<'a> Record<'a> {
    /// Takes a record off the front of `bytes`, if all of it is there.
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (record, len) = Self::peek(bytes)?;
        *bytes = bytes.get(len..)?;
        Some(record)
    }

    /// As much of a record as `bytes` hold, and its whole length.
    pub fn peek(bytes: &'a [u8]) -> Option<(Self, usize)> {
        let rest = &mut { bytes };
        let (kind, misc, len) = (u32::take(rest)?, u16::take(rest)?, u16::take(rest)?.into());
        Some((Self { kind, misc, body: bytes.get(HEADER_LEN..bytes.len().min(len))? }, len))
    }

    /// The cookie and the addresses of a `PERF_RECORD_CALLCHAIN_DEFERRED`.
    pub fn deferred_chain(&self) -> Option<(u64, &'a [u8])> {
        let body = &mut { self.body };
        let [cookie, count] = <[u64; 2]>::take(body)?;
        Some((cookie, body.get(..count.checked_mul(8)? as usize)?))
    }

    pub fn has_flag(&self, flag: u32) -> bool {
        u32::from(self.misc) & flag != 0
    }

    pub fn cpu_mode(&self) -> CpuMode {
        match u32::from(self.misc) & abi::PERF_RECORD_MISC_CPUMODE_MASK {
            abi::PERF_RECORD_MISC_KERNEL => CpuMode::Kernel,
            abi::PERF_RECORD_MISC_USER => CpuMode::User,
            abi::PERF_RECORD_MISC_GUEST_KERNEL | abi::PERF_RECORD_MISC_GUEST_USER => CpuMode::Guest,
            _ => CpuMode::Other,
        }
    }
}
