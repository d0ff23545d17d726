//! Gives tallies their names, applies the filter, and merges them into one profile.

use std::sync::Arc;

use regex::Regex;

use super::idle::Idleness;
use super::{
    Context, Detail, Entry, Facts, Filter, Function, Interner, Kind, Line, Location, Measure,
    Profile, Tally, Timeline, Total, Tree,
};
use crate::model::{Frame, FrameId, FrameKind, Image, State, Symbol, Tables, Thread, Truncation};

pub struct Merger<'a> {
    filter: &'a Filter,
    measure: Measure,
    detail: Detail,
    images: Interner<Image>,
    functions: Interner<Function>,
    locations: Interner<Location>,
    stacks: Tree<u32>,
    threads: Interner<Thread>,
    contexts: Interner<Context>,
    totals: Vec<Total>,
    timeline: Timeline,
    idleness: Option<Idleness>,
}

/// What the filter made of a frame, or of a stack up to one of its frames.
#[derive(Clone, Copy, Default)]
struct Verdict {
    /// The frame's location or the stack's node, unless all of it is hidden.
    shown: Option<u32>,
    focused: bool,
    ignored: bool,
    truncation: Option<Truncation>,
}

impl<'a> Merger<'a> {
    pub fn new(filter: &'a Filter, measure: Measure, detail: Detail) -> Self {
        Self {
            filter,
            measure,
            detail,
            images: Interner::default(),
            functions: Interner::default(),
            locations: Interner::default(),
            stacks: Tree::default(),
            threads: Interner::default(),
            contexts: Interner::default(),
            totals: Vec::new(),
            timeline: Timeline::new(detail),
            idleness: filter.hide_idle.then(Idleness::default),
        }
    }

    /// Adds a recording. Its tables must be whole by now, as a frame's name can come at any time.
    pub fn add(&mut self, tables: &Tables, tally: Tally) {
        let threads: Vec<Option<u32>> = (tables.threads.iter())
            .map(|it| self.filter.keeps_thread(it).then(|| self.threads.intern(it.clone())))
            .collect();
        let mut wanted = vec![false; tables.stacks.len()];
        for &((thread, stack, _), _) in &tally.entries {
            wanted[stack.index()] |= threads[thread.index()].is_some();
        }
        let stacks = self.add_stacks(tables, wanted);

        let entries = tally.entries.iter().map(|&((thread, stack, state), total)| {
            let (thread, verdict) = (threads[thread.index()]?, stacks[stack.index()]);
            if let Some(idleness) = &mut self.idleness {
                idleness.add(thread, verdict.shown, state, total);
            }
            let focused = verdict.focused || self.filter.focus.is_none();
            (focused && !verdict.ignored && self.filter.keeps_state(state)).then(|| {
                let stack = self.close_stack(verdict.shown, state);
                let context = Context { thread, stack, state, truncation: verdict.truncation };
                let entry = self.contexts.intern(context);
                self.totals.resize(self.contexts.len(), Total::default());
                self.totals[entry as usize] += total;
                entry
            })
        });
        let entries: Vec<Option<u32>> = entries.collect();
        self.timeline.absorb(tally.timeline, &entries);
    }

    /// Adds the `wanted` stacks and their callers.
    fn add_stacks(&mut self, tables: &Tables, mut wanted: Vec<bool>) -> Vec<Verdict> {
        for (index, node) in tables.stacks.iter().enumerate().rev() {
            if let Some(caller) = node.caller {
                wanted[caller.index()] |= wanted[index];
            }
        }
        let mut frames = vec![None; tables.frames.len()];
        let mut stacks = vec![Verdict::default(); tables.stacks.len()];
        for (index, node) in tables.stacks.iter().enumerate().filter(|&(index, _)| wanted[index]) {
            let caller = node.caller.map(|caller| stacks[caller.index()]).unwrap_or_default();
            let frame = *frames[node.frame.index()]
                .get_or_insert_with(|| self.add_frame(tables, node.frame));
            stacks[index] = Verdict {
                shown: frame.shown.map(|it| self.stacks.child(caller.shown, it)).or(caller.shown),
                focused: caller.focused || frame.focused,
                ignored: caller.ignored || frame.ignored,
                truncation: caller.truncation.or(frame.truncation),
            };
        }
        stacks
    }

    fn add_frame(&mut self, tables: &Tables, id: FrameId) -> Verdict {
        let (kind, file, address, is_return) = match tables.frames[id.index()] {
            Frame::Code { kind, image, address, is_return } => {
                (kind, &tables.images[image.index()], address, is_return)
            }
            Frame::Truncated(reason) => {
                let shown = Some(self.marker("truncated"));
                return Verdict { shown, truncation: Some(reason), ..Verdict::default() };
            }
        };
        let (filter, naming) = (self.filter, tables.naming(id));
        let image = Some(self.images.intern(file.clone()));
        let unnamed;
        let symbols = if let Some(naming) = naming {
            &naming.symbols[..]
        } else {
            let function = format!("{}+{address:#x}", file.name());
            unnamed = [Symbol::named(function)];
            &unnamed
        };

        let (mut verdict, mut lines) = (Verdict::default(), Vec::new());
        for (depth, symbol) in symbols.iter().enumerate() {
            let (name, inlined) = (display_name(kind, symbol), depth > 0);
            let matches =
                |regex: &Option<Regex>| regex.as_ref().is_some_and(|it| it.is_match(&name));
            verdict.focused |= matches(&filter.focus);
            verdict.ignored |= matches(&filter.ignore);
            if filter.shows(kind) && !matches(&filter.hide) && !(inlined && filter.hide_inlined) {
                let function = self.functions.intern(Function { name, kind: kind.into(), image });
                lines.push(Line {
                    function,
                    file: symbol.file.clone(),
                    number: symbol.line,
                    inlined,
                });
            }
        }
        if !lines.is_empty() {
            let address = address.saturating_sub(is_return.into());
            let (offset, named) = (naming.and_then(|it| it.offset), naming.is_some());
            let location = Location { image, address, offset, named, lines };
            verdict.shown = Some(self.locations.intern(location));
        }
        verdict
    }

    /// Ends a waiting thread's stack with its state, and gives an empty stack a frame.
    fn close_stack(&mut self, stack: Option<u32>, state: State) -> u32 {
        let marker = match (stack, state) {
            (Some(stack), State::Running) => return stack,
            (None, State::Running) => self.marker("hidden"),
            (_, waiting) => self.marker(waiting.name()),
        };
        self.stacks.child(stack, marker)
    }

    fn marker(&mut self, name: &str) -> u32 {
        let function =
            Function { name: format!("[{name}]").into(), kind: Kind::Marker, image: None };
        let function = self.functions.intern(function);
        let lines = vec![Line { function, file: None, number: 0, inlined: false }];
        self.locations.intern(Location {
            image: None,
            address: 0,
            offset: None,
            named: true,
            lines,
        })
    }

    pub fn finish(self, facts: Facts) -> Profile {
        let entries = self.contexts.iter().zip(self.totals);
        let mut profile = Profile {
            measure: self.measure,
            facts,
            images: self.images.into_vec(),
            functions: self.functions.into_vec(),
            locations: self.locations.into_vec(),
            stacks: self.stacks,
            threads: self.threads.into_vec(),
            entries: entries.map(|(&context, total)| Entry { context, total }).collect(),
            timeline: self.timeline,
        };
        if let Some(idleness) = self.idleness {
            idleness.drop_idle_threads(&mut profile, self.detail);
        }
        let period_ns = if profile.measure.is_time() { profile.measure.period } else { 0 };
        profile.timeline.finish(period_ns, profile.facts.duration_ns);
        profile
    }
}

fn display_name(kind: FrameKind, symbol: &Symbol) -> Arc<str> {
    match (kind, &symbol.file) {
        (FrameKind::Interpreted, Some(path)) => {
            format!("{} ({})", symbol.function, path.rsplit('/').next().unwrap_or(path)).into()
        }
        _ => symbol.function.clone(),
    }
}
