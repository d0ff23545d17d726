//! Gives stacks their names, without the frames that the filter hides.

use std::borrow::Cow;
use std::sync::Arc;

use super::code::{Function, Kind, Line, Location};
use super::filter::Filter;
use super::idle::Wait;
use super::interner::Interner;
use super::labels::Labels;
use super::link_names::LinkNames;
use super::origin::Origin;
use super::pattern::{Pattern, Subject};
use super::sparse::Sparse;
use super::tree::Tree;
use super::waits::Primitive;
use crate::model::{
    Frame, FrameId, FrameKind, Image, Language, StackId, State, Symbol, Tables, Tier, Truncation,
    task,
};

/// The stacks of any number of recordings, and the code that they run through.
pub struct Stacks<'a> {
    filter: &'a Filter,
    has_waits: bool,
    /// Whether verdicts get their primitives.
    pub tells_primitives: bool,
    pub link_names: LinkNames,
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
    pub is_in_build: bool,
    pub truncation: Option<Truncation>,
    /// Of all frames, hidden ones too.
    pub wait: Wait,
    pub primitive: Primitive,
}

/// A frame that is no marker.
struct Code<'a> {
    kind: FrameKind,
    image: &'a Image,
    library: Arc<str>,
    /// As in a [`Location`].
    address: u64,
    is_return: bool,
    offset: Option<u32>,
    tier: Option<Tier>,
    /// Never empty.
    symbols: Cow<'a, [Symbol]>,
}

impl Code<'_> {
    fn language(&self) -> Option<Language> {
        Language::of_image(&self.image.path)
    }

    /// An interpreted function is shown with its file's name, unless its runtime has given it more
    /// of the path. A Java method's class says as much.
    fn display_name(&self, symbol: &Symbol) -> Arc<str> {
        let needs_file =
            self.kind == FrameKind::Interpreted && self.language() != Some(Language::Java);
        let Some(path) = symbol.file.as_ref().filter(|_| needs_file) else {
            return symbol.function.clone();
        };
        let file = path.rsplit('/').next().unwrap_or(path);
        let before = symbol.function.strip_suffix(')').and_then(|name| name.strip_suffix(file));
        if before.is_some_and(|it| it.ends_with('/')) {
            return symbol.function.clone();
        }
        format!("{} ({file})", symbol.function).into()
    }

    fn subject<'a>(&'a self, name: &'a str, symbol: &'a Symbol) -> Subject<'a> {
        let (file, line) = (symbol.file.as_deref().unwrap_or_default(), symbol.line);
        let (library, library_path) = (&*self.library, &*self.image.path);
        Subject { name, offset: self.offset, file, line, library, library_path }
    }
}

impl<'a> Stacks<'a> {
    pub fn new(filter: &'a Filter, has_waits: bool) -> Self {
        let (link_names, images, functions, locations, tree) = Default::default();
        Self {
            filter,
            has_waits,
            tells_primitives: false,
            link_names,
            images,
            functions,
            locations,
            tree,
        }
    }

    /// Adds the `wanted` stacks and their callers. Only the wanted ones are sure to have a verdict.
    pub fn add(&mut self, tables: &Tables, mut wanted: Vec<bool>) -> Sparse<Verdict> {
        self.link_names.add(&tables.threads);
        self.observe(tables);
        // Most verdicts are needed only by the very next node, and are not kept.
        let mut is_kept = wanted.clone();
        for (index, node) in tables.stacks.iter().enumerate().rev() {
            if let Some(caller) = node.caller.filter(|_| wanted[index]).map(StackId::index) {
                wanted[caller] = true;
                is_kept[caller] |= caller + 1 != index;
            }
        }
        let mut frames = vec![None; tables.frames.len()];
        let (mut stacks, mut last) = (Sparse::new(tables.stacks.len()), Verdict::default());
        for (index, node) in tables.stacks.iter().enumerate().filter(|&(index, _)| wanted[index]) {
            let caller = match node.caller.map(StackId::index) {
                None => Verdict::default(),
                Some(caller) if caller + 1 == index => last,
                Some(caller) => stacks[caller],
            };
            let frame = *frames[node.frame.index()]
                .get_or_insert_with(|| self.add_frame(tables, node.frame));
            last = Verdict {
                shown: frame.shown.map(|it| self.tree.child(caller.shown, it)).or(caller.shown),
                focused: caller.focused || frame.focused,
                ignored: caller.ignored || frame.ignored,
                is_in_build: caller.is_in_build || frame.is_in_build,
                truncation: caller.truncation.or(frame.truncation),
                wait: caller.wait.then(frame.wait),
                primitive: caller.primitive.then(frame.primitive),
            };
            if is_kept[index] {
                stacks.set(index, last);
            }
        }
        stacks
    }

    /// Shows the patterns every frame, so that each finds its best reading.
    fn observe(&self, tables: &Tables) {
        let patterns: Vec<_> = self.filter.frame_patterns().into_iter().flatten().collect();
        if patterns.is_empty() {
            return;
        }
        let frames = (0..tables.frames.len() as u32).map(|id| self.code(tables, FrameId(id)));
        for code in frames.flatten() {
            for symbol in code.symbols.iter() {
                let name = code.display_name(symbol);
                patterns.iter().for_each(|it| it.observe(&code.subject(&name, symbol)));
            }
        }
    }

    fn code<'t>(&self, tables: &'t Tables, id: FrameId) -> Result<Code<'t>, Truncation> {
        let (kind, image, address, is_return, tier) = match tables.frames[id.index()] {
            Frame::Code { kind, image, address, is_return, tier } => {
                (kind, &tables.images[image.index()], address, is_return, tier)
            }
            Frame::Truncated(reason) => return Err(reason),
        };
        let (offset, library) =
            (tables.any_naming(id).and_then(|it| it.offset), Arc::from(self.link_names.of(image)));
        let start = address.saturating_sub(offset.unwrap_or(0).into());
        let unnamed = || vec![Symbol::named(format!("{library}+{start:#x}"))].into();
        let symbols = tables.naming(id).map_or_else(unnamed, |it| Cow::from(&it.symbols));
        let address = address.saturating_sub(is_return.into());
        Ok(Code { kind, image, library, address, is_return, offset, tier, symbols })
    }

    fn add_frame(&mut self, tables: &Tables, id: FrameId) -> Verdict {
        let code = match self.code(tables, id) {
            Ok(code) => code,
            Err(reason) => {
                let name =
                    if reason == Truncation::Unattributed { reason.name() } else { "truncated" };
                let [focused, ignored, hidden] = self.selects_marker(name);
                let (shown, truncation) = ((!hidden).then(|| self.marker(name)), Some(reason));
                return Verdict { shown, focused, ignored, truncation, ..Verdict::default() };
            }
        };
        let Code { kind, address, is_return, offset, tier, .. } = code;
        let (filter, image) = (self.filter, Some(self.images.intern(code.image.clone())));
        let is_shown = filter.shows(kind, code.language());

        let (mut verdict, mut lines) = (Verdict::default(), Vec::with_capacity(code.symbols.len()));
        verdict.is_in_build = filter.builds.iter().any(|build| build.is_that_of(code.image));
        for (depth, symbol) in code.symbols.iter().enumerate() {
            let (name, inlined) = (code.display_name(symbol), depth > 0);
            let subject = code.subject(&name, symbol);
            let [focused, ignored, hidden] =
                filter.frame_patterns().map(|list| list.iter().any(|it| it.selects(&subject)));
            verdict.focused |= focused;
            verdict.ignored |= ignored;
            if self.has_waits && kind != FrameKind::Evaluator {
                let origin = Origin::of(kind.into(), &name, subject.file, &code.image.path);
                verdict.wait = verdict.wait.then(Wait::of(&name, origin));
                if self.tells_primitives {
                    let is_own = origin == Origin::Program && tables.naming(id).is_some();
                    verdict.primitive = verdict.primitive.then(Primitive::of(&name, is_own));
                }
            }
            if is_shown && !hidden && !(inlined && filter.hide_inlined) {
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
            let named = tables.naming(id).is_some();
            let location = Location { image, address, is_return, offset, named, tier, lines };
            verdict.shown = Some(self.locations.intern(location));
        }
        verdict
    }

    /// Whether `focus`, `ignore` and `hide` name this marker.
    fn selects_marker(&self, name: &str) -> [bool; 3] {
        let selects = |list: &[Pattern]| list.iter().any(|it| it.selects_marker(name));
        self.filter.frame_patterns().map(selects)
    }

    /// Whether `focus`, `ignore` and `builds` keep a stack, with the markers that [`Self::close`] adds.
    pub fn keeps(
        &self,
        Verdict { shown, mut focused, mut ignored, is_in_build, .. }: Verdict,
        state: State,
    ) -> bool {
        for marker in shown.is_none().then_some("hidden").into_iter().chain([state.name()]) {
            let selected = self.selects_marker(marker);
            (focused, ignored) = (focused || selected[0], ignored || selected[1]);
        }
        (focused || self.filter.focus.is_empty())
            && !ignored
            && (is_in_build || self.filter.builds.is_empty())
    }

    /// Adds to a parked goroutine's stack a marker with the reason for its wait.
    pub fn with_wait_reason(&mut self, stack: Verdict, labels: Labels<'_>) -> Verdict {
        let reason = labels.own.get(task::WAIT_REASON).filter(|_| labels.thread.is_for_tasks());
        let Some(name) = reason else { return stack };
        let [focused, ignored, hidden] = self.selects_marker(name);
        let shown = if hidden { stack.shown } else { Some(self.mark(stack.shown, name)) };
        Verdict {
            shown,
            focused: stack.focused || focused,
            ignored: stack.ignored || ignored,
            ..stack
        }
    }

    /// The stack under a marker for each label that the filter splits by.
    pub fn split(&mut self, stack: u32, labels: Labels<'_>) -> u32 {
        let mut root = None;
        for key in &self.filter.split_by {
            let key = key.strip_prefix("label:").unwrap_or(key);
            root = labels.get(key).map(|value| self.mark(root, &format!("{key}={value}"))).or(root);
        }
        let Some(root) = root else { return stack };
        let path: Vec<u32> = self.tree.path(stack).collect();
        path.into_iter().rfold(root, |caller, location| self.tree.child(Some(caller), location))
    }

    /// Ends a waiting thread's stack with its state, and gives an empty stack a frame.
    pub fn close(&mut self, stack: Option<u32>, state: State) -> u32 {
        let stack = stack.unwrap_or_else(|| self.mark(None, "hidden"));
        let is_marked = state != State::Running && !self.selects_marker(state.name())[2];
        if is_marked { self.mark(Some(stack), state.name()) } else { stack }
    }

    fn mark(&mut self, stack: Option<u32>, name: &str) -> u32 {
        let marker = self.marker(name);
        self.tree.child(stack, marker)
    }

    fn marker(&mut self, name: &str) -> u32 {
        let function = Function::new(format!("[{name}]").into(), Kind::Marker, None);
        let function = self.functions.intern(function);
        self.locations.intern(Location::marker(function))
    }
}
