//! The profile that Go's runtime keeps of its own heap.
//!
//! `runtime.mbuckets` is a list with a bucket for each stack and size. New ones come at its head, and
//! only the counts of a bucket ever change: <https://github.com/golang/go/blob/go1.26.0/src/runtime/mprof.go>.

use std::sync::Arc;

use crate::elf::go::Table;
use crate::elf::{Elf, number};
use crate::model::{LabelSet, LoadBias, RuntimeAddress, State, Truncation};
use crate::runtime::target::Target;
use crate::runtime::watcher::{HeapSite, Reading, Stack, StackFrame, Watcher};

/// A bucket's `next`, `allnext`, `typ`, `hash`, `size` and `nstk`. Its stack follows, and then its counts.
const HEAD_LEN: usize = 48;
/// `memProfile`, as a bucket's type.
const OF_MEMORY: u64 = 1;
/// `maxProfStackDepth`, and the frames that are skipped.
const MAX_DEPTH: u64 = 1024 + 8;
/// No version keeps fewer frames than this.
const MIN_KEPT_DEPTH: usize = 32;
/// What was published, and three collections to come. Each has `allocs`, `frees`, and their bytes.
const CYCLES: usize = 4;
const CYCLE_LEN: usize = 32;
/// A large service has some ten thousand.
const MAX_BUCKETS: usize = 1 << 18;
/// Of all stacks together. A damaged list can go round in a circle of deep ones.
const MAX_FRAMES: usize = MAX_BUCKETS * MIN_KEPT_DEPTH;
/// The rate is 0 for a moment at the start of older versions.
const PATIENCE: u32 = 3;
/// The linker turns the profile off unless it has one of these.
const READERS: [&str; 2] = ["runtime.MemProfile", "runtime.memProfileInternal"];

const UNKNOWN: &str = "its heap is missing, since its runtime is not that of a 64-bit Go, 1.18 to 1.26, with its own names; use --mode resident";
const NOT_LINKED: &str = "its heap is missing, since Go's linker has turned its profile off; build it with `import _ \"net/http/pprof\"`, or use --mode resident";
const TURNED_OFF: &str =
    "its heap is missing, since it has set runtime.MemProfileRate to 0; use --mode resident";
const TOO_MANY: &str =
    "a part of its heap is missing, since its profile has more stacks than we read";

pub struct Heap {
    elf: Arc<Elf>,
    bias: LoadBias,
    /// `None` until the first reading, since it takes a worker to find them.
    variables: Option<Variables>,
    /// The head of the list when it was last read.
    newest: u64,
    buckets: Vec<Bucket>,
    /// The sum of their depths.
    frames: usize,
    /// How many readings in a row have found the profile off.
    idle_readings: u32,
}

struct Variables {
    rate: u64,
    /// `mbuckets` is among these, and is the only one left once it has had a bucket.
    lists: Vec<u64>,
    has_reader: bool,
}

struct Head {
    next: u64,
    size: u64,
    depth: usize,
}

impl Head {
    fn read(target: &dyn Target, address: u64) -> Option<Self> {
        let bytes = target.read(address, HEAD_LEN);
        let [next, kind, size, depth] = [8, 16, 32, 40].map(|at| number(&bytes, at, 8));
        let depth = depth.filter(|&it| it <= MAX_DEPTH && kind == Some(OF_MEMORY))? as usize;
        Some(Self { next: next?, size: size.filter(|&it| it > 0)?, depth })
    }
}

struct Bucket {
    counts_at: u64,
    size: u64,
    stack: Arc<Stack>,
    /// The samples that were allocated and those that were live, at the last reading.
    seen: [u64; 2],
    /// The part of an object that rounding has left over.
    remainder: f64,
}

impl Variables {
    fn find(elf: &Elf, bias: LoadBias) -> Option<Self> {
        let table = elf.go()?;
        let used_by =
            |name| table.addresses_used_by(elf, name).into_iter().map(|it| bias.to_runtime(it).0);
        let mut rates: Vec<u64> = used_by("runtime.nextSample").collect();
        if rates.is_empty() {
            // It is inlined here, beside `mcache0` and a text, which lies below all variables.
            let others: Vec<u64> = used_by("runtime.mallocinit").collect();
            rates.extend(used_by("runtime.profilealloc").filter(|it| !others.contains(it)));
        }
        let ([rate] | [_, rate]) = rates[..] else { return None };
        let has_reader = READERS.iter().any(|name| table.named(name).is_some());
        Some(Self { rate, lists: used_by("runtime.stkbucket").collect(), has_reader })
    }

    /// The newest bucket, if there is one.
    fn head(&mut self, target: &dyn Target) -> Option<u64> {
        let mut heads = self.lists.iter().zip(target.words(&self.lists));
        let (&list, head) =
            heads.find(|(_, it)| it.is_some_and(|it| Head::read(target, it).is_some()))?;
        self.lists = vec![list];
        head
    }
}

impl Bucket {
    /// What has changed, given its counts and the mean number of bytes between two samples.
    fn update(&mut self, counts: &[u8], rate: u64) -> Option<HeapSite> {
        let of_cycles = |field: usize| {
            let mut each = (0..CYCLES).map(|cycle| number(counts, cycle * CYCLE_LEN + field, 8));
            each.try_fold(0_u64, |sum, it| sum.checked_add(it?))
        };
        let (allocs, frees) = (of_cycles(0)?, of_cycles(8)?);
        // Go publishes what survived a collection, which leaves garbage out but lags by up to two.
        // Where nothing was ever freed there is no sign of garbage, and so no reason to wait.
        let published = number(counts, 0, 8)?.saturating_sub(number(counts, 8, 8)?);
        // While the runtime moves counts between cycles, we may see some twice.
        let seen = [allocs.max(self.seen[0]), if frees == 0 { allocs } else { published }];
        let before = std::mem::replace(&mut self.seen, seen);

        // `scaleHeapSample` in `runtime/pprof/protomem.go`.
        let size = self.size as f64;
        let scale = if rate > 1 { -1.0 / (-size / rate as f64).exp_m1() } else { 1.0 };
        let (new, live) = ((seen[0] - before[0]) as f64 * scale, seen[1] as f64 * scale);
        let objects = (new + self.remainder).round();
        self.remainder += new - objects;
        (seen != before).then(|| HeapSite {
            key: self.counts_at,
            stack: self.stack.clone(),
            allocated: [(new * size) as u64, objects as u64],
            live: (seen[1] != before[1]).then_some([(live * size) as u64, live.round() as u64]),
        })
    }
}

impl Heap {
    pub fn new(elf: Arc<Elf>, bias: LoadBias) -> Self {
        Self {
            elf,
            bias,
            variables: None,
            newest: 0,
            buckets: Vec::new(),
            frames: 0,
            idle_readings: 0,
        }
    }

    fn is_full(&self) -> bool {
        self.buckets.len() >= MAX_BUCKETS || self.frames >= MAX_FRAMES
    }

    /// Adds those from `head` down to the newest that is known.
    fn add_buckets(&mut self, target: &dyn Target, head: u64) -> Option<()> {
        let (table, known) = (self.elf.go()?, std::mem::replace(&mut self.newest, head));
        let mut address = head;
        while address != known && !self.is_full() {
            let Head { next, size, depth } = Head::read(target, address)?;
            let stack_at = address.checked_add(HEAD_LEN as u64)?;
            let stack = self.stack(table, &target.read(stack_at, 8 * depth)).into();
            let counts_at = stack_at.checked_add(8 * depth as u64)?;
            self.buckets.push(Bucket { counts_at, size, stack, seen: [0; 2], remainder: 0.0 });
            self.frames += depth;
            address = next;
        }
        Some(())
    }

    fn stack(&self, table: &Table, words: &[u8]) -> Stack {
        let (mut frames, mut callee, mut is_whole) = (Vec::new(), None, false);
        let returns = words.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word));
        for pc in returns.take_while(|&pc| pc != 0).map(RuntimeAddress) {
            let call = self.bias.to_elf(RuntimeAddress(pc.0 - 1));
            let function = table.function(call);
            let place = function.map(|it| (it.entry, it.locations(&self.elf, call).len()));
            // Each caller of an inlined function has an address too, but ours names all of them.
            let is_repeated = (place.zip(std::mem::replace(&mut callee, place)))
                .is_some_and(|(own, callee)| own.0 == callee.0 && own.1 < callee.1);
            let is_allocator = function.is_some_and(|it| is_of_runtime(it.name()));
            frames.extend((!is_repeated).then_some((pc, is_allocator)));
            is_whole = function.is_some_and(|it| it.is_top_frame());
        }
        let is_cut = words.len() / 8 >= MIN_KEPT_DEPTH;
        let reason = if is_cut { Truncation::StackLimit } else { Truncation::NotRecorded };
        // Go's own profile also starts at the first caller outside the runtime.
        let first = frames.iter().position(|&(_, is_allocator)| !is_allocator).unwrap_or(0);
        let frames =
            frames[first..].iter().map(|&(pc, _)| StackFrame::Native { pc, is_return: true });
        Stack {
            frames: frames.collect(),
            truncation: (!is_whole).then_some(reason),
            thread: "goroutines".into(),
            state: State::Running,
            labels: LabelSet::default(),
        }
    }
}

fn is_of_runtime(function: &[u8]) -> bool {
    function.starts_with(b"runtime.") || function.starts_with(b"internal/runtime/")
}

impl Watcher for Heap {
    fn read(&mut self, target: &dyn Target) -> Reading {
        self.variables = self.variables.take().or_else(|| Variables::find(&self.elf, self.bias));
        let Some(variables) = &mut self.variables else { return Reading::refused(UNKNOWN) };
        let Some(rate) = number(&target.read(variables.rate, 8), 0, 8) else {
            return Reading::default();
        };
        self.idle_readings = if rate == 0 { self.idle_readings.saturating_add(1) } else { 0 };
        if rate == 0 {
            // It may yet be turned on, so we go on.
            let note = match self.idle_readings {
                1 if !variables.has_reader => Some(NOT_LINKED),
                PATIENCE if variables.has_reader => Some(TURNED_OFF),
                _ => None,
            };
            return Reading { note: note.map(Into::into), ..Reading::default() };
        }
        if let Some(head) = variables.head(target) {
            self.add_buckets(target, head);
        }
        let ranges: Vec<_> =
            self.buckets.iter().map(|it| (it.counts_at, CYCLES * CYCLE_LEN)).collect();
        let counts = self.buckets.iter_mut().zip(target.read_all(&ranges));
        Reading {
            heap: counts.filter_map(|(bucket, counts)| bucket.update(&counts, rate)).collect(),
            note: self.is_full().then(|| TOO_MANY.into()),
            ..Reading::default()
        }
    }
}
