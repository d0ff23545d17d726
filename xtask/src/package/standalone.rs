//! The program as one static file, which runs on any distribution.
//!
//! It holds glibc and not musl, so that it has the same allocator and the same `memcpy` as the usual
//! build, and is as fast.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use object::LittleEndian as LE;
use object::elf::PT_INTERP;
use object::read::elf::{ElfFile64, ProgramHeader};

use super::{Profile, VERSION};
use crate::cross;
use crate::shell::{Run, command, root};

/// For this host's architecture.
pub fn native(profile: Profile, folder: &Path) -> Result<PathBuf> {
    // Only the last step is given the flag, so no library is built again.
    let flag = profile.flag();
    let cargo =
        format!("cargo rustc --quiet --locked -p stackpulse-user --example standalone {flag}");
    command(&cargo).args(["--", "-Ctarget-feature=+crt-static"]).run()?;
    let built = root().join("target").join(profile.folder());
    finish("strip", &built, std::env::consts::ARCH, folder)
}

/// Across from x86-64, as for the AArch64 guests.
pub fn aarch64(profile: Profile, folder: &Path) -> Result<PathBuf> {
    // With a test, cargo builds the standard library as for the guests, and so shares all with them.
    let rest = if profile == Profile::Dev { "--test guest" } else { profile.flag() };
    let options = format!("--quiet --locked --example standalone {rest}");
    cross::cargo_build()?.args(options.split_whitespace()).run()?;
    let built = root().join("target/arm64/aarch64-unknown-linux-gnu").join(profile.folder());
    finish("aarch64-linux-gnu-strip", &built, "aarch64", folder)
}

fn finish(strip: &str, built: &Path, arch: &str, folder: &Path) -> Result<PathBuf> {
    let program = folder.join(format!("stackpulse-user-{VERSION}-{arch}"));
    let mut strip = command(&format!("{strip} --strip-debug -o"));
    strip.arg(&program).arg(built.join("examples/standalone")).run()?;
    let bytes = std::fs::read(&program)?;
    let mut segments = ElfFile64::<LE>::parse(&*bytes)?.elf_program_headers().iter();
    ensure!(segments.all(|it| it.p_type(LE) != PT_INTERP), "{} is not static", program.display());
    Ok(program)
}
