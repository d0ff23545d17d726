//! Where the kernel's code is, and its names.
//!
//! A run-time address would tell a spool's reader where KASLR has put the kernel. So a
//! [`KernelLayout`] turns each into an offset in a [`KernelImage`], and [`KernelNames`] names those.

mod depmod;
mod files;
mod image;
mod kallsyms;
mod kaslr;
mod layout;
mod module_file;
mod modules;
mod names;
mod naming;
mod recorded;
mod recorded_names;
mod running;
mod vmlinux;

pub use files::{module_paths, read_file, vmlinux_paths};
pub use image::KernelImage;
pub use kallsyms::are_addresses_visible;
pub use layout::KernelLayout;
pub use names::KernelNames;
pub use recorded::KernelFile;
pub use running::listed as listed_symbols;
pub use vmlinux::{find as find_vmlinux, release};
