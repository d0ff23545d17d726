//! Tests that load modules, change the kernel's settings or record the whole system. They run only
//! in the emulated machines of `cargo xtask test`, one at a time.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod containers;
mod events;
mod hidden;
mod java;
mod kernel_types;
mod machine;
mod memory;
mod modules;
mod python;
mod runtimes;
mod targets;
mod throttling;
mod unprivileged;
