//! The hottest functions, lines, files, threads or values of a label.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::by::By;
use super::column::Column;
use super::rows::{Name, Places, rows};
use super::table::{Colour, Style, Table};
use super::view::View;
use crate::profile::{Profile, Row, grouped, percent};

pub struct Ranking<'a> {
    profile: &'a Profile,
    by: By,
    rows: Vec<Row<Name>>,
    left_out: usize,
}

impl<'a> Ranking<'a> {
    pub fn new(profile: &'a Profile, by: By, sort: Column, limit: usize) -> Self {
        let mut rows = rows(profile, &by, Places::All);
        sort.sort(&mut rows);
        let left_out = rows.len().saturating_sub(limit);
        rows.truncate(limit);
        Self { profile, by, rows, left_out }
    }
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
