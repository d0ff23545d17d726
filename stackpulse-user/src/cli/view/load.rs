//! Loading for the commands, which tell the user what was left out.

use std::path::PathBuf;

use crate::cli::input;
use crate::profile::{self, Detail, Filter, Profile, Source, listed};

/// The stream that `filter` names. Without a name it is the first, and the others are mentioned.
pub fn load(paths: &[PathBuf], filter: &Filter, detail: Detail) -> anyhow::Result<Profile> {
    let profile = profile::load_sources(sources(paths)?, filter, detail)?;
    warn(std::slice::from_ref(&profile));
    if filter.stream.is_none() {
        mention_others(&profile);
    }
    Ok(profile)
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
) -> anyhow::Result<Vec<Profile>> {
    let profiles = profile::load_streams(sources(paths)?, filter, detail)?;
    warn(&profiles);
    Ok(profiles)
}

pub fn sources(paths: &[PathBuf]) -> anyhow::Result<Vec<Source>> {
    paths.iter().map(|path| input::source(path)).collect()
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
