//! Where in a file a probe can go: its functions by name, their entries and exits, and its USDT probes.
//!
//! A breakpoint in the middle of an instruction, or in data, would break the target. So every place
//! here was reached by decoding from a function's start, and anything in doubt is refused.

mod aarch64;
mod body;
mod code;
mod entry;
mod exits;
mod finder;
pub mod heap;
mod instruction;
mod listing;
mod name;
mod operand;
mod place;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod usdt;
mod x86;

pub use finder::{NamedFinder, Subject};
pub use listing::{FUNCTION, USDT, listed};
