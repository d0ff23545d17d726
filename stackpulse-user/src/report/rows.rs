//! A profile's sums by function, line, file, thread or label.

use std::hash::Hash;

use super::by::By;
use super::package::package_of;
use super::table::{Colour, colour_of};
use crate::model::Thread;
use crate::profile::{Entry, Kind, Line, Location, Profile, Row};

/// What a row is called, and where that is.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name {
    pub text: String,
    pub place: String,
    pub colour: Colour,
}

impl Name {
    fn new(text: &str, place: &str) -> Self {
        let text = if text.is_empty() { "[unknown]" } else { text };
        Self { text: text.into(), place: place.into(), colour: Colour::Plain }
    }

    /// The row of the samples that lack a label. Its colour tells it from a value with the same text.
    pub fn unlabelled() -> Self {
        Self { colour: Colour::Faint, ..Self::new("[none]", "") }
    }
}

/// Which places tell rows with one name apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Places {
    All,
    /// Not those that change with each build or run, as libraries' names, addresses and ids do.
    Lasting,
}

pub fn rows(profile: &Profile, by: &By, places: Places) -> Vec<Row<Name>> {
    let keeps_place = places == Places::All || *by == By::Line;
    let named = |text: &str, place: &str| Name::new(text, if keeps_place { place } else { "" });
    let library = |line: &Line| profile.library(profile.function(line));
    let name = |line: &Line| &*profile.function(line).name;
    let code = |line: &Line, text: &str, place: &str| {
        let kind = profile.function(line).kind;
        let (text, place) = if kind == Kind::Marker { (name(line), "") } else { (text, place) };
        Some(Name { colour: colour_of(kind), ..named(text, place) })
    };
    let by_thread =
        |name: &dyn Fn(&Thread) -> Name| by_entry(profile, |it| name(profile.thread(it)));
    match by {
        By::Function => profile.rank(|_, line| code(line, name(line), library(line))),
        By::Line => {
            profile.rank(|_, line| code(line, &line.source().unwrap_or_default(), name(line)))
        }
        By::File => profile
            .rank(|_, line| code(line, line.file.as_deref().unwrap_or_default(), library(line))),
        By::Library => profile.rank(|location, line| {
            let path = location.image.map_or("", |it| &profile.images[it as usize].path);
            let (name, place) = match (profile.function(line).kind, &line.file) {
                (Kind::Interpreted, Some(file)) => package_of(file),
                _ => (library(line), path),
            };
            code(line, name, place)
        }),
        By::Address => profile.rank(|location, line| {
            let place = format!("{} {:#x}", library(line), location.address);
            code(line, &with_offset(profile, location), &place)
        }),
        By::Thread => by_thread(&|it| named(&it.name, &format!("{}/{}", it.pid, it.tid))),
        By::Process => by_thread(&|it| named(&it.process, &it.pid.to_string())),
        By::Cgroup => by_thread(&|it| named(&it.cgroup, "")),
        By::Container => by_thread(&|it| named(&it.container, "")),
        By::State => by_entry(profile, |entry| named(entry.context.state.name(), "")),
        By::Label(key) => by_entry(profile, |entry| {
            profile.labels(entry).get(key).map_or_else(Name::unlabelled, |it| named(&it, ""))
        }),
    }
}

fn by_entry<K: Clone + Ord + Hash>(profile: &Profile, key: impl Fn(&Entry) -> K) -> Vec<Row<K>> {
    let sums = profile.sum_by(|entry| Some(key(entry)));
    sums.into_iter().map(|(key, total)| Row { key, own: total, total }).collect()
}

fn with_offset(profile: &Profile, location: &Location) -> String {
    let name = &profile.function(&location.lines[0]).name;
    location.offset.map_or_else(|| name.to_string(), |offset| format!("{name}+{offset:#x}"))
}
