//! The tests on Debian's kernels, in QEMU.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use serde_json::Value;
use stackpulse_tests::fixture;

use crate::shell::{Run, apt, command, root};
use crate::{cross, runtimes};

pub const PACKAGES: &str = "cpio e2fsprogs kmod libelf1 make qemu-system-x86 xz-utils zstd";
/// The test programs that run in a guest.
const SUITES: [&str; 2] = ["guest", "live"];
/// What the usual run takes from the AArch64 guest: its own tests, and some for each BPF program.
const ARM64_SAMPLE: &str = "aarch64:: annotate:: cases::exec cases::fork emulated_counters \
    every_event go_stripped has_its_waker heap::a_command heap::a_static lines_of_addr2line new_thread off_cpu python::both \
    resident_memory_is signal_timer slow_calls_are stuck syscall tasks::goroutines";
/// And from Linux 5.10: some for each thing that the legacy object does in its own way.
const LEGACY_SAMPLE: &str = "cases::coroutines cases::fork cases::syscall calls_are_counted doctor every_event \
    go_stripped has_its_waker heap::a_static python::both_threads resident stuck tasks::";
/// What it leaves out of the others: the long tests, and the cases in which no kernel has a part.
const UNUSUAL: &str = "::full::|one_thread_alone_still|\
    ^cases::without_bpf::(r#)?(deep_recursion|deleted|epilogue|exec|main_exited|\
    signal_altstack)$|^cases::(r#)?(asm_no_cfi|cfa_register|compressed_zlib|\
    cxx_overloads|cxx_templates|debug_frame_only|debug_kinds|debuglink|epilogue|hostile_files|\
    inline_gcc|inline_scopes|layouts|lld|musl|no_eh_frame_hdr|no_tables|noreturn|over_aligned|plt|plt_kinds|\
    runtime_edges|rust_v0|same_name|skipped_frames|split_dwarf|static|stripped_library|zip_member)$";
/// Matches no test.
const NONE: &str = "^$";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Guest {
    /// The oldest that BPF works on. It gets the legacy object
    #[value(name = "5.10")]
    Linux5_10,
    #[value(name = "6.1")]
    Linux6_1,
    #[value(name = "6.12")]
    Linux6_12,
    /// Linux 6.12 on AArch64
    Arm64,
    /// The same with 16 KB pages
    #[value(name = "arm64-16k")]
    Arm64With16k,
}

impl Guest {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    fn is_arm64(self) -> bool {
        matches!(self, Self::Arm64 | Self::Arm64With16k)
    }

    /// One of the scripts in `xtask/vm`, for this guest.
    pub fn script(self, name: &str) -> Command {
        let series = match self {
            Self::Linux5_10 => "5.10",
            Self::Linux6_1 => "6.1",
            _ => "6.12",
        };
        let mut script = command(&format!("bash xtask/vm/{name} {series}"));
        script
            .env("VM_ARCH", if self.is_arm64() { "arm64" } else { "amd64" })
            .env("VM_FLAVOUR", if self == Self::Arm64With16k { "16k" } else { "cloud" })
            .env("VM_TIMEOUT", "3000");
        script
    }

    /// Builds the program and the tests, and lays them out as in cargo's own folder.
    pub fn stage(self) -> Result<PathBuf> {
        apt(PACKAGES)?;
        let folder = root().join("target/guest").join(self.name());
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(folder.join("deps"))?;
        let mut cargo = if self.is_arm64() {
            cross::cargo_build()?
        } else {
            command("cargo build --workspace")
        };
        cargo.args(["--quiet", "--locked", "--bins", "--message-format=json-render-diagnostics"]);
        let messages = cargo.args(SUITES.iter().flat_map(|suite| ["--test", suite])).read()?;
        let executable = |name: &str| {
            let messages = messages.lines().flat_map(serde_json::from_str::<Value>);
            let mut named = messages.filter(|message| message["target"]["name"] == name);
            named
                .find_map(|it| it["executable"].as_str().map(PathBuf::from))
                .with_context(|| format!("{name} was not built"))
        };
        fs::copy(executable("stackpulse-user")?, folder.join("stackpulse-user"))?;
        for suite in SUITES {
            fs::copy(executable(suite)?, folder.join("deps").join(suite))?;
        }
        Ok(folder)
    }

    /// A machine that will run the tests that match one of `wanted`, or all, but for `unwanted`.
    fn prepare(self, wanted: &[String], unwanted: &str) -> Result<Command> {
        let folder = self.stage()?;
        let (fixtures, runnable) = if self.is_arm64() {
            (cross::fixtures()?, cross::tests())
        } else {
            (fixture::build_all(), ".".into())
        };
        let copy = |from: &Path, to: &str| command("cp -a").arg(from).arg(folder.join(to)).run();
        copy(&fixtures, "fixtures")?;
        copy(self.script("fixture/build.sh").read()?.as_ref(), "fixtures/module")?;
        fs::copy("xtask/vm/suites.sh", folder.join("suites.sh"))?;
        fs::write(folder.join("runnable"), runnable)?;
        fs::write(
            folder.join("wanted"),
            if wanted.is_empty() { ".".into() } else { wanted.join("\n") },
        )?;
        fs::write(folder.join("unwanted"), unwanted)?;
        let mut boot = self.script("boot.sh");
        // The emulator gives each CPU a turn of 100 ms, which would delay every wake-up. So two of
        // the three are offline, except in the test that needs them.
        boot.arg(folder).args(["sh", "suites.sh"]).args(SUITES);
        boot.env("VM_CPUS", "3").env("VM_APPEND", "maxcpus=1");
        Ok(boot)
    }

    /// Shows the machine's output as it comes, and fails if a test does.
    fn follow(self, mut boot: Command) -> Result<()> {
        let (start, (reader, writer)) = (Instant::now(), std::io::pipe()?);
        let mut machine = boot.stdout(writer.try_clone()?).stderr(writer).spawn()?;
        drop(boot);
        let mut failed = Vec::new();
        for line in BufReader::new(reader).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            println!("[{} {:3} s] {line}", self.name(), start.elapsed().as_secs());
            failed.extend(line.strip_prefix("FAILED: ").map(String::from));
        }
        let status = machine.wait()?;
        ensure!(failed.is_empty(), "these have failed in the {} guest: {failed:?}", self.name());
        ensure!(status.success(), "the {} guest did not run its tests", self.name());
        Ok(())
    }
}

/// Builds and downloads all that [`test_usual`] needs.
pub fn prepare_usual() -> Result<()> {
    apt(PACKAGES)?;
    // Only this one does not wait for cargo's lock on the host's own build.
    Guest::Arm64.prepare(&[], NONE)?;
    [Guest::Linux5_10, Guest::Linux6_1, Guest::Linux6_12]
        .into_iter()
        .try_for_each(|guest| guest.script("fixture/build.sh").read().map(drop))
}

/// Most tests on 6.1 and 6.12, and a sample of them on 5.10 and on AArch64.
pub fn test_usual() -> Result<()> {
    let words =
        |sample: &str| -> Vec<String> { sample.split_whitespace().map(Into::into).collect() };
    side_by_side(vec![
        (Guest::Linux5_10, Guest::Linux5_10.prepare(&words(LEGACY_SAMPLE), NONE)?),
        (Guest::Linux6_1, Guest::Linux6_1.prepare(&[], UNUSUAL)?),
        (Guest::Linux6_12, Guest::Linux6_12.prepare(&[], UNUSUAL)?),
        (Guest::Arm64, Guest::Arm64.prepare(&words(ARM64_SAMPLE), NONE)?),
    ])
}

/// The tests whose names contain one of `names`, or all. These guests have Debian's runtimes.
pub fn test(guests: &[Guest], names: &[String]) -> Result<()> {
    let runtimes = runtimes::guest_packages()?;
    let machine = |&guest: &Guest| {
        let mut boot = guest.prepare(names, NONE)?;
        boot.env("VM_PACKAGES", &runtimes);
        Ok((guest, boot))
    };
    side_by_side(guests.iter().map(machine).collect::<Result<_>>()?)
}

/// A guest's clock counts its instructions, so it does not notice that it shares a CPU.
fn side_by_side(machines: Vec<(Guest, Command)>) -> Result<()> {
    let errors: Vec<String> = std::thread::scope(|scope| {
        let start = |(guest, boot): (Guest, Command)| scope.spawn(move || guest.follow(boot));
        let threads: Vec<_> = machines.into_iter().map(start).collect();
        let errors = threads.into_iter().filter_map(|it| it.join().expect("no panic").err());
        errors.map(|error| format!("{error:#}")).collect()
    });
    ensure!(errors.is_empty(), "{}", errors.join("\n"));
    Ok(())
}
