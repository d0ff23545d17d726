//! The part of `list` that shows a target's functions and USDT probes.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, ensure};

use super::values::folder;
use crate::probe::{self, FUNCTION, USDT};
use crate::source::bpf::probes::{TargetFile, files_named};
use crate::source::events::{Listed, Pattern};
use crate::symbolize::DebugFiles;
use crate::sys::procfs;

#[derive(clap::Args)]
pub struct ProbeArgs {
    /// Show the functions and USDT probes of this process's files, in place of the host's events
    #[arg(short, long, value_name = "PID")]
    pid: Option<u32>,
    /// The same for this program or library, by its path or a name such as libc
    #[arg(long, value_name = "PATH")]
    file: Vec<PathBuf>,
    /// Also look for debug files in this folder; may be repeated
    #[arg(long, value_name = "DIR", value_parser = folder)]
    symbol_dir: Vec<PathBuf>,
}

impl ProbeArgs {
    /// `None` if no target is named.
    pub fn listed(&self, pattern: Option<&str>) -> anyhow::Result<Option<Vec<Listed>>> {
        let kinds = [USDT, FUNCTION];
        let only =
            kinds.into_iter().find(|kind| pattern.is_some_and(|it| it.eq_ignore_ascii_case(kind)));
        if self.pid.is_none() && self.file.is_empty() {
            ensure!(only.is_none(), "those belong to a program; name one with --pid or --file");
            return Ok(None);
        }
        let (files, debug_files) = (self.files()?, DebugFiles::new(&self.symbol_dir));
        let part = Pattern::part(pattern.filter(|_| only.is_none()).unwrap_or_default());
        let mut listed = Vec::new();
        for kind in kinds.into_iter().filter(|&kind| only.is_none_or(|only| only == kind)) {
            for file in &files {
                listed.extend(probe::listed(file, kind, &debug_files, &|name| part.matches(name)));
            }
        }
        Ok(Some(listed))
    }

    fn files(&self) -> anyhow::Result<Vec<Arc<TargetFile>>> {
        let mut files = Vec::new();
        if let Some(pid) = self.pid {
            let regions = procfs::regions(pid).with_context(|| {
                format!("cannot read the mappings of process {pid}; check its id, or run with sudo")
            })?;
            files.extend(
                regions.iter().flatten().flat_map(|region| TargetFile::mapped(pid, region)),
            );
        }
        for name in &self.file {
            let named: Vec<_> =
                files_named(name).into_iter().filter(|file| file.is_named(name)).collect();
            ensure!(
                !named.is_empty(),
                "{} is no program or library that can be read; give its path",
                name.display()
            );
            files.extend(named);
        }
        files.sort_by(|one, other| one.path.cmp(&other.path));
        files.dedup_by(|one, other| one.path == other.path);
        Ok(files.into_iter().map(Arc::new).collect())
    }
}
