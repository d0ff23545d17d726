//! What the definitions of a recording cost.

use crate::model::{Batch, LabelSet, Symbol};

/// Roughly what a batch's definitions take, in the history and in the recording's caches.
pub fn memory_for(batch: &Batch) -> usize {
    let symbols = batch.namings.iter().flat_map(|naming| &naming.symbols);
    let text = |it: &Symbol| it.function.len() + it.linkage_name.as_deref().map_or(0, str::len);
    let names: usize = symbols.map(|symbol| size_of::<Symbol>() + 24 + text(symbol)).sum();
    let labels = batch.label_sets.iter().flat_map(LabelSet::pairs);
    let labels: usize = labels.map(|(key, value)| 128 + key.len() + value.len()).sum();
    let nodes = batch.stacks.len() + batch.links.len();
    let others = batch.images.len() + batch.threads.len();
    names + labels + nodes * 48 + batch.frames.len() * 160 + others * 320
}
