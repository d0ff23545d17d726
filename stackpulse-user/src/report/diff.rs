//! The functions that grew and shrank between two profiles.

use std::io::{self, Write};

use serde_json::{Value, json};

use super::column::Column;
use super::table::{Colour, Style, Table, colour_of};
use super::view::{caption, describe};
use crate::profile::{Change, Comparison, Profile, compare, grouped, percent};

pub struct Changes<'a> {
    profiles: [&'a Profile; 2],
    /// Real changes first, and the largest first.
    rows: Vec<Comparison>,
    column: fn(&Comparison) -> Change,
    limit: usize,
}

impl<'a> Changes<'a> {
    pub fn new(profiles: [&'a Profile; 2], sort: Column, limit: usize) -> Self {
        let column: fn(&Comparison) -> Change = match sort {
            Column::Own => |row| row.own,
            Column::Total => |row| row.total,
        };
        let mut rows = compare(profiles);
        rows.sort_by(|a, b| {
            let (a, b) = (column(a), column(b));
            b.is_real().cmp(&a.is_real()).then(b.delta().abs().total_cmp(&a.delta().abs()))
        });
        Self { profiles, rows, column, limit }
    }

    pub fn write(&self, with_noise: bool, style: Style, out: &mut dyn Write) -> io::Result<()> {
        for (title, profile) in ["Before:", "After: "].into_iter().zip(self.profiles) {
            writeln!(
                out,
                "{} {}",
                style.paint(Colour::Bold, title),
                style.paint(Colour::Plain, &caption(profile))
            )?;
        }
        writeln!(out)?;
        let real = self.rows.partition_point(|row| (self.column)(row).is_real());
        let listed = if with_noise { self.rows.len() } else { real };
        let mut table = Table::new(&["Before", "After", "Change", "Noise"], &["", "Function"]);
        for row in self.rows[..listed].iter().take(self.limit) {
            let change = (self.column)(row);
            let (colour, verdict) = verdict(change);
            let (delta, noise) = (change.delta() * 100.0, change.noise * 100.0);
            table.row(
                [
                    percent(change.before),
                    percent(change.after),
                    format!("{delta:+.1}"),
                    format!("±{noise:.1}"),
                ],
                [(colour, verdict.into()), (colour_of(row.kind), row.name.to_string())],
            );
        }
        if listed > 0 {
            table.write(style, out)?;
            writeln!(out)?;
        }
        let all = grouped(self.rows.len() as u64);
        writeln!(out, "{real} of {all} functions changed their share by more than sampling noise.")
    }

    pub fn to_json(&self) -> Value {
        let rows = self.rows.iter().take(self.limit).map(|row| {
            let verdict = verdict((self.column)(row)).1;
            json!({ "name": row.name, "verdict": verdict, "self": row.own, "total": row.total })
        });
        let [before, after] = self.profiles.map(describe);
        json!({ "before": before, "after": after, "rows": rows.collect::<Value>() })
    }
}

fn verdict(change: Change) -> (Colour, &'static str) {
    match (change.is_real(), change.delta() > 0.0) {
        (false, _) => (Colour::Faint, "noise"),
        (true, true) => (Colour::Red, "grew"),
        (true, false) => (Colour::Blue, "shrank"),
    }
}
