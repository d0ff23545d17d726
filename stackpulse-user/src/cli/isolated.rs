//! The work that follows a recording, and whose memory grows with it. It runs in a child process,
//! so that none of its failures can cost the recording or hide where that is.

use std::fs::File;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;

use anyhow::{Context, bail};

use super::{messages, view};
use crate::profile::{self, Source, grouped, percent, share};
use crate::record::Progress;
use crate::report::Style;
use crate::sys::{fork, heap, shortage};

const SUMMARY_BYTES: u64 = 256 << 20;

/// Runs `work` until it ends or `should_stop`. Its messages are shown if it succeeds.
pub fn run(
    work: impl FnOnce() -> anyhow::Result<()>,
    should_stop: impl Fn() -> bool,
) -> anyhow::Result<()> {
    heap::trim();
    let work = || {
        messages::bypass_queue();
        work().inspect_err(|error| log::error!("{error:#}")).is_ok()
    };
    let ended = fork::run(work, should_stop).context("cannot start a process")?;
    let (status, text) = ended.context("interrupted")?;
    if status.success() {
        messages::print(&text);
        return Ok(());
    }
    let text = String::from_utf8_lossy(&text);
    match text.lines().rev().find_map(|line| line.strip_prefix("error: ")) {
        Some(error) => bail!("{error}"),
        None if status.signal() == Some(libc::SIGKILL) => {
            bail!("killed, most likely for lack of memory; {}", shortage::MEMORY_CURE)
        }
        None => bail!("crashed ({status}): {}", text.trim()),
    }
}

/// Tells how the recording in `spool` went. At worst, that is only what `progress` has counted.
pub fn print_summary(
    spool: &File,
    path: &Path,
    progress: Progress,
    should_stop: impl Fn() -> bool,
) {
    let style = Style::of(&io::stderr());
    let work = || {
        fork::limit_growth(SUMMARY_BYTES)?;
        let source = Source { path: path.into(), file: Some(profile::fold_recursion(spool)?) };
        view::print_summary(&source, style)
    };
    if let Err(error) = run(work, should_stop) {
        log::debug!("there is no full summary: {error:#}");
        let Progress { samples, complete, lost, .. } = progress;
        log::info!(
            "{} samples, {} of them with complete stacks, {} lost. The hottest functions are left out here.",
            grouped(samples),
            percent(share(complete, samples)),
            grouped(lost)
        );
    }
}
