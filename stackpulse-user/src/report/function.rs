//! Finding the function that a user names.

use regex::Regex;

use super::column::Column;
use crate::profile::Profile;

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
    /// The function with exactly this name, or else the hottest that matches it as a regex.
    pub fn find(profile: &Profile, pattern: &str) -> Result<Self, NotFound> {
        if profile.entries.is_empty() {
            return Err(NotFound::EmptyProfile(profile.why_empty()));
        }
        let mut rows = profile.rank_functions();
        Column::Total.sort(&mut rows);
        let name_of = |id: u32| &*profile.functions[id as usize].name;
        let names = || rows.iter().map(|row| name_of(row.key));
        // Many names, such as `operator[]`, are no regex. They can only match exactly.
        let matching = || Regex::new(pattern).map_or(None, |it| names().find(|n| it.is_match(n)));
        let name = (names().find(|&name| name == pattern).or_else(matching))
            .ok_or_else(|| NotFound::NoMatch(pattern.into()))?;
        let ids = (0..profile.functions.len() as u32).filter(|&id| name_of(id) == name).collect();
        Ok(Self { name: name.into(), ids })
    }
}
