//! Loading for the commands, which tell the user what was left out.

use std::path::PathBuf;

use rustc_hash::FxHashSet;

use crate::cli::input;
use crate::profile::{self, Detail, Filter, Profile, Source, listed};
use crate::report::ipc_streams;

#[derive(clap::Args)]
pub struct InputArgs {
    /// Spools, folders of them or perf.data files, to merge [default: stackpulse.spool]
    #[arg(value_name = "SPOOL")]
    pub spools: Vec<PathBuf>,
    /// The same as SPOOL
    #[arg(short, long, value_name = "SPOOL")]
    input: Vec<PathBuf>,
}

impl InputArgs {
    pub fn paths(&self) -> Vec<PathBuf> {
        let paths = [&self.input[..], &self.spools].concat();
        if paths.is_empty() { vec!["stackpulse.spool".into()] } else { paths }
    }
}

/// The stream that `filter` names. Without a name it is the first, and the others are mentioned.
pub fn load(paths: &[PathBuf], filter: &Filter, detail: Detail) -> anyhow::Result<Profile> {
    Ok(load_some(paths, filter, detail, |_| false)?.swap_remove(0))
}

/// The same, followed by the other streams if they give instructions per cycle.
pub fn load_with_counters(
    paths: &[PathBuf],
    filter: &Filter,
    detail: Detail,
) -> anyhow::Result<Vec<Profile>> {
    load_some(paths, filter, detail, |names| ipc_streams(names).is_some())
}

fn load_some(
    paths: &[PathBuf],
    filter: &Filter,
    detail: Detail,
    needs_others: fn(&[String]) -> bool,
) -> anyhow::Result<Vec<Profile>> {
    let (sources, notes) = sources(paths)?;
    let profiles = profile::load_streams_if(sources, filter, detail, needs_others)?;
    warn(&profiles[..1]);
    notes.tell("", &profiles[..1]);
    warn_of_patterns(filter);
    if filter.stream.is_none() {
        mention_others(&profiles[0]);
    }
    Ok(profiles)
}

pub fn mention_others(profile: &Profile) {
    let (name, streams) = (&profile.measure.name, &profile.facts.streams);
    if streams.len() > 1 {
        let others = listed(streams.iter().filter(|other| *other != name));
        log::info!("This is the stream {}; --stream can choose {others}.", listed([name]));
    }
}

/// Every stream, with the one that [`load`] would take first.
pub fn load_all(
    paths: &[PathBuf],
    filter: &Filter,
    detail: Detail,
) -> anyhow::Result<(Vec<Profile>, Notes)> {
    let (sources, notes) = sources(paths)?;
    let profiles = profile::load_streams(sources, filter, detail)?;
    warn(&profiles);
    warn_of_patterns(filter);
    Ok((profiles, notes))
}

pub fn sources(paths: &[PathBuf]) -> anyhow::Result<(Vec<Source>, Notes)> {
    let (sources, imported): (Vec<_>, Vec<_>) =
        paths.iter().map(|path| input::source(path)).collect::<anyhow::Result<_>>()?;
    Ok((sources, Notes { are_told: !imported.contains(&false) }))
}

/// The recorder's warnings, which bear on whatever is made of its recording.
pub struct Notes {
    /// An import tells them as it goes.
    are_told: bool,
}

impl Notes {
    const SHOWN: usize = 3;

    /// Tells the first few. `whose` follows the word "note".
    pub fn tell<'a>(self, whose: &str, profiles: impl IntoIterator<Item = &'a Profile>) {
        let mut seen = FxHashSet::default();
        let all = profiles.into_iter().flat_map(|profile| &profile.facts.notes);
        let mut notes = all.filter(|&note| !self.are_told && seen.insert(note));
        notes.by_ref().take(Self::SHOWN).for_each(|note| log::info!("note{whose}: {note}"));
        if let count @ 1.. = notes.count() {
            log::info!("note{whose}: `info` lists {count} more");
        }
    }
}

/// To be called once all that a command reads is loaded.
pub fn warn_of_patterns(filter: &Filter) {
    filter.unmatched().for_each(|sentence| log::warn!("{sentence}"));
}

pub fn warn(profiles: &[Profile]) {
    let facts = &profiles[0].facts;
    facts.warnings.iter().chain(&facts.copies).for_each(|warning| log::warn!("{warning}"));
    // A label may be in one stream only.
    let sampled = || profiles.iter().map(|it| &it.facts).filter(|facts| facts.samples > 0);
    for unmet in sampled().take(1).flat_map(|facts| &facts.unmet) {
        if sampled().all(|facts| facts.unmet.iter().any(|it| it.condition == unmet.condition)) {
            log::warn!("{}", unmet.message);
        }
    }
}
