//! Gives stacks their names, without the frames that the filter hides.

use std::sync::Arc;

use regex::Regex;

use super::code::{Function, Kind, Line, Location};
use super::filter::Filter;
use super::interner::Interner;
use super::tree::Tree;
use crate::model::{Frame, FrameId, FrameKind, Image, State, Symbol, Tables, Truncation};

/// The stacks of any number of recordings, and the code that they run through.
pub struct Stacks<'a> {
    filter: &'a Filter,
    pub images: Interner<Image>,
    pub functions: Interner<Function>,
    pub locations: Interner<Location>,
    pub tree: Tree<u32>,
}

/// What the filter made of a frame, or of a stack up to one of its frames.
#[derive(Clone, Copy, Default)]
pub struct Verdict {
    /// The frame's location or the stack's node, unless all of it is hidden.
    pub shown: Option<u32>,
    pub focused: bool,
    pub ignored: bool,
    pub truncation: Option<Truncation>,
}

impl<'a> Stacks<'a> {
    pub fn new(filter: &'a Filter) -> Self {
        let (images, functions, locations, tree) = Default::default();
        Self { filter, images, functions, locations, tree }
    }

    /// Adds the `wanted` stacks and their callers.
    pub fn add(&mut self, tables: &Tables, mut wanted: Vec<bool>) -> Vec<Verdict> {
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
                shown: frame.shown.map(|it| self.tree.child(caller.shown, it)).or(caller.shown),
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
        let offset = tables.any_naming(id).and_then(|it| it.offset);
        let unnamed;
        let symbols = if let Some(naming) = naming {
            &naming.symbols[..]
        } else {
            let start = address.saturating_sub(offset.unwrap_or(0).into());
            let function = format!("{}+{start:#x}", file.name());
            unnamed = [Symbol::named(function)];
            &unnamed
        };

        let (mut verdict, mut lines) = (Verdict::default(), Vec::new());
        for (depth, symbol) in symbols.iter().enumerate() {
            let (name, inlined) = (display_name(kind, symbol), depth > 0);
            // A name that is pasted, such as `encode(int)`, does not match itself as a regex.
            let matches = |regex: &Option<Regex>| {
                regex.as_ref().is_some_and(|it| it.as_str() == &*name || it.is_match(&name))
            };
            verdict.focused |= matches(&filter.focus);
            verdict.ignored |= matches(&filter.ignore);
            if filter.shows(kind) && !matches(&filter.hide) && !(inlined && filter.hide_inlined) {
                let function = self.functions.intern(Function {
                    file: symbol.function_file().cloned(),
                    linkage_name: symbol.distinct_linkage_name().cloned(),
                    start_line: symbol.start_line,
                    ..Function::new(name, kind.into(), image)
                });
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
            let location = Location { image, address, offset, named: naming.is_some(), lines };
            verdict.shown = Some(self.locations.intern(location));
        }
        verdict
    }

    /// Ends a waiting thread's stack with its state, and gives an empty stack a frame.
    pub fn close(&mut self, stack: Option<u32>, state: State) -> u32 {
        let stack = stack.unwrap_or_else(|| self.mark(None, "hidden"));
        if state == State::Running { stack } else { self.mark(Some(stack), state.name()) }
    }

    fn mark(&mut self, stack: Option<u32>, name: &str) -> u32 {
        let marker = self.marker(name);
        self.tree.child(stack, marker)
    }

    fn marker(&mut self, name: &str) -> u32 {
        let function = Function::new(format!("[{name}]").into(), Kind::Marker, None);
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
}

/// An interpreted function is shown with its file's name, unless its runtime has given it more of
/// the path.
fn display_name(kind: FrameKind, symbol: &Symbol) -> Arc<str> {
    let Some(path) = symbol.file.as_ref().filter(|_| kind == FrameKind::Interpreted) else {
        return symbol.function.clone();
    };
    let file = path.rsplit('/').next().unwrap_or(path);
    let before = symbol.function.strip_suffix(')').and_then(|name| name.strip_suffix(file));
    if before.is_some_and(|it| it.ends_with('/')) {
        return symbol.function.clone();
    }
    format!("{} ({file})", symbol.function).into()
}
