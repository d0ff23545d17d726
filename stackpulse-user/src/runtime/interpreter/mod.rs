//! What the runtimes share whose frames BPF follows as a chain: CPython, PHP and Ruby.
//!
//! | When | What a runtime uses |
//! |---|---|
//! | It inspects a file | [`with_symbols`], [`Roles`], [`ThreadVariable`], and [`fact`] for the result |
//! | It starts | [`loader`], with its memo and its own [`Description`] |
//! | A process maps the file | an [`Interpreter`] |
//! | A sample comes | [`Links::of`], [`Interpreter::read`], and the chain's `place_*` and `weave` |

mod builtins;
mod chain;
mod codes;
mod links;
mod process;
mod roles;
mod support;
#[cfg(test)]
mod tests;
mod thread_local;

pub use codes::Description;
pub use links::{Links, Text};
#[cfg(test)]
pub use process::Shared;
pub use process::{Interpreter, loader};
pub use roles::{Role, Roles, function_at, with_symbols};
pub use support::{attach, build_in, fact, is_unsupported};
pub use thread_local::{ThreadVariable, thread_pointer_in_block};
