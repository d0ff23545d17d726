//! The goroutines that are on no thread. The others are in their threads' samples.
//!
//! Nothing is stopped, so a `g` is read before and after its stack. Only a goroutine that runs, or
//! whose stack the collector moves, changes that stack, and either shows in its `g`.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::all_gs::AllGs;
use super::code::{Code, Purpose, Saved};
use super::labels;
use super::layout::{Layout, wait_reasons};
use crate::elf::{Elf, number};
use crate::model::{LabelSet, LoadBias, State, Truncation, task};
use crate::runtime::memory::Memory;
use crate::runtime::target::Target;
use crate::runtime::watcher::{Reading, Rota, Stack, Watcher};

/// One reading takes this many, however many there are.
const MAX_READ: u64 = 512;
/// So many are read in one call. With more, they have more time to change between two calls.
const BATCH: usize = 16;
const ATTEMPTS: usize = 3;
/// A list that is not found in so many readings never will be.
const MAX_SEARCHES: u32 = 500;

/// Values of `g.atomicstatus`: <https://github.com/golang/go/blob/go1.26.0/src/runtime/runtime2.go>.
const RUNNABLE: u64 = 1;
const WAITING: u64 = 4;
const PREEMPTED: u64 = 9;
const LEAKED: u64 = 10;
/// Is added to another while the collector looks at the stack.
const SCAN: u64 = 0x1000;

/// What is read of a `g`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct G {
    address: u64,
    /// `None` if it is on a thread, or dead.
    state: Option<State>,
    stops: u8,
    wait_reason: u8,
    sp: u64,
    pc: u64,
    lr: u64,
    stack_top: u64,
    creator: u64,
    start: u64,
    labels: u64,
}

impl G {
    fn parse(address: u64, bytes: &[u8], layout: &Layout) -> Option<Self> {
        let word = |offset: usize| number(bytes, offset, 8);
        let state = match number(bytes, layout.status, 4)? & !SCAN {
            _ if word(layout.m)? != 0 => None,
            RUNNABLE | PREEMPTED => Some(State::Runnable),
            WAITING | LEAKED => Some(State::Sleeping),
            _ => None,
        };
        Some(Self {
            address,
            state,
            stops: *bytes.get(layout.stops)?,
            wait_reason: *bytes.get(layout.wait_reason)?,
            sp: word(layout.sp)?,
            pc: word(layout.pc)?,
            lr: word(layout.lr)?,
            stack_top: word(8)?,
            creator: word(layout.creator)?,
            start: word(layout.start)?,
            labels: word(layout.labels)?,
        })
    }

    fn stack_len(&self) -> u64 {
        self.state.map_or(0, |_| self.stack_top.saturating_sub(self.sp))
    }

    /// Whether it has stayed where it was. To be woken changes no frame.
    fn is_still(&self, earlier: &Self) -> bool {
        self.state.is_some()
            && earlier.state.is_some()
            && Self { state: earlier.state, ..*self } == *earlier
    }
}

/// Reads the file when it is first asked, since that takes a worker.
pub struct Goroutines {
    pub elf: Arc<Elf>,
    pub bias: LoadBias,
    pub max_stack: u32,
    pub reader: Option<Reader>,
}

impl Watcher for Goroutines {
    fn read(&mut self, target: &dyn Target) -> Reading {
        if self.reader.is_none() {
            self.reader = Reader::new(&self.elf, self.bias, self.max_stack);
        }
        self.reader.as_mut().and_then(|reader| reader.read(target)).unwrap_or_else(|| {
            let why = "its runtime is not that of a 64-bit Go, 1.18 or later, with its own names";
            Reading::refused(&format!("parked goroutines are missing, since {why}"))
        })
    }
}

pub struct Reader {
    layout: Layout,
    wait_reasons: Vec<Arc<str>>,
    max_stack: u64,
    code: Code,
    /// The variables among which [`Self::all`] is sought.
    candidates: Vec<u64>,
    searches: u32,
    all: Option<AllGs>,
    rota: Rota,
}

/// A reading in the making.
struct Found<'a> {
    target: &'a dyn Target,
    memory: Memory<'a>,
    /// By their addresses.
    labels: FxHashMap<u64, LabelSet>,
    stacks: FxHashMap<Stack, u64>,
    changed: u64,
}

impl Reader {
    fn new(elf: &Arc<Elf>, bias: LoadBias, max_stack: u32) -> Option<Self> {
        let table = elf.go()?;
        let used = table.addresses_used_by(elf, "runtime.allgadd");
        Some(Self {
            layout: Layout::read(elf, table)?,
            wait_reasons: wait_reasons(elf, table).unwrap_or_default(),
            max_stack: max_stack.into(),
            code: Code::new(elf.clone(), bias),
            candidates: used.into_iter().map(|address| bias.to_runtime(address).0).collect(),
            searches: 0,
            all: None,
            rota: Rota::default(),
        })
    }

    /// `None` if it has given up.
    fn read(&mut self, target: &dyn Target) -> Option<Reading> {
        self.all = self.all.or_else(|| AllGs::find(target, &self.candidates));
        let Some(all) = self.all else {
            self.searches += 1;
            return (self.searches < MAX_SEARCHES).then(Reading::default);
        };
        let (addresses, weight) = all.choose(target, &mut self.rota, MAX_READ);
        let (labels, stacks) = Default::default();
        let mut found = Found { target, memory: Memory::new(target), labels, stacks, changed: 0 };
        addresses.chunks(BATCH).for_each(|batch| self.read_batch(batch, &mut found));
        let stacks = found.stacks.into_iter().map(|(stack, count)| (stack, count * weight));
        Some(Reading { stacks: stacks.collect(), changed: found.changed, ..Reading::default() })
    }

    fn read_batch(&mut self, addresses: &[u64], found: &mut Found<'_>) {
        let (layout, target) = (self.layout, found.target);
        let ranges: Vec<_> = addresses.iter().map(|&address| (address, layout.len)).collect();
        let read = addresses.iter().zip(target.read_all(&ranges));
        let all = read.filter_map(|(&address, bytes)| G::parse(address, &bytes, &layout));
        let mut left: Vec<G> = all.filter(|g| self.is_wanted(g)).collect();
        for _ in 0..ATTEMPTS {
            for g in left.iter().filter(|g| g.labels != 0) {
                let read = || labels::read(&found.memory, g.labels).unwrap_or_default();
                found.labels.entry(g.labels).or_insert_with(read);
            }
            let stack = |g: &G| (g.sp, g.stack_len().min(self.max_stack) as usize);
            let ranges: Vec<_> =
                left.iter().flat_map(|g| [stack(g), (g.address, layout.len)]).collect();
            let read = target.read_all(&ranges);
            for (before, [stack, g]) in std::mem::take(&mut left).iter().zip(read.as_chunks().0) {
                match G::parse(before.address, g, &layout) {
                    Some(after) if after.is_still(before) => self.add(before, stack, found),
                    after => left.extend(after),
                }
            }
        }
        found.changed += left.len() as u64;
    }

    fn is_wanted(&mut self, g: &G) -> bool {
        g.state.is_some()
            && match self.code.birth(g.creator, g.start).purpose {
                Purpose::Program => true,
                Purpose::Finalizers => self
                    .wait_reason(g)
                    .is_some_and(|it| !matches!(&**it, "finalizer wait" | "cleanup wait")),
                Purpose::Runtime => false,
            }
    }

    fn wait_reason(&self, g: &G) -> Option<&Arc<str>> {
        let reason = self.wait_reasons.get(usize::from(g.wait_reason));
        reason.filter(|text| g.state == Some(State::Sleeping) && !text.is_empty())
    }

    fn add(&mut self, g: &G, stack: &[u8], found: &mut Found<'_>) {
        // The `g` may have gone to another goroutine since the first attempt.
        let Some(state) = g.state.filter(|_| self.is_wanted(g)) else { return };
        let (saved, mut frames) = (Saved { pc: g.pc, lr: g.lr }, Vec::new());
        let truncation = match self.code.unwind(saved, g.pc == g.start, stack, &mut frames) {
            Err(Truncation::Unreadable) if g.stack_len() > self.max_stack => {
                Some(Truncation::StackLimit)
            }
            outcome => outcome.err(),
        };
        let reason = self.wait_reason(g).cloned();
        let birth = self.code.birth(g.creator, g.start);
        let ours = [(task::WAIT_REASON, reason), (task::CREATED_BY, birth.place.clone())];
        let ours = ours.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
        let own = found.labels.get(&g.labels).map(LabelSet::pairs).unwrap_or_default();
        let (labels, thread) = (own.iter().cloned().chain(ours).collect(), birth.thread.clone());
        *found.stacks.entry(Stack { frames, truncation, thread, state, labels }).or_default() += 1;
    }
}
