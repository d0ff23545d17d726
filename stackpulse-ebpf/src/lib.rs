//! The BPF programs. `cargo xtask build-ebpf` builds them; for any other target this crate is empty.
//!
//! `triggers` has the programs that fire samples. Each takes a `ring` and has `sample` fill a record,
//! with the stack's `window`s and what each `runtime` adds. With the feature `legacy`, the same source
//! builds the objects for older kernels.
#![cfg(target_arch = "bpf")]
#![no_std]
#![feature(asm_experimental_arch)]
#![expect(clippy::inline_always, reason = "BPF functions cannot return pairs or kernel pointers")]
#![expect(clippy::needless_pass_by_value, reason = "aya's macros fix the programs' signatures")]

mod arch;
mod instruction;
#[cfg(feature = "legacy")]
mod legacy;
mod machine;
mod maps;
mod memory;
mod probe;
mod repeat;
mod ring;
mod runtime;
mod sample;
mod sparse_stack;
mod symbol;
mod target;
mod task;
mod triggers;
mod window;

/// The helpers that read registers and stacks are only for programs under a GPL-compatible licence.
#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";

/// The verifier refuses this loop, and so any program that could panic.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    loop {}
}
