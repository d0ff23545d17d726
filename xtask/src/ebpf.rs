//! Builds the BPF objects with a stable compiler.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use object::pod::{bytes_of, bytes_of_slice};
use object::read::elf::{ElfFile64, SectionHeader};
use object::{LittleEndian as LE, Object, ObjectSection, ObjectSymbol};

use crate::shell::{Run, command, conda, once, path_with, root};

/// Those named `legacy` are built with that feature.
const OBJECTS: [&str; 4] = ["x86_64", "x86_64-legacy", "aarch64", "aarch64-legacy"];
const LINKER: &str = "bpf-linker@0.13.0";

#[derive(clap::Args)]
pub struct Args {
    /// Fail if the committed objects are stale, and change nothing
    #[arg(long)]
    check: bool,
    /// Build only this object
    #[arg(long, value_name = "OBJECT", value_parser = OBJECTS)]
    only: Option<String>,
}

pub fn build(&Args { check, ref only }: &Args) -> Result<()> {
    let path = path_with(linker()?.join("bin"));
    for name in OBJECTS.into_iter().filter(|name| only.as_ref().is_none_or(|only| only == name)) {
        cargo("build", name)?.env("PATH", &path).run()?;
        let built = target_dir().join("bpfel-unknown-none/bpf/libstackpulse_ebpf.so");
        let built = without_dwarf(&fs::read(built)?)?;
        let mut symbols = ElfFile64::<LE>::parse(&*built)?
            .symbols()
            .map(|it| it.name().map(String::from))
            .collect::<Result<Vec<_>, _>>()?;
        symbols.retain(|name| name.contains("panicking"));
        ensure!(symbols.is_empty(), "the verifier refuses code that can panic: {symbols:?}");
        if let Some(excess) = crate::ebpf_stack::excess(&built)? {
            // Such an object is still of use for trials on a new kernel.
            ensure!(!check, "{name}: {excess}");
            eprintln!("error: old kernels will refuse {name}, and so will `--check`: {excess}");
        }
        let committed = root().join(format!("stackpulse-user/bpf/{name}.o"));
        if check {
            ensure!(
                loaded_parts(&built)? == loaded_parts(&fs::read(&committed)?)?,
                "{} is stale; run `cargo xtask build-ebpf` and commit it",
                committed.display()
            );
        } else {
            fs::write(committed, built)?;
        }
    }
    Ok(())
}

pub fn clippy() -> Result<()> {
    OBJECTS.iter().try_for_each(|name| cargo("clippy", name)?.args(["--", "-Dwarnings"]).run())
}

fn target_dir() -> PathBuf {
    root().join("target/ebpf")
}

fn cargo(action: &str, object: &str) -> Result<Command> {
    let (arch, features) = object.split_once('-').unwrap_or((object, ""));
    let library = rust_source()?;
    let cargo_home = std::env::var_os("CARGO_HOME").map(PathBuf::from);
    let cargo_home = cargo_home.or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    let mut flags = vec![String::from("-Clink-arg=--btf")];
    // BTF quotes paths, and the object must not tell whose machine built it.
    let registries = fs::read_dir(cargo_home.context("no home folder")?.join("registry/src"))?;
    for folder in
        registries.flatten().map(|entry| entry.path()).chain([library.clone(), root().into()])
    {
        flags.push(format!("--remap-path-prefix={}=", folder.display()));
    }
    let mut cargo = command(&format!(
        "cargo {action} --quiet -p stackpulse-ebpf --profile bpf --target bpfel-unknown-none -Zbuild-std=core"
    ));
    // Only our own crates are told the architecture, so the objects share one build of the rest.
    // We use nothing of aya-ebpf that differs, and fix its choice so that all hosts build the same.
    for package in ["stackpulse-common", "stackpulse-ebpf"] {
        let mut flags = format!("'--cfg=bpf_target_arch=\"{arch}\"'");
        if package == "stackpulse-ebpf" && !features.is_empty() {
            // Otherwise each `memset` is a call. Before Linux 6.0, AArch64 allows none beside a tail call.
            flags += ", '-Clink-arg=--disable-expand-memcpy-in-order'";
        }
        cargo.arg(format!("--config=profile.bpf.package.{package}.rustflags=[{flags}]"));
    }
    cargo
        .args(["--features", features])
        .arg("-Zprofile-rustflags")
        .env("AYA_BPF_TARGET_ARCH", "x86_64")
        // A user's setting would divide the crate into other units, and so give other code.
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_TARGET_DIR", target_dir())
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"));
    allow_build_std(&mut cargo, &library);
    Ok(cargo)
}

/// Lets a stable cargo take `-Zbuild-std`, with the source from [`rust_source`].
pub fn allow_build_std(cargo: &mut Command, library: &Path) {
    cargo.env("RUSTC_BOOTSTRAP", "1").env("__CARGO_TESTS_ONLY_SRC_ROOT", library);
}

/// The standard library's source: from rustup, or from conda-forge where rustup cannot fetch.
pub fn rust_source() -> Result<PathBuf> {
    const LIBRARY: &str = "lib/rustlib/src/rust/library";
    let own = sysroot()?.join(LIBRARY);
    let version = rustc_version("release")?;
    let name = format!("rust-src-{version}");
    if !own.exists() && !crate::shell::cache(&name).exists() {
        let _ = command("rustup component add rust-src").stderr(Stdio::null()).status();
    }
    if own.exists() {
        return Ok(own);
    }
    Ok(conda(&name, &format!("--no-deps rust-src={version}"))?.join(LIBRARY))
}

/// Builds the linker against the compiler's own LLVM.
pub fn linker() -> Result<PathBuf> {
    let llvm = rustc_version("LLVM version")?;
    let major = llvm.split('.').next().unwrap_or_default();
    once(&format!("{LINKER}-rust-{}", rustc_version("release")?), |prefix| {
        let is_llvm =
            |entry: &fs::DirEntry| entry.file_name().to_string_lossy().starts_with("libLLVM.so.");
        let library = fs::read_dir(sysroot()?.join("lib"))?.flatten().find(is_llvm);
        let library = library.context("this compiler has no shared LLVM; use one from rustup")?;
        let links = prefix.join("llvm/lib");
        fs::create_dir_all(&links)?;
        symlink(library.path(), links.join("libLLVM.so"))?;
        symlink(library.path(), links.join(library.file_name()))?;
        command(&format!("cargo install --quiet {LINKER} --locked --debug --no-default-features"))
            .args(["--features", &format!("llvm-{major}"), "--root"])
            .arg(prefix)
            .env("LLVM_PREFIX", prefix.join("llvm"))
            .run()
    })
}

fn sysroot() -> Result<PathBuf> {
    command("rustc --print sysroot").read().map(PathBuf::from)
}

fn rustc_version(key: &str) -> Result<String> {
    let lines = command("rustc -vV").read()?;
    let value = lines.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(": "));
    value.map(Into::into).with_context(|| format!("rustc does not tell its {key}"))
}

/// Empties the DWARF sections, which the linker needed only to make BTF. Sections keep their numbers.
fn without_dwarf(object: &[u8]) -> Result<Vec<u8>> {
    let file = ElfFile64::<LE>::parse(object)?;
    let mut header = *file.elf_header();
    let mut stripped = vec![0; size_of_val(&header)];
    let mut sections = file.elf_section_table().iter().as_slice().to_vec();
    for section in &mut sections[1..] {
        let name = file.elf_section_table().section_name(LE, section)?;
        let is_dwarf = name.strip_prefix(b".rel").unwrap_or(name).starts_with(b".debug_");
        // aya would parse these relocations at each start, and use none.
        if is_dwarf || name == b".rel.BTF.ext" {
            section.sh_size.set(LE, 0);
        }
        let contents = section.data(LE, object)?;
        section.sh_offset.set(LE, stripped.len() as u64);
        stripped.extend(contents);
        stripped.resize(stripped.len().next_multiple_of(8), 0);
    }
    header.e_shoff.set(LE, stripped.len() as u64);
    stripped[..size_of_val(&header)].copy_from_slice(bytes_of(&header));
    stripped.extend(bytes_of_slice(&sections));
    Ok(stripped)
}

/// The code, maps and data. Debug information differs with the folders of the build.
fn loaded_parts(object: &[u8]) -> Result<Vec<(&str, &[u8])>> {
    let file = ElfFile64::<LE>::parse(object)?;
    let loaded = file.sections().filter(|section| {
        section.elf_section_header().sh_flags(LE).contains(object::elf::SHF_ALLOC)
    });
    loaded.map(|section| Ok((section.name()?, section.data()?))).collect()
}
