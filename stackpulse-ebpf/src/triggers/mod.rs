//! The programs that fire samples.
//!
//! A trigger has a small program that stays attached, and a sampler, which calls `sample::write`.
//! The first reaches the second by a tail call, so that user space can put a sampler with more
//! runtimes in its place in one step: no event is missed, and none is sampled twice.

mod calls;
mod counted;
mod event;
mod heap;
mod oom;
mod operand;
mod resident;
mod sampler;
mod scheduler;
