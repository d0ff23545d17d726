//! The profile of a range of a history, with what a flame graph needs.

use std::ops::Range;
use std::sync::Arc;

use super::coverage::Coverage;
use super::folder::LEVELS;
use super::groups::{Groups, Keys, PARKED_FOR};
use super::part::{Part, Wanted};
use super::pieces::{History, Plan, Selection};
use super::rows::Row;
use super::summary::Summary;
use crate::model::{
    Arch, Batch, Frame, FrameId, FrameKind, Header, Image, ImageId, LabelSetId, Naming,
    RecordingId, Sample, StackId, StackNode, StreamId, Symbol, Tables, Thread, ThreadId, task,
};
use crate::profile::error::Error;
use crate::profile::filter::Filter;
use crate::profile::measure::Measure;
use crate::profile::merge::Merger;
use crate::profile::tables::Profile;
use crate::profile::tally::{Key, Rare, Tally};
use crate::profile::timeline::Detail;

/// A browser shows this many nodes at ease. A month of a real host can have many millions.
const MAX_NODES: usize = 200_000;
/// While it is summed it may have more, so that few calls are given up that only add up later.
const MAX_NODES_MEANWHILE: usize = 4 * MAX_NODES;
const RARE: &str = "[rare calls]";

pub struct Graph {
    /// It has no timeline and no addresses, and a thread for each program.
    pub profile: Profile,
    /// What the profile's own facts do not tell.
    pub caveats: Vec<String>,
}

impl History {
    pub fn graph(&self, selection: &Selection<'_>, window: Range<u64>) -> Result<Graph, Error> {
        self.graph_within(selection, window, [MAX_NODES, MAX_NODES_MEANWHILE])
    }

    pub(super) fn graph_within(
        &self,
        &Selection { stream, conditions }: &Selection<'_>,
        window: Range<u64>,
        [max_nodes, max_meanwhile]: [usize; 2],
    ) -> Result<Graph, Error> {
        let mut groups =
            Groups::new(Keys::Only(vec!["program".into(), PARKED_FOR.into()]), conditions);
        let wanted = Wanted { window, stream: Some(&stream.name), step_ns: None, function: None };
        let (plan, mut sum) = (Plan { wanted, levels: LEVELS }, Summary::default());
        let mut is_pruned = false;
        self.read(&plan, &mut groups, |_, mut part, _| {
            part.head.builds.clear();
            sum.add(part);
            is_pruned |= prune(&mut sum, max_meanwhile, max_meanwhile / 2);
        })?;
        is_pruned |= prune(&mut sum, max_nodes, max_nodes);
        sum.head.finish();

        let (coverage, rows) = match sum.head.find(&stream.name)? {
            Some(at) => (sum.head.streams.swap_remove(at), sum.sums.swap_remove(at).0.all),
            None => (Coverage::new(stream.clone()), Vec::new()),
        };
        let mut batch = sum.tree.to_batch();
        drop(sum.tree);
        let first_thread = batch.threads.len() as u32;
        batch.threads.extend(groups.sets.iter().map(|set| {
            let name = Arc::<str>::from(set.get("program").unwrap_or_default());
            // With a process id and no id of its own, it stands for tasks.
            let pid = set.get(PARKED_FOR).is_some().into();
            Thread { pid, process: name.clone(), name, ..Thread::default() }
        }));
        let reasons = groups.sets.iter().map(|set| set.get(PARKED_FOR));
        let label_set =
            |reason: Option<&str>| reason.map(|it| (task::WAIT_REASON, it)).into_iter().collect();
        batch.label_sets = reasons.map(label_set).collect();
        let start_ns = coverage.recorded.first().map_or(plan.wanted.window.start, |it| it.start);
        let mut profile = to_profile(batch, tally_of(rows, first_thread), &coverage, start_ns);

        let unmet = groups.matcher.unmet().into_iter().map(|it| it.message);
        let pruned = format!("Too many stacks for one page: the lightest end in {RARE}");
        let caveats = unmet.chain(is_pruned.then_some(pruned)).collect();
        profile.facts.warnings = sum.head.warnings;
        Ok(Graph { profile, caveats })
    }
}

/// Each group has a thread and a label set.
fn tally_of(rows: Vec<Row>, first_thread: u32) -> Tally {
    let mut tally = Tally::new(Detail::Totals);
    for Row { key, total, count, duration_ns } in rows {
        let thread = ThreadId(first_thread + key.group);
        let (state, link, labels) = (key.state, key.link, Some(LabelSetId::new(key.group)));
        let sample =
            Sample { state, labels, link, ..Sample::new(StreamId::FIRST, 0, thread, key.stack, 0) };
        tally.entries.push((Key::of(&sample), total));
        tally.rare.push(Rare { surplus: count.wrapping_sub(total.samples), duration_ns });
    }
    tally
}

fn to_profile(mut batch: Batch, tally: Tally, coverage: &Coverage, start_ns: u64) -> Profile {
    let header = Header {
        id: RecordingId(0),
        arch: Arch::HOST,
        start_unix_ns: start_ns,
        streams: vec![coverage.stream.clone()],
        labels: Vec::new(),
    };
    let (filter, mut tables) = (Filter::default(), Tables::default());
    tables.absorb(&mut batch);
    let mut merger = Merger::new(&filter, Measure(coverage.stream.clone()), Detail::Totals);
    merger.add(&header, &tables, tally);
    let mut profile = merger.finish(coverage.to_facts(start_ns));
    profile.timeline.slice_ns = profile.facts.duration_ns.max(1);
    profile
}

/// If it has more than `limit` nodes, keeps the `heaviest`. The others' weight stays with their
/// callers, under one frame. Returns whether it did.
fn prune(sum: &mut Summary, limit: usize, heaviest: usize) -> bool {
    if sum.tree.nodes.len() <= limit {
        return false;
    }
    let Summary { head, tree, sums } = std::mem::take(sum);
    let mut batch = tree.to_batch();
    drop(tree);
    let mut weights = vec![0_u64; batch.stacks.len()];
    for Row { key, total, .. } in sums.iter().flat_map(|(rows, _)| &rows.all) {
        for stack in [key.stack].into_iter().chain(key.link.map(|it| batch.links[it.index()].stack))
        {
            weights[stack.index()] = weights[stack.index()].saturating_add(total.weight);
        }
    }
    for (index, node) in batch.stacks.iter().enumerate().rev() {
        if let Some(caller) = node.caller {
            weights[caller.index()] = weights[caller.index()].saturating_add(weights[index]);
        }
    }
    // Each node that stays can get a child for the others.
    let threshold = *weights.clone().select_nth_unstable_by(heaviest / 2, |a, b| b.cmp(a)).1;

    let (frame, image) = (FrameId(batch.frames.len() as u32), ImageId(batch.images.len() as u32));
    batch.images.push(Image { path: "".into(), build_id: None });
    let (kind, address, is_return, tier) = (FrameKind::Native, 0, false, None);
    batch.frames.push(Frame::Code { kind, image, address, is_return, tier });
    batch.namings.push(Naming { frame, offset: None, symbols: vec![Symbol::named(RARE)] });
    let mut ends: Vec<StackId> = Vec::with_capacity(weights.len());
    for (index, StackNode { caller, frame: own }) in batch.stacks.iter_mut().enumerate() {
        let light_caller = caller.filter(|it| weights[it.index()] <= threshold);
        ends.push(light_caller.map_or(StackId(index as u32), |it| ends[it.index()]));
        if weights[index] <= threshold {
            *own = frame;
        }
    }
    batch.links.iter_mut().for_each(|link| link.stack = ends[link.stack.index()]);
    let sums = sums.into_iter().map(|(mut rows, cells)| {
        rows.all.iter_mut().for_each(|row| row.key.stack = ends[row.key.stack.index()]);
        (rows.all, cells)
    });
    let mut part = Part { head, sums: sums.collect(), ..Part::default() };
    part.tables.absorb(&mut batch);
    sum.add(part);
    true
}
