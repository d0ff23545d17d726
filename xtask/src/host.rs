//! Runs each test on this host once, with no more privileges than it needs.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{Run, as_root, cache, command, is_root, root, timed};

/// A program of tests.
pub struct Suite {
    name: String,
    is_unit: bool,
    executable: PathBuf,
    package: PathBuf,
}

/// When and as whom a test runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Unprivileged,
    Privileged,
    Statistical,
}

impl Turn {
    pub const ALL: [Self; 3] = [Self::Unprivileged, Self::Privileged, Self::Statistical];
}

pub fn is_in_module(test: &str, module: &str) -> bool {
    test.rsplit("::").skip(1).any(|it| it == module)
}

/// Builds the program, its examples and all tests but those that only a guest may run.
pub fn build() -> Result<Vec<Suite>> {
    let messages = command(
        "cargo build --quiet --locked --workspace --bins --tests --examples \
         --message-format=json-render-diagnostics",
    )
    .read()?;
    let suite = |message: Value| {
        Some(Suite {
            name: message["target"]["name"].as_str()?.into(),
            is_unit: message["target"]["kind"][0] != "test",
            executable: message["executable"].as_str()?.into(),
            package: Path::new(message["manifest_path"].as_str()?).parent()?.into(),
        })
    };
    let messages = messages.lines().flat_map(serde_json::from_str::<Value>);
    let mut suites: Vec<Suite> =
        messages.filter(|message| message["profile"]["test"] == true).filter_map(suite).collect();
    suites.sort_by(|one, other| one.executable.cmp(&other.executable));
    Ok(suites)
}

pub fn has_test(suites: &[Suite], is_meant: impl Fn(&str) -> bool) -> Result<bool> {
    let lists = suites.iter().map(Suite::list).collect::<Result<Vec<_>>>()?;
    Ok(lists.iter().flatten().any(|test| is_meant(test)))
}

/// Runs the wanted tests of these turns to the end, whichever fail. Returns how many there are.
pub fn test(suites: &[Suite], turns: &[Turn], is_wanted: impl Fn(&str) -> bool) -> Result<usize> {
    let (mut count, mut failed) = (0, Vec::new());
    for &turn in turns {
        timed(&format!("{turn:?} tests"), || {
            for suite in suites {
                let mut tests = suite.list()?;
                tests.retain(|test| suite.turn_of(test) == turn && is_wanted(test));
                count += tests.len();
                if !tests.is_empty() && !suite.run(turn, &tests)? {
                    failed.push(format!("{} ({turn:?})", suite.name));
                }
            }
            Ok(())
        })?;
    }
    ensure!(failed.is_empty(), "tests have failed in {}", failed.join(", "));
    Ok(count)
}

/// The examples in the documentation.
pub fn test_docs() -> Result<()> {
    command("cargo test --quiet --locked --workspace --doc").run()
}

impl Suite {
    fn list(&self) -> Result<Vec<String>> {
        let list = Command::new(&self.executable).arg("--list").read()?;
        Ok(list.lines().filter_map(|line| line.strip_suffix(": test")).map(Into::into).collect())
    }

    fn turn_of(&self, test: &str) -> Turn {
        // `top` is the one view that records.
        let may_be_unprivileged =
            self.is_unit || self.name == "views" && !test.starts_with("top::");
        if is_in_module(test, "statistical") {
            Turn::Statistical
        } else if may_be_unprivileged && !is_in_module(test, "privileged") {
            Turn::Unprivileged
        } else {
            Turn::Privileged
        }
    }

    /// Whether the tests pass.
    fn run(&self, turn: Turn, tests: &[String]) -> Result<bool> {
        println!("{turn:?} tests of {}", self.name);
        let mut runner = match turn {
            Turn::Unprivileged => as_nobody(),
            Turn::Privileged | Turn::Statistical => as_root("env"),
        };
        runner.arg(format!("PATH={}", env::var("PATH")?));
        runner.arg(&self.executable).arg("--exact").args(tests).current_dir(&self.package);
        match turn {
            Turn::Statistical => runner.arg("--test-threads=1"),
            // Its tests mostly wait for the agent's timers.
            _ if self.name == "agent" => runner.arg("--test-threads=4"),
            _ => &mut runner,
        };
        Ok(runner.status().with_context(|| format!("cannot start {}", self.name))?.success())
    }
}

/// `env`, as a user without privileges.
fn as_nobody() -> Command {
    if !is_root() {
        return command("env");
    }
    let mut unshare = command("unshare --mount bash");
    unshare.arg(root().join("xtask/as-nobody.sh")).arg(root()).arg(cache("")).args(["--", "env"]);
    unshare
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tests_modules_and_suite_give_its_turn() {
        for (name, is_unit, test, turn) in [
            ("stackpulse_user", true, "tui::top::tests::sorts", Turn::Unprivileged),
            ("stackpulse_user", true, "spool::tests::privileged", Turn::Unprivileged),
            ("stackpulse_user", true, "record::privileged::waits", Turn::Privileged),
            ("stackpulse_user", true, "record::privileged::statistical::waits", Turn::Statistical),
            ("views", false, "report::sorts", Turn::Unprivileged),
            ("views", false, "top::sorts", Turn::Privileged),
            ("live", false, "cases::pie", Turn::Privileged),
        ] {
            let (executable, package) = Default::default();
            let suite = Suite { name: name.into(), is_unit, executable, package };
            assert_eq!(suite.turn_of(test), turn, "{test}");
        }
    }
}
