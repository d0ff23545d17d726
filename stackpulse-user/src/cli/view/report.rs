//! `report`: the hottest code, in the terminal.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io;
use std::str::FromStr;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap::{Arg, Command};

use super::code::CodeArgs;
use super::filter::SampleArgs;
use super::load::{InputArgs, load_with_counters};
use super::output;
use crate::annotate::Annotator;
use crate::profile::{Detail, Labels, Profile, Snapshot, listed};
use crate::report::{
    By, CallTree, Callers, Column, Culprits, Durations, Leaks, Levels, LockList, NamedFunction,
    OverTime, Ranking, SourceListing, Style, View,
};

/// Half an hour each, in a day.
const CHART_ROWS: usize = 48;

#[derive(clap::Args)]
#[group(id = "report")]
#[command(mut_group("code", |group| group.requires("source")))]
#[expect(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct Args {
    #[command(flatten)]
    input: InputArgs,
    /// What to rank; several with commas between them rank each combination [default: function]
    #[arg(long, value_name = "KEY[,KEY...]", group = "view", value_parser = ByParser)]
    by: Option<By>,
    /// Show the callers and callees of a function, given by name, line or regex
    #[arg(long, value_name = "FUNCTION", group = "view", visible_alias = "callees")]
    callers: Option<String>,
    /// Show the call tree
    #[arg(long, group = "view")]
    tree: bool,
    /// Show the tree from the running functions to their callers
    #[arg(long, conflicts_with_all = ["by", "callers", "source", "over_time"])]
    invert: bool,
    /// Show the tree from this function on, merged over all of its calls
    #[arg(long, value_name = "FUNCTION", conflicts_with_all = ["by", "callers", "source", "over_time"])]
    root: Option<String>,
    /// Draw the load or the memory over time, with its gaps, and name its spikes
    #[arg(long, group = "view")]
    over_time: bool,
    /// List the contended locks, with who waited and who released them, and any deadlock
    #[arg(long, group = "view", conflicts_with_all = ["invert", "root", "blame", "wakers"])]
    locks: bool,
    /// Show how many waits or calls there were and how long, and list the longest
    #[arg(long, group = "view", conflicts_with_all = ["invert", "root", "blame", "wakers"])]
    durations: bool,
    /// Rank the memory that keeps growing above that which was taken once
    #[arg(long, group = "view", conflicts_with_all = ["invert", "root", "growth"])]
    leaks: bool,
    /// Show a function's source lines with their shares
    #[arg(long, value_name = "FUNCTION", group = "view")]
    source: Option<String>,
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
    /// perf needs it for what we always do
    #[arg(long = "stdio", hide = true)]
    _stdio: bool,
    #[command(flatten)]
    code: CodeArgs,
    #[command(flatten)]
    filter: SampleArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let by = self.by.clone().unwrap_or(By::Function);
        let mut filter = by.adapt(self.filter.into());
        filter.at = filter.at.or(self.leaks.then(Snapshot::default));
        let detail = match (self.over_time, self.locks || self.durations) {
            (true, _) => Detail::Series,
            (_, true) => Detail::Intervals,
            _ => Detail::Totals,
        };
        let streams = load_with_counters(&self.input.paths(), &filter, detail)?;
        let profile = &streams[0];
        profile.blind_spot().inspect(|sentence| log::info!("note: {sentence}"));
        let limit = row_limit(self.limit, self.json);
        let find = |pattern: &String| NamedFunction::find(profile, pattern);
        let view: Box<dyn View> = if let Some(pattern) = &self.callers {
            Box::new(Callers::new(profile, find(pattern)?, limit))
        } else if let Some(pattern) = &self.source {
            let mut annotator = Annotator::new(&self.code.settings());
            Box::new(SourceListing::new(profile, &find(pattern)?, &mut annotator)?)
        } else if self.tree
            || self.invert
            || self.root.is_some()
            || (filter.wakers && self.by.is_none() && !self.over_time)
        {
            let root = self.root.as_ref().map(find).transpose()?;
            Box::new(CallTree::new(profile, root.as_ref(), self.invert, self.min_percent / 100.0))
        } else if let Some(held) = profile.held.as_ref().filter(|_| self.leaks) {
            Box::new(Leaks::new(profile, held, limit))
        } else if let Some(held) = profile.held.as_ref().filter(|_| self.over_time) {
            Box::new(Levels::new(profile, held, self.limit.map_or(CHART_ROWS, |_| limit)))
        } else if self.over_time {
            Box::new(OverTime::new(profile, self.limit.map_or(CHART_ROWS, |_| limit)))
        } else if self.locks {
            Box::new(LockList::new(profile, limit)?)
        } else if filter.blame && self.by.is_none() {
            Box::new(Culprits::new(profile, limit))
        } else if self.durations || (filter.min_wait.is_some() && self.by.is_none()) {
            Box::new(Durations::new(
                profile,
                limit,
                self.limit.is_some() || filter.min_wait.is_some(),
            ))
        } else {
            by.keys().iter().for_each(|key| warn_if_absent(profile, key));
            let ranking = Ranking::new(profile, by, self.sort, limit).with_ipc(&streams);
            Box::new(if self.by.is_none() { ranking.with_sites() } else { ranking })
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
fn warn_if_absent(profile: &Profile, by: &By) {
    if *by == By::Command && profile.threads.iter().all(|it| it.command.is_empty()) {
        log::warn!("there are no command lines; record with --command-lines to keep them");
    }
    let By::Label(key) = by else { return };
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
