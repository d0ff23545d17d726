//! What changed between two sets of runs, and whether chance could explain it.
//!
//! Chance has two sources. Sampling blurs each run, by an amount that follows from its samples. The
//! runs themselves vary too, which shows only if a side has several. A change is real if it is
//! beyond both. `export/flame/page/noise.js` does the same sums for the page.

mod change;
mod comparison;
mod libraries;
mod run;
mod student;
#[cfg(test)]
mod tests;
mod words;

pub use change::{Change, Verdict};
pub use comparison::{Comparison, Test};
pub use run::{Basis, Run};
