//! Finding the function that a user names.

use rustc_hash::FxHashSet;

use super::column::Column;
use crate::profile::{Kind, Pattern, Profile, is_spelling_of};

/// A function's name, and its ids: it has one in each file that holds a copy of it.
pub struct NamedFunction {
    pub name: String,
    pub ids: Vec<u32>,
}

#[derive(Debug, thiserror::Error)]
pub enum NotFound {
    #[error("{0}")]
    EmptyProfile(String),
    #[error("no function matches '{0}'; `report -n 0` lists them all")]
    NoMatch(String),
}

impl NamedFunction {
    /// The function or marker with exactly this name, or else the hottest that has it without its scope,
    /// file or parameters, or else the hottest that a filter would select.
    pub fn find(profile: &Profile, pattern: &str) -> Result<Self, NotFound> {
        if profile.entries.is_empty() {
            return Err(NotFound::EmptyProfile(profile.why_empty()));
        }
        let mut rows = profile.rank_functions();
        Column::Total.sort(&mut rows);
        let name_of = |id: u32| &*profile.functions[id as usize].name;
        let names = || rows.iter().map(|row| name_of(row.key));
        let markers = profile.functions.iter().filter(|it| it.kind == Kind::Marker);
        let is_short = |name: &str| {
            let rest = name.strip_prefix(pattern);
            rest.is_some_and(|it| it.is_empty() || it.trim_start().starts_with(['(', '<']))
        };
        let is_unscoped = |name: &str| {
            // A scope within brackets is that of a parameter, or the folder of a file.
            let head = name.split_once(" (").map_or(name, |it| it.0);
            let mut depth = 0;
            head.char_indices().any(|(at, sign)| {
                depth += i32::from("<(".contains(sign)) - i32::from(">)".contains(sign));
                depth == 0 && ".:".contains(sign) && is_short(&name[at + 1..])
            })
        };
        let selected = || {
            let (selected, namesakes) =
                (Pattern::from(pattern).functions_in(profile), profile.namesakes());
            let ids: FxHashSet<u32> = namesakes
                .into_iter()
                .zip(selected)
                .filter_map(|(id, is)| is.then_some(id))
                .collect();
            rows.iter().find(|row| ids.contains(&row.key)).map(|row| name_of(row.key))
        };
        let name =
            (names().chain(markers.map(|it| &*it.name)).find(|it| is_spelling_of(pattern, it)))
                .or_else(|| names().find(|it| is_short(it)))
                .or_else(|| names().find(|it| is_unscoped(it)))
                .or_else(selected)
                .ok_or_else(|| NotFound::NoMatch(pattern.into()))?;
        Ok(Self::named(profile, name))
    }

    /// The one with the most self time.
    pub fn hottest(profile: &Profile) -> Result<Self, NotFound> {
        let first =
            profile.rank_functions().first().map(|row| &profile.functions[row.key as usize]);
        let function = first.ok_or_else(|| NotFound::EmptyProfile(profile.why_empty()))?;
        Ok(Self::named(profile, &function.name))
    }

    pub fn named(profile: &Profile, name: &str) -> Self {
        let ids = (0..).zip(&profile.functions).filter(|(_, it)| *it.name == *name);
        Self { name: name.into(), ids: ids.map(|(id, _)| id).collect() }
    }
}
