//! From paths to a profile.

use std::ops::Range;
use std::path::PathBuf;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::input::{Input, Source, unreadable};
use super::{Detail, Error, Facts, Filter, Measure, Merger, Moment, Profile, Tally, range, share};
use crate::model::Tables;
use crate::spool::Damage;

/// Months of spools can hold more notes than anyone reads.
const MAX_NOTES: usize = 1000;

/// Merges the spools in these files and folders.
pub fn load(paths: &[PathBuf], filter: &Filter, detail: Detail) -> Result<Profile, Error> {
    let sources = paths.iter().map(|path| Source { path: path.clone(), file: None });
    load_sources(sources.collect(), filter, detail)
}

pub fn load_sources(
    sources: Vec<Source>,
    filter: &Filter,
    detail: Detail,
) -> Result<Profile, Error> {
    let mut facts = Facts { finished: true, ..Facts::default() };
    let uses_clock = [filter.from, filter.to].iter().any(|it| matches!(it, Some(Moment::Clock(_))));
    let zone = if uses_clock { TimeZone::system() } else { TimeZone::UTC };
    let range_of =
        |starts| range::resolve((filter.from, filter.to), starts, (Timestamp::now(), &zone));
    let (mut inputs, range) = Input::find(sources, range_of, &mut facts.warnings)?;
    if range.is_empty() && filter.to.is_some() {
        return Err(Error::EmptyRange);
    }
    facts.narrowed_from_unix_ns = filter.from.or(filter.to).map(|_| inputs[0].header.start_unix_ns);

    let first = inputs.iter().find(|input| input.may_overlap(&range)).unwrap_or(&inputs[0]);
    let mut measure = Measure(first.header.streams[0].clone());
    facts.start_unix_ns = range.start.max(first.header.start_unix_ns);
    facts.labels.clone_from(&first.header.labels);
    inputs.retain(|input| input.may_overlap(&range));
    for input in &inputs {
        let other = Measure(input.header.streams[0].clone());
        measure.check_comparable(&other, [&inputs[0].path, &input.path])?;
        measure.0.period = measure.period.min(other.period);
    }

    let (mut merger, mut covered) = (Merger::new(filter, measure, detail), facts.start_unix_ns);
    for input in inputs {
        let window = facts.start_unix_ns..range.end;
        let span = read(input, &window, detail, &mut merger, &mut facts)?;
        let end = span.end.min(range.end);
        facts.duration_ns += end.saturating_sub(span.start.max(covered));
        covered = covered.max(end);
    }
    Ok(merger.finish(facts))
}

/// Adds the part of one recording that is in `window`. Returns the time that all of it spans.
fn read(
    mut input: Input,
    window: &Range<u64>,
    detail: Detail,
    merger: &mut Merger<'_>,
    facts: &mut Facts,
) -> Result<Range<u64>, Error> {
    let start = input.header.start_unix_ns;
    let Some(mut reader) = input.take_reader(&mut facts.warnings) else { return Ok(0..0) };
    let (mut tables, mut tally) = (Tables::default(), Tally::new(detail));
    let (mut summary, mut latest) = (None, 0);
    while let Some(mut batch) = reader.next_batch().map_err(unreadable(&input.path))? {
        tables.absorb(&mut batch);
        batch.samples.retain_mut(|sample| {
            latest = sample.time_ns.max(latest);
            let time = start.saturating_add(sample.time_ns);
            sample.time_ns = time.saturating_sub(window.start);
            window.contains(&time)
        });
        tally.add(&batch.samples);
        facts.samples += batch.samples.len() as u64;
        for loss in batch.losses {
            if window.contains(&start.saturating_add(loss.time_ns)) {
                facts.add_loss(&loss);
            }
        }
        for note in batch.notes {
            if facts.notes.len() < MAX_NOTES && !facts.notes.contains(&note) {
                facts.notes.push(note);
            }
        }
        summary = batch.summary.or(summary);
    }
    merger.add(&tables, tally);

    facts.warnings.extend(describe(reader.damage()).map(|what| {
        format!("{} is cut or damaged: {what}; every intact block was read", input.path.display())
    }));
    facts.finished &= summary.is_some();
    if let Some(summary) = summary {
        let cpu = facts.profiler_cpu_ns.get_or_insert(0);
        let end = start.saturating_add(summary.duration_ns).min(window.end);
        let part = share(end.saturating_sub(start.max(window.start)), summary.duration_ns);
        *cpu = cpu.saturating_add((part * summary.profiler_cpu_ns as f64) as u64);
    }
    Ok(start..start.saturating_add(summary.map_or(latest, |it| it.duration_ns)))
}

fn describe(damage: Damage) -> Option<String> {
    match damage {
        Damage { bytes: 0, blocks: 0 } => None,
        Damage { bytes, blocks: 0 } => Some(format!("{bytes} bytes were skipped")),
        Damage { bytes, blocks } => Some(format!("{bytes} bytes and {blocks} blocks were skipped")),
    }
}
