//! Folded stacks, and what is expected of them.

use std::fmt;

use fancy_regex::RegexBuilder;

use crate::{Attempt, likely};

/// Lines of `thread;root;...;leaf` with their counts, the heaviest first.
#[derive(Default)]
pub struct Folded(pub Vec<(String, u64)>);

impl Folded {
    /// Reads the folded format.
    pub fn parse(text: &str) -> Self {
        let entry = |line: &str| {
            let (stack, count) = line.rsplit_once(' ')?;
            Some((stack.to_owned(), count.parse().ok()?))
        };
        let entry = |line: &str| entry(line).unwrap_or_else(|| panic!("malformed line {line:?}"));
        let mut stacks: Vec<(String, u64)> = text.lines().map(entry).collect();
        stacks.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        Self(stacks)
    }

    /// The sum of the counts.
    pub fn total(&self) -> u64 {
        self.0.iter().map(|(_, count)| count).sum()
    }

    /// The stacks that match a regular expression.
    #[must_use]
    pub fn only(&self, pattern: &str) -> Self {
        let pattern = RegexBuilder::new(pattern)
            .delegate_size_limit(1 << 28)
            .build()
            .expect("a valid pattern");
        let matches = |stack: &str| pattern.is_match(stack).expect("a pattern that ends");
        Self(self.0.iter().filter(|(stack, _)| matches(stack)).cloned().collect())
    }

    /// How much of the total matches, in percent.
    #[track_caller]
    pub fn percent(&self, pattern: &str) -> f64 {
        assert!(self.total() > 0, "there are no samples");
        100.0 * self.only(pattern).total() as f64 / self.total() as f64
    }

    /// Fails unless at least `percent` of the total matches.
    #[track_caller]
    pub fn at_least(&self, percent: f64, pattern: &str) {
        if let Err(miss) = self.likely_at_least(percent, pattern) {
            panic!("{miss}");
        }
    }

    /// Fails if more than `percent` of the total matches.
    #[track_caller]
    pub fn at_most(&self, percent: f64, pattern: &str) {
        if let Err(miss) = self.likely_at_most(percent, pattern) {
            panic!("{miss}");
        }
    }

    /// [`Self::at_least`] for a share that chance moves.
    ///
    /// # Errors
    /// If it is less.
    #[track_caller]
    pub fn likely_at_least(&self, percent: f64, pattern: &str) -> Attempt {
        let found = self.percent(pattern);
        likely!(found >= percent, "{found:.1}% match /{pattern}/, not {percent}%:\n{self}");
        Ok(())
    }

    /// [`Self::at_most`] for a share that chance moves.
    ///
    /// # Errors
    /// If it is more.
    #[track_caller]
    pub fn likely_at_most(&self, percent: f64, pattern: &str) -> Attempt {
        let (found, matching) = (self.percent(pattern), self.only(pattern));
        likely!(found <= percent, "{found:.1}% match /{pattern}/, over {percent}%:\n{matching}");
        Ok(())
    }
}

impl fmt::Display for Folded {
    /// The heaviest stacks, without the middle of long ones.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().take(12).try_for_each(|(stack, count)| {
            let head = stack.floor_char_boundary(300);
            let tail = stack.floor_char_boundary(stack.len().saturating_sub(300)).max(head);
            let gap = if tail > head { " ... " } else { "" };
            writeln!(f, "{count:6} {}{gap}{}", &stack[..head], &stack[tail..])
        })
    }
}
