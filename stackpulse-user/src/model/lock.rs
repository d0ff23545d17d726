//! The labels with which a wait tells of its lock.

/// The word that the thread slept on, in hexadecimal.
pub const FUTEX: &str = "futex";
/// The variable that holds that word, as `name` or `name+0xOFFSET`, or a runtime's name for the lock.
pub const NAME: &str = "lock";
/// The id of the thread that held the lock at one moment of the wait.
pub const OWNER: &str = "lock.owner";
