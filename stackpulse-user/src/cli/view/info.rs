//! `info`: what a recording holds.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use serde_json::{Value, json};

use super::filter::SampleArgs;
use super::summary::write_health;
use super::{load, output};
use crate::model::{Thread, printable};
use crate::profile::{Detail, Profile, Total, grouped, percent, share};
use crate::report::{Ink, Style, Table};

/// The text lists this many files and threads. JSON has them all.
const LISTED: usize = 20;

#[derive(clap::Args)]
#[group(id = "info")]
pub struct Args {
    /// Spools, folders of them or perf.data files, to merge
    #[arg(value_name = "SPOOL", default_value = "stackpulse.spool")]
    spools: Vec<PathBuf>,
    /// Write JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: SampleArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let profile = load(&self.spools, &self.filter.into(), Detail::Totals)?;
        output::write_to(None, |out| {
            if self.json { output::json(&to_json(&profile), out) } else { write(&profile, out) }
        })
    }
}

fn threads(profile: &Profile) -> impl Iterator<Item = (&Thread, Total)> {
    let totals = profile.sum_by(|entry| Some(entry.context.thread));
    totals.into_iter().map(|(thread, total)| (&profile.threads[thread as usize], total))
}

fn to_json(profile: &Profile) -> Value {
    let (facts, total) = (&profile.facts, profile.total());
    let truncated = profile.truncations().into_iter().map(|(why, it)| (why.name(), it.samples));
    let losses = facts.losses.iter().map(|(why, count)| (why.name(), count));
    let images = profile.image_uses().into_iter().map(|it| {
        json!({
            "path": it.image.path,
            "build_id": it.image.build_id.as_ref().map(ToString::to_string),
            "samples": it.total.samples,
            "unnamed_share": share(it.unnamed_frames, it.frames),
        })
    });
    let threads = threads(profile).map(|(thread, total)| {
        json!({
            "pid": thread.pid,
            "tid": thread.tid,
            "name": thread.name,
            "process": thread.process,
            "executable": thread.executable,
            "cgroup": thread.cgroup,
            "container": thread.container,
            "samples": total.samples,
            "weight": total.weight,
        })
    });
    json!({
        "mode": profile.measure.mode_name(),
        "period": profile.measure.period,
        "unit": profile.measure.unit,
        "samples": total.samples,
        "weight": total.weight,
        "complete": profile.complete_samples(),
        "truncated": truncated.collect::<BTreeMap<_, _>>(),
        "lost": facts.lost_samples(),
        "losses": losses.collect::<BTreeMap<_, _>>(),
        "start_unix_ns": facts.start_unix_ns,
        "duration_ns": facts.duration_ns,
        "finished": facts.finished,
        "profiler_cpu_ns": facts.profiler_cpu_ns,
        "notes": facts.notes,
        "warnings": facts.warnings,
        "labels": facts.labels.iter().cloned().collect::<BTreeMap<_, _>>(),
        "images": images.collect::<Value>(),
        "threads": threads.collect::<Value>(),
    })
}

fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (style, facts, measure) = (Style::of(&io::stdout()), &profile.facts, &profile.measure);
    write_health(profile, style, out)?;
    if !facts.finished {
        writeln!(out, "Unfinished: the recorder is still running, or it was killed")?;
    }
    for note in &facts.notes {
        writeln!(out, "Note: {}", printable(note))?;
    }
    writeln!(out)?;
    let mode =
        format!("{}, a sample every {}", measure.mode_name(), measure.amount(measure.period));
    let known = [("mode".into(), mode), ("start".into(), facts.start())];
    for (key, value) in known.iter().chain(&facts.labels) {
        writeln!(out, "  {:8} {}", printable(key), printable(value))?;
    }
    if profile.entries.is_empty() {
        return Ok(());
    }

    let mut images = Table::new(&["Samples", "Unnamed"], &["File", "Build ID"]);
    for it in profile.image_uses().iter().take(LISTED) {
        let build_id = it.image.build_id.as_ref().map(ToString::to_string).unwrap_or_default();
        images.row(
            [grouped(it.total.samples), percent(share(it.unnamed_frames, it.frames))],
            [(Ink::Plain, it.image.path.to_string()), (Ink::Faint, build_id)],
        );
    }
    let mut table = Table::new(&["Samples", "PID", "TID"], &["Thread", "Process"]);
    for (thread, total) in threads(profile).take(LISTED) {
        table.row(
            [grouped(total.samples), thread.pid.to_string(), thread.tid.to_string()],
            [&thread.name, &thread.process].map(|name| (Ink::Plain, name.to_string())),
        );
    }
    [images, table]
        .iter()
        .try_for_each(|table| writeln!(out).and_then(|()| table.write(style, out)))
}
