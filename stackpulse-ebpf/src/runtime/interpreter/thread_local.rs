//! Finds a task's copy of a thread-local variable, as `__tls_get_addr` would.

use stackpulse_common::runtime::interpreter::{ThreadLocal, access};

use crate::memory::Memory;

/// No program is mapped below this, and no block lies this far above the thread pointer. So a
/// descriptor's argument is a distance if it is less, and otherwise a pointer.
const LEAST_POINTER: i64 = 0x40_0000;

/// `None` if the thread has no copy yet.
#[inline(always)]
pub fn address(memory: impl Memory, variable: &ThreadLocal) -> Option<u64> {
    let (pointer, offset) = (memory.task().thread_pointer(), i64::from(variable.offset));
    let is_descriptor = variable.access == access::DESCRIPTOR;
    let entry = memory.word(variable.entry + if is_descriptor { 8 } else { 0 });
    let [module, start] = match variable.access {
        access::LOCAL_EXEC => return Some(pointer.wrapping_add_signed(offset)),
        // The dynamic linker has not come to it.
        _ if entry == 0 => return None,
        access::DYNAMIC => [entry, 0],
        access::DESCRIPTOR if entry as i64 >= LEAST_POINTER => memory.words(entry),
        _ => return Some(pointer.wrapping_add(entry).wrapping_add_signed(offset)),
    };
    let block = block(memory, module, variable.is_musl != 0)?;
    Some(block.wrapping_add(start).wrapping_add_signed(offset))
}

/// The task's block of a module's variables, from its "dynamic thread vector". See glibc's
/// `sysdeps/generic/dl-dtv.h` and `sysdeps/*/nptl/tls.h`, and musl's `src/internal/pthread_impl.h`.
#[inline(always)]
fn block(memory: impl Memory, module: u64, is_musl: bool) -> Option<u64> {
    let place = match (cfg!(bpf_target_arch = "x86_64"), is_musl) {
        (true, _) => 8,
        (false, false) => 0,
        (false, true) => -8,
    };
    let vector = memory.word(memory.task().thread_pointer().wrapping_add_signed(place));
    let (count, shift) = if is_musl { (vector, 3) } else { (vector.wrapping_sub(16), 4) };
    if module > memory.word(count) {
        return None;
    }
    // glibc marks with all ones a block that it has not allocated.
    let block = memory.word(vector.wrapping_add(module << shift));
    (block as i64 > 0).then_some(block)
}
