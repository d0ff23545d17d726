//! A listing as rows: instructions among their source lines, with arrows for their jumps.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::listing::{Annotator, Listing};
use super::sources::{Caveat, SourceText};
use super::{arrows, loops};
use crate::model::Symbol;
use crate::profile::{Profile, Total};

/// In a longer listing, the stretches without samples are left out.
const MAX_WHOLE: usize = 150;
/// The instructions that stay on each side of one with samples.
const CONTEXT: usize = 5;

/// Which instructions get rows.
#[derive(Clone)]
pub enum Extent {
    All,
    /// Of these, all if they are few, and otherwise those near a sample.
    Sampled(RangeInclusive<usize>),
}

pub struct Row {
    pub kind: RowKind,
    pub arrows: String,
    pub text: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RowKind {
    /// By its index.
    Instruction(usize),
    /// The line of the next instructions, or a call that they are inlined at.
    Source,
    /// Instructions that are left out.
    Gap,
}

impl Listing {
    pub fn whole(&self) -> RangeInclusive<usize> {
        0..=self.shares.len().saturating_sub(1)
    }

    /// The total of these instructions.
    pub fn sum(&self, span: RangeInclusive<usize>) -> Total {
        self.shares[span].iter().map(|&[_, total]| total).sum()
    }

    pub fn hottest_loop(&self) -> Option<RangeInclusive<usize>> {
        let weights: Vec<u64> = self.shares.iter().map(|[_, total]| total.weight).collect();
        loops::hottest(&self.code, &weights)
    }

    /// The files that its instructions come from.
    pub fn sources(
        &self,
        profile: &Profile,
        annotator: &mut Annotator,
    ) -> BTreeMap<Arc<str>, SourceText> {
        let mut last_lines = BTreeMap::<&Arc<str>, u32>::new();
        for (file, line) in self.code.symbols.iter().flatten().filter_map(place) {
            last_lines.entry(file).and_modify(|last| *last = line.max(*last)).or_insert(line);
        }
        let read = |(file, last): (&Arc<str>, u32)| {
            (file.clone(), annotator.source(profile, Some(self.image), file, last))
        };
        last_lines.into_iter().map(read).collect()
    }

    /// What is wrong with the file of the function itself. Those of inlined code are mostly not at hand.
    pub fn caveat<'a>(
        &self,
        sources: &'a BTreeMap<Arc<str>, SourceText>,
    ) -> Option<(&'a str, &'a Caveat)> {
        let (file, _) = self.code.symbols.iter().find_map(|symbols| place(symbols.first()?))?;
        let (file, text) = sources.get_key_value(file)?;
        Some((file, text.caveat.as_ref()?))
    }

    pub fn rows(&self, extent: &Extent, sources: &BTreeMap<Arc<str>, SourceText>) -> Vec<Row> {
        let (mut rows, mut row_of) = (Vec::new(), FxHashMap::default());
        let (mut chain, mut next): (&[Symbol], _) = (&[], None);
        let row = |kind, text| Row { kind, arrows: String::new(), text };
        for index in self.shown(extent) {
            if let Some(count @ 1..) = next.replace(index + 1).map(|next| index - next) {
                rows.push(row(RowKind::Gap, format!("⋮ {count} without samples")));
                chain = &[];
            }
            let symbols = &self.code.symbols[index];
            let same = chain.iter().zip(symbols).take_while(|(one, other)| one == other).count();
            // On the way out of an inlined call, the line that it was made from is told again.
            let same =
                same.min(symbols.len().saturating_sub(usize::from(chain.len() > symbols.len())));
            for (depth, symbol) in symbols.iter().enumerate().skip(same) {
                rows.extend(
                    describe(symbol, depth, sources).map(|text| row(RowKind::Source, text)),
                );
            }
            chain = symbols;
            row_of.insert(index, rows.len());
            let (text, label) = (&self.code.instructions[index].text, &self.code.labels[index]);
            let text =
                label.as_ref().map_or_else(|| text.clone(), |label| format!("{text} <{label}>"));
            rows.push(row(RowKind::Instruction(index), text));
        }
        let mut jumps: Vec<(usize, usize)> = (row_of.iter())
            .filter_map(|(&index, &from)| Some((from, *row_of.get(&self.code.jump(index)?)?)))
            .collect();
        jumps.sort_unstable_by_key(|&(from, to)| (from.abs_diff(to), from));
        let margins = arrows::draw(rows.len(), &jumps);
        rows.iter_mut().zip(margins).for_each(|(row, arrows)| row.arrows = arrows);
        rows
    }

    fn shown(&self, extent: &Extent) -> Vec<usize> {
        let span = match extent {
            Extent::All => return (0..self.shares.len()).collect(),
            Extent::Sampled(span) => span.clone().filter(|&index| index < self.shares.len()),
        };
        let is_few = span.clone().count() <= MAX_WHOLE;
        let is_near_sample = |&index: &usize| {
            let around = self.shares.iter().skip(index.saturating_sub(CONTEXT));
            is_few
                || around.take(index.min(CONTEXT) + CONTEXT + 1).any(|[_, total]| total.samples > 0)
        };
        span.filter(is_near_sample).collect()
    }
}

fn place(symbol: &Symbol) -> Option<(&Arc<str>, u32)> {
    Some((symbol.file.as_ref().filter(|_| symbol.line != 0)?, symbol.line))
}

/// `parse.c:20  sum += x;`. An inlined function is indented, and named.
fn describe(
    symbol: &Symbol,
    depth: usize,
    sources: &BTreeMap<Arc<str>, SourceText>,
) -> Option<String> {
    let inlined = if depth == 0 {
        String::new()
    } else {
        format!("{}↳ {} at ", "  ".repeat(depth.min(8) - 1), symbol.function)
    };
    let Some((file, line)) = place(symbol) else {
        return inlined.strip_suffix(" at ").map(String::from);
    };
    let text = sources.get(file).and_then(|text| text.line(line)).unwrap_or_default();
    let name = file.rsplit('/').next().unwrap_or_default();
    Some(format!("{inlined}{name}:{line}  {}", text.trim()).trim_end().into())
}
