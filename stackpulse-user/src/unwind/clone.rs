//! The instructions of the C library's `clone` and `clone3` that both the caller and the new thread
//! run. The same rule cannot suit both, so x86 has none there, and AArch64 the caller's:
//! <https://sourceware.org/git/?p=glibc.git;a=blob;f=sysdeps/unix/sysv/linux/x86_64/clone3.S>.

use crate::model::Abi;

/// How far from the system call its number is loaded, and the new thread is marked as the outermost.
pub const REACH: usize = 48;

/// Whether the code that goes on with `after` has made that system call, and has not yet marked
/// the new thread's frame. After the call in `fork`, which keeps the stack, there is no such mark.
pub fn is_after_clone(abi: Abi, before: &[u8], after: &[u8]) -> bool {
    let step = if abi == Abi::Aarch64 { 4 } else { 1 };
    let mut ends = (before.len().saturating_sub(REACH)..=before.len()).rev().step_by(step);
    let Some(end) = ends.find(|&end| abi.ends_with_syscall(&before[..end])) else { return false };
    let (setup, since) = before.split_at(end);
    let setup = &setup[setup.len().saturating_sub(REACH)..];
    let loads = |number: &&[u8]| setup.windows(number.len()).any(|code| code == *number);
    let onward = &after[..after.len().min(REACH - since.len())];
    abi.loads_of_clone().iter().any(loads)
        && !abi.marks_outermost(since)
        && abi.marks_outermost(onward)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The offsets in `code` that count.
    fn places(abi: Abi, code: &[u8], step: usize) -> Vec<usize> {
        let counts = |&offset: &usize| is_after_clone(abi, &code[..offset], &code[offset..]);
        (0..code.len()).step_by(step).filter(counts).collect()
    }

    #[test]
    fn it_lasts_from_the_system_call_to_the_mark() {
        // mov eax, 435; syscall; test rax, rax; jl; je; ret; xor ebp, ebp; call rdx
        let mut code = *b"\xb8\xb3\x01\0\0\x0f\x05\x48\x85\xc0\x7c\x18\x74\x01\xc3\x31\xed\xff\xd2";
        assert_eq!(places(Abi::X86_64, &code, 1), [7, 8, 9, 10, 11, 12, 13, 14, 15]);
        code[1] = 0xb4;
        assert!(places(Abi::X86_64, &code, 1).is_empty());

        // mov x8, 220; svc; cmp x0, 0; b.eq; ret; mov x29, 0; blr x10
        let (number, svc, ret) = (0xd280_1b88_u32, 0xd400_0001, 0xd65f_03c0);
        let clone = [number, svc, 0xf100_001f, 0x5400_0040, ret, 0xd280_001d, 0xd63f_0140];
        let clone = clone.map(u32::to_le_bytes);
        assert_eq!(places(Abi::Aarch64, clone.as_flattened(), 4), [8, 12, 16, 20]);
        let fork = [number, svc, 0xf100_001f, ret].map(u32::to_le_bytes);
        assert!(places(Abi::Aarch64, fork.as_flattened(), 4).is_empty());
    }
}
