//! Allocations, sampled by their bytes, and the frees of the sampled blocks.

mod blocks;
mod duty_cycle;
mod operands;
mod programs;
mod trigger;
mod usage;

pub use operands::OperandTable;
pub use programs::Program;
pub use trigger::Allocations;
