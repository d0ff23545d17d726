//! An interpreter in one process: what each runtime's instance is made of.

use std::any::Any;
use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use stackpulse_common::runtime::interpreter::Link;

use super::chain::Chain;
use super::codes::{Codes, Description};
use super::links::{Links, Text};
use super::support::attach;
use crate::model::{FrameId, FrameKind, LoadBias, Symbol};
use crate::runtime::interface::{
    Environment, FrameSink, Instance, Loader, Mapped, Native, ThreadIds,
};
use crate::sys::clock;
use crate::sys::shared::LazyShared;

/// `B` is the runtime's build, and `D` its description of a function.
pub struct Interpreter<B, D> {
    shared: Rc<Shared<D>>,
    pub build: Arc<B>,
    pub bias: LoadBias,
    /// Tells its keys from those of earlier programs with the same process id.
    pub seed: u64,
    /// That of the last sample.
    pub chain: Chain,
}

/// What all of a runtime's processes share.
pub struct Shared<D> {
    codes: RefCell<Codes<D>>,
    jit_frame: OnceCell<FrameId>,
}

impl<D: Description> Shared<D> {
    pub fn new(memo: Arc<LazyShared>) -> Rc<Self> {
        Rc::new(Self { codes: Codes::new(memo).into(), jit_frame: OnceCell::new() })
    }
}

impl<B, D: Description> Interpreter<B, D> {
    pub fn new(shared: Rc<Shared<D>>, build: Arc<B>, bias: LoadBias) -> Self {
        Self { shared, build, bias, seed: clock::monotonic(), chain: Chain::default() }
    }

    /// The same in a new child.
    pub fn fork(&self) -> Self {
        let (shared, build) = (self.shared.clone(), self.build.clone());
        Self { shared, build, chain: Chain::default(), ..*self }
    }

    /// Fills [`Self::chain`]. `describe` gets the `N` texts of each function that is new.
    pub fn read<const N: usize>(
        &mut self,
        links: Links<'_>,
        mut describe: impl FnMut(&B, &Link, [Text<'_>; N]) -> Option<D>,
        sink: &mut dyn FrameSink,
    ) {
        let codes = &mut self.shared.codes.borrow_mut();
        self.chain.read(links, codes, |link, texts| describe(&self.build, link, texts), sink);
    }

    /// The one frame that stands for all code of the runtime's JIT. The chain tells the functions.
    pub fn jit_frame(&self, kind: FrameKind, name: &str, sink: &mut dyn FrameSink) -> FrameId {
        *self.shared.jit_frame.get_or_init(|| {
            let frame = sink.add(kind, "[jit]", 0, false);
            sink.set_name(frame, Symbol::named(name), None);
            frame
        })
    }

    /// Tells whether a native frame is [`Self::jit_frame`].
    pub fn is_jit(&self) -> impl Fn(&Native) -> bool + use<B, D> {
        let frame = self.shared.jit_frame.get().copied();
        move |native| frame == Some(native.frame)
    }
}

/// Has `new` make an instance for each process that maps a file with a [`fact`](super::fact) about a
/// `B`. `None` if the source has no BPF array named `memo`.
pub fn loader<B: Any + Send + Sync, D: Description + 'static, I: Instance + 'static>(
    environment: &Environment<'_>,
    memo: &str,
    new: impl Fn(Interpreter<B, D>, ThreadIds) -> I + 'static,
) -> Option<Box<dyn Loader>> {
    let shared = Shared::new((environment.bpf_array)(memo)?);
    Some(Box::new(Attach(Box::new(move |by, mapped| {
        attach(mapped, |build, bias| new(Interpreter::new(shared.clone(), build, bias), by))
    }))))
}

type MakeInstance = dyn Fn(ThreadIds, Mapped<'_>) -> Option<Box<dyn Instance>>;

struct Attach(Box<MakeInstance>);

impl Loader for Attach {
    fn attach(&self, by: ThreadIds, mapped: Mapped<'_>) -> Option<Box<dyn Instance>> {
        self.0(by, mapped)
    }
}
