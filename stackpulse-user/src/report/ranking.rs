//! The hottest functions, lines, files, threads or values of a label.

use std::hash::Hash;
use std::io::{self, Write};

use serde_json::{Value, json};

use super::by::By;
use super::column::Column;
use super::table::{Colour, Style, Table, colour_of};
use super::view::View;
use crate::model::Thread;
use crate::profile::{Entry, Line, Location, Profile, Row, grouped, percent};

/// What a row is called, and where that is.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Name {
    text: String,
    place: String,
    colour: Colour,
}

impl Name {
    fn new(text: &str, place: &str) -> Self {
        let text = if text.is_empty() { "[unknown]" } else { text };
        Self { text: text.into(), place: place.into(), colour: Colour::Plain }
    }

    /// The row of the samples that lack a label. Its colour tells it from a value with the same text.
    fn unlabelled() -> Self {
        Self { colour: Colour::Faint, ..Self::new("[none]", "") }
    }
}

pub struct Ranking<'a> {
    profile: &'a Profile,
    by: By,
    rows: Vec<Row<Name>>,
    left_out: usize,
}

impl<'a> Ranking<'a> {
    pub fn new(profile: &'a Profile, by: By, sort: Column, limit: usize) -> Self {
        let library = |line: &Line| profile.library(profile.function(line));
        let code = |line: &Line, text: &str, place: &str| {
            Some(Name { colour: colour_of(profile.function(line).kind), ..Name::new(text, place) })
        };
        let name = |line: &Line| &*profile.function(line).name;
        let by_thread =
            |name: fn(&Thread) -> Name| by_entry(profile, |it| name(profile.thread(it)));
        let mut rows = match &by {
            By::Function => profile.rank(|_, line| code(line, name(line), library(line))),
            By::Line => {
                profile.rank(|_, line| code(line, &line.source().unwrap_or_default(), name(line)))
            }
            By::File => profile.rank(|_, line| {
                code(line, line.file.as_deref().unwrap_or_default(), library(line))
            }),
            By::Library => profile.rank(|location, line| {
                code(line, library(line), &profile.images[location.image? as usize].path)
            }),
            By::Address => profile.rank(|location, line| {
                let place = format!("{} {:#x}", library(line), location.address);
                code(line, &with_offset(profile, location), &place)
            }),
            By::Thread => by_thread(|it| Name::new(&it.name, &format!("{}/{}", it.pid, it.tid))),
            By::Process => by_thread(|it| Name::new(&it.process, &it.pid.to_string())),
            By::Cgroup => by_thread(|it| Name::new(&it.cgroup, "")),
            By::Container => by_thread(|it| Name::new(&it.container, "")),
            By::State => by_entry(profile, |entry| Name::new(entry.context.state.name(), "")),
            By::Label(key) => by_entry(profile, |entry| {
                profile
                    .labels(entry)
                    .get(key)
                    .map_or_else(Name::unlabelled, |it| Name::new(&it, ""))
            }),
        };
        sort.sort(&mut rows);
        let left_out = rows.len().saturating_sub(limit);
        rows.truncate(limit);
        Self { profile, by, rows, left_out }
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

impl View for Ranking<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let (measure, whole, [_, name, place]) =
            (&self.profile.measure, self.profile.total(), self.by.words());
        let amount = match &*measure.unit {
            _ if measure.is_time() => "Self time",
            "bytes" => "Bytes",
            _ => "Events",
        };
        let mut table = Table::new(&["Self", "Total", amount], &[name, place]);
        for Row { key, own, total } in &self.rows {
            table.row(
                [
                    percent(own.share_of(whole)),
                    percent(total.share_of(whole)),
                    measure.amount(own.weight),
                ],
                [(key.colour, key.text.clone()), (Colour::Faint, key.place.clone())],
            );
        }
        table.write(style, out)?;
        if self.left_out > 0 {
            let more = format!("{} more; -n 0 shows all", grouped(self.left_out as u64));
            writeln!(out, "  {}", style.paint(Colour::Faint, &more))?;
        }
        Ok(())
    }

    fn json_body(&self) -> Value {
        let rows = self.rows.iter().map(|Row { key, own, total }| {
            let mut row =
                json!({ "name": key.text, "place": key.place, "self": own, "total": total });
            if matches!(self.by, By::Label(_)) {
                row["value"] = json!((*key != Name::unlabelled()).then_some(&key.text));
            }
            row
        });
        json!({ "by": self.by.to_string(), "rows": rows.collect::<Value>() })
    }
}
