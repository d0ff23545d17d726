//! From a thread's registers and a copy of its stack to its frames.
//!
//! A [`Table`] compiles the [`Rule`] for one address of one file, from the best source that it has.
//! The caller caches rules, and [`walk`] applies them.

mod arch;
mod cfi;
mod chain;
mod entries;
mod expression;
mod frames;
mod generated;
mod go;
mod infer;
mod machine;
mod rule;
mod sframe;
mod table;
#[cfg(all(test, target_arch = "x86_64"))]
mod tests;
mod walk;

pub use cfi::loose_rule;
pub use chain::follow;
pub use generated::rule as generated_rule;
pub use go::tls_offset as go_tls_offset;
pub use machine::Machine;
pub use rule::{Rule, Step};
pub use table::{Compiled, Table};
pub use walk::{Code, walk};
