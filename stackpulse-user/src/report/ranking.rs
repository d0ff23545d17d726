//! The hottest functions, lines, files, threads or values of a label.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::by::By;
use super::column::Column;
use super::ipc::Ipc;
use super::objects::Objects;
use super::rows::{Name, Places, rows};
use super::sites::write_sites;
use super::table::{Colour, Style, Table};
use super::view::View;
use crate::model::Stream;
use crate::profile::{Profile, Row, grouped, percent};

pub struct Ranking<'a> {
    profile: &'a Profile,
    by: By,
    rows: Vec<Row<Vec<Name>>>,
    has_sites: bool,
    objects: Option<Objects>,
    ipc: Option<Ipc>,
    left_out: usize,
}

impl<'a> Ranking<'a> {
    pub fn new(profile: &'a Profile, by: By, sort: Column, limit: usize) -> Self {
        let mut rows = rows(profile, &by, Places::All);
        sort.sort(&mut rows);
        let left_out = rows.len().saturating_sub(limit);
        rows.truncate(limit);
        let objects = Objects::new(profile, &by);
        Self { profile, by, rows, objects, has_sites: false, ipc: None, left_out }
    }

    /// If the profile is of waits or of memory, the text starts with the program's own lines. The
    /// hottest functions are then the kernel's or the allocator's, which say little.
    #[must_use]
    pub fn with_sites(self) -> Self {
        Self {
            has_sites: self.profile.measure.has_waits() || self.profile.measure.is_memory(),
            ..self
        }
    }

    /// Adds instructions per cycle, if `streams` have both.
    #[must_use]
    pub fn with_ipc(self, streams: &[Profile]) -> Self {
        Self { ipc: Ipc::new(streams, &self.by), ..self }
    }

    /// For each key, its title, and that of its place unless another column tells as much.
    fn titles(&self) -> Vec<(&str, Option<&str>)> {
        let keys = self.by.keys();
        let adds = |place: &&str| {
            keys.len() == 1
                || !["", "Path"].contains(place) && keys.iter().all(|it| it.words()[1] != *place)
        };
        keys.iter()
            .map(By::words)
            .map(|[_, name, place]| (name, Some(place).filter(adds)))
            .collect()
    }
}

/// The first screen of a profile of waits or of memory.
pub fn write_own_lines(profile: &Profile, style: Style, out: &mut dyn Write) -> io::Result<()> {
    if profile.measure.has_waits() {
        return write_sites(profile, style, out);
    }
    Ranking { left_out: 0, ..Ranking::new(profile, By::Site, Column::Own, 10) }
        .write_body(style, out)
}

impl View for Ranking<'_> {
    fn profile(&self) -> &Profile {
        self.profile
    }

    fn write_body(&self, style: Style, out: &mut dyn Write) -> io::Result<()> {
        if self.has_sites {
            write_own_lines(self.profile, style, out)?;
            writeln!(out)?;
        }
        let (measure, whole, titles) = (&self.profile.measure, self.profile.total(), self.titles());
        let amount = match &*measure.unit {
            _ if measure.is_time() => "Self time",
            Stream::BYTES => "Bytes",
            Stream::EVENTS => "Events",
            "objects" => "Objects",
            _ => measure.field().unwrap_or("Events"),
        };
        let mut numbers = vec!["Self", "Total", amount];
        numbers.extend(self.ipc.iter().flat_map(|_| ["Self IPC", "Total IPC"]));
        let texts = titles.iter().flat_map(|&(name, place)| [Some(name), place]).flatten();
        numbers.extend(self.objects.iter().map(|_| "Objects"));
        let mut table = Table::new(&numbers, &texts.collect::<Vec<_>>());
        for Row { key, own, total } in &self.rows {
            let cells = key.iter().zip(&titles).flat_map(|(name, (_, place))| {
                let place = place.map(|_| (Colour::Faint, name.place.clone()));
                std::iter::once((name.colour, name.text.clone())).chain(place)
            });
            let shares = [own, total].map(|part| percent(part.share_of(whole)));
            let ratios = self.ipc.iter().flat_map(|ipc| ipc.of(key)).map(Ipc::text);
            let objects = self.objects.iter().map(|it| grouped(it.of(key)[0]));
            let amounts = [measure.amount(own.weight)].into_iter().chain(ratios).chain(objects);
            table.row(shares.into_iter().chain(amounts), cells);
        }
        table.write(style, out)?;
        if self.left_out > 0 {
            let more = format!("{} more; -n 0 shows all", grouped(self.left_out as u64));
            writeln!(out, "  {}", style.paint(Colour::Faint, &more))?;
        }
        Ok(())
    }

    fn json_body(&self) -> Value {
        let rows = self.rows.iter().map(|Row { key: names, own, total }| {
            let key = &Name::joined(names.clone());
            let mut row =
                json!({ "name": key.text, "place": key.place, "self": own, "total": total });
            if matches!(self.by, By::Label(_)) {
                row["value"] = json!((*key != Name::unlabelled()).then_some(&key.text));
            }
            if let Some([own, total]) = self.objects.as_ref().map(|it| it.of(names)) {
                row["objects"] = json!({ "self": own, "total": total });
            }
            if let Some([own, total]) = self.ipc.as_ref().map(|ipc| ipc.of(names)) {
                row["ipc"] = json!({ "self": own, "total": total });
            }
            if names.len() > 1 {
                row["keys"] =
                    names.iter().map(|it| json!({ "name": it.text, "place": it.place })).collect();
            }
            row
        });
        json!({ "by": self.by.to_string(), "rows": rows.collect::<Value>() })
    }
}
