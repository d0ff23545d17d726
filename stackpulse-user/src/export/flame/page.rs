//! The interactive flame graph: one file with its data, style and script.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::boxes::{Flame, Label};
use super::escape::escape;
use super::short::shorten;
use crate::model::printable;
use crate::profile::{Basis, Interner, Line, Profile, Run, Test, percent, share};

const BODY: &str = include_str!("page/body.html");
const STYLE: &str = include_str!("page/style.css");
/// Modules, each after those that it imports.
const SCRIPTS: [&str; 8] = [
    include_str!("page/data.js"),
    include_str!("page/boxes.js"),
    include_str!("page/noise.js"),
    include_str!("page/paint.js"),
    include_str!("page/graph.js"),
    include_str!("page/timeline.js"),
    include_str!("page/panels.js"),
    include_str!("page/main.js"),
];

/// One stream. `page/data.js` describes each field.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Data<'a> {
    name: Cow<'a, str>,
    title: String,
    total: String,
    captions: Vec<String>,
    caveats: Vec<String>,
    is_time: bool,
    start_ms: u64,
    duration_ns: u64,
    slice_ns: u64,
    weight_step: u64,
    names: Vec<Cow<'a, str>>,
    short_names: Vec<Option<String>>,
    paints: Vec<&'static str>,
    places: Vec<String>,
    threads: Vec<String>,
    node_depths: Vec<usize>,
    node_labels: Vec<u32>,
    node_places: Vec<u32>,
    entry_nodes: Vec<u32>,
    entry_threads: Vec<u32>,
    slices: Vec<Vec<u64>>,
    comparison: Option<ComparisonData>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ComparisonData {
    basis: Basis,
    test: Test,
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

/// One page with a graph for each stream. It opens on the first.
pub fn write_page<'a>(
    streams: impl IntoIterator<Item = Flame<'a>>,
    out: &mut dyn Write,
) -> io::Result<()> {
    let (mut title, mut all) = (None, Vec::new());
    for flame in streams {
        let data = flame.data();
        title.get_or_insert_with(|| escape(&data.title));
        // With no `<` in it, nothing in the data can end its element.
        all.push(serde_json::to_string(&data)?.replace('<', "\\u003c"));
    }
    let (title, data) = (title.unwrap_or_default(), all.join(","));
    writeln!(
        out,
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{title}</title>
<style>{STYLE}</style>
{BODY}<script id="data" type="application/json">[{data}]</script>
<script type="module">"#
    )?;
    // A file cannot import from itself, so the modules become one.
    for mut script in SCRIPTS {
        if let Some((_, after_imports)) = script.rsplit_once(".js\";\n") {
            script = after_imports;
        }
        writeln!(out, "{}", script.replace("\nexport ", "\n"))?;
    }
    writeln!(out, "</script>\n</html>")
}

impl Flame<'_> {
    fn data(&self) -> Data<'_> {
        let profile = self.profile();
        let mut data = Data {
            name: printable(&profile.measure.name),
            title: printable(&format!("{} · {}", profile.title(), profile.measure)).into(),
            total: printable(&self.total()).into(),
            captions: self.captions().iter().map(|it| printable(it).into_owned()).collect(),
            caveats: self.caveats(),
            is_time: profile.measure.is_time(),
            start_ms: profile.facts.start_unix_ns / 1_000_000,
            duration_ns: profile.facts.duration_ns,
            slice_ns: profile.timeline.slice_ns,
            names: self.labels.iter().map(|label| printable(&label.name)).collect(),
            short_names: self.labels.iter().map(|label| shorten(&printable(&label.name))).collect(),
            paints: self.labels.iter().map(Label::paint).collect(),
            comparison: self.comparison.map(|(comparison, test)| ComparisonData {
                basis: comparison.basis,
                test,
                count_before: comparison.sides()[0].len(),
                runs: comparison.runs().iter().map(RunData::new).collect(),
            }),
            ..Data::default()
        };
        let numbers = self.add_nodes(&mut data);
        self.add_entries(&numbers, &mut data);
        data
    }

    /// `4.95 s of CPU time`, `12.0 M bytes`; of a comparison, `4.95 s → 3.10 s of CPU time`.
    fn total(&self) -> String {
        let measure = &self.profile().measure;
        let amounts = match self.comparison {
            None => measure.amount(self.profile().total().weight),
            Some((comparison, _)) => {
                comparison.cells(comparison.total(), comparison.total_basis)[..2].join(" → ")
            }
        };
        let unit = if measure.is_time() { &format!("of {measure}") } else { &measure.unit };
        format!("{amounts} {unit}")
    }

    /// Returns the number that each box has in the page.
    fn add_nodes(&self, data: &mut Data<'_>) -> Vec<u32> {
        let (lines, mut places) = (self.hottest_lines(), Interner::default());
        let mut numbers = vec![0; self.tree.len()];
        for (number, &(node, depth)) in (0..).zip(&self.order) {
            numbers[node as usize] = number;
            data.node_depths.push(depth);
            data.node_labels.push(self.tree.key(node));
            data.node_places.push(places.intern(lines[node as usize]));
        }
        let describe = |(line, library): (&Line, &str)| match line.source() {
            Some(source) => printable(&format!("{library} · {source}")).into_owned(),
            None => printable(library).into_owned(),
        };
        data.places = places.iter().map(|place| place.map(describe).unwrap_or_default()).collect();
        numbers
    }

    fn add_entries(&self, numbers: &[u32], data: &mut Data<'_>) {
        let (mut threads, mut entries) = (Interner::default(), Interner::default());
        for layer in &self.layers {
            let profile = layer.profile;
            let names = profile.threads.iter().map(|thread| match self.comparison {
                // Ids differ from one run to the next.
                Some(_) => printable(&thread.name).into_owned(),
                None => format!("{} ({})", printable(&thread.name), thread.tid),
            });
            let thread_numbers: Vec<u32> = names.map(|name| threads.intern(name)).collect();
            let entry_numbers = profile.entries.iter().map(|entry| {
                let node =
                    layer.ends[entry.context.stack as usize].map_or(0, |it| numbers[it as usize]);
                u64::from(entries.intern((node, thread_numbers[entry.context.thread as usize])))
            });
            let entry_numbers: Vec<u64> = entry_numbers.collect();
            if self.comparison.is_some() {
                let totals = entry_numbers.iter().zip(&profile.entries);
                data.slices
                    .push(totals.flat_map(|(&number, it)| [number, it.total.weight]).collect());
                continue;
            }
            for event in &profile.timeline.events {
                let slice = (event.time_ns / profile.timeline.slice_ns) as usize;
                data.slices.resize(data.slices.len().max(slice + 1), Vec::new());
                data.slices[slice].extend([entry_numbers[event.entry as usize], event.weight]);
            }
        }
        (data.entry_nodes, data.entry_threads) = entries.iter().copied().unzip();
        data.threads = threads.into_vec();

        // Weights are mostly multiples of the period, and the multiples are shorter to write.
        let weights = data.slices.iter().flat_map(|slice| slice.iter().skip(1).step_by(2));
        data.weight_step = weights.copied().fold(0, greatest_common_divisor).max(1);
        let weights = data.slices.iter_mut().flat_map(|slice| slice.iter_mut().skip(1).step_by(2));
        weights.for_each(|weight| *weight /= data.weight_step);
    }

    /// Why a part of the graph may be missing.
    fn caveats(&self) -> Vec<String> {
        let profiles = || self.shown().iter().map(|layer| layer.profile);
        let mut truncated = BTreeMap::<_, u64>::new();
        for (reason, total) in profiles().flat_map(Profile::truncations) {
            *truncated.entry(reason).or_default() += total.samples;
        }
        let samples = self.sum_shown(|it| it.profile.total()).samples;
        let truncations = truncated.into_iter().map(|(reason, count)| {
            format!("{} truncated: {}", percent(share(count, samples)), reason.explanation())
        });
        let is_damaged = profiles().any(|it| !it.facts.warnings.is_empty());
        truncations.chain(is_damaged.then(|| "A spool is cut or damaged".into())).collect()
    }
}

fn greatest_common_divisor(mut a: u64, mut b: u64) -> u64 {
    while a != 0 {
        (a, b) = (b % a, a);
    }
    b
}
