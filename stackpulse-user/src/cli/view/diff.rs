//! `diff`: what grew and what shrank.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::ensure;
use serde_json::{Value, json};

use super::filter::SampleArgs;
use super::report::{Column, describe, row_limit};
use super::summary::ink;
use super::table::{Ink, Style, Table};
use super::{Format, load, output};
use crate::export::flame::Flame;
use crate::profile::{Change, Comparison, Detail, Profile, compare, grouped, percent};

#[derive(clap::Args)]
#[group(id = "diff")]
pub struct Args {
    /// The earlier spool, or folder of spools
    before: PathBuf,
    /// The later one
    after: PathBuf,
    /// Write here: a red and blue flame graph (.html, .svg), JSON (.json), or else the table
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// The shares to compare
    #[arg(long, default_value = "self")]
    sort: Column,
    /// Also list the changes that sampling noise explains
    #[arg(long)]
    noise: bool,
    /// Show this many rows; 0 shows all [default: 30, and all in JSON]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Write JSON, with every function
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: SampleArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let format = self.output.as_deref().and_then(Format::of);
        let is_json = self.json || format == Some(Format::Firefox);
        ensure!(
            matches!(
                (format, is_json),
                (None | Some(Format::Firefox), _) | (Some(Format::Flamegraph | Format::Svg), false)
            ),
            "the name after -o asks for another format; diff writes .html, .svg, .json or text"
        );
        let filter = self.filter.into();
        let [before, after] = [&self.before, &self.after].map(|path| {
            let profile = load(std::slice::from_ref(path), &filter, Detail::Totals)?;
            let name = path.display();
            ensure!(!profile.entries.is_empty(), "cannot compare {name}: {}", profile.why_empty());
            Ok(profile)
        });
        let (before, after, path) = (&before?, &after?, self.output.as_deref());
        before.measure.check_comparable(&after.measure, [&self.before, &self.after])?;
        let flame = || Flame::compared(Some(before), after);
        let changes = || Changes::new([before, after], self.sort, row_limit(self.limit, is_json));
        let style = if path.is_some() { Style::PLAIN } else { Style::of(&io::stdout()) };
        output::write_to(path, |out| match format {
            _ if is_json => output::json(&changes().to_json(), out),
            Some(Format::Flamegraph) => flame().write_page(out),
            Some(Format::Svg) => flame().write_svg(out),
            _ => changes().write(self.noise, style, out),
        })
    }
}

struct Changes<'a> {
    profiles: [&'a Profile; 2],
    /// Real changes first, and the largest first.
    rows: Vec<Comparison>,
    column: fn(&Comparison) -> Change,
    limit: usize,
}

impl<'a> Changes<'a> {
    fn new(profiles: [&'a Profile; 2], sort: Column, limit: usize) -> Self {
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

    fn write(&self, with_noise: bool, style: Style, out: &mut dyn Write) -> io::Result<()> {
        for (title, profile) in ["Before:", "After: "].into_iter().zip(self.profiles) {
            let caption = format!("{}; {}", profile.extent(), profile.quality());
            writeln!(
                out,
                "{} {}",
                style.paint(Ink::Bold, title),
                style.paint(Ink::Plain, &caption)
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
                [(colour, verdict.into()), (ink(row.kind), row.name.to_string())],
            );
        }
        if listed > 0 {
            table.write(style, out)?;
            writeln!(out)?;
        }
        let all = grouped(self.rows.len() as u64);
        writeln!(out, "{real} of {all} functions changed their share by more than sampling noise.")
    }

    fn to_json(&self) -> Value {
        let rows = self.rows.iter().take(self.limit).map(|row| {
            let verdict = verdict((self.column)(row)).1;
            json!({ "name": row.name, "verdict": verdict, "self": row.own, "total": row.total })
        });
        let [before, after] = self.profiles.map(describe);
        json!({ "before": before, "after": after, "rows": rows.collect::<Value>() })
    }
}

fn verdict(change: Change) -> (Ink, &'static str) {
    match (change.is_real(), change.delta() > 0.0) {
        (false, _) => (Ink::Faint, "noise"),
        (true, true) => (Ink::Red, "grew"),
        (true, false) => (Ink::Blue, "shrank"),
    }
}
