//! Builds the program, the tests and their fixtures for AArch64.

use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use stackpulse_tests::fixture;

use crate::ebpf::{allow_build_std, rust_source};
use crate::shell::{apt, command, once, path_with, root};

const PACKAGES: &str =
    "g++-aarch64-linux-gnu gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-system-arm";

/// The cases without x86 code, that need no other compilers than GCC and Go.
const CASES: &str = "compressed-zlib coroutines cxx-templates debug-frame-only debuglink \
    deep-recursion deleted dlopen-reuse exec fork go-stripped inline-gcc lld main-exited \
    mount-namespace new-thread no-eh-frame-hdr noreturn odd-comm pid-namespace pie plt \
    replaced-launch signal-altstack signal-timer sparse-frame split-dwarf static \
    stripped-library syscall threads-named time-split vdso";
/// The other groups of tests that run, and their workloads.
const GROUPS: &str = "aarch64::|annotate::|events::|heap::|hidden::|java::|memory::resident|modules::\
    |probes::|python::both|runtimes::|targets::|tasks::|waits::|wakers::";
const WORKLOADS: &str = "aarch64 bpf-spin deadlock goroutines grant heap hot-loop java known-events languages otel \
    php probed rare-waits resident waits wakers";

/// The standard library is built from source, since not every machine can fetch one.
pub fn cargo_build() -> Result<Command> {
    apt(PACKAGES)?;
    let mut cargo = command(
        "cargo build -p stackpulse-user -p stackpulse-tests -Zbuild-std --config xtask/vm/arm64.toml \
         --target aarch64-unknown-linux-gnu --target-dir target/arm64",
    );
    allow_build_std(&mut cargo, &rust_source()?);
    Ok(cargo)
}

/// Builds the fixtures with cross tools that bear the usual names, and returns their folder.
pub fn fixtures() -> Result<PathBuf> {
    let tools = once("aarch64-tools", |folder| {
        std::fs::create_dir(folder)?;
        for tool in ["g++", "gcc", "objcopy", "objdump", "strip"] {
            symlink(format!("/usr/bin/aarch64-linux-gnu-{tool}"), folder.join(tool))?;
        }
        Ok(symlink("/usr/bin/ld.lld", folder.join("aarch64-linux-gnu-ld.lld"))?)
    })?;
    let folder = root().join("target/arm64/fixtures");
    for name in CASES.split_whitespace().chain(WORKLOADS.split_whitespace()) {
        fixture::build(name, &folder, &|build| {
            build.env("PATH", path_with(&tools)).env("GOARCH", "arm64");
        });
    }
    Ok(folder)
}

/// A regular expression for the names of the tests that those fixtures are enough for.
pub fn tests() -> String {
    let cases: Vec<String> = CASES.split_whitespace().map(|name| name.replace('-', "_")).collect();
    format!("^({GROUPS})|^cases::(statistical::)?(r#)?({})$", cases.join("|"))
}
