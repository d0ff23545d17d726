//! From a thread's registers and a copy of its stack to its frames.
//!
//! A [`Table`] compiles the [`Rule`] for one address of one file, from the best source that it has.
//! The caller caches rules, and [`walk`] applies them.

mod arch;
mod borrowed_frame;
mod cfi;
mod chain;
mod clone;
mod entries;
mod epilogue;
mod expression;
mod frame_pointer;
mod frames;
mod generated;
mod go;
mod greenlet;
mod infer;
mod machine;
mod rule;
mod sframe;
mod sljit;
mod symbolic;
mod table;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
pub mod v8;
mod walk;

pub use arch::{Flow, Instruction};
pub use borrowed_frame::BorrowedFrame;
pub use cfi::loose_rule;
pub use chain::{follow, visit_one};
pub use frame_pointer::rule as frame_pointer_rule;
pub use generated::rule as generated_rule;
pub use go::tls_offset as go_tls_offset;
pub use machine::{CallerRegisters, Machine};
pub use rule::{Recover, Rule, Step};
pub use sljit::rule as sljit_rule;
pub use symbolic::{Analysis, State, Value};
pub use table::{Compiled, Table};
pub use walk::{Code, walk};
