//! `report`: the hottest code, in the terminal.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;
use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, Command};

use super::filter::SampleArgs;
use super::load::load;
use super::output;
use crate::profile::{Detail, Labels, Profile, listed};
use crate::report::{
    By, CallTree, Callers, Column, NamedFunction, Ranking, SourceListing, Style, View,
};

#[derive(clap::Args)]
#[group(id = "report")]
pub struct Args {
    /// Spools, folders of them or perf.data files, to merge
    #[arg(value_name = "SPOOL", default_value = "stackpulse.spool")]
    spools: Vec<PathBuf>,
    /// What to rank
    #[arg(long, default_value = "function", group = "view", value_parser = ByParser)]
    by: By,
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
    #[arg(long, default_value = "self", value_parser = column_parser())]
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

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let profile = &load(&self.spools, &self.by.adapt(self.filter.into()), Detail::Totals)?;
        let limit = row_limit(self.limit, self.json);
        let find = |pattern| NamedFunction::find(profile, pattern);
        let view: Box<dyn View> = if let Some(pattern) = &self.callers {
            Box::new(Callers::new(profile, find(pattern)?, limit))
        } else if let Some(pattern) = &self.source {
            Box::new(SourceListing::new(profile, &find(pattern)?, &self.source_dir)?)
        } else if self.tree {
            Box::new(CallTree::new(profile, self.min_percent / 100.0))
        } else {
            if let By::Label(key) = &self.by {
                warn_if_absent(profile, key);
            }
            Box::new(Ranking::new(profile, self.by, self.sort, limit))
        };
        output::write_to(None, |out| {
            if self.json {
                output::json(&view.to_json(), out)
            } else {
                view.write(Style::of(&io::stdout()), out)
            }
        })
    }
}

/// Only `[none]` would be listed, so the key is likely to be misspelt.
fn warn_if_absent(profile: &Profile, key: &str) {
    let labels = || profile.entries.iter().map(|entry| profile.labels(entry));
    if !profile.entries.is_empty() && labels().all(|it| it.get(key).is_none()) {
        let keys: BTreeSet<_> = labels().flat_map(Labels::keys).collect();
        log::warn!("no sample has the key '{key}'; the keys are {}", listed(keys));
    }
}

/// Parses as [`By`] does, and lists its spellings in the help and the completions.
#[derive(Clone)]
pub struct ByParser;

impl TypedValueParser for ByParser {
    type Value = By;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        value: &OsStr,
    ) -> Result<By, clap::Error> {
        By::from_str.parse_ref(command, arg, value)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        Some(Box::new(By::spellings().map(PossibleValue::new)))
    }
}

pub fn column_parser() -> impl TypedValueParser<Value = Column> {
    PossibleValuesParser::new([
        PossibleValue::new("self").help("Time in the function itself"),
        PossibleValue::new("total").help("Time in the function and all that it calls"),
    ])
    .map(|name| if name == "self" { Column::Own } else { Column::Total })
}

pub fn row_limit(asked: Option<usize>, json: bool) -> usize {
    match (asked, json) {
        (Some(0), _) | (None, true) => usize::MAX,
        (asked, _) => asked.unwrap_or(30),
    }
}
