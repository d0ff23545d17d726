//! One stream as the page's script reads it. `page/stream.js` describes each field.

use std::borrow::Cow;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::Serialize;

use super::boxes::Boxes;
use super::code::PageCode;
use super::held;
use super::subject::Flame;
use crate::export::values::signed;
use crate::model::{Tier, printable};
use crate::profile::{
    Basis, Comparison, Interner, Profile, Run, Test, Total, Tree, is_call_plumbing, shorten,
};

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Data<'a> {
    name: Cow<'a, str>,
    pub title: String,
    total: String,
    captions: Vec<String>,
    caveats: Vec<String>,
    unit: Cow<'a, str>,
    is_live: bool,
    start_ms: u64,
    duration_ns: u64,
    slice_ns: u64,
    weight_step: u64,
    names: Vec<Cow<'a, str>>,
    short_names: Vec<Option<String>>,
    paints: Vec<&'static str>,
    libraries: Vec<Cow<'a, str>>,
    plumbing: Vec<u32>,
    files: Vec<String>,
    tiers: Vec<&'static str>,
    site_functions: Vec<u32>,
    site_files: Vec<u32>,
    site_lines: Vec<u32>,
    site_inlined: Vec<u8>,
    site_tiers: Vec<u32>,
    site_rows: Vec<Option<[u32; 2]>>,
    node_depths: Vec<usize>,
    node_sites: Vec<u32>,
    threads: Vec<String>,
    entry_nodes: Vec<u32>,
    entry_threads: Vec<u32>,
    slices: Vec<Vec<i64>>,
    comparison: Option<ComparisonData>,
    code: Option<&'a PageCode>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ComparisonData {
    basis: Basis,
    box_test: Test,
    function_test: Test,
    count_before: usize,
    runs: Vec<RunData>,
}

/// In the stream's unit, not in steps.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct RunData {
    seconds: f64,
    period: u64,
    whole: u64,
    independent_variance: f64,
    whole_variance: f64,
    variances: Vec<f32>,
}

/// A line of a function. The page merges those, so it can tell the hot line of any selection.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Site {
    function: u32,
    file: u32,
    line: u32,
    inlined: bool,
    tier: Option<Tier>,
    /// Its instruction, if the page has that.
    row: Option<[u32; 2]>,
}

impl<'a> Data<'a> {
    /// What a page shows until it has asked its server.
    pub(super) fn empty(title: &str) -> Self {
        Self { title: title.into(), slice_ns: 1, weight_step: 1, ..Self::default() }
    }

    pub fn new(flame: &'a Flame<'a>) -> Self {
        let profile = flame.profile();
        let mut data = Self {
            name: printable(&profile.measure.name),
            title: printable(&format!("{} · {}", profile.title(), profile.measure)).into(),
            total: printable(&flame.describe_total()).into(),
            captions: flame.captions().iter().map(|it| printable(it).into_owned()).collect(),
            caveats: flame.caveats(),
            unit: printable(&profile.measure.unit),
            start_ms: profile.facts.start_unix_ns / 1_000_000,
            duration_ns: profile.facts.duration_ns,
            slice_ns: profile.timeline.slice_ns,
            comparison: ComparisonData::new(flame),
            code: flame.code.as_ref(),
            ..Self::default()
        };
        if let Some(held) = flame.held() {
            data.captions.push(held::caption(profile, held));
            (data.is_live, data.duration_ns) = (true, held.moment_ns());
            data.slice_ns = held::slice_ns(profile, held);
        }
        let (tree, ends) = data.add_sites(flame);
        let numbers = data.add_nodes(flame, &tree, &ends);
        data.add_entries(flame, |run, stack| ends[run][stack].map_or(0, |it| numbers[it as usize]));
        data.reduce_weights();
        data
    }

    /// Returns the tree of sites, and for each profile the node in which each of its stacks ends.
    fn add_sites(&mut self, flame: &Flame<'a>) -> (Tree<u32>, Vec<Vec<Option<u32>>>) {
        let (mut functions, mut sites) = (Interner::default(), Interner::default());
        let (mut files, mut tree) = (Interner::<Option<Arc<str>>>::default(), Tree::default());
        let graft = |&profile: &&'a Profile| {
            let labels = flame.labels(profile);
            profile.graft(&mut tree, |location, line| {
                let function = functions.intern(labels[line.function as usize]);
                // The later runs of a comparison come last, so theirs is kept.
                self.libraries.resize(functions.len(), Cow::default());
                self.libraries[function as usize] =
                    printable(profile.library(profile.function(line)));
                let file = files.intern(line.file.clone());
                let site = Site {
                    function,
                    file,
                    line: line.number,
                    inlined: line.inlined,
                    tier: location.tier,
                    row: self.code.and_then(|code| code.row(profile, location)),
                };
                Some(sites.intern(site))
            })
        };
        let ends = flame.profiles.iter().map(graft).collect();
        for (function, label) in (0..).zip(functions.iter()) {
            let name = printable(label.name);
            self.short_names.push(shorten(&name));
            self.names.push(name);
            self.paints.push(label.paint());
            self.plumbing.extend(is_call_plumbing(label.name).then_some(function));
        }
        self.files =
            files.iter().map(|it| printable(it.as_deref().unwrap_or_default()).into()).collect();
        let mut tiers = Interner::default();
        for site in sites.iter() {
            self.site_tiers.push(tiers.intern(site.tier.map_or("", Tier::name)));
            self.site_rows.extend(self.code.map(|_| site.row));
            self.site_functions.push(site.function);
            self.site_files.push(site.file);
            self.site_lines.push(site.line);
            self.site_inlined.push(site.inlined.into());
        }
        self.tiers = tiers.into_vec();
        (tree, ends)
    }

    /// Adds the nodes that hold samples. Returns the number that each has in the page.
    fn add_nodes(
        &mut self,
        flame: &Flame<'_>,
        tree: &Tree<u32>,
        ends: &[Vec<Option<u32>>],
    ) -> Vec<u32> {
        let mut is_used = vec![false; tree.len()];
        for (profile, ends) in flame.profiles.iter().zip(ends) {
            for context in flame.contexts(profile) {
                let mut next = ends[context.stack as usize];
                while let Some(node) = next.filter(|&it| !is_used[it as usize]) {
                    is_used[node as usize] = true;
                    next = tree.parent(node);
                }
            }
        }
        let mut numbers = vec![0; tree.len()];
        let order = tree.preorder(|a, b| a.cmp(&b));
        for (number, (node, depth)) in (0..).zip(order.filter(|it| is_used[it.0 as usize])) {
            numbers[node as usize] = number;
            self.node_depths.push(depth);
            self.node_sites.push(tree.key(node));
        }
        numbers
    }

    /// `node_of` takes the index of a profile and one of its stacks.
    fn add_entries(&mut self, flame: &Flame<'_>, node_of: impl Fn(usize, usize) -> u32) {
        let (mut threads, mut entries) = (Interner::default(), Interner::default());
        for (run, profile) in flame.profiles.iter().enumerate() {
            let names = profile.threads.iter().map(|thread| match flame.comparison {
                // Ids differ from one run to the next.
                Some(_) => printable(&thread.name).into_owned(),
                None => format!("{} ({})", printable(&thread.name), thread.tid),
            });
            let thread_numbers: Vec<u32> = names.map(|name| threads.intern(name)).collect();
            let entry_numbers = flame.contexts(profile).map(|context| {
                let node = node_of(run, context.stack as usize);
                i64::from(entries.intern((node, thread_numbers[context.thread as usize])))
            });
            let entry_numbers: Vec<i64> = entry_numbers.collect();
            if let Some(held) = flame.held() {
                self.slices = held::slices(held, self.slice_ns, &entry_numbers);
                continue;
            }
            let lacks_times = profile.timeline.events.is_empty() && !profile.entries.is_empty();
            if flame.comparison.is_some() || lacks_times {
                let totals = entry_numbers.iter().zip(&profile.entries);
                self.slices.push(
                    totals.flat_map(|(&number, it)| [number, signed(it.total.weight)]).collect(),
                );
                continue;
            }
            for event in &profile.timeline.events {
                let slice = (event.time_ns / profile.timeline.slice_ns) as usize;
                self.slices.resize(self.slices.len().max(slice + 1), Vec::new());
                self.slices[slice]
                    .extend([entry_numbers[event.entry as usize], signed(event.weight)]);
            }
        }
        (self.entry_nodes, self.entry_threads) = entries.iter().copied().unzip();
        self.threads = threads.into_vec();
    }

    /// Weights are mostly multiples of the period, and the multiples are shorter to write.
    fn reduce_weights(&mut self) {
        let weights = self.slices.iter().flat_map(|slice| slice.iter().skip(1).step_by(2));
        self.weight_step =
            weights.map(|it| it.unsigned_abs()).fold(0, greatest_common_divisor).max(1);
        let weights = self.slices.iter_mut().flat_map(|slice| slice.iter_mut().skip(1).step_by(2));
        weights.for_each(|weight| *weight /= signed(self.weight_step));
    }
}

impl ComparisonData {
    fn new(flame: &Flame<'_>) -> Option<Self> {
        let comparison = flame.comparison?;
        Some(Self {
            basis: comparison.basis,
            box_test: Boxes::new(flame).test?,
            function_test: test_of_functions(comparison),
            count_before: flame.count_before(),
            runs: comparison.runs().iter().map(RunData::new).collect(),
        })
    }
}

/// The test of `diff`'s table: that of each function's self time.
fn test_of_functions(comparison: &Comparison<'_>) -> Test {
    let (runs, mut rows) = (comparison.runs(), FxHashMap::default());
    for (index, Run { profile, .. }) in runs.iter().enumerate() {
        for row in profile.rank_functions() {
            let function = &profile.functions[row.key as usize];
            let parts = rows.entry((&function.name, function.kind));
            parts.or_insert_with(|| vec![Total::default(); runs.len()])[index] += row.own;
        }
    }
    comparison.test(rows.values())
}

impl RunData {
    fn new(run: &Run<'_>) -> Self {
        Self {
            seconds: run.seconds(),
            period: run.profile.measure.period,
            whole: run.whole.weight,
            independent_variance: run.whole.variance,
            whole_variance: run.whole_variance,
            variances: run.profile.entries.iter().map(|it| it.total.variance as f32).collect(),
        }
    }
}

fn greatest_common_divisor(mut a: u64, mut b: u64) -> u64 {
    while a != 0 {
        (a, b) = (b % a, a);
    }
    b
}
