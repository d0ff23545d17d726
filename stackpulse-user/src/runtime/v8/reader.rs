//! What we know of one process's functions and code, and the jobs that read more. Those run on a worker.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use stackpulse_common::runtime::v8::{Activation, has_script};

use super::build::Build;
use super::code::{Code, Header, PAGE, has_bytes};
use super::function::{Function, Functions, Key};
use super::heap::Heap;
use crate::runtime::memory::Memory;
use crate::runtime::target::Target;
use crate::sys::clock;

/// How long a late read is trusted for later samples that have the very same closure.
const TRUST_NS: u64 = 2_000_000_000;
/// How many other frames of a sample are read with the one that was asked for.
const MAX_AHEAD: usize = 64;
/// What an entry of one of the small maps takes.
const ENTRY_BYTES: usize = 64;

/// What a sample knows of the function of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Clue {
    None,
    /// What BPF has read at the sample's instant.
    Shared {
        address: u64,
        identity: u64,
    },
    /// A pointer from the copy of the stack, whose object may have been replaced since.
    Closure(u64),
}

impl From<&Activation> for Clue {
    fn from(&Activation { shared: address, identity, .. }: &Activation) -> Self {
        if address == 0 { Self::None } else { Self::Shared { address, identity } }
    }
}

/// A frame in generated code.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Site {
    pub pc: u64,
    /// `Activation::code`.
    pub bytes: Option<u64>,
    /// Of the frame's own function, and of those that the leaf may be entering and leaving.
    pub clues: [Clue; 3],
    pub is_wasm: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Question {
    Function(Clue),
    Code(Site),
    /// The slots of a frame that BPF has not looked through.
    Frame {
        closure: u64,
        bytecode: u64,
    },
}

/// What a late read has found, and how far that holds for other samples.
pub struct Proof<T> {
    value: Arc<T>,
    /// Of the function, when it was read.
    shared: u64,
    /// One that was seen to be of that function, if any.
    closure: Option<u64>,
    /// From the first read that found it to the last.
    seen_ns: Range<u64>,
}

impl<T> Proof<T> {
    /// `since_ns` is when it was first found, if it has been there ever since.
    fn new(value: Arc<T>, shared: u64, closure: Option<u64>, since_ns: Option<u64>) -> Self {
        let now_ns = clock::monotonic();
        Self { value, shared, closure, seen_ns: since_ns.unwrap_or(now_ns)..now_ns }
    }

    /// Before the first read, something else may have been at its address.
    fn holds(&self, clues: &[Clue], time_ns: u64) -> bool {
        let has_closure = self.closure.is_some_and(|own| clues.contains(&Clue::Closure(own)));
        self.seen_ns.contains(&time_ns) || (has_closure && time_ns < self.seen_ns.end + TRUST_NS)
    }
}

#[derive(Default)]
pub struct Reader {
    pub functions: Functions,
    /// By its start.
    code: BTreeMap<u64, Proof<Code>>,
    /// By the address of a function's bytecode, or of a builtin's closure.
    by_slot: FxHashMap<u64, Proof<Function>>,
    /// Where the builtins have been copied to, to be within reach of short calls.
    pub copies: BTreeSet<u64>,
    /// When each was last asked. The answer is the same for all samples from before then.
    asked: FxHashMap<(u32, Question), u64>,
    bytes: usize,
}

/// One job.
pub struct Job<'a> {
    pub build: &'a Build,
    pub target: &'a dyn Target,
    pub tid: u32,
}

impl Reader {
    pub fn bytes(&self) -> usize {
        self.bytes
            + self.functions.bytes
            + ENTRY_BYTES * self.by_slot.len()
            + 2 * size_of::<Question>() * self.asked.len()
    }

    pub fn was_asked(&self, tid: u32, question: Question, time_ns: u64) -> bool {
        self.asked.get(&(tid, question)).is_some_and(|&asked_ns| time_ns <= asked_ns)
    }

    /// Notes that a question needs no more asking, whatever has come of it.
    pub fn mark_asked(&mut self, tid: u32, question: Question, time_ns: u64) {
        self.asked.insert((tid, question), clock::monotonic().max(time_ns));
    }

    /// No sample from before `time_ns` is waiting.
    pub fn sweep(&mut self, time_ns: u64) {
        self.asked.retain(|_, asked_ns| *asked_ns >= time_ns);
    }

    /// The code at a site, if it is the one that the sample was in.
    pub fn code(&self, tid: u32, site: &Site, time_ns: u64) -> Option<&Arc<Code>> {
        let proof = self.proof_at(site.pc)?;
        let (code, owner) = (&proof.value, proof.value.function().map(|function| function.key));
        let is_owner = |clue: &Clue| matches!(*clue, Clue::Shared { identity, .. } if owner == Some(Key { tid, identity }));
        let is_same = match (site.bytes, site.clues[0]) {
            (Some(bytes), _) if !has_bytes(&code.instructions, site.pc - code.start, bytes) => {
                false
            }
            _ if site.clues.iter().any(is_owner) => true,
            (Some(_), _) | (_, Clue::Shared { .. }) if owner.is_some() => false,
            (Some(_), _) => true,
            (None, _) if owner.is_some() => proof.holds(&site.clues, time_ns),
            // Code of no function is not taken for that of a frame's closure unless it was just read.
            (None, Clue::None) => time_ns < proof.seen_ns.end + TRUST_NS,
            (None, _) => time_ns < proof.seen_ns.end,
        };
        is_same.then_some(code)
    }

    fn proof_at(&self, pc: u64) -> Option<&Proof<Code>> {
        self.code.range(..=pc).next_back().map(|(_, proof)| proof).filter(|it| pc < it.value.end())
    }

    /// The answer to a [`Question::Frame`].
    pub fn by_slots(&self, closure: u64, bytecode: u64, time_ns: u64) -> Option<&Arc<Function>> {
        let mut proofs = [bytecode, closure].into_iter().filter_map(|slot| self.by_slot.get(&slot));
        proofs
            .find(|proof| proof.holds(&[Clue::Closure(closure)], time_ns))
            .map(|proof| &proof.value)
    }

    /// Also reads what is missing for the sample's `callers`, which would each be asked for next.
    /// Those in builtins have 0 for their address.
    pub fn answer(&mut self, job: &Job<'_>, question: Question, callers: &[Activation]) {
        let heap = Heap { memory: Memory::new(job.target), layout: &job.build.layout };
        let _ = match question {
            Question::Function(clue) => self.read_function(job, &heap, clue),
            Question::Code(site) => self.read_code(job, &heap, &site),
            Question::Frame { closure, bytecode } => self.read_frame(job, &heap, closure, bytecode),
        };
        let mut left = MAX_AHEAD;
        for caller in callers.iter().filter(|caller| has_script(caller.identity)) {
            let clues = [caller.into(), Clue::None, Clue::None];
            let site = Site { pc: caller.pc, bytes: Some(caller.code), clues, is_wasm: false };
            let is_known =
                self.functions.get(Key { tid: job.tid, identity: caller.identity }).is_some();
            let has_code = caller.pc == 0 || self.code(job.tid, &site, 0).is_some();
            if is_known && has_code {
                continue;
            }
            if self.read_function(job, &heap, clues[0]).is_some() && !has_code {
                self.read_code(job, &heap, &site);
            }
            left -= 1;
            if left == 0 {
                break;
            }
        }
    }

    fn read_function(&mut self, job: &Job<'_>, heap: &Heap<'_>, clue: Clue) -> Option<()> {
        self.functions.read((heap, job.target), job.tid, shared(heap, clue)?).map(drop)
    }

    /// A closure may have been replaced by another. It counts only if its bytecode is the frame's.
    fn read_frame(
        &mut self,
        job: &Job<'_>,
        heap: &Heap<'_>,
        closure: u64,
        bytecode: u64,
    ) -> Option<()> {
        let earlier = self.by_slot.remove(&bytecode).and_then(|proof| {
            let clue = Clue::Shared { address: proof.shared, identity: proof.value.key.identity };
            Some((shared(heap, clue)?, proof.seen_ns.start))
        });
        let now = heap.shared_of(closure);
        let mut candidates = earlier.map(|it| it.0).into_iter().chain(now);
        let (slot, shared) = match candidates.find(|&it| heap.bytecode_of(it) == Some(bytecode)) {
            Some(shared) => (bytecode, shared),
            None => {
                (closure, now.filter(|&it| heap.identity(it).is_some_and(|it| !has_script(it)))?)
            }
        };
        let value = self.functions.read((heap, job.target), job.tid, shared)?;
        let since_ns = earlier.filter(|it| it.0 == shared).map(|it| it.1);
        let closure = (now == Some(shared)).then_some(closure);
        self.by_slot.insert(slot, Proof::new(value, shared, closure, since_ns));
        Some(())
    }

    fn read_code(&mut self, job: &Job<'_>, heap: &Heap<'_>, site: &Site) -> Option<()> {
        let Some(header) = (!site.is_wasm).then(|| Header::find(heap, site.pc)).flatten() else {
            let code = Code::headerless(heap, site.pc)?;
            match job
                .build
                .builtins
                .find(&code.instructions[..PAGE as usize])
                .filter(|_| !site.is_wasm)
            {
                Some(offset) => drop(self.copies.insert(code.start.wrapping_sub(offset as u64))),
                None => self.add(Proof::new(Arc::new(code), 0, None, None)),
            }
            return Some(());
        };
        let earlier = self.code.get(&header.start).and_then(|proof| {
            let identity = proof.value.function()?.key.identity;
            Some((
                Clue::Shared { address: proof.shared, identity },
                proof.value.clone(),
                proof.seen_ns.start,
            ))
        });
        let (mut owner, mut function, mut closure) = (0, None, None);
        if header.tier(heap).is_some() {
            // Without BPF, code that has had the same function before and after a sample had it then.
            let is_late = site.bytes.is_none() && !matches!(site.clues[0], Clue::Shared { .. });
            let before =
                earlier.as_ref().filter(|_| is_late).map_or(Clue::None, |(clue, ..)| *clue);
            let clues = || site.clues.into_iter().chain([before]);
            owner = header.shared(heap, clues().filter_map(|clue| shared(heap, clue)))?;
            let identity = heap.identity(owner)?;
            let fitting = clues().find(|&clue| match clue {
                Clue::Shared { identity: own, .. } => own == identity,
                _ => shared(heap, clue) == Some(owner),
            })?;
            closure = if let Clue::Closure(own) = fitting { Some(own) } else { None };
            function = Some(self.functions.read((heap, job.target), job.tid, owner)?);
        }
        let (code, since_ns) = match earlier {
            Some((_, code, since_ns)) if header.is_still(heap, &code, function.as_deref()) => {
                (code, Some(since_ns))
            }
            _ => {
                let read = |shared| self.functions.read((heap, job.target), job.tid, shared);
                (Arc::new(Code::read(heap, header, function, read)?), None)
            }
        };
        self.add(Proof::new(code, owner, closure, since_ns));
        Some(())
    }

    fn add(&mut self, proof: Proof<Code>) {
        let code = &proof.value;
        let first = self.proof_at(code.start).map_or(code.start, |proof| proof.value.start);
        for (_, old) in self.code.extract_if(first..code.end(), |_, _| true) {
            self.bytes -= old.value.bytes();
        }
        self.bytes += code.bytes();
        self.code.insert(code.start, proof);
    }
}

/// Where the function of a clue is, unless that has moved.
fn shared(heap: &Heap<'_>, clue: Clue) -> Option<u64> {
    match clue {
        Clue::None => None,
        Clue::Shared { address, identity } => {
            (heap.identity(address)? == identity).then_some(address)
        }
        Clue::Closure(closure) => heap.shared_of(closure),
    }
}
