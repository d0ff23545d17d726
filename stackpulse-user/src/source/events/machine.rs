//! What this machine says of its events. Each part is read when it is first needed.

use std::cell::OnceCell;
use std::io;

use crate::sys::perf::pmu::{self, Pmu};
use crate::sys::tracefs::Tracefs;

pub struct Machine {
    pub pmus: Vec<Pmu>,
    pub tracefs: OnceCell<io::Result<Tracefs>>,
    pub kernel_functions: OnceCell<Vec<String>>,
}

impl Machine {
    pub fn this() -> Self {
        let pmus = Pmu::all(pmu::DEVICES.as_ref());
        Self { pmus, tracefs: OnceCell::new(), kernel_functions: OnceCell::new() }
    }

    pub fn pmu(&self, name: &str) -> Option<&Pmu> {
        self.pmus.iter().find(|pmu| pmu.name == name)
    }

    pub fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.is_core())
    }

    pub fn tracefs(&self) -> Result<&Tracefs, String> {
        self.tracefs.get_or_init(Tracefs::open).as_ref().map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => {
                "tracepoints are listed in /sys/kernel/tracing, which must be mounted and readable; run with sudo".into()
            }
            _ => format!("cannot mount tracefs, which lists the tracepoints: {error}"),
        })
    }

    /// In order.
    pub fn kernel_functions(&self) -> &[String] {
        self.kernel_functions.get_or_init(|| {
            let symbols = std::fs::read_to_string("/proc/kallsyms").unwrap_or_default();
            let mut names: Vec<String> =
                symbols.lines().filter_map(function).map(Into::into).collect();
            names.sort();
            names.dedup();
            names
        })
    }
}

/// Of a line of `/proc/kallsyms`. Neither the padding before a function can be probed, nor BPF.
fn function(line: &str) -> Option<&str> {
    let mut words = line.split_ascii_whitespace().skip(1);
    let (kind, name, module) = (words.next()?, words.next()?, words.next());
    let is_padding = name.starts_with("__pfx_") || name.starts_with("__cfi_");
    (["t", "T", "w", "W"].contains(&kind) && !is_padding && module != Some("[bpf]")).then_some(name)
}
