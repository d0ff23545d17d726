//! `report`: the hottest code, in the terminal.

mod calls;
mod ranking;
mod source;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use regex::Regex;
use serde_json::{Value, json};

use super::filter::SampleArgs;
use super::table::{Ink, Style};
use super::{load, output};
use crate::profile::{Detail, Profile, Total};

#[derive(clap::Args)]
#[group(id = "report")]
pub struct Args {
    /// Spools, folders of them or perf.data files, to merge
    #[arg(value_name = "SPOOL", default_value = "stackpulse.spool")]
    spools: Vec<PathBuf>,
    /// What to rank
    #[arg(long, default_value = "function", group = "view")]
    by: ranking::By,
    /// Show the callers and callees of a function, given by name or regex
    #[arg(long, value_name = "FUNCTION", group = "view", visible_alias = "callees")]
    callers: Option<String>,
    /// Show the call tree
    #[arg(long, group = "view")]
    tree: bool,
    /// Show a function's source lines with their shares
    #[arg(long, value_name = "FUNCTION", group = "view")]
    source: Option<String>,
    /// Also look for source files in this folder
    #[arg(long, value_name = "DIR", requires = "source")]
    source_dir: Vec<PathBuf>,
    /// The column to sort by
    #[arg(long, default_value = "self")]
    sort: Column,
    /// Show this many rows; 0 shows all [default: 30, and all in JSON]
    #[arg(short = 'n', long, value_name = "ROWS")]
    limit: Option<usize>,
    /// Leave out branches of the tree below this share
    #[arg(long, value_name = "PERCENT", default_value = "1")]
    min_percent: f64,
    /// Write JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    filter: SampleArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Column {
    /// Time in the function itself
    #[value(name = "self")]
    Own,
    /// Time in the function and all that it calls
    Total,
}

/// One way to look at a profile.
trait View {
    fn write(&self, style: Style, out: &mut dyn Write) -> io::Result<()>;
    /// An object, to which the profile's totals are added.
    fn to_json(&self) -> Value;
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let profile = &load(&self.spools, &self.filter.into(), Detail::Totals)?;
        let limit = row_limit(self.limit, self.json);
        let view: Box<dyn View> = if let Some(pattern) = &self.callers {
            Box::new(calls::Callers::new(profile, find(profile, pattern)?, limit))
        } else if let Some(pattern) = &self.source {
            Box::new(source::Listing::new(profile, &find(profile, pattern)?, &self.source_dir)?)
        } else if self.tree {
            Box::new(calls::Outline::new(profile, self.min_percent / 100.0))
        } else {
            Box::new(ranking::Ranking::new(profile, self.by, self.sort, limit))
        };
        output::write_to(None, |out| {
            let style = Style::of(&io::stdout());
            if self.json {
                let mut json = view.to_json();
                json["profile"] = describe(profile);
                output::json(&json, out)
            } else if profile.entries.is_empty() {
                writeln!(out, "Nothing to report: {}.", profile.why_empty())
            } else {
                let title = style.paint(Ink::Bold, &profile.title());
                let caption = format!("{}; {}", profile.extent(), profile.quality());
                writeln!(out, "{title}: {}\n", style.paint(Ink::Plain, &caption))?;
                view.write(style, out)
            }
        })
    }
}

pub fn row_limit(asked: Option<usize>, json: bool) -> usize {
    match (asked, json) {
        (Some(0), _) | (None, true) => usize::MAX,
        (asked, _) => asked.unwrap_or(30),
    }
}

/// What the weights in a JSON report are parts of.
pub fn describe(profile: &Profile) -> Value {
    let Total { samples, weight } = profile.total();
    json!({
        "mode": profile.measure.mode.name(),
        "unit": profile.measure.unit,
        "period": profile.measure.period,
        "duration_ns": profile.facts.duration_ns,
        "samples": samples,
        "weight": weight,
        "complete": profile.complete_samples(),
        "lost": profile.facts.lost_samples(),
    })
}

/// A function's name, and its ids: it has one in each file that holds a copy of it.
struct Found {
    name: String,
    ids: Vec<u32>,
}

/// The function with exactly this name, or else the hottest that matches it as a regex.
fn find(profile: &Profile, pattern: &str) -> anyhow::Result<Found> {
    ensure!(!profile.entries.is_empty(), profile.why_empty());
    let mut rows = profile.rank_functions();
    rows.sort_by_key(|row| std::cmp::Reverse(row.total.weight));
    let name_of = |id: u32| &*profile.functions[id as usize].name;
    let names = || rows.iter().map(|row| name_of(row.key));
    let name = names()
        .find(|&name| name == pattern)
        .or_else(|| Regex::new(pattern).ok().and_then(|it| names().find(|name| it.is_match(name))))
        .with_context(|| {
            format!("no function matches '{pattern}'; `report -n 0` lists them all")
        })?;
    let ids = rows.iter().map(|row| row.key).filter(|&id| name_of(id) == name).collect();
    Ok(Found { name: name.into(), ids })
}
