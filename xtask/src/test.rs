//! Sets up and runs the tests. A test's module says how it is run:
//!
//! - Unit tests and the suite `views` run without privileges, but for those in a module named
//!   `privileged`. These and all other suites run as root.
//! - Tests in a module named `statistical` run last, one at a time. No other test is repeated.

use std::env;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use crate::guest::{self, Guest};
use crate::readers;
use crate::shell::{Run, apt, command, conda, is_root};
use crate::tries::try_again;

/// What the fixtures are built with.
const COMPILERS: &str = "binutils-aarch64-linux-gnu dwz g++ gcc golang-go \
                         lib32gcc-12-dev libc6-dev-i386 lld make musl-tools python3 xz-utils";
/// The programs that are profiled, and those that we are compared with.
const PROGRAMS: &str = "debuginfod elfutils gdb iproute2 libc6-dbg linux-perf redis-server \
                        redis-tools zstd";

#[derive(clap::Args)]
pub struct Args {
    /// Run only the tests on this host
    #[arg(long, conflicts_with = "guest")]
    host: bool,
    /// Run only the tests in these guests
    #[arg(long, value_delimiter = ',')]
    guest: Vec<Guest>,
    /// Run only the tests whose names contain one of these
    names: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        apt(COMPILERS)?;
        if self.guest.is_empty() {
            on_host(&self.names)?;
        }
        if self.host {
            return Ok(());
        }
        if self.guest.is_empty() {
            return guest::test_usual(&self.names);
        }
        guest::test(&self.guest, &self.names)
    }
}

fn on_host(names: &[String]) -> Result<()> {
    apt(PROGRAMS)?;
    for version in ["1.18", "1.26"] {
        conda(&format!("go-{version}"), &format!("go-nocgo={version}"))?;
    }
    readers::install()?;
    crate::runtimes::install()?;
    command("cargo build --quiet --locked --workspace").run()?;
    // The compilers run as the user, and the tests as root.
    stackpulse_tests::fixture::build_all();
    try_again("on this host", failures(cargo_test()?.args(names))?, |failed| {
        failures(cargo_test()?.args(["--test-threads=1", "--exact"]).args(failed))
    })
}

fn cargo_test() -> Result<Command> {
    let mut cargo = command("cargo test --locked --workspace --no-fail-fast");
    if !is_root() {
        let runner =
            ["sudo", "-E", "env", &format!("PATH={}", env::var("PATH")?)].map(String::from);
        cargo.arg("--config").arg(format!("target.'cfg(unix)'.runner={runner:?}"));
    }
    cargo.arg("--");
    Ok(cargo)
}

/// Runs tests, and returns the names of those that fail. Any other trouble is an error.
fn failures(cargo: &mut Command) -> Result<Vec<String>> {
    let mut child = cargo.stdout(Stdio::piped()).spawn()?;
    let (mut failed, mut unfinished) = (Vec::new(), 0);
    for line in BufReader::new(child.stdout.take().context("no pipe")?).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        println!("{line}");
        match line.split(' ').collect::<Vec<_>>()[..] {
            ["running", _, "test" | "tests"] => unfinished += 1,
            ["test", "result:", ..] => unfinished -= 1,
            ["----", name, "stdout", "----"] => failed.push(name.to_owned()),
            ["test", _, "-", .., "FAILED"] => bail!("an example in the documentation has failed"),
            _ => {}
        }
    }
    let is_explained = child.wait()?.success() || !failed.is_empty();
    ensure!(is_explained && unfinished == 0, "the tests did not build, or one has crashed");
    Ok(failed)
}
