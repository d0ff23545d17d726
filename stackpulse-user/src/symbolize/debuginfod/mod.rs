//! A debuginfod client. It shares its variables and its cache with elfutils and gdb, and follows the
//! rules of `debuginfod-client-config(7)`: <https://sourceware.org/elfutils/Debuginfod.html>.

mod cache;
mod client;
mod environment;
mod ima;

pub use cache::{Artifact, Cache};
pub use client::Client;
pub use environment::Environment;
