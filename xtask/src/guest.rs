//! The tests on Debian's kernels, in QEMU.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde_json::Value;
use stackpulse_tests::fixture;

use crate::shell::{Run, apt, command, root};

const PACKAGES: &str = "bpftool cpio e2fsprogs kmod linux-perf qemu-system-x86 xz-utils";
/// The test programs that run in a guest.
const SUITES: [&str; 1] = ["live"];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Guest {
    #[value(name = "6.1")]
    Linux6_1,
    #[value(name = "6.12")]
    Linux6_12,
}

impl Guest {
    pub const ALL: [Self; 2] = [Self::Linux6_1, Self::Linux6_12];

    fn series(self) -> &'static str {
        match self {
            Self::Linux6_1 => "6.1",
            Self::Linux6_12 => "6.12",
        }
    }

    /// Runs a shell script as root, in a throw-away copy of `folder`.
    fn boot(self, folder: &Path, script: &str) -> Command {
        let mut boot = command("bash xtask/vm/boot.sh");
        boot.arg(self.series()).arg(folder).arg(script).env("VM_TIMEOUT", "3000");
        boot
    }
}

/// Each emulator keeps one CPU busy, so they run side by side.
pub fn test(guests: &[Guest], names: &[String]) -> Result<()> {
    apt(PACKAGES)?;
    let folder = stage()?;
    let run =
        |suite: &str| format!("deps/{suite} --test-threads 1 {} || failed=1", names.join(" "));
    let script =
        format!("export STACKPULSE_GUEST=1; {}; exit ${{failed:-0}}", SUITES.map(run).join("; "));
    let results: Vec<Result<()>> = std::thread::scope(|scope| {
        let start = |&guest: &Guest| {
            let mut boot = guest.boot(&folder, &script);
            scope.spawn(move || {
                let output = boot.output()?;
                let [stdout, stderr] =
                    [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
                println!("Linux {}:\n{stdout}{stderr}", guest.series());
                anyhow::ensure!(
                    output.status.success(),
                    "tests failed on Linux {}",
                    guest.series()
                );
                Ok(())
            })
        };
        let threads: Vec<_> = guests.iter().map(start).collect();
        threads.into_iter().map(|thread| thread.join().expect("no panic")).collect()
    });
    results.into_iter().collect()
}

/// Gathers the program, the tests and the fixtures, laid out as in cargo's own folder.
fn stage() -> Result<PathBuf> {
    let folder = root().join("target/guest");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(folder.join("deps"))?;
    let mut cargo =
        command("cargo build --quiet --locked --workspace --bins --message-format json");
    let messages = cargo.args(SUITES.iter().flat_map(|suite| ["--test", suite])).read()?;
    let executable = |name: &str| {
        let messages = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut named = messages.filter(|message| message["target"]["name"] == name);
        named
            .find_map(|it| it["executable"].as_str().map(PathBuf::from))
            .context("it was not built")
    };
    fs::copy(executable("stackpulse-user")?, folder.join("stackpulse-user"))?;
    for suite in SUITES {
        fs::copy(executable(suite)?, folder.join("deps").join(suite))?;
    }
    command("cp -a").arg(fixture::build_all()).arg(&folder).run()?;
    Ok(folder)
}
