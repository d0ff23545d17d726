//! `info`: what a recording holds.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use serde_json::{Map, Value, json};

use super::filter::SampleArgs;
use super::load::{InputArgs, load_all};
use super::output;
use super::summary::write_health;
use crate::model::{Stream, Thread, printable};
use crate::profile::{Detail, Entry, Profile, Total, grouped, listed, percent, share, span};
use crate::report::{Colour, Style, Table, describe_memory};

/// The text lists this many files and threads. JSON has them all.
const LISTED: usize = 20;

#[derive(clap::Args)]
#[group(id = "info")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// Write JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: SampleArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let (profiles, _) = load_all(&self.input.paths(), &self.filter.into(), Detail::Totals)?;
        output::write_to(None, |out| {
            if self.json { output::json(&to_json(&profiles), out) } else { write(&profiles, out) }
        })
    }
}

fn threads(profile: &Profile) -> impl Iterator<Item = (&Thread, Total)> {
    let totals = profile.sum_by(|entry| Some(entry.context.thread));
    totals.into_iter().map(|(thread, total)| (&profile.threads[thread as usize], total))
}

/// The values of each key that the samples or their recordings have as a label.
fn label_values(profiles: &[Profile]) -> BTreeMap<&str, BTreeSet<&str>> {
    let mut values = BTreeMap::<_, BTreeSet<_>>::new();
    for profile in profiles {
        let contexts = profile.entries.iter().map(|entry| entry.context);
        let used: BTreeSet<u32> =
            contexts.flat_map(|it| [it.labels, it.recording_labels]).collect();
        for (key, value) in used.into_iter().flat_map(|id| profile.label_sets[id as usize].pairs())
        {
            values.entry(&**key).or_default().insert(&**value);
        }
    }
    values
}

/// What differs from stream to stream.
fn stream_json(profile: &Profile) -> Map<String, Value> {
    let (facts, total) = (&profile.facts, profile.total());
    let truncated = profile.truncations().into_iter().map(|(why, it)| (why.name(), it.samples));
    let losses = facts.losses.iter().map(|(why, count)| (why.name(), count));
    let linked = profile.sum_by(|entry| profile.link(entry).map(|link| link.role));
    let linked = linked.into_iter().map(|(role, total)| (role.name(), total.samples));
    let periods =
        facts.periods.iter().map(|(at, period)| json!({ "time_ns": at, "period": period }));
    let sum =
        |field: fn(&Entry) -> u64| profile.entries.iter().map(field).fold(0, u64::saturating_add);
    // Heavy samples of a timer are intervals only to the readers.
    let interval_ns = if profile.measure.is_timed() { 0 } else { sum(|entry| entry.duration_ns) };
    fields([
        ("period", profile.measure.period.into()),
        ("period_changes", periods.collect()),
        ("unit", json!(profile.measure.unit)),
        ("samples", total.samples.into()),
        ("weight", total.weight.into()),
        ("count", sum(|entry| entry.count).into()),
        ("interval_ns", interval_ns.into()),
        ("linked", linked.collect()),
        ("complete", profile.complete_samples().into()),
        ("truncated", truncated.collect()),
        ("unattributed", json!(profile.unattributed())),
        ("lost", facts.lost_samples().into()),
        ("lost_in_any_stream", facts.lost_in_any_stream.into()),
        ("losses", losses.map(|(why, &count)| (why, count)).collect()),
    ])
}

fn fields<const N: usize>(fields: [(&str, Value); N]) -> Map<String, Value> {
    fields.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

/// The fields outside `streams` are those of the chosen stream.
fn to_json(profiles: &[Profile]) -> Value {
    let (profile, facts) = (&profiles[0], &profiles[0].facts);
    let mut in_order = Vec::from_iter(profiles);
    in_order.sort_by_key(|it| facts.streams.iter().position(|name| *name == it.measure.name));
    let streams = in_order.into_iter().map(|it| {
        let mut stream = stream_json(it);
        let attributes = it.measure.attributes.iter().cloned().collect();
        stream.extend(describe_memory(it).map(|(key, value)| (key.into(), value)));
        stream.extend(fields([("name", json!(it.measure.name)), ("attributes", attributes)]));
        stream
    });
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
            "command": Some(&thread.command).filter(|it| !it.is_empty()),
            "cgroup": thread.cgroup,
            "container": thread.container,
            "labels": thread.deployment().collect::<BTreeMap<_, _>>(),
            "samples": total.samples,
            "weight": total.weight,
        })
    });
    let ids: Vec<String> = facts.ids.iter().map(ToString::to_string).collect();
    let mut all = stream_json(profile);
    all.extend(fields([
        ("id", json!(ids.first().filter(|_| ids.len() == 1))),
        ("ids", ids.into()),
        ("mode", profile.measure.mode_name().into()),
        ("stream", json!(profile.measure.name)),
        ("streams", streams.collect()),
        ("start_unix_ns", facts.start_unix_ns.into()),
        ("duration_ns", facts.duration_ns.into()),
        ("finished", facts.finished.into()),
        ("profiler_cpu_ns", facts.profiler_cpu_ns.into()),
        ("notes", json!(facts.notes)),
        ("warnings", json!(facts.warnings)),
        ("labels", facts.labels.iter().cloned().collect()),
        ("label_values", json!(label_values(profiles))),
        ("images", images.collect()),
        ("threads", threads.collect()),
    ]));
    all.into()
}

/// The keys and values of the text's list.
fn properties(profiles: &[Profile]) -> Vec<(&str, String)> {
    let (facts, mut rows) = (&profiles[0].facts, Vec::new());
    for Profile { measure, facts, .. } in profiles {
        let every = measure.amount(measure.period);
        let text = match (measure.field(), &*measure.unit) {
            (Some(field), unit) => format!("the sum of its field {field}, in {unit}"),
            _ if measure.is_of_calls() => "each call with its time".into(),
            (None, Stream::EVENTS) if measure.period == 1 => "in events".into(),
            (None, Stream::EVENTS) => format!("a sample every {every} events"),
            (None, _) => format!("a sample every {every}"),
        };
        rows.push(("stream", format!("{}, {text}", measure.name)));
        let changes = (facts.periods.iter())
            .map(|&(at, period)| format!("{} from {}", measure.amount(period), span(at)));
        rows.extend((!facts.periods.is_empty()).then(|| ("", format!("then {}", listed(changes)))));
    }
    rows.push(("start", facts.start()));
    if let [id] = &facts.ids[..] {
        rows.push(("id", id.to_string()));
    }
    // A profile without samples has only the labels that its recordings share.
    let mut values = label_values(profiles);
    for (key, value) in &facts.labels {
        rows.push((key, values.remove(&**key).map_or_else(|| value.clone(), listed)));
    }
    rows.extend(values.into_iter().take(LISTED).map(|(key, values)| (key, listed(values))));
    rows
}

fn write(profiles: &[Profile], out: &mut dyn Write) -> io::Result<()> {
    let (style, profile, facts) = (Style::of(&io::stdout()), &profiles[0], &profiles[0].facts);
    write_health(profiles, style, out)?;
    if !facts.finished {
        writeln!(out, "Unfinished: the recorder is still running, or it was killed")?;
    }
    for note in &facts.notes {
        writeln!(out, "Note: {}", printable(note))?;
    }
    writeln!(out)?;
    for (key, value) in properties(profiles) {
        writeln!(out, "  {:8} {}", printable(key), printable(&value))?;
    }
    if profile.entries.is_empty() {
        return Ok(());
    }

    let mut images = Table::new(&["Samples", "Unnamed"], &["File", "Build ID"]);
    for it in profile.image_uses().iter().take(LISTED) {
        let build_id = it.image.build_id.as_ref().map(ToString::to_string).unwrap_or_default();
        images.row(
            [grouped(it.total.samples), percent(share(it.unnamed_frames, it.frames))],
            [(Colour::Plain, it.image.path.to_string()), (Colour::Faint, build_id)],
        );
    }
    let mut table = Table::new(&["Samples", "PID", "TID"], &["Thread", "Process"]);
    for (thread, total) in threads(profile).take(LISTED) {
        table.row(
            [grouped(total.samples), thread.pid.to_string(), thread.tid.to_string()],
            [&thread.name, &thread.process].map(|name| (Colour::Plain, name.to_string())),
        );
    }
    if profiles.len() > 1 {
        writeln!(out, "\nThe files and threads of {}:", printable(&profile.measure.name))?;
    }
    [images, table]
        .iter()
        .try_for_each(|table| writeln!(out).and_then(|()| table.write(style, out)))
}
