//! Time off the CPU. `docs/waits.md` explains the method.

mod clock;
mod futexes;
mod hooks;
mod long_waits;
mod sampling_rate;
mod thread_scan;
mod throttling;
mod wakers;
