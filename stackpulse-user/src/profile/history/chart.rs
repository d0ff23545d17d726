//! A history's load over time, by the values of one key.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::builds::{Binary, Build};
use super::call_tree::stacks_through;
use super::cells::{Cell, Cells};
use super::coverage::{Head, unite};
use super::folder::{LEVELS, MINUTE_NS, width_ns};
use super::groups::{Examples, Groups, Keys};
use super::part::{Part, Wanted};
use super::pieces::{History, Plan, Selection};
use crate::profile::condition::Condition;
use crate::profile::error::Error;

const SECOND_NS: u64 = 1_000_000_000;
const STEP_SECONDS: [u64; 16] =
    [1, 2, 5, 10, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 14_400, 43_200, 86_400];
const MAX_COLUMNS: u64 = 750;
/// A shorter chart is made from the spools, with steps of less than a minute.
const MIN_INDEXED_NS: u64 = 60 * MINUTE_NS;
/// One function's chart has a column for each summary. It takes the largest that give this many,
const MIN_FUNCTION_COLUMNS: u64 = 40;
/// and reads the spools if it is shorter than this.
const MIN_INDEXED_FUNCTION_NS: u64 = 180 * MINUTE_NS;
/// The lighter values are added up.
const MAX_SERIES: usize = 11;
const MAX_MARKS: usize = 2000;
const MAX_GAPS: usize = 2000;
/// Less than this between two spools is no gap.
const MIN_GAP_NS: u64 = 100_000_000;

/// As `history/chart.js` describes it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Chart {
    pub(super) from_ms: u64,
    pub(super) step_ms: u64,
    peak_ms: u64,
    title: String,
    unit: String,
    is_level: bool,
    has_waits: bool,
    has_wakers: bool,
    pub(super) series: Vec<Series>,
    pub(super) peaks: Vec<f32>,
    peak_steps: Vec<u64>,
    /// When no folder has a recording, and when only some have.
    gaps: Vec<[u64; 2]>,
    folder_gaps: Vec<(String, Vec<[u64; 2]>)>,
    marks: Vec<Mark>,
    streams: Vec<String>,
    labels: Examples,
    warnings: Vec<String>,
}

#[derive(Serialize)]
pub struct Series {
    /// `None` for the sum of the lighter ones.
    pub(super) value: Option<String>,
    pub(super) rates: Vec<f32>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    at_ms: u64,
    #[serde(flatten)]
    binary: Binary,
    before: String,
    after: String,
}

/// How a chart divides its time.
struct Grid {
    window: Range<u64>,
    step_ns: u64,
    /// That of the cells, in which peaks are looked for. It divides the other.
    fine_ns: u64,
    levels: usize,
}

impl Grid {
    fn new(window: &Range<u64>, is_of_function: bool) -> Self {
        let length = window.end - window.start;
        let least = length.div_ceil(MAX_COLUMNS);
        let nice = |least: u64| {
            let mut steps = STEP_SECONDS.iter().map(|it| it * SECOND_NS);
            steps.find(|&it| it >= least).unwrap_or(least.next_multiple_of(86_400 * SECOND_NS))
        };
        let (step_ns, fine_ns, levels) = if is_of_function && length >= MIN_INDEXED_FUNCTION_NS {
            let is_fine = |&level: &usize| length / width_ns(level) >= MIN_FUNCTION_COLUMNS;
            let level = (0..LEVELS).rev().find(is_fine).unwrap_or(0);
            let step_ns = least.next_multiple_of(width_ns(level));
            (step_ns, step_ns, level + 1)
        } else if is_of_function || length < MIN_INDEXED_NS {
            (nice(least), nice(least), 0)
        } else {
            (nice(least.max(MINUTE_NS)), MINUTE_NS, LEVELS)
        };
        let end = window.end.checked_next_multiple_of(step_ns).unwrap_or(window.end);
        Self { window: window.start - window.start % step_ns..end, step_ns, fine_ns, levels }
    }

    fn columns(&self) -> usize {
        (self.window.end - self.window.start).div_ceil(self.step_ns) as usize
    }
}

/// Answers how much of any range was recorded.
struct Recorded(Vec<Range<u64>>);

impl Recorded {
    fn within(&self, start: u64, length: u64) -> u64 {
        let (end, first) =
            (start.saturating_add(length), self.0.partition_point(|it| it.end <= start));
        let ranges = self.0[first..].iter().take_while(|it| it.start < end);
        ranges.map(|it| it.end.min(end) - it.start.max(start)).sum()
    }

    /// In milliseconds. If there are very many, the longest.
    fn gaps(&self, window: &Range<u64>) -> Vec<[u64; 2]> {
        let starts = [window.start].into_iter().chain(self.0.iter().map(|it| it.end));
        let ends = self.0.iter().map(|it| it.start).chain([window.end]);
        let gaps =
            starts.zip(ends).map(|(start, end)| [start.max(window.start), end.min(window.end)]);
        let mut gaps: Vec<_> =
            gaps.filter(|it| it[1].saturating_sub(it[0]) >= MIN_GAP_NS).collect();
        gaps.sort_by_key(|[start, end]| std::cmp::Reverse(end - start));
        gaps.truncate(MAX_GAPS);
        gaps.sort_unstable();
        gaps.into_iter().map(|gap| gap.map(|it| it / 1_000_000)).collect()
    }
}

impl History {
    /// With a `function`, only the samples that have it on their stack. `window` is not empty.
    pub fn chart(
        &self,
        &Selection { stream, conditions }: &Selection<'_>,
        window: &Range<u64>,
        (key, function): (&str, Option<&str>),
    ) -> Result<Chart, Error> {
        let grid = Grid::new(window, function.is_some());
        let (window, step_ns) = (grid.window.clone(), Some(grid.fine_ns));
        let wanted = Wanted { window, stream: Some(&stream.name), step_ns, function };
        let plan = Plan { wanted, levels: grid.levels };
        let mut groups = Groups::new(Keys::Only(vec![key.into()]), conditions);
        groups.examples = Some(Examples::new());

        let (mut head, mut by_folder) = (Head::default(), vec![Vec::new(); self.folders.len()]);
        // By group and column, and by fine step.
        let (mut weights, mut totals) = (FxHashMap::default(), FxHashMap::<u64, f64>::default());
        self.read(&plan, &mut groups, |folder, mut part, is_summary| {
            if let Some(function) = function.filter(|_| is_summary) {
                spread_rows(&mut part, function, grid.fine_ns);
            }
            for &Cell { step, group, weight } in part.sums.iter().flat_map(|(_, cells)| cells) {
                let time_ns = step.saturating_mul(grid.fine_ns);
                if grid.window.contains(&time_ns) {
                    let column = ((time_ns - grid.window.start) / grid.step_ns) as usize;
                    *weights.entry((group, column)).or_insert(0.0) += weight as f64;
                    *totals.entry(step).or_default() += weight as f64;
                }
            }
            for coverage in &mut part.head.streams {
                let recorded = std::mem::take(&mut coverage.recorded);
                by_folder[folder]
                    .extend(recorded.into_iter().filter(|_| plan.wanted.has(coverage)));
            }
            head.add(part.head);
        })?;
        head.finish();
        let stream = head.find(&stream.name)?.map_or(stream, |at| &head.streams[at].stream);

        let recorded = |mut ranges| {
            unite(&mut ranges, 0);
            Recorded(ranges)
        };
        let all = recorded(by_folder.concat());
        let folder_gaps = self.folders.iter().zip(by_folder).filter(|_| self.folders.len() > 1);
        let folder_gaps = folder_gaps.map(|(folder, ranges)| {
            (folder.path.display().to_string(), recorded(ranges).gaps(&grid.window))
        });
        let mut labels = groups.examples.take().unwrap_or_default();
        head.omitted.iter().for_each(|key| _ = labels.entry(key.clone()).or_default());
        let value_of = |group: u32| groups.sets[group as usize].get(key).unwrap_or_default().into();
        let (peaks, peak_steps) = peaks(&totals, &grid, &all).into_iter().unzip();
        Ok(Chart {
            from_ms: grid.window.start / 1_000_000,
            step_ms: grid.step_ns / 1_000_000,
            peak_ms: grid.fine_ns / 1_000_000,
            title: stream.title().into(),
            unit: stream.unit.clone(),
            is_level: stream.is_live(),
            has_waits: stream.has_waits(),
            has_wakers: stream.has_wakers(),
            series: series(&weights, &grid, &all, value_of),
            peaks,
            peak_steps,
            gaps: all.gaps(&grid.window),
            folder_gaps: folder_gaps.collect(),
            marks: marks(&head.builds, conditions, &grid.window),
            streams: head.streams.iter().map(|it| it.stream.name.clone()).collect(),
            labels,
            warnings: head.warnings,
        })
    }
}

/// A summary does not know when a stack ran, so its weight is spread over the time that was recorded.
fn spread_rows(Part { head, tables, sums }: &mut Part, function: &str, step_ns: u64) {
    let is_chosen = stacks_through(tables, function);
    for ((rows, cells), coverage) in sums.iter_mut().zip(&head.streams) {
        let mut weights = FxHashMap::<u32, f64>::default();
        for row in rows.iter().filter(|row| is_chosen[row.key.stack.index()]) {
            *weights.entry(row.key.group).or_default() += row.total.weight as f64;
        }
        let whole: u64 = coverage.recorded.iter().map(|it| it.end - it.start).sum();
        let mut spread = Cells::new(step_ns);
        for time in &coverage.recorded {
            let length = time.end - time.start;
            for (&group, weight) in &weights {
                spread.add(
                    group,
                    time.start,
                    length,
                    (weight * length as f64 / whole as f64) as u64,
                );
            }
        }
        *cells = spread.finish();
    }
}

/// For each recorded second, so that a column that is partly a gap does not look like a dip.
fn rate(weight: f64, recorded_ns: u64) -> f32 {
    if recorded_ns == 0 { 0.0 } else { (weight * 1e9 / recorded_ns as f64) as f32 }
}

/// The heaviest first.
fn series(
    weights: &FxHashMap<(u32, usize), f64>,
    grid: &Grid,
    recorded: &Recorded,
    value_of: impl Fn(u32) -> String,
) -> Vec<Series> {
    let mut sums = FxHashMap::<u32, f64>::default();
    weights.iter().for_each(|(&(group, _), weight)| *sums.entry(group).or_default() += weight);
    let mut groups: Vec<u32> = sums.keys().copied().collect();
    groups.sort_by(|a, b| sums[b].total_cmp(&sums[a]).then(a.cmp(b)));
    let has_rest = groups.len() > MAX_SERIES + 1;
    groups.truncate(if has_rest { MAX_SERIES } else { MAX_SERIES + 1 });
    let values = groups.iter().map(|&it| Some(value_of(it))).chain(has_rest.then_some(None));
    let mut series: Vec<_> =
        values.map(|value| Series { value, rates: vec![0.0; grid.columns()] }).collect();
    let starts = (0..grid.columns() as u64).map(|it| grid.window.start + it * grid.step_ns);
    let lengths: Vec<u64> = starts.map(|start| recorded.within(start, grid.step_ns)).collect();
    for (&(group, column), &weight) in weights {
        let place = groups.iter().position(|&it| it == group).unwrap_or(groups.len());
        series[place].rates[column] += rate(weight, lengths[column]);
    }
    series
}

/// The rate and the number of the busiest fine step in each column. A column's mean would hide a brief spike.
fn peaks(totals: &FxHashMap<u64, f64>, grid: &Grid, recorded: &Recorded) -> Vec<(f32, u64)> {
    let mut peaks = vec![(0.0, 0); grid.columns()];
    for (&step, &weight) in totals {
        let start = step * grid.fine_ns;
        // What a few samples at the edge of a gap would give is no peak.
        let length = recorded.within(start, grid.fine_ns).max(grid.fine_ns / 2);
        let peak = &mut peaks[((start - grid.window.start) / grid.step_ns) as usize];
        if rate(weight, length) > peak.0 {
            *peak = (rate(weight, length), start % grid.step_ns / grid.fine_ns);
        }
    }
    peaks
}

/// The latest, in order. `builds` are [joined](super::builds::join).
fn marks(builds: &[Build], conditions: &[Condition], window: &Range<u64>) -> Vec<Mark> {
    let allows = |key: &str, value: &str| {
        let mut own = conditions.iter().filter(|it| it.key == key).peekable();
        own.peek().is_none() || own.any(|it| it.value == value)
    };
    let changes = builds.array_windows().filter(|[before, Build { binary, id, first_ns, .. }]| {
        before.binary == *binary
            && before.id != *id
            && window.contains(first_ns)
            && allows("host", &binary.host)
            && allows("service", &binary.service)
    });
    let mark = |[before, after]: &[Build; 2]| Mark {
        at_ms: after.first_ns / 1_000_000,
        binary: after.binary.clone(),
        before: before.id.clone(),
        after: after.id.clone(),
    };
    let mut marks: Vec<_> = changes.map(mark).collect();
    marks.sort_by_key(|mark| mark.at_ms);
    marks.split_off(marks.len().saturating_sub(MAX_MARKS))
}
