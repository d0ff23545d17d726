//! Goroutines and asyncio's tasks, while they are on no thread.
//!
//! They are recorded under [threads without an id](super::Thread::is_for_tasks), one for each kind.

/// The name of that of the goroutine which runs `main.main`.
pub const MAIN_GOROUTINE: &str = "main goroutine";

/// The label with the runtime's own words for a wait, such as `chan receive`.
pub const WAIT_REASON: &str = "wait_reason";
/// The label with the function, file and line that started it.
pub const CREATED_BY: &str = "created_by";
