//! These run `perf record`, which a user without privileges may be refused.

mod against_perf;
mod mutations;
