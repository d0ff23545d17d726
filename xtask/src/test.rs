//! Sets up and runs the tests.

use std::env;

use anyhow::Result;

use crate::guest::{self, Guest};
use crate::readers;
use crate::shell::{Run, apt, command, conda, is_root};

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
    let mut cargo = command("cargo test --locked --workspace --no-fail-fast");
    if !is_root() {
        let runner =
            ["sudo", "-E", "env", &format!("PATH={}", env::var("PATH")?)].map(String::from);
        cargo.arg("--config").arg(format!("target.'cfg(unix)'.runner={runner:?}"));
    }
    cargo.arg("--").args(names).run()
}
