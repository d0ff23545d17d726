//! What is said when a recording ends.

use std::borrow::Cow;
use std::io::{self, Write};
use std::path::Path;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{Gil, LossReason, Stream, printable};
use crate::profile::{
    self, Detail, Filter, Labels, Profile, Source, Total, grouped, percent, share, span,
};
use crate::report::{By, Colour, Durations, Ipc, Style, Table, View, colour_of, write_own_lines};
use crate::runtime::is_unsupported;

/// A file lacks symbols if this share of its frames has no name.
const UNNAMED_SHARE: f64 = 0.05;

/// Tells on standard error how a recording went, and what was hottest in each stream.
pub fn print_summary(spool: &Source, style: Style) -> anyhow::Result<()> {
    let mut profiles =
        profile::load_streams(vec![spool.again()?], &Filter::default(), Detail::Totals)?;
    for profile in profiles.iter_mut().filter(|it| it.measure.is_of_calls()) {
        let filter = Filter { stream: Some(profile.measure.name.clone()), ..Filter::default() };
        *profile = profile::load_sources(vec![spool.again()?], &filter, Detail::Intervals)?;
    }
    let mut text = Vec::new();
    if let [only] = &profiles[..] {
        write_health(&profiles, style, &mut text)?;
        write_hottest(only, style, &mut text)?;
    } else {
        for profile in &profiles {
            write_quality(profile, style, &mut text)?;
            write_hottest(profile, style, &mut text)?;
            writeln!(text)?;
        }
        write_shared(&profiles, &mut text)?;
    }
    crate::cli::messages::print(&text);
    Ok(())
}

fn write_hottest(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    if profile.entries.is_empty() {
        return Ok(());
    }
    if profile.measure.is_of_calls() {
        return writeln!(out)
            .and_then(|()| Durations::new(profile, 10, false).write_body(style, out));
    }
    if profile.measure.has_waits() || profile.measure.is_memory() {
        return writeln!(out).and_then(|()| write_own_lines(profile, style, out));
    }
    let whole = profile.total();
    let mut table = Table::new(&["Self", "Total"], &["Function", "Library"]);
    for row in profile.rank_functions().iter().take(10).filter(|row| row.own.samples > 0) {
        let function = &profile.functions[row.key as usize];
        table.row(
            [row.own, row.total].map(|part| percent(part.share_of(whole))),
            [
                (colour_of(function.kind), function.name.to_string()),
                (Colour::Faint, profile.library(function).into()),
            ],
        );
    }
    writeln!(out)?;
    table.write(style, out)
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

/// How much was recorded in each stream, and how far it can be trusted.
pub fn write_health(profiles: &[Profile], style: Style, out: &mut dyn Write) -> io::Result<()> {
    profiles.iter().try_for_each(|profile| write_quality(profile, style, out))?;
    write_shared(profiles, out)
}

fn write_quality(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    let (samples, facts) = (profile.total().samples, &profile.facts);
    let has_others = facts.streams.len() > 1;
    let name = if has_others { format!("{}: ", profile.measure.name) } else { String::new() };
    writeln!(out, "{}", style.paint(Colour::Bold, &(name + &profile.extent())))?;
    if samples > 0 {
        writeln!(out, "{}", profile.quality())?;
    }
    for (reason, total) in profile.truncations() {
        let part = percent(share(total.samples, profile.stack_samples()));
        writeln!(out, "  {part} truncated ({}): {}", reason.name(), reason.explanation())?;
    }
    write_gil(profile, out)?;
    profile.blind_spot().iter().try_for_each(|it| writeln!(out, "  {}", printable(it)))?;
    for (&reason, &count) in &facts.losses {
        writeln!(out, "  {} {}", grouped(count), explain(reason, &profile.measure))?;
    }
    if has_others && facts.lost_in_any_stream > 0 {
        let count = grouped(facts.lost_in_any_stream);
        writeln!(out, "  {count} of the lost samples may be of any stream, and count in each")?;
    }
    Ok(())
}

/// It matters only where threads can compete for the lock.
fn write_gil(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (mut totals, mut tids) = ([Total::default(); Gil::ALL.len()], FxHashMap::default());
    let mut has_threads = false;
    for entry in &profile.entries {
        let Labels { own, thread, .. } = profile.labels(entry);
        let value = own.get(Gil::LABEL);
        if let Some(index) = Gil::ALL.iter().position(|gil| Some(gil.name()) == value) {
            totals[index] += entry.total;
            has_threads |= *tids.entry(thread.pid).or_insert(thread.tid) != thread.tid;
        }
    }
    if !has_threads {
        return Ok(());
    }
    let [held, waiting, released] = totals.map(|it| percent(it.share_of(profile.total())));
    writeln!(
        out,
        "  GIL: {held} held, {waiting} waiting, {released} released; `--where gil=held` selects one"
    )
}

/// What holds for all streams alike.
fn write_shared(profiles: &[Profile], out: &mut dyn Write) -> io::Result<()> {
    let mut lacking: Vec<_> = profiles.iter().flat_map(Profile::image_uses).collect();
    // No debug file names generated code; a note tells what does.
    lacking.retain(|it| &*it.image.path != "[jit]");
    // Nor would one bring the frames of an interpreter that we cannot read.
    let notes = &profiles[0].facts.notes;
    lacking.retain(|it| !notes.iter().any(|note| is_unsupported(note, &it.image.path)));
    lacking.retain(|it| share(it.unnamed_frames, it.frames) >= UNNAMED_SHARE);
    let mut seen = FxHashSet::default();
    lacking.retain(|it| seen.insert(it.image));
    if !lacking.is_empty() {
        writeln!(out, "These files lack symbols; their debug files would name more frames:")?;
        for it in lacking.iter().take(5) {
            let unnamed = percent(share(it.unnamed_frames, it.frames));
            writeln!(out, "  {} ({unnamed} of its frames unnamed)", printable(&it.image.path))?;
        }
        if lacking.len() > 5 {
            writeln!(out, "  and {} more", lacking.len() - 5)?;
        }
        writeln!(
            out,
            "`symbolize`, or recording with --debuginfod, asks DEBUGINFOD_URLS for them."
        )?;
    }
    if let Some(ipc) = Ipc::new(profiles, &By::Function).and_then(|it| it.whole) {
        writeln!(out, "{ipc:.2} instructions per cycle; `report` has those of each function")?;
    }
    let facts = &profiles[0].facts;
    // An import has an event, and its CPU time was no load on the recorded host.
    if let Some(cpu) = facts.profiler_cpu_ns.filter(|_| facts.label("event").is_none()) {
        let load = percent(share(cpu, facts.duration_ns));
        writeln!(out, "The profiler used {} of CPU time ({load} of one CPU)", span(cpu))?;
    }
    Ok(())
}

fn explain(reason: LossReason, stream: &Stream) -> Cow<'static, str> {
    let is_counted = stream.unit == Stream::EVENTS || stream.field().is_some();
    Cow::Borrowed(match reason {
        LossReason::RingFull if is_counted => {
            "samples found their ring full; raise -c, or leave it out"
        }
        LossReason::Throttled if is_counted => {
            "samples were throttled by the kernel; raise -c, or lower -F"
        }
        LossReason::RingFull => "samples found their ring full; lower the frequency",
        LossReason::Throttled => "samples were throttled by the kernel; lower the frequency",
        LossReason::Unwritten => "samples could not be written; check the disk",
        LossReason::Sideband => "reports of mappings were lost; the processes were read again",
        LossReason::Backlog => {
            "samples found no room to wait for their files; look for a hung mount"
        }
        LossReason::Changed => "stacks changed while they were read, and were left out",
        LossReason::Unknown(_) => {
            return format!("samples were lost ({}); a later stackpulse tells why", reason.name())
                .into();
        }
    })
}
