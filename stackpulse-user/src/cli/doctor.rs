//! `doctor`: what works on this host, and how to mend the rest.

use std::fs::File;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use log::LevelFilter;

use crate::elf::Elf;
use crate::model::{Frame, FrameId, Sample, Tables, Truncation, printable};
use crate::record::{CaptureMethod, MemorySink, Options, Recording, Target};
use crate::source::bpf;
use crate::symbolize::{CodeFile, DebugFiles, kernel};
use crate::sys::perf::pmu::{self, Pmu};
use crate::sys::tracefs::Tracefs;
use crate::sys::yama::{self, Reach};
use crate::sys::{admin, capability, cgroup, perf, procfs, systemd};

#[derive(clap::Args)]
pub struct Args {
    /// The kernel's types, as a BTF file or a vmlinux; read only if the kernel has none built in
    #[arg(long, value_name = "FILE")]
    btf: Option<PathBuf>,
}

enum Finding {
    Good(String),
    /// Recording works, with less.
    Limited(String),
    Broken(String),
}
use Finding::{Broken, Good, Limited};

/// What perf events alone cannot give.
const BPF_ONLY: [(&str, &str); 5] = [
    ("deep stacks", "stacks deeper than 64 KiB"),
    ("interpreters", "the frames of Python, PHP and Ruby"),
    ("waits", "--mode off-cpu and wall"),
    ("memory", "--mode resident and heap"),
    ("whole host", "--all and --cgroup"),
];

type Check = fn() -> Finding;

/// What `-e` takes beside the software events, which every kernel has.
const EVENTS: [(&str, Check); 4] = [
    ("hardware counters", hardware_counters),
    ("tracepoints", tracepoints),
    ("kernel probes", kernel_probes),
    ("probes", probes),
];

/// Fails if nothing can be recorded, by us or by the installed service.
pub fn run(args: &Args) -> ExitCode {
    let btf = args.btf.as_deref();
    let mut findings = captures(btf);
    findings.extend(bpf_features(btf));
    findings.extend([
        ("target's memory", targets_memory()),
        ("kallsyms", kallsyms()),
        ("cgroup v2", cgroups()),
        ("libc debug file", libc_debug_file()),
        ("kernel debug file", kernel_debug_file()),
        ("debuginfod", debuginfod()),
        ("kernel", kernel_version()),
        ("lockdown", lockdown()),
        ("perf_event_paranoid", paranoia()),
    ]);
    findings.extend(capability::ALL.iter().map(|needed| (needed.name, privilege(needed))));
    findings.extend(service(btf).map(|finding| ("service", finding)));
    let mut out = std::io::stdout().lock();
    let _ = writeln!(out, "{:8}{:24}What it gives, or the cure", "Here", "Feature");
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

/// Tries both ways to record, and tells what follows from that.
fn captures(btf: Option<&Path>) -> Vec<(&'static str, Finding)> {
    let [with_bpf, with_perf] = CaptureMethod::ALL.map(|method| self_test(method, btf));
    let overall = match (&with_bpf, &with_perf) {
        (Ok(counts), _) => Good(format!("through BPF: {counts}")),
        (_, Ok(counts)) => Good(format!("through perf events: {counts}")),
        _ => Broken("nothing can be recorded; either of the next two cures will do".into()),
    };
    let has_bpf = with_bpf.is_ok();
    let kernel_time = if has_bpf || (with_perf.is_ok() && perf::task::may_sample_kernel()) {
        Good("samples in the kernel, with its frames".into())
    } else {
        Limited("needs BPF, or `sudo sysctl kernel.perf_event_paranoid=1`".into())
    };
    let way =
        |result: Result<_, _>, gives: &str| result.map_or_else(Limited, |_| Good(gives.into()));
    let mut findings = vec![
        ("self-test", overall),
        ("--capture bpf", way(with_bpf, "the default, with all features")),
        ("--capture perf", way(with_perf, "CPU time of a command or of --pid, without privileges")),
        ("kernel time", kernel_time),
    ];
    findings.extend(BPF_ONLY.map(|(feature, gives)| {
        let lack = || Limited(format!("needs BPF, for {gives}; see --capture bpf above"));
        (feature, if has_bpf { Good(gives.into()) } else { lack() })
    }));
    findings.extend(EVENTS.map(|(feature, check)| {
        let lack = || Limited("needs BPF, for -e and --calls; see --capture bpf above".into());
        (feature, if has_bpf { check() } else { lack() })
    }));
    if has_bpf {
        let loads = |()| Good("the verifier takes the BPF code of all runtimes at once".into());
        let verified = bpf::verify_all(btf).map_or_else(|it| Limited(it.to_string()), loads);
        findings.push(("runtimes", verified));
    }
    findings
}

fn hardware_counters() -> Finding {
    if Pmu::all(pmu::DEVICES.as_ref()).iter().any(Pmu::is_core) {
        return Good("-e cycles and the others of `list hardware`".into());
    }
    Limited("none, for -e cycles; a virtual machine needs a PMU from its host".into())
}

fn tracepoints() -> Finding {
    match Tracefs::open() {
        Ok(_) => Good("-e syscalls:sys_enter_write and the others of `list tracepoint`".into()),
        Err(error) => Limited(format!("{error}; they need sudo, or /sys/kernel/tracing readable")),
    }
}

fn kernel_probes() -> Finding {
    if Pmu::all(pmu::DEVICES.as_ref()).iter().any(|pmu| pmu.name == "kprobe") {
        return Good("-e kprobe:FUNCTION".into());
    }
    Limited("-e kprobe: needs a kernel built with CONFIG_KPROBE_EVENTS".into())
}

fn probes() -> Finding {
    const USES: &str = "-e uprobe:, -e usdt:, --calls and --mode heap";
    match Tracefs::open().and_then(|it| File::options().append(true).open(it.uprobe_list())) {
        Ok(_) => Good(USES.into()),
        Err(error) if error.kind() == ErrorKind::NotFound => {
            Limited(format!("{USES} need a kernel built with CONFIG_UPROBE_EVENTS"))
        }
        Err(error) => Limited(format!("{USES} write to tracefs: {error}; run with sudo")),
    }
}

fn targets_memory() -> Finding {
    let cure = "run with sudo, or `sudo sysctl kernel.yama.ptrace_scope=0`";
    match yama::reach() {
        Reach::All => Good("can be read, for the names of Java and Node".into()),
        Reach::Descendants => Limited(format!("with --pid, Java and Node have no names; {cure}")),
        Reach::None => Limited(format!("Java and Node have no names; {cure}")),
    }
}

fn kernel_version() -> Finding {
    let release = kernel::release();
    bpf::check_version().map_or_else(|error| Limited(error.to_string()), |()| Good(release))
}

fn privilege(needed: &capability::Capability) -> Finding {
    if needed.is_held() {
        return Good(format!("held, to {}", needed.purpose));
    }
    Limited(format!("missing, and needed to {}; use sudo, or grant it", needed.purpose))
}

fn paranoia() -> Finding {
    let cure = "`sudo sysctl kernel.perf_event_paranoid=2` lets users record their own programs";
    if admin::may_be_demanded() {
        Limited(format!("above 2, where Debian and Ubuntu ask for CAP_SYS_ADMIN; {cure}"))
    } else {
        Good("lets users record their own programs".into())
    }
}

/// A row for the kernel's types, and one for each feature that its BPF lacks.
fn bpf_features(btf: Option<&Path>) -> Vec<(&'static str, Finding)> {
    let features = match bpf::features(btf) {
        Ok(features) => features,
        Err(error) => return vec![("BTF", Limited(error.to_string()))],
    };
    let (present, missing): (Vec<_>, Vec<_>) = features.into_iter().partition(|it| it.is_present);
    let count =
        format!("shows {} of {} features of BPF", present.len(), present.len() + missing.len());
    let lack =
        |it: bpf::Feature| (it.name, Limited(format!("{}; a newer kernel has it", it.without)));
    std::iter::once(("BTF", Good(count))).chain(missing.into_iter().map(lack)).collect()
}

fn lockdown() -> Finding {
    bpf::check_lockdown()
        .map_or_else(|error| Limited(error.to_string()), |()| Good("does not forbid BPF".into()))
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
        let elf = Elf::open(File::open(&path).ok()?).ok()?;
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
    match crate::symbolize::debuginfod::Environment::read().servers.len() {
        0 => Limited(
            "no server; set DEBUGINFOD_URLS (with sudo --preserve-env) to fetch debug files".into(),
        ),
        count => Good(format!("{count} in DEBUGINFOD_URLS, for --debuginfod and `symbolize`")),
    }
}

/// The self-test with only the unit's capabilities, if that is installed.
fn service(btf: Option<&Path>) -> Option<Finding> {
    let btf = btf.map(Path::to_path_buf);
    let granted = systemd::ambient_capabilities("stackpulse.service")?;
    let test = move || {
        if capability::limit_thread(granted).is_err() {
            return Limited("its capabilities were not tried; use sudo".into());
        }
        match self_test(CaptureMethod::Bpf, btf.as_deref()) {
            Ok(_) => Good("the capabilities of its unit are enough to record".into()),
            Err(text) => Broken(format!("with the AmbientCapabilities of its unit: {text}")),
        }
    };
    std::thread::Builder::new().spawn(test).ok()?.join().ok()
}

/// Records ourselves while we are busy. Returns the counts, or what went wrong.
fn self_test(method: CaptureMethod, btf: Option<&Path>) -> Result<String, String> {
    const ENOUGH: u64 = 50;
    let mut options = Options::new(Target::Processes(vec![std::process::id()]));
    (options.frequency, options.symbols.no_lines) = (499, true);
    (options.capture, options.btf) = (Some(method), btf.map(Into::into));
    let sink = MemorySink::default();
    let record = || {
        let mut recording = Recording::start(&options, |_| Ok(sink.clone()))?;
        while recording.progress().samples < ENOUGH && recording.elapsed() < Duration::from_secs(5)
        {
            // Time in the kernel may not be sampled.
            (0..10_000).for_each(|turn| _ = std::hint::black_box(turn));
            recording.poll(Duration::ZERO)?;
        }
        recording.finish()
    };
    // The table says all that its notes would.
    let level = log::max_level();
    log::set_max_level(if level < LevelFilter::Debug { LevelFilter::Error } else { level });
    let recorded = record();
    log::set_max_level(level);
    let progress = recorded.map_err(|error| error.to_string())?;
    let (mut tables, mut batch) = (Tables::default(), sink.take());
    tables.absorb(&mut batch);
    // With little locked memory, the copy is shorter than our own stack. That is no fault.
    let is_too_deep = |sample: &&Sample| {
        let root = tables.walk(sample.stack).last().map(|frame| tables.frames[frame.index()]);
        root == Some(Frame::Truncated(Truncation::StackLimit))
    };
    let sound = progress.complete + batch.samples.iter().filter(is_too_deep).count() as u64;
    let named =
        (0..tables.frames.len() as u32).filter(|&id| tables.naming(FrameId(id)).is_some()).count();
    let text = format!(
        "{} samples, {} whole stacks, {named} of {} frames named",
        progress.samples,
        progress.complete,
        tables.frames.len()
    );
    let passed = progress.samples >= ENOUGH && sound * 10 >= progress.samples * 9;
    if passed { Ok(text) } else { Err(format!("{text}; please report that, with `uname -a`")) }
}
