//! One mapped file, with the frame and the rule for each of its addresses that samples have hit.

use std::cell::{Cell, OnceCell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::rc::Rc;
use std::sync::Arc;

use super::interner::Interner;
use super::loader::{LoadedFile, expected_id};
use super::rule_cache::{CachedRule, Place, RuleCache};
use crate::model::{ElfAddress, FrameId, FrameKind, ImageId, LoadBias, Region, Truncation};
use crate::symbolize::{CodeImage, DebugFiles, Query};
use crate::sys::nowait;
use crate::sys::worker::{Caller, Lane, Pending, Task, Unready};
use crate::unwind::{Compiled, Rule, Step};

/// What a mapping holds.
#[derive(Clone)]
pub enum Content {
    /// If the file is unreadable, `bias` gives its file offsets in place of ELF addresses.
    File {
        module: Rc<Module>,
        bias: LoadBias,
    },
    Jit {
        /// See [`Class::may_be_shared`](crate::process::Class::may_be_shared).
        may_be_shared: bool,
    },
    NoCode,
}

impl Content {
    pub fn is_generated(&self) -> bool {
        matches!(self, Self::Jit { .. })
    }

    /// Whether its file has not answered yet.
    pub fn is_stalled(&self) -> bool {
        matches!(self, Self::File { module, .. } if module.no_table == Truncation::Stalled)
    }

    pub fn is_wanted(&self) -> bool {
        matches!(self, Self::File { module, .. } if module.is_wanted.get())
    }

    /// Whether both are of one file, which either has not opened.
    pub fn may_be(&self, other: &Self) -> bool {
        let (Self::File { module, .. }, Self::File { module: other, .. }) = (self, other) else {
            return false;
        };
        (module.unopened.is_some() || other.unopened.is_some())
            && expected_id(&module.region) == expected_id(&other.region)
    }
}

impl PartialEq for Content {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::File { module, bias }, Self::File { module: other, bias: others }) => {
                Rc::ptr_eq(module, other) && bias == others
            }
            (Self::Jit { may_be_shared }, Self::Jit { may_be_shared: other }) => {
                may_be_shared == other
            }
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

/// What it takes to compile a rule.
pub struct RuleContext {
    pub caller: Caller,
    pub debug_files: Arc<DebugFiles>,
}

/// Why a module only stands for its file, until a sample needs that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unopened {
    /// Its mappings' biases give file offsets.
    Deferred,
    /// To make room.
    Closed,
}

pub struct Module {
    pub loaded: Arc<LoadedFile>,
    /// Its first mapping.
    pub region: Region,
    pub unopened: Option<Unopened>,
    /// A stack has reached it while it is unopened.
    pub is_wanted: Cell<bool>,
    /// What its mappings get in its place, once it has been chosen to be closed.
    pub successor: OnceCell<Rc<Self>>,
    pub rules: RefCell<RuleCache>,
    pub last_mapped_ns: Cell<u64>,
    image: OnceCell<ImageId>,
    /// Where its stacks end if it has no table, and why, until the user is told.
    no_table: Truncation,
    problem: Cell<Option<String>>,
    /// One rule at a time is with a worker.
    compiling: RefCell<Option<Task<(Place, Compiled)>>>,
    /// The addresses that were hit while that worker was stalled.
    stalled: RefCell<RuleCache>,
}

pub const STALLED: &str = "it does not answer; look for a mount that hangs";

impl Module {
    pub fn new(
        loaded: Arc<LoadedFile>,
        region: &Region,
        no_table: Truncation,
        problem: String,
    ) -> Self {
        Self {
            problem: Cell::new(loaded.table.is_none().then_some(problem)),
            loaded,
            region: region.clone(),
            unopened: None,
            is_wanted: Cell::new(false),
            successor: OnceCell::new(),
            rules: RefCell::default(),
            last_mapped_ns: Cell::new(0),
            image: OnceCell::new(),
            no_table,
            compiling: RefCell::default(),
            stalled: RefCell::default(),
        }
    }

    /// Stacks end at it, for that `reason`.
    pub fn unread(region: &Region, reason: Truncation, problem: String) -> Self {
        Self::new(Arc::new(LoadedFile::unread(region)), region, reason, problem)
    }

    /// The file must be as it was at `time_ns`.
    pub fn unopened(region: &Region, why: Unopened, time_ns: u64) -> Rc<Self> {
        let unread = Self::unread(region, Truncation::NoFile, String::new());
        Rc::new(Self { unopened: Some(why), last_mapped_ns: time_ns.into(), ..unread })
    }

    /// If so, that worker may hold a lock in its table, and only this module knows to keep away.
    pub fn is_with_worker(&self) -> bool {
        Caller::collect(&mut self.compiling.borrow_mut()).is_err()
    }

    /// For an address that is not in [`Self::rules`].
    #[cold]
    #[inline(never)]
    pub fn new_rule(
        &self,
        place: Place,
        context: &RuleContext,
        interner: &mut Interner,
    ) -> Result<CachedRule, Pending> {
        if self.unopened.is_some() {
            self.is_wanted.set(true);
            return Err(Pending);
        }
        if self.loaded.table.is_none() {
            self.problem.take().inspect(|problem| self.tell(problem, interner));
            return Ok(self.add(&self.rules, place, stop(place, self.no_table), interner));
        }
        match self.rule(place, context, interner) {
            Ok(compiled) => Ok(self.add(&self.rules, place, compiled, interner)),
            Err(unready) => {
                unready.give_up()?;
                let known = self.stalled.borrow().get(place);
                Ok(known.unwrap_or_else(|| {
                    self.tell(STALLED, interner);
                    self.add(&self.stalled, place, stop(place, Truncation::Stalled), interner)
                }))
            }
        }
    }

    /// From the page cache if that has all it takes, or else from a worker.
    fn rule(
        &self,
        place: Place,
        context: &RuleContext,
        interner: &mut Interner,
    ) -> Result<Compiled, Unready> {
        let mut task = self.compiling.borrow_mut();
        match Caller::collect(&mut task)? {
            Some((done, compiled)) if done == place => return Ok(compiled),
            Some((done, compiled)) => drop(self.add(&self.rules, done, compiled, interner)),
            None => {}
        }
        if let Some(compiled) =
            nowait::attempt(|| compile(&self.loaded, place, &context.debug_files))
        {
            return Ok(compiled);
        }
        let (loaded, debug_files) = (self.loaded.clone(), context.debug_files.clone());
        let job = move || (place, compile(&loaded, place, &debug_files));
        Ok(context.caller.call(&mut task, lane(&self.region), job)?.1)
    }

    fn add(
        &self,
        cache: &RefCell<RuleCache>,
        place: Place,
        compiled: Compiled,
        interner: &mut Interner,
    ) -> CachedRule {
        let Compiled { is_return, function, .. } = compiled;
        let frame = self.frame(FrameKind::Native, (place.0, is_return), function, interner);
        cache.borrow_mut().insert(place, frame, compiled.step)
    }

    /// A new frame for a place in an interpreter's own code.
    pub fn evaluator_frame(&self, place: Place, interner: &mut Interner) -> FrameId {
        // The place's rule has been compiled, so its entry of the tables is in memory.
        let start = || self.loaded.table.as_ref()?.function_start(place.0.instruction(place.1));
        let function = nowait::attempt(|| catch_unwind(AssertUnwindSafe(start)).ok()?).flatten();
        self.frame(FrameKind::Evaluator, place, function, interner)
    }

    fn frame(
        &self,
        kind: FrameKind,
        (address, is_return): Place,
        function: Option<ElfAddress>,
        interner: &mut Interner,
    ) -> FrameId {
        let file = &self.loaded.file;
        let new_image = || interner.image(&file.path.to_string_lossy(), file.build_id.clone());
        let image = *self.image.get_or_init(new_image);
        let frame = interner.frame(kind, image, address.0, is_return);
        if self.loaded.table.is_some() {
            let query = Query { frame, address, is_return, function };
            interner.request(CodeImage::File(file.clone()), query);
        }
        frame
    }

    fn tell(&self, problem: &str, interner: &mut Interner) {
        let path = self.loaded.file.path.display();
        interner.note(format!("stacks end at {path}, which cannot be used: {problem}"));
    }
}

pub fn lane(region: &Region) -> Lane {
    Lane::Device(region.file.device.0, region.file.device.1)
}

fn stop((_, is_return): Place, reason: Truncation) -> Compiled {
    let step = Step { rule: Rule::Stop(reason), is_return_site: reason != Truncation::BadRule };
    Compiled { step, is_return, function: None }
}

fn compile(loaded: &LoadedFile, place: Place, debug_files: &DebugFiles) -> Compiled {
    let debug_file = || Some(debug_files.find(&loaded.file)?.elf);
    let compile = || Some(loaded.table.as_ref()?.compile(place.0, place.1, &debug_file));
    // The parsers of other crates run on hostile data. A panic ends only this stack.
    let compiled = catch_unwind(AssertUnwindSafe(compile)).unwrap_or_default();
    compiled.unwrap_or_else(|| stop(place, Truncation::BadRule))
}
