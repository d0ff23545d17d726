//! Labels a wait with the name of its lock, and with the thread that holds it.

mod owners;
mod variables;

pub use owners::Owners;
pub use variables::Variables;
