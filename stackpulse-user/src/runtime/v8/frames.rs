//! Gives ids and names to one process's frames.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::builtins::{Builtins, Role};
use super::function::{Function, Key};
use super::positions::Position;
use crate::model::{FrameId, FrameKind, Language, Symbol, Tier};
use crate::runtime::interface::FrameSink;

/// The image of the code that is V8's own.
const IMAGE: &str = "[v8]";
/// Stands for a function, or for inlined ones, that could not be read in time.
const UNKNOWN: &str = "[unknown]";
pub const WASM: &str = "[WebAssembly]";
pub const REGEXP: &str = "[regular expression]";
pub const STUB: &str = "[stub]";

/// A tier, and functions with their lines, the innermost first.
type Place = (Option<Tier>, Vec<(Key, u32)>);

#[derive(Default)]
pub struct Frames {
    by_place: FxHashMap<Place, FrameId>,
    /// By their numbers.
    builtins: Vec<Option<FrameId>>,
    labels: FxHashMap<Arc<str>, FrameId>,
    /// They get their names if a later sample leads to the same function.
    unnamed: FxHashMap<Option<Key>, FrameId>,
}

fn add(kind: FrameKind, name: Arc<str>, sink: &mut dyn FrameSink) -> FrameId {
    let image = if kind == FrameKind::Interpreted { Language::JavaScript.image() } else { IMAGE };
    let frame = sink.add(kind, image, 0, false);
    sink.set_name(frame, Symbol::named(name), None);
    frame
}

impl Frames {
    pub fn count(&self) -> usize {
        self.by_place.len() + self.labels.len() + self.unnamed.len()
    }

    /// `inlined` has the innermost function first.
    pub fn of_functions(
        &mut self,
        tier: Option<Tier>,
        inlined: &[(&Function, Position)],
        sink: &mut dyn FrameSink,
    ) -> FrameId {
        let lines =
            inlined.iter().map(|(function, position)| (function.key, function.line(*position)));
        *self.by_place.entry((tier, lines.collect())).or_insert_with_key(|(_, lines)| {
            let frame = sink.add(FrameKind::Interpreted, Language::JavaScript.image(), 0, false);
            tier.inspect(|&tier| sink.set_tier(frame, tier));
            let mut symbols = Vec::with_capacity(lines.len());
            for ((function, _), &(key, line)) in inlined.iter().zip(lines).rev() {
                symbols.push(function.symbol(line));
                if let Some(earlier) = self.unnamed.remove(&Some(key)) {
                    sink.set_name(
                        earlier,
                        function.symbol(function.line(Position::default())),
                        None,
                    );
                }
            }
            sink.set_names(frame, symbols);
            frame
        })
    }

    pub fn unknown(&mut self, key: Option<Key>, sink: &mut dyn FrameSink) -> FrameId {
        *self
            .unnamed
            .entry(key)
            .or_insert_with(|| add(FrameKind::Interpreted, UNKNOWN.into(), sink))
    }

    pub fn label(&mut self, name: &str, sink: &mut dyn FrameSink) -> FrameId {
        self.labels.get(name).copied().unwrap_or_else(|| {
            let frame = add(FrameKind::Jit, name.into(), sink);
            *self.labels.entry(name.into()).or_insert(frame)
        })
    }

    pub fn builtin(&mut self, all: &Builtins, offset: usize, sink: &mut dyn FrameSink) -> FrameId {
        let (number, builtin) = all.at(offset);
        self.builtins.resize(all.count(), None);
        *self.builtins[number].get_or_insert_with(|| {
            let is_shown = matches!(builtin.role, Role::Other | Role::Deoptimizer);
            let kind = if is_shown { FrameKind::Jit } else { FrameKind::Evaluator };
            add(kind, builtin.name.clone(), sink)
        })
    }
}
