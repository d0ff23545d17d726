//! The formatters, linters and type checkers of every language in the project.

use anyhow::Result;

use crate::shell::{Run, apt, command, in_parallel};
use crate::{ebpf, readers};

pub const PACKAGES: &str = "golang-go shellcheck";

pub fn run() -> Result<()> {
    apt(PACKAGES)?;
    command("cargo fmt --all --check").run()?;
    in_parallel(clippy, || ebpf::clippy().and_then(|()| other_languages()))
}

fn clippy() -> Result<()> {
    command("cargo clippy --quiet --locked --workspace --all-targets -- -Dwarnings").run()?;
    command("cargo clippy --quiet --locked --workspace --test guest -- -Dwarnings").run()
}

fn other_languages() -> Result<()> {
    command("shellcheck .ci/run").args(tracked("*.sh")?).run()?;
    let unformatted = command("gofmt -l").args(tracked("*.go")?).read()?;
    anyhow::ensure!(unformatted.is_empty(), "run gofmt on {unformatted}");
    readers::lint()
}

fn tracked(pattern: &str) -> Result<Vec<String>> {
    Ok(command("git ls-files").arg(pattern).read()?.lines().map(Into::into).collect())
}
