//! What differs between architectures. All are built on every host, to read each other's files.

pub(super) mod aarch64;
mod description;
mod instruction;
mod x86;

pub use instruction::{Effect, Flow, Instruction};

use super::rule::{General, Offsets, Register};
use crate::model::Abi;
use description::Arch;

impl Abi {
    #[inline]
    fn arch(self) -> &'static Arch {
        match self {
            Self::X86_64 => &x86::X86_64,
            Self::I386 => &x86::I386,
            Self::Aarch64 => &aarch64::AARCH64,
        }
    }

    pub(crate) fn sp(self) -> Register {
        self.arch().sp
    }

    pub(crate) fn fp(self) -> Register {
        self.arch().fp
    }

    pub(super) fn pc(self) -> Register {
        self.arch().pc
    }

    /// The column that holds the caller's address after an ordinary step.
    pub(crate) fn return_address(self) -> Register {
        self.arch().return_address
    }

    pub(super) fn address_mask(self) -> u64 {
        u64::MAX >> (64 - 8 * self.word())
    }

    /// How far a call moves the stack pointer.
    pub(crate) fn pushed_by_call(self) -> i64 {
        if self == Self::Aarch64 { 0 } else { self.word() as i64 }
    }

    /// A return address without its pointer authentication code.
    pub(crate) fn strip_signature(self, address: u64) -> u64 {
        if self == Self::Aarch64 { address % (1 << aarch64::ADDRESS_WIDTHS[0]) } else { address }
    }

    /// What else that address may be, since a kernel with narrower addresses has wider codes.
    pub(super) fn narrower(self, address: u64) -> impl Iterator<Item = u64> {
        let widths = if self == Self::Aarch64 { &aarch64::ADDRESS_WIDTHS[1..] } else { &[] };
        widths.iter().map(move |width| address % (1 << width))
    }

    pub(super) fn is_preserved(self, register: Register) -> bool {
        self.arch().preserved.contains(&register)
    }

    pub(super) fn within_trampoline(self) -> &'static [u64] {
        self.arch().within_trampoline
    }

    /// The instruction at the start of `code`, which is at `address`.
    pub(super) fn decode(self, code: &[u8], address: u64) -> Option<Instruction> {
        (self.arch().decode)(code, address)
    }

    /// Shows `visit` each address that `code`, which is at `address`, may call or take. It finds none
    /// on AArch64, where frame records are the rule, and alignment would not expose a false entry.
    pub(super) fn each_reference(self, code: &[u8], address: u64, visit: impl FnMut(u64)) {
        if self != Self::Aarch64 {
            x86::references(code, address).for_each(visit);
        }
    }

    pub(crate) fn ends_with_call(self, code: &[u8]) -> bool {
        (self.arch().ends_with_call)(code)
    }

    pub(super) fn ends_with_syscall(self, code: &[u8]) -> bool {
        (self.arch().ends_with_syscall)(code)
    }

    pub(super) fn loads_of_clone(self) -> &'static [&'static [u8]] {
        self.arch().loads_of_clone
    }

    /// Whether `code` starts by putting the frame pointer on the stack.
    pub(super) fn saves_fp(self, code: &[u8]) -> bool {
        (self.arch().saves_fp)(code)
    }

    /// Whether `code` clears the frame pointer.
    pub(super) fn marks_outermost(self, code: &[u8]) -> bool {
        (self.arch().marks_outermost)(code)
    }

    /// Whether `code` is what a coroutine of Boost.Context, such as a fiber of PHP, would return to:
    /// the label `finish` in `make_fcontext`, which calls `_exit(0)`.
    pub(super) fn ends_context(self, code: &[u8]) -> bool {
        const ENDBR64: &[u8] = b"\xf3\x0f\x1e\xfa";
        match self {
            // xor rdi, rdi; call
            Self::X86_64 => {
                code.strip_prefix(ENDBR64).unwrap_or(code).starts_with(b"\x48\x31\xff\xe8")
            }
            // mov x0, #0; bl
            Self::Aarch64 => {
                code.starts_with(b"\0\0\x80\xd2")
                    && code.get(..8).is_some_and(|it| self.ends_with_call(it))
            }
            Self::I386 => false,
        }
    }

    /// The rule for the kernel's signal frame, if `code` starts with a call of `sigreturn`.
    pub(super) fn signal_frame(self, code: &[u8]) -> Option<General> {
        (self.arch().signal_frame)(code)
    }

    /// The rule for a Go function that has moved the stack pointer by `size`.
    pub(super) fn go_frame(self, size: u32) -> Option<Offsets> {
        (self.arch().go_frame)(size.try_into().ok()?)
    }
}
