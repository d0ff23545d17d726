//! Time off the CPU. `docs/waits.md` explains the method.

mod clock;
mod hooks;
mod sampling_rate;
mod thread_scan;
