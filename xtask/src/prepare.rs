//! Downloads and builds ahead of time. Each task does its own part of this when it has to, but one
//! step after the other. Together, the waits of one step are filled by another.

use anyhow::Result;

use crate::shell::{apt, in_parallel, timed};
use crate::{ebpf, guest, host, lint, package, soak, test};

pub fn run() -> Result<()> {
    let downloads = || {
        timed("Tools and fixtures", || {
            test::install()?;
            apt(&[lint::PACKAGES, package::PACKAGES, soak::PACKAGES].join(" "))
        })?;
        timed("Guests", guest::prepare_usual)?;
        timed("A Debian system, and the schemas of Kubernetes", package::prepare)
    };
    let builds = || {
        timed("The program and its tests", host::build)?;
        timed("The BPF linker", ebpf::linker).map(drop)
    };
    in_parallel(builds, downloads)
}
