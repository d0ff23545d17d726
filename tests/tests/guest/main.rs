//! Tests that load modules, change the kernel's settings or record the whole system. They run only
//! in the emulated machines of `cargo xtask test`, one at a time.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod hidden;
mod machine;
mod modules;
mod python;
mod targets;
