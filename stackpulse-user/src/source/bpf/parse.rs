//! From the bytes of a ring's record to a sample.

use std::cell::RefCell;

use stackpulse_common::FromBytes;
use stackpulse_common::record::{
    ChunkHead, MAX_KERNEL_FRAMES, RecordHead, SampleFlags, SampleHead, chunk,
};
use stackpulse_common::runtime::GoContext;

use super::probes::Traps;
use crate::model::{
    Abi, Detail, REGISTERS, RawSample, Span, State, Truncation, UserContext, UserStack,
};

/// What the trigger says of a sample, beyond its record.
#[derive(Clone, Copy)]
pub struct SampleMeta<'a> {
    pub time_ns: u64,
    pub cpu: u32,
    pub state: State,
    pub weight: u64,
    pub detail: Detail<'a>,
    /// The kernel stack of a wait, which comes in a later record.
    pub kernel: Option<&'a [u64]>,
}

impl SampleMeta<'_> {
    /// One instant of a thread on a CPU.
    pub fn running(time_ns: u64, cpu: u32, weight: u64) -> Self {
        Self { time_ns, cpu, state: State::Running, weight, detail: Detail::NONE, kernel: None }
    }
}

pub struct SampleRecord<'a> {
    pub head: SampleHead,
    kernel: &'a [u64],
    memory: Vec<Span<'a>>,
    go: Option<GoContext>,
    interpreted: &'a [u8],
    activations: &'a [u8],
    go_labels: &'a [u8],
    span: &'a [u8],
}

impl<'a> SampleRecord<'a> {
    /// `spare` is an allocation to use again; [`Self::into_spare`] gives it back.
    pub fn new(mut bytes: &'a [u8], spare: Vec<Span<'static>>) -> Option<Self> {
        RecordHead::take(&mut bytes)?;
        let mut record = Self {
            head: SampleHead::take(&mut bytes)?,
            kernel: &[],
            memory: spare,
            go: None,
            interpreted: &[],
            activations: &[],
            go_labels: &[],
            span: &[],
        };
        while let Some(ChunkHead { len, kind, address }) = ChunkHead::take(&mut bytes) {
            let mut bytes = bytes.split_off(..len as usize)?;
            match kind {
                chunk::KERNEL_STACK => record.kernel = bytemuck::try_cast_slice(bytes).ok()?,
                chunk::MEMORY => record.memory.push(Span { address, bytes }),
                chunk::GO => record.go = GoContext::take(&mut bytes),
                chunk::INTERPRETED => record.interpreted = bytes,
                chunk::V8 => record.activations = bytes,
                chunk::GO_LABELS => record.go_labels = bytes,
                chunk::SPAN => record.span = bytes,
                _ => return None,
            }
        }
        Some(record)
    }

    pub fn into_spare(mut self) -> Vec<Span<'static>> {
        self.memory.clear();
        // Collecting into elements of the same size keeps the allocation.
        self.memory.into_iter().map(|_| Span { address: 0, bytes: &[] }).collect()
    }

    /// Puts a thread that has just hit a probe's breakpoint back at the start of that instruction.
    pub fn undo_trap(&mut self, traps: &Traps, state: State) {
        if !self.head.flags.contains(SampleFlags::AFTER_BREAKPOINT) {
            return;
        }
        let sp = stack_pointer(&self.head);
        let top = self.memory.iter().find_map(|span| {
            u64::take(&mut span.bytes.get(sp.checked_sub(span.address)? as usize..)?)
        });
        let [general @ .., pc] = &mut self.head.registers;
        let is_in_kernel = state != State::Running || !self.kernel.is_empty();
        *pc -= u64::from(traps.is_pending(*pc - 1, general, top, is_in_kernel));
    }

    /// How much native stack it holds. A goroutine's does not count.
    pub fn stack_bytes(&self) -> usize {
        self.memory.iter().filter(|_| self.go.is_none()).map(|span| span.bytes.len()).sum()
    }

    pub fn with_sample<T>(
        &self,
        trigger: usize,
        meta: SampleMeta<'_>,
        reads: Option<&RefCell<Vec<[u64; 2]>>>,
        consume: impl FnOnce(&RawSample<'_>) -> T,
    ) -> T {
        let SampleMeta { time_ns, cpu, state, weight, detail, kernel } = meta;
        let (head, kernel) = (&self.head, kernel.unwrap_or(self.kernel));
        let has = |flag| head.flags.contains(flag);
        let context = has(SampleFlags::USER).then(|| registers(head)).flatten().map(
            |(abi, pc, registers)| UserContext {
                abi,
                pc,
                registers,
                memory: &self.memory,
                in_syscall: has(SampleFlags::IN_SYSCALL),
                newborn: has(SampleFlags::NEWBORN),
                cut: has(SampleFlags::CUT),
                go: self.go,
                interpreted: self.interpreted,
                activations: self.activations,
                go_labels: self.go_labels,
                span: self.span,
                missing_runtimes: head.missing_runtimes,
                reads,
            },
        );
        let user = match &context {
            // The kernel's outer frames are missing, so the user's would not be their callers.
            _ if kernel.len() == MAX_KERNEL_FRAMES => UserStack::Missing(Truncation::NotRecorded),
            Some(context) => UserStack::Copied(context),
            None if has(SampleFlags::USER) => UserStack::Missing(Truncation::Unsupported),
            None => UserStack::None,
        };
        consume(&RawSample {
            time_ns,
            pid: head.pid,
            tid: head.tid,
            cpu,
            comm: bytemuck::cast(head.comm),
            cgroup: head.cgroup,
            state,
            trigger,
            weight,
            detail,
            kernel,
            user,
        })
    }
}

pub fn stack_pointer(head: &SampleHead) -> u64 {
    head.registers[if cfg!(target_arch = "x86_64") { 7 } else { 31 }]
}

/// The ABI, the instruction pointer and the general registers, unless the ABI is unsupported.
fn registers(head: &SampleHead) -> Option<(Abi, u64, [u64; REGISTERS])> {
    /// Where eax, ecx, edx, ebx, esp, ebp, esi and edi are among the 64-bit registers.
    const I386: [usize; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let (&pc, general) = head.registers.split_last()?;
    let mut registers = [0; REGISTERS];
    let abi = match (cfg!(target_arch = "x86_64"), head.flags.contains(SampleFlags::COMPAT)) {
        (true, false) => Abi::X86_64,
        (true, true) => Abi::I386,
        (false, false) => Abi::Aarch64,
        (false, true) => return None,
    };
    if abi == Abi::I386 {
        registers[..8].copy_from_slice(&I386.map(|number| general[number] & 0xffff_ffff));
    } else {
        registers[..general.len()].copy_from_slice(general);
    }
    // A child that starts on a stack of its own has no caller, whatever its link register says.
    let has_own_stack = head.tid != head.pid || registers[1] == registers[31];
    if abi == Abi::Aarch64 && head.flags.contains(SampleFlags::NEWBORN) && has_own_stack {
        registers[30] = 0;
    }
    Some((abi, pc, registers))
}
