//! What is said when a recording ends.

use std::io::{self, Write};
use std::path::Path;

use crate::model::{LossReason, printable};
use crate::profile::{self, Detail, Filter, Profile, grouped, percent, share, span};
use crate::report::{Ink, Style, Table, ink};

/// A file lacks symbols if this share of its frames has no name.
const UNNAMED_SHARE: f64 = 0.05;

/// Tells on standard error how a recording went, and what was hottest.
pub fn print_summary(spool: &Path) -> anyhow::Result<()> {
    let profile = profile::load(&[spool.into()], &Filter::default(), Detail::Totals)?;
    let (style, mut text) = (Style::of(&io::stderr()), Vec::new());
    write_health(&profile, style, &mut text)?;
    if !profile.entries.is_empty() {
        let (whole, mut table) =
            (profile.total(), Table::new(&["Self", "Total"], &["Function", "Library"]));
        for row in profile.rank_functions().iter().take(10).filter(|row| row.own.samples > 0) {
            let function = &profile.functions[row.key as usize];
            table.row(
                [row.own, row.total].map(|part| percent(part.share_of(whole))),
                [
                    (ink(function.kind), function.name.to_string()),
                    (Ink::Faint, profile.library(function).into()),
                ],
            );
        }
        writeln!(text)?;
        table.write(style, &mut text)?;
    }
    Ok(io::stderr().write_all(&text)?)
}

/// The command that shows a spool, as a shell takes it.
pub fn next_step(spool: &Path) -> String {
    let path = spool.to_string_lossy();
    if path.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        format!("stackpulse-user report {path}")
    } else {
        format!("stackpulse-user report '{}'", path.replace('\'', r"'\''"))
    }
}

/// How much was recorded, and how far it can be trusted.
pub fn write_health(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let (samples, facts) = (profile.total().samples, &profile.facts);
    writeln!(out, "{}", style.paint(Ink::Bold, &profile.extent()))?;
    if samples > 0 {
        writeln!(out, "{}", profile.quality())?;
    }
    for (reason, total) in profile.truncations() {
        let part = percent(share(total.samples, samples));
        writeln!(out, "  {part} truncated ({}): {}", reason.name(), reason.explanation())?;
    }
    for (&reason, &count) in &facts.losses {
        writeln!(out, "  {} {}", grouped(count), explain(reason))?;
    }
    let mut lacking = profile.image_uses();
    // No debug file names generated code; a note tells what does.
    lacking.retain(|it| &*it.image.path != "[jit]");
    lacking.retain(|it| share(it.unnamed_frames, it.frames) >= UNNAMED_SHARE);
    if !lacking.is_empty() {
        writeln!(out, "These files lack symbols; their debug files would name more frames:")?;
        for it in lacking.iter().take(5) {
            let unnamed = percent(share(it.unnamed_frames, it.frames));
            writeln!(out, "  {} ({unnamed} of its frames unnamed)", printable(&it.image.path))?;
        }
        if lacking.len() > 5 {
            writeln!(out, "  and {} more", lacking.len() - 5)?;
        }
    }
    // An import has an event, and its CPU time was no load on the recorded host.
    if let Some(cpu) = facts.profiler_cpu_ns.filter(|_| facts.label("event").is_none()) {
        let load = percent(share(cpu, facts.duration_ns));
        writeln!(out, "The profiler used {} of CPU time ({load} of one CPU)", span(cpu))?;
    }
    Ok(())
}

fn explain(reason: LossReason) -> &'static str {
    match reason {
        LossReason::RingFull => "samples found their ring full; lower the frequency",
        LossReason::Throttled => "samples were throttled by the kernel; lower the frequency",
        LossReason::Unwritten => "samples could not be written; check the disk",
        LossReason::Sideband => "reports of mappings were lost; the processes were read again",
        LossReason::Backlog => {
            "samples found no room to wait for their files; look for a hung mount"
        }
        LossReason::Unknown(_) => "samples were lost for a reason that a later stackpulse knows",
    }
}
