//! The BPF programs. `cargo xtask build-ebpf` builds them; for any other target this crate is empty.
#![cfg(target_arch = "bpf")]
#![no_std]
#![feature(asm_experimental_arch)]
#![expect(clippy::inline_always, reason = "BPF functions cannot return pairs or kernel pointers")]
#![expect(clippy::needless_pass_by_value, reason = "aya's macros fix the programs' signatures")]

mod arch;
mod clock;
mod go;
mod instruction;
mod maps;
mod memory;
mod modules;
mod odds;
mod off_cpu;
mod on_cpu;
mod python;
mod ring;
mod sample;
mod skeleton;
mod symbol;
mod target;
mod task;
mod visit;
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
