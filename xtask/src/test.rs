//! Sets up and runs the tests. The modules that a test is in say how it is run:
//!
//! - Unit tests and the suite `views` run without privileges, but for those in a module named
//!   `privileged`. These and all other suites run as root.
//! - Tests in a module named `statistical` run last, one at a time. Only they may repeat.
//! - Tests in a module named `full` run only with `--full`, or when they are named.

use anyhow::{Result, ensure};
use stackpulse_tests::fixture;

use crate::guest::{self, Guest};
use crate::host::{self, Turn};
use crate::shell::{apt, in_parallel, timed};
use crate::{applications, readers, runtimes};

/// What the fixtures are built with.
const COMPILERS: &str = "binutils-aarch64-linux-gnu dwz g++ gcc gdc golang-go \
                         lib32gcc-12-dev libc6-dev-i386 libgoogle-perftools-dev libjemalloc-dev \
                         libmimalloc-dev libpython3-dev lld make musl-tools \
                         ocaml-nox openjdk-17-jdk-headless python3 xz-utils zlib1g-dev";
/// The programs that are profiled, and those that we are compared with.
const PROGRAMS: &str = "debuginfod elfutils gdb heaptrack ima-evm-utils iproute2 libc6-dbg linux-perf \
                        openssl python3-gevent redis-server redis-tools time zstd";

#[derive(clap::Args)]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    /// Run only the tests that need no privileges; root runs them as `nobody`
    #[arg(long, group = "place")]
    unprivileged: bool,
    /// Run only the tests on this host
    #[arg(long, group = "place")]
    host: bool,
    /// Run only the tests in these guests, and all of those
    #[arg(long, group = "place", value_delimiter = ',')]
    guest: Vec<Guest>,
    /// Run only what the guests usually run
    #[arg(long, group = "place", conflicts_with_all = ["full", "names"])]
    guests: bool,
    /// Also run every version of each runtime, and every case in every guest
    #[arg(long)]
    full: bool,
    /// Run only the tests whose names contain one of these
    names: Vec<String>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        if !self.guest.is_empty() {
            apt(COMPILERS)?;
            return guest::test(&self.guest, &self.names);
        }
        if self.guests {
            apt(COMPILERS)?;
            return guest::test_usual();
        }
        let suites = in_parallel(host::build, install)?;
        let turns = if self.unprivileged { &[Turn::Unprivileged][..] } else { &Turn::ALL };
        let is_wanted = |test: &str| match &self.names[..] {
            [] => self.full || !host::is_in_module(test, "full"),
            names => names.iter().any(|name| test.contains(name)),
        };
        if host::has_test(&suites, |test| is_wanted(test) && host::is_in_module(test, "full"))? {
            runtimes::install_full()?;
            applications::install()?;
        }
        let count = host::test(&suites, turns, is_wanted)?;
        if self.names.is_empty() {
            host::test_docs()?;
        }
        if self.unprivileged || self.host {
            ensure!(count > 0, "no test has such a name");
            return Ok(());
        }
        timed("Tests in guests", || match (self.full, &self.names[..]) {
            (false, []) => guest::test_usual(),
            (false, names) => guest::test(&[Guest::Linux6_1, Guest::Linux6_12], names),
            (true, names) => guest::test(clap::ValueEnum::value_variants(), names),
        })
    }
}

/// Installs the tools of the tests on this host, and builds their fixtures.
pub fn install() -> Result<()> {
    apt(&format!("{COMPILERS} {PROGRAMS}"))?;
    readers::install()?;
    runtimes::install()?;
    // The compilers run as the user, who need not be the one that runs the tests.
    fixture::build_all();
    Ok(())
}
