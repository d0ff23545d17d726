//! A profile's sums by function, line, file, thread or label.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::by::By;
use super::package::package_of;
use super::table::{Colour, colour_of};
use crate::model::{Language, Thread, Tier};
use crate::profile::{Entry, Kind, Line, Location, Profile, Row, Total};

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

    /// One name for a combination of keys.
    pub fn joined(mut names: Vec<Self>) -> Self {
        let Some(last) = names.pop() else { return Self::unlabelled() };
        let texts: Vec<&str> = names.iter().chain([&last]).map(|it| &*it.text).collect();
        Self { text: texts.join(" / "), place: last.place.clone(), colour: last.colour }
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
    /// Not those that change with each build or run, as paths, addresses and ids do.
    Lasting,
}

impl Places {
    fn apply(self, by: &By, name: Name) -> Name {
        let keeps_place = self == Self::All || matches!(by, By::Function | By::Line | By::Site);
        if keeps_place { name } else { Name { place: String::new(), ..name } }
    }
}

/// A row for each combination of `by`'s keys, with a name for each key. The most self time is first.
pub fn rows(profile: &Profile, by: &By, places: Places) -> Vec<Row<Vec<Name>>> {
    let (of_frames, of_entries): (Vec<&By>, Vec<&By>) =
        by.keys().iter().partition(|key| key.is_of_frames());
    let rank = |profile: &Profile| {
        profile.rank(|location, line| {
            let name = |key: &&By| places.apply(key, frame_name(profile, key, location, line));
            Some(of_frames.iter().map(name).collect::<Vec<_>>())
        })
    };
    if of_entries.is_empty() {
        return rank(profile);
    }
    let mut rows = Vec::new();
    for (names, entries) in grouped_by(profile, &of_entries, places) {
        if of_frames.is_empty() {
            let total = entries.iter().map(|entry| entry.total).sum();
            rows.push(Row { key: names, own: total, total });
            continue;
        }
        rows.extend(rank(&profile.part(&entries, Thread::clone)).into_iter().map(|row| {
            let mut lists = [names.iter(), row.key.iter()];
            let next = |key: &By| lists[usize::from(key.is_of_frames())].next().cloned();
            Row { key: by.keys().iter().filter_map(next).collect(), own: row.own, total: row.total }
        }));
    }
    rows.sort_by_key(|row| Reverse((row.own.weight, row.total.weight)));
    rows
}

/// The samples of each thread, process or the like, the heaviest first.
pub fn groups(profile: &Profile, by: &By) -> Vec<(Name, Total, Vec<Entry>)> {
    let groups = grouped_by(profile, &[by], Places::All).into_iter().map(|(names, entries)| {
        (Name::joined(names), entries.iter().map(|entry| entry.total).sum::<Total>(), entries)
    });
    let mut groups: Vec<_> = groups.collect();
    groups.sort_by_key(|(_, total, _)| Reverse(total.weight));
    groups
}

fn grouped_by(profile: &Profile, keys: &[&By], places: Places) -> BTreeMap<Vec<Name>, Vec<Entry>> {
    let columns: Vec<_> = keys.iter().map(|&key| (key, entry_namer(profile, key))).collect();
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for entry in &profile.entries {
        let names = columns.iter().map(|(key, name)| places.apply(key, name(entry)));
        groups.entry(names.collect()).or_default().push(*entry);
    }
    groups
}

fn frame_name(profile: &Profile, by: &By, location: &Location, line: &Line) -> Name {
    let function = profile.function(line);
    let (name, library) = (&*function.name, profile.library(function));
    let name = match (by, function.kind, &line.file) {
        (_, Kind::Marker, _) => Name::new(name, ""),
        (By::Line, ..) => Name::new(&line.source().unwrap_or_default(), name),
        (By::File, _, file) => Name::new(file.as_deref().unwrap_or_default(), library),
        (By::Tier, kind, _) => Name::new(location.tier.map_or(kind.name(), Tier::name), ""),
        (By::Library, Kind::Interpreted, Some(file)) => {
            let (package, place) = package_of(Language::of_image(library), name, file);
            Name::new(package, place)
        }
        (By::Library, ..) => {
            Name::new(library, location.image.map_or("", |it| &profile.images[it as usize].path))
        }
        (By::Address, ..) => Name::new(
            &with_offset(profile, location),
            &format!("{library} {:#x}", location.address),
        ),
        _ => Name::new(name, library),
    };
    Name { colour: colour_of(function.kind), ..name }
}

fn entry_namer<'a>(profile: &'a Profile, by: &'a By) -> Box<dyn Fn(&Entry) -> Name + 'a> {
    let of_thread = |name: fn(&Thread) -> Name| -> Box<dyn Fn(&Entry) -> Name + 'a> {
        Box::new(move |entry| name(profile.thread(entry)))
    };
    match by {
        By::Thread => of_thread(|it| Name::new(&it.name, &format!("{}/{}", it.pid, it.tid))),
        By::Process => of_thread(|it| Name::new(&it.process, &it.pid.to_string())),
        By::Command => of_thread(|it| match &*it.command {
            "" => Name { colour: Colour::Faint, ..Name::new(&format!("[{}]", it.program()), "") },
            command => Name::new(command, ""),
        }),
        By::Cgroup => of_thread(|it| Name::new(&it.cgroup, "")),
        By::Container => of_thread(|it| Name::new(&it.container, "")),
        By::Program => {
            let mut pids = BTreeMap::<&str, BTreeSet<u32>>::new();
            for thread in profile.entries.iter().map(|entry| profile.thread(entry)) {
                pids.entry(thread.program()).or_default().insert(thread.pid);
            }
            Box::new(move |entry| {
                let program = profile.thread(entry).program();
                Name::new(program, &pids[program].len().to_string())
            })
        }
        By::Site => {
            let sites = profile.sites();
            Box::new(move |entry| {
                let line = sites[entry.context.stack as usize].map(|site| site.line);
                let function = line.map_or("", |line| &profile.function(line).name);
                Name::new(&line.and_then(Line::source).unwrap_or_default(), function)
            })
        }
        By::Label(key) => Box::new(move |entry| {
            profile.labels(entry).get(key).map_or_else(Name::unlabelled, |it| Name::new(&it, ""))
        }),
        _ => Box::new(|entry| Name::new(entry.context.state.name(), "")),
    }
}

fn with_offset(profile: &Profile, location: &Location) -> String {
    let name = &profile.function(&location.lines[0]).name;
    location.offset.map_or_else(|| name.to_string(), |offset| format!("{name}+{offset:#x}"))
}
