//! A target that takes memory when it is told to, and what is expected of a profile of memory.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Command, Stdio};

use crate::{Folded, Running};

/// A megabyte, as the fixtures count it.
pub const MB: u64 = 1 << 20;

/// A program that prints a line when it is ready, and again after each line of its input.
pub struct Obedient {
    /// Its process.
    pub running: Running,
    answers: BufReader<ChildStdout>,
}

impl Obedient {
    /// Returns once it is ready.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let mut running = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
        let answers = BufReader::new(running.0.stdout.take().expect("a pipe"));
        let mut target = Self { running, answers };
        assert!(target.answer().is_some(), "it has ended at once");
        target
    }

    /// Returns its answer, unless it has ended instead.
    pub fn tell(&mut self, line: &str) -> Option<String> {
        writeln!(self.running.0.stdin.as_ref().expect("a pipe"), "{line}").expect("a reader");
        self.answer()
    }

    fn answer(&mut self) -> Option<String> {
        (&mut self.answers).lines().next()?.ok()
    }

    /// Ends its input, and waits for an exit with success.
    #[track_caller]
    pub fn finish(mut self) {
        drop(self.running.0.stdin.take());
        assert!(self.running.wait().success());
    }
}

impl Folded {
    /// Whether the stacks that match `pattern` have `amount`, to within a tenth.
    pub fn has_about(&self, amount: u64, pattern: &str) -> bool {
        self.only(pattern).total().abs_diff(amount) <= amount / 10
    }

    /// Fails unless each function has so many megabytes.
    #[track_caller]
    pub fn assert_megabytes(&self, expected: &[(&str, u64)]) {
        for &(function, count) in expected {
            let is_right = self.has_about(count * MB, &format!(";{function}(;|$)"));
            assert!(is_right, "{function} does not have {count} MB:\n{self}");
        }
    }
}
