//! Names a kernel address for the profiler, which runs this program itself.

use aya_ebpf::helpers::generated::bpf_snprintf;
use stackpulse_common::symbol::MAX_TEXT;

use crate::maps::LOOKUP;

#[unsafe(link_section = ".rodata")]
static FORMAT: [u8; 4] = *b"%pS\0";

/// Returns the length of the answer with its NUL, or 0.
#[unsafe(no_mangle)]
#[unsafe(link_section = "raw_tp/name_address")]
extern "C" fn name_address(_: *const u8) -> u32 {
    let Some(lookup) = LOOKUP.get_ptr_mut(0) else { return 0 };
    // SAFETY: both fields are in the map's value, and the lengths are theirs.
    let len = unsafe {
        let (text, address) = ((&raw mut (*lookup).text).cast(), &raw mut (*lookup).address);
        bpf_snprintf(text, MAX_TEXT as u32, FORMAT.as_ptr().cast(), address, 8)
    };
    len.max(0) as u32
}
