//! Judges recorded stacks against the call graph that a program is known to have.

use std::collections::HashSet;
use std::fmt;

use regex::Regex;

use crate::{Attempt, Folded, likely};

/// Which of a program's own functions calls which. Other frames may stand anywhere between them.
pub struct CallGraph {
    own_frame: Regex,
    roots: HashSet<String>,
    calls: HashSet<(String, String)>,
}

/// The stacks of a recording, by what a [`CallGraph`] says of them.
#[derive(Default)]
pub struct Verdict {
    /// Paths from a root. Only the names of the program's own functions are left of them.
    pub whole: Folded,
    /// Marked as truncated, with no call that the program does not make.
    pub truncated: Folded,
    /// With a call that the program does not make, or without their root and not marked.
    pub wrong: Folded,
    /// Not marked, and in none of the program's functions: its start, its exit, a collector.
    pub outside: Folded,
}

impl CallGraph {
    /// A frame that matches `own_frame` is the program's, and the first group that has matched is
    /// its name. Each of the `paths` leads from a root, as in `main;heavy;spin` or
    /// `main;recurse;recurse;spin`. Any other path along the same calls is right too.
    pub fn new(own_frame: &str, paths: &[&str]) -> Self {
        let own_frame = Regex::new(own_frame).expect("a valid pattern");
        let (mut roots, mut calls) = (HashSet::new(), HashSet::new());
        for path in paths {
            let names: Vec<String> = path.split(';').map(Into::into).collect();
            roots.insert(names[0].clone());
            calls.extend(names.iter().cloned().zip(names[1..].iter().cloned()));
        }
        Self { own_frame, roots, calls }
    }

    /// Sorts the stacks.
    pub fn judge(&self, folded: &Folded) -> Verdict {
        let mut verdict = Verdict::default();
        for (stack, count) in &folded.0 {
            // The first field is the thread.
            let names: Vec<&str> =
                stack.split(';').skip(1).filter_map(|it| self.name(it)).collect();
            let is_call = |pair: &[&str]| self.calls.contains(&(pair[0].into(), pair[1].into()));
            let (kind, stack) = match names.first() {
                _ if !names.windows(2).all(is_call) => (&mut verdict.wrong, stack.clone()),
                _ if stack.contains(";[truncated]") => (&mut verdict.truncated, stack.clone()),
                None => (&mut verdict.outside, stack.clone()),
                Some(&root) if self.roots.contains(root) => (&mut verdict.whole, names.join(";")),
                Some(_) => (&mut verdict.wrong, stack.clone()),
            };
            kind.0.push((stack, *count));
        }
        verdict
    }

    fn name<'a>(&self, frame: &'a str) -> Option<&'a str> {
        Some(self.own_frame.captures(frame)?.iter().skip(1).flatten().next()?.as_str())
    }
}

impl Verdict {
    /// The share of whole stacks among those that are not [`Self::outside`], in percent.
    #[track_caller]
    pub fn percent_whole(&self) -> f64 {
        let judged = self.whole.total() + self.truncated.total() + self.wrong.total();
        assert!(judged > 0, "no sample is in the program's functions:\n{}", self.outside);
        100.0 * self.whole.total() as f64 / judged as f64
    }

    /// Fails at one wrong stack, or unless `percent` are whole.
    #[track_caller]
    pub fn check(&self, percent: f64) {
        let (whole, marked) = (self.whole.total(), self.truncated.total());
        println!("{whole} whole and {marked} marked: {:.2}%, of {percent}%", self.percent_whole());
        assert!(self.wrong.total() == 0, "there are wrong stacks: {self}");
        assert!(self.percent_whole() >= percent, "under {percent}% are whole: {self}");
    }

    /// For two functions of which `heavy` does three times the work of `light`.
    ///
    /// # Errors
    /// Unless `heavy` has 75% of their samples, to within 3 points. That is three standard
    /// deviations at 1,900 samples.
    pub fn likely_three_to_one(&self, heavy: &str, light: &str) -> Attempt {
        let [in_heavy, in_light] = [heavy, light].map(|name| {
            self.whole.only(&format!("(^|;){}(;|$)", regex::escape(name))).total() as f64
        });
        let share = 100.0 * in_heavy / (in_heavy + in_light);
        likely!((share - 75.0).abs() <= 3.0, "{heavy} has {in_heavy} and {light} {in_light}");
        Ok(())
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { whole, truncated, wrong, outside } = self;
        writeln!(f, "{} whole, {} outside the program", whole.total(), outside.total())?;
        write!(f, "{} wrong\n{wrong}{} truncated\n{truncated}", wrong.total(), truncated.total())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(stacks: &str) -> Verdict {
        let paths = ["main;heavy;spin", "main;light;spin", "main;deep;deep"];
        CallGraph::new(r"^Work\.(\w+)$", &paths).judge(&Folded::parse(stacks))
    }

    #[test]
    fn each_kind_of_stack_is_counted_apart() {
        for (stack, expected) in [
            ("_start;Work.main;sort;Work.heavy;Work.spin;read_[k]", [1, 0, 0, 0]),
            ("Work.main;Work.deep;Work.deep;Work.deep", [1, 0, 0, 0]),
            ("[truncated];Work.heavy;Work.spin", [0, 1, 0, 0]),
            ("[truncated];memcpy", [0, 1, 0, 0]),
            ("[truncated];Work.heavy;Work.light", [0, 0, 1, 0]),
            ("Work.main;Work.spin", [0, 0, 1, 0]),
            ("Work.main;Work.stranger", [0, 0, 1, 0]),
            ("Work.heavy;Work.spin", [0, 0, 1, 0]),
            ("_start;exit", [0, 0, 0, 1]),
        ] {
            let Verdict { whole, truncated, wrong, outside } = judge(&format!("java;{stack} 1"));
            assert_eq!(
                [whole, truncated, wrong, outside].map(|it| it.total()),
                expected,
                "{stack}"
            );
        }
    }

    #[test]
    fn a_split_may_be_off_by_three_points() {
        for (heavy, is_right) in [(71, false), (72, true), (78, true), (79, false)] {
            let light = 100 - heavy;
            let stacks = format!("t;Work.main;Work.heavy {heavy}\nt;Work.main;Work.light {light}");
            assert_eq!(judge(&stacks).likely_three_to_one("heavy", "light").is_ok(), is_right);
        }
        assert!(judge("t;Work.main 9").likely_three_to_one("heavy", "light").is_err());
    }
}
