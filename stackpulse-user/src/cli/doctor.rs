//! `doctor`: what works on this host, and how to mend the rest.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use crate::elf::Elf;
use crate::model::{FrameId, Tables, printable};
use crate::record::{MemorySink, Options, Recording, Target};
use crate::source::bpf;
use crate::symbolize::{CodeFile, DebugFiles, kernel};
use crate::sys::{btf, capability, cgroup, procfs};

enum Finding {
    Good(String),
    /// Recording works, with less.
    Limited(String),
    Broken(String),
}
use Finding::{Broken, Good, Limited};

/// Fails if nothing can be recorded.
pub fn run() -> ExitCode {
    let mut findings = vec![("kernel", kernel_version())];
    findings.extend(capability::ALL.iter().map(|needed| (needed.name, privilege(needed))));
    findings.extend([
        ("BTF", types()),
        ("lockdown", lockdown()),
        ("kallsyms", kallsyms()),
        ("cgroup v2", cgroups()),
        ("libc debug file", libc_debug_file()),
        ("kernel debug file", kernel_debug_file()),
        ("debuginfod", debuginfod()),
        ("self-test", self_test().unwrap_or_else(|error| Broken(error.to_string()))),
    ]);
    let mut out = std::io::stdout().lock();
    for (subject, finding) in &findings {
        let (verdict, text) = match finding {
            Good(text) => ("ok", text),
            Limited(text) => ("limited", text),
            Broken(text) => ("FAILED", text),
        };
        let _ = writeln!(out, "{verdict:8}{subject:24}{}", printable(text));
    }
    ExitCode::from(u8::from(findings.iter().any(|(_, finding)| matches!(finding, Broken(_)))))
}

fn kernel_version() -> Finding {
    let release = kernel::release();
    bpf::check_version().map_or_else(|error| Broken(error.to_string()), |()| Good(release))
}

fn privilege(needed: &capability::Capability) -> Finding {
    let text = format!("missing, and needed to {}; use sudo, or grant it", needed.purpose);
    match (needed.is_held(), needed.essential) {
        (true, _) => Good(format!("held, to {}", needed.purpose)),
        (false, true) => Broken(text),
        (false, false) => Limited(text),
    }
}

fn types() -> Finding {
    btf::Btf::of_kernel().map_or_else(
        |error| Broken(bpf::Error::NoBtf(error).to_string()),
        |_| Good(btf::PATH.into()),
    )
}

fn lockdown() -> Finding {
    bpf::check_lockdown().map_or_else(
        |error| Broken(error.to_string()),
        |()| Good("does not forbid profiling".into()),
    )
}

fn kallsyms() -> Finding {
    if kernel::are_addresses_visible() {
        return Good("kernel frames get names".into());
    }
    Limited("addresses are hidden; set kernel.kptr_restrict to 0 or 1, and run as root or with CAP_SYSLOG".into())
}

fn cgroups() -> Finding {
    cgroup::Hierarchy::find().map_or_else(
        |error| Limited(format!("{error}, and --cgroup needs it")),
        |_| Good("mounted".into()),
    )
}

fn libc_debug_file() -> Finding {
    let regions = procfs::regions(std::process::id()).ok().flatten().unwrap_or_default();
    let libc = regions
        .into_iter()
        .map(|region| region.path)
        .find(|path| path.file_prefix().is_some_and(|name| name == "libc"));
    let found = libc.and_then(|path| {
        let elf = Elf::open(std::fs::File::open(&path).ok()?).ok()?;
        DebugFiles::default().find(&CodeFile {
            build_id: elf.build_id.clone(),
            elf: Some(elf.into()),
            path,
            root: None,
        })
    });
    let missing = "libc's inner functions have no names; install libc6-dbg or glibc-debuginfo";
    found.map_or_else(|| Limited(missing.into()), |found| Good(found.path.display().to_string()))
}

fn kernel_debug_file() -> Finding {
    match kernel::find_vmlinux(&DebugFiles::default()) {
        Some(_) => Good("kernel frames get lines".into()),
        None => Limited(format!(
            "kernel frames have no lines; install linux-image-{}-dbg or kernel-debuginfo",
            kernel::release()
        )),
    }
}

fn debuginfod() -> Finding {
    match std::env::var("DEBUGINFOD_URLS").unwrap_or_default().split_whitespace().count() {
        0 => Limited(
            "no server; set DEBUGINFOD_URLS (with sudo --preserve-env) to fetch debug files".into(),
        ),
        count => Good(format!("{count} in DEBUGINFOD_URLS")),
    }
}

/// Records ourselves while we are busy.
fn self_test() -> anyhow::Result<Finding> {
    const ENOUGH: u64 = 50;
    let mut options = Options::new(Target::Processes(vec![std::process::id()]));
    (options.frequency, options.symbols.no_lines) = (499, true);
    let sink = MemorySink::default();
    let mut recording = Recording::start(&options, |_| Ok(sink.clone()))?;
    while recording.progress().samples < ENOUGH && recording.elapsed() < Duration::from_secs(5) {
        recording.poll(Duration::ZERO)?;
    }
    let progress = recording.finish()?;
    let mut tables = Tables::default();
    tables.absorb(&mut sink.take());
    let named =
        (0..tables.frames.len() as u32).filter(|&id| tables.naming(FrameId(id)).is_some()).count();
    let text = format!(
        "{} samples, {} whole stacks, {named} of {} frames named",
        progress.samples,
        progress.complete,
        tables.frames.len()
    );
    let passed = progress.samples >= ENOUGH && progress.complete * 10 >= progress.samples * 9;
    Ok(if passed {
        Good(text)
    } else {
        Broken(format!("{text}; please report that, with `uname -a`"))
    })
}
