//! What the legacy objects have in place of the helpers and instructions that came after Linux 5.10.
//! `docs/older-kernels.md` lists them.

pub mod instruction;
pub mod mappings;
pub mod other_memory;
mod probes;
pub mod repeat;
