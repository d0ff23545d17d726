//! The two sides of `diff`: which recordings, and which times of them.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::str::FromStr;

use anyhow::{Context, bail, ensure};

use super::load::{mention_others, sources, warn, warn_of_patterns};
use crate::profile::{self, Condition, Detail, Filter, Moment, Profile, Source, listed};

#[derive(clap::Args)]
pub struct SideArgs {
    /// The earlier spool, or a folder with a spool for each run, or an agent's folder
    #[arg(required_unless_present = "runs_before", conflicts_with = "runs_before")]
    before: Option<PathBuf>,
    /// The later one; leave it out to compare two parts of BEFORE
    #[arg(required_unless_present_any = ["runs_after", "before_range", "after_range", "before_where", "after_where"])]
    after: Option<PathBuf>,
    /// The earlier runs, in place of BEFORE
    #[arg(long = "before", value_name = "SPOOL", num_args = 1.., requires = "runs_after")]
    runs_before: Vec<PathBuf>,
    /// The later runs, in place of AFTER
    #[arg(long = "after", value_name = "SPOOL", num_args = 1.., conflicts_with = "after")]
    runs_after: Vec<PathBuf>,
    /// Take this time of the earlier side, such as 03:00..03:10, or '..10m ago'
    #[arg(long, value_name = "FROM..TO", allow_hyphen_values = true, conflicts_with_all = ["from", "to"])]
    before_range: Option<TimeRange>,
    /// Take this time of the later side
    #[arg(long, value_name = "FROM..TO", allow_hyphen_values = true, conflicts_with_all = ["from", "to"])]
    after_range: Option<TimeRange>,
    /// Take the samples of the earlier side that have this label, such as call=fast
    #[arg(long, value_name = "KEY=VALUE")]
    before_where: Vec<Condition>,
    /// Take those of the later side that have this one, such as call=slow
    #[arg(long, value_name = "KEY=VALUE")]
    after_where: Vec<Condition>,
}

#[derive(Clone, Copy)]
struct TimeRange {
    from: Option<Moment>,
    to: Option<Moment>,
}

impl FromStr for TimeRange {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let ends = text.split_once("..").ok_or("write FROM..TO, such as 03:00..03:10 or 10s..")?;
        let [from, to] = <[&str; 2]>::from(ends).map(|end| {
            let moment = (!end.is_empty()).then(|| end.trim().parse::<Moment>());
            moment.transpose().map_err(|error| error.to_string())
        });
        Ok(Self { from: from?, to: to? })
    }
}

/// One run's streams, the chosen one first.
struct Run {
    path: PathBuf,
    streams: Vec<Profile>,
}

impl Run {
    fn stream_like(&self, model: &Profile) -> Option<&Profile> {
        self.streams.iter().find(|it| it.measure.is_like(&model.measure))
    }
}

/// Each has a run at least.
pub struct Sides([Vec<Run>; 2]);

impl SideArgs {
    pub fn load(self, filter: &Filter, all_streams: bool) -> anyhow::Result<Sides> {
        let before = self.before.map_or(self.runs_before, |path| vec![path]);
        let after = self.after.map_or(self.runs_after, |path| vec![path]);
        ensure!(
            !after.is_empty()
                || (self.before_range.is_some() && self.after_range.is_some())
                || !(self.before_where.is_empty() || self.after_where.is_empty()),
            "to compare two parts of one recording, give both --before-range and --after-range, or both --before-where and --after-where"
        );
        let mut loader = Loader { filter: filter.clone(), all_streams };
        let after = if after.is_empty() { &before } else { &after };
        let sides = filter.settled(|| {
            anyhow::Ok([
                loader.side(" (before)", &before, self.before_range, &self.before_where)?,
                loader.side(" (after)", after, self.after_range, &self.after_where)?,
            ])
        })?;
        warn_of_patterns(filter);
        warn_of_captures(&sides);
        Ok(Sides(sides))
    }
}

/// What perf events leave out would look like a change.
fn warn_of_captures(sides: &[Vec<Run>; 2]) {
    let capture = |run: &Run| run.streams[0].facts.label("capture").is_some();
    let (without, with): (Vec<&Run>, Vec<&Run>) =
        sides.iter().flatten().partition(|it| capture(it));
    if let (Some(without), Some(with)) = (without.first(), with.first()) {
        log::warn!(
            "{} was recorded without BPF and {} was not, so time in the kernel and deep stacks may \
             differ for that reason alone; record both with one --capture",
            without.path.display(),
            with.path.display()
        );
    }
}

struct Loader {
    filter: Filter,
    all_streams: bool,
}

impl Loader {
    fn side(
        &mut self,
        name: &str,
        paths: &[PathBuf],
        range: Option<TimeRange>,
        conditions: &[Condition],
    ) -> anyhow::Result<Vec<Run>> {
        let (sources, notes) =
            sources(paths).with_context(|| format!("cannot compare {}", paths[0].display()))?;
        let shared = self.filter.conditions.len();
        self.filter.conditions.extend_from_slice(conditions);
        let runs = self.runs(sources, range)?;
        self.filter.conditions.truncate(shared);
        notes.tell(name, runs.iter().flat_map(|run| &run.streams));
        Ok(runs)
    }

    /// A range is one run, whatever spools it is made of, and an excerpt of the work.
    fn runs(&mut self, sources: Vec<Source>, range: Option<TimeRange>) -> anyhow::Result<Vec<Run>> {
        if let Some(TimeRange { from, to }) = range {
            let mut run = self.run(sources, &Filter { from, to, ..self.filter.clone() })?;
            run.streams.iter_mut().for_each(|profile| profile.facts.is_service = true);
            return Ok(vec![run]);
        }
        let mut warnings = Vec::new();
        let sources = profile::split_runs(sources, &mut warnings)?;
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        let runs = sources.into_iter().map(|source| self.run(vec![source], &self.filter.clone()));
        let mut runs = runs.collect::<anyhow::Result<Vec<_>>>()?;
        // A run that lies outside --from and --to did not cost nothing.
        let is_in_range = |run: &Run| {
            let facts = &run.streams[0].facts;
            facts.duration_ns > 0 || facts.samples > 0
        };
        if runs.iter().any(is_in_range) {
            runs.retain(is_in_range);
        }
        Ok(runs)
    }

    fn run(&mut self, sources: Vec<Source>, filter: &Filter) -> anyhow::Result<Run> {
        let path = sources[0].path.clone();
        let streams = if self.all_streams {
            profile::load_streams(sources, filter, Detail::Slices)
        } else {
            profile::load_sources(sources, filter, Detail::Slices).map(|profile| vec![profile])
        };
        let streams = streams.with_context(|| format!("cannot compare {}", path.display()))?;
        warn(&streams);
        // The runs may list their streams in different orders.
        if !self.all_streams && self.filter.stream.is_none() {
            mention_others(&streams[0]);
            self.filter.stream = Some(streams[0].measure.name.clone());
        }
        Ok(Run { path, streams })
    }
}

impl Sides {
    /// The runs of each stream that all have, and that has samples on both sides. There is one at least.
    pub fn streams(&self) -> anyhow::Result<Vec<[Vec<&Profile>; 2]>> {
        let streams = self.0[0][0].streams.iter().map(|model| {
            let [before, after] = self.0.each_ref().map(|runs| self.side_of(model, runs));
            Ok([before?, after?])
        });
        let (streams, failures): (Vec<anyhow::Result<_>>, Vec<_>) =
            streams.partition(Result::is_ok);
        let streams: Vec<[Vec<&Profile>; 2]> = if streams.is_empty() { failures } else { streams }
            .into_iter()
            .collect::<Result<_, _>>()?;

        let all = self.0.iter().flatten().flat_map(|run| &run.streams);
        let names = all.filter(|it| !it.entries.is_empty()).map(|it| &it.measure.name);
        let left_out =
            names.filter(|&name| streams.iter().all(|it| it[0][0].measure.name != *name));
        let left_out = listed(left_out.collect::<BTreeSet<_>>());
        if !left_out.is_empty() {
            log::info!("Only one side has samples of {left_out}, so the page leaves that out.");
        }
        Ok(streams)
    }

    fn side_of<'a>(&self, model: &Profile, runs: &'a [Run]) -> anyhow::Result<Vec<&'a Profile>> {
        let mut profiles = Vec::new();
        for run in runs {
            let profile = run.stream_like(model).unwrap_or(&run.streams[0]);
            model.measure.check_comparable(&profile.measure, [&self.0[0][0].path, &run.path])?;
            profiles.push(profile);
        }
        if profiles.iter().all(|profile| profile.entries.is_empty()) {
            bail!("cannot compare {}: {}", runs[0].path.display(), profiles[0].why_empty());
        }
        Ok(profiles)
    }
}
