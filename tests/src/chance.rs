//! Tests whose verdict depends on which instants were sampled, or on shares of time.

use std::io::Write;

const ATTEMPTS: u32 = 3;

/// What an attempt comes to: nothing, or the number that was out of its bounds.
pub type Attempt = Result<(), String>;

/// Like `assert!`, for a number that chance can put out of its bounds. It ends only this [`Attempt`].
#[macro_export]
macro_rules! likely {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err(format!($($message)+));
        }
    };
}

/// Repeats `attempt` while it fails at a [`likely!`], and shows each failure. A panic is final.
///
/// The test must be in a module named `statistical`: `cargo xtask test` runs those alone.
#[track_caller]
pub fn repeat_if_unlucky(attempt: impl Fn() -> Attempt) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    assert!(test.split("::").any(|it| it == "statistical"), "{test} is not marked as statistical");
    for number in 1..=ATTEMPTS {
        let Err(miss) = attempt() else { return };
        // The harness would hide what `eprintln!` says in a test that passes in the end.
        let _ = writeln!(std::io::stderr(), "\nUNLUCKY: {test}, {number} of {ATTEMPTS}: {miss}");
    }
    panic!("{ATTEMPTS} misses in a row are not chance");
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    /// Whether a test of this name passes, and after how many attempts.
    fn run(name: &str, attempt: fn() -> Attempt) -> (bool, u32) {
        let test = move || {
            let count = Cell::new(0);
            let counted = || {
                count.set(count.get() + 1);
                attempt()
            };
            let test = std::panic::AssertUnwindSafe(|| repeat_if_unlucky(counted));
            (std::panic::catch_unwind(test).is_ok(), count.get())
        };
        std::thread::Builder::new().name(name.into()).spawn(test).unwrap().join().unwrap()
    }

    #[test]
    fn only_a_marked_test_is_repeated_and_never_after_a_panic() {
        assert_eq!(run("statistical::example", || Ok(())), (true, 1));
        assert_eq!(run("statistical::example", || panic!("a wrong frame")), (false, 1));
        assert_eq!(run("example", || Ok(())), (false, 0));
    }
}
