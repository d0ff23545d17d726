//! From a `PERF_RECORD_SAMPLE` to a sample. `linux/perf_event.h` has its layout.

use linux_perf_data::linux_perf_event_reader::{AttrFlags, CpuMode, SampleFormat as Has};
use perf_event_open_sys::bindings as abi;
use stackpulse_common::FromBytes;

use super::counter::Counter;
use super::names::Names;
use super::registers::Recorded;
use crate::model::{Arch, RawSample, Span, State, Truncation, UserContext, UserStack};

/// In a call chain, these say whose addresses follow. All values from `MARKERS` up are such.
const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;
const MARKERS: u64 = -4095_i64 as u64;
/// Unless the event says otherwise, the kernel ends a call chain here.
const MAX_CHAIN: usize = 127;

/// Room for the addresses of the sample in hand.
#[derive(Default)]
pub struct Chains {
    kernel: Vec<u64>,
    user: Vec<u64>,
}

pub struct Sample<'a> {
    /// All but the user's stack.
    raw: RawSample<'a>,
    user: User<'a>,
}

#[expect(clippy::large_enum_variant, reason = "one exists at a time")]
enum User<'a> {
    Ready(UserStack<'a>),
    Copied(UserContext<'a>, Span<'a>),
}

/// The parts of a record that we use.
#[derive(Default)]
struct Fields<'a> {
    ip: Option<u64>,
    pid: u32,
    tid: u32,
    time_ns: u64,
    cpu: u32,
    period: Option<u64>,
    chain: &'a [u8],
    registers: Option<Recorded<'a>>,
    stack: &'a [u8],
    /// The copy has filled its room.
    is_cut: bool,
}

fn take_words<'a>(body: &mut &'a [u8], count: u64) -> Option<&'a [u8]> {
    body.split_off(..count.checked_mul(8)? as usize)
}

impl<'a> Fields<'a> {
    fn parse(counter: &Counter, mut body: &'a [u8]) -> Option<Self> {
        const ORDER: [Has; 9] = {
            use Has as H;
            [H::IDENTIFIER, H::IP, H::TID, H::TIME, H::ADDR, H::ID, H::STREAM_ID, H::CPU, H::PERIOD]
        };
        let (body, mut fields) = (&mut body, Self::default());
        let has = |part: Has| counter.attributes.sample_format.contains(part);
        for part in ORDER.into_iter().filter(|&part| has(part)) {
            let word = u64::take(body)?;
            match part {
                Has::IP => fields.ip = Some(word),
                Has::TID => (fields.pid, fields.tid) = (word as u32, (word >> 32) as u32),
                Has::TIME => fields.time_ns = word,
                Has::CPU => fields.cpu = word as u32,
                Has::PERIOD => fields.period = Some(word),
                _ => {}
            }
        }
        if has(Has::READ) {
            skip_counts(counter.read_format as u32, body)?;
        }
        if has(Has::CALLCHAIN) {
            let len = u64::take(body)?;
            fields.chain = take_words(body, len)?;
        }
        if has(Has::RAW) {
            let len = u32::take(body)?;
            body.split_off(..len as usize)?;
        }
        if has(Has::BRANCH_STACK) {
            let extra = |bit: u32| u64::from(counter.branch_format as u32 & bit != 0);
            let words =
                u64::take(body)?.checked_mul(3 + extra(abi::PERF_SAMPLE_BRANCH_COUNTERS))?;
            take_words(body, words.checked_add(extra(abi::PERF_SAMPLE_BRANCH_HW_INDEX))?)?;
        }
        if has(Has::REGS_USER)
            && let abi @ 1.. = u64::take(body)?
        {
            let mask = counter.attributes.sample_regs_user;
            let values = take_words(body, mask.count_ones().into())?;
            fields.registers = Some(Recorded { abi, mask, values });
        }
        if has(Has::STACK_USER)
            && let room @ 1.. = u64::take(body)?
        {
            let stack = body.split_off(..room as usize)?;
            fields.stack = stack.get(..u64::take(body)? as usize)?;
            fields.is_cut = fields.stack.len() == stack.len();
        }
        Some(fields)
    }
}

fn skip_counts(format: u32, body: &mut &[u8]) -> Option<()> {
    let words = |bits: u32| u64::from((format & bits).count_ones());
    let counts = if format & abi::PERF_FORMAT_GROUP == 0 { 1 } else { u64::take(body)? };
    take_words(
        body,
        words(abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING),
    )?;
    let each = 1 + words(abi::PERF_FORMAT_ID | abi::PERF_FORMAT_LOST);
    take_words(body, counts.checked_mul(each)?).map(drop)
}

impl Chains {
    /// Returns whether the chain has a part that is neither the kernel's nor the user's.
    fn split(&mut self, chain: &[u8]) -> bool {
        self.kernel.clear();
        self.user.clear();
        let (mut context, mut has_others) = (0, false);
        for word in chain.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)) {
            match (word, context) {
                (MARKERS.., _) => context = word,
                (_, KERNEL) => self.kernel.push(word),
                (_, USER) => self.user.push(word),
                _ => has_others = true,
            }
        }
        has_others
    }
}

impl<'a> Sample<'a> {
    pub(super) fn parse(
        (counter, arch): (&Counter, Arch),
        (misc, body): (u16, &'a [u8]),
        names: &mut Names,
        chains: &'a mut Chains,
    ) -> Option<Self> {
        let (fields, mode) = (Fields::parse(counter, body)?, CpuMode::from_misc(misc));
        let attributes = &counter.attributes;
        let has_others = chains.split(fields.chain);
        let limit = Some(attributes.sample_max_stack.into()).filter(|&limit| limit > 0);
        let is_full = chains.kernel.len() + chains.user.len() >= limit.unwrap_or(MAX_CHAIN);
        let has_callers = attributes.sample_format.contains(Has::CALLCHAIN);
        let has_user_callers =
            has_callers && !attributes.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER);
        match mode {
            CpuMode::Kernel if !has_callers => chains.kernel.extend(fields.ip),
            CpuMode::User if chains.user.is_empty() => chains.user.extend(fields.ip),
            _ => {}
        }

        let thread = names.thread(fields.tid);
        thread.is_new &= mode != CpuMode::User;
        let has_copies = attributes.sample_format.contains(Has::REGS_USER | Has::STACK_USER);
        let missing = |reason| User::Ready(UserStack::Missing(reason));
        let user = match fields.registers.filter(|_| has_copies).map(|it| it.decode(arch)) {
            // A guest's or a hypervisor's code, or a user's part that comes in a later record.
            _ if has_others || !matches!(mode, CpuMode::Kernel | CpuMode::User) => {
                missing(Truncation::NotRecorded)
            }
            // The kernel's outer frames are missing, so the user's would not be their callers.
            _ if is_full && chains.user.is_empty() => missing(Truncation::NotRecorded),
            Some(None) => missing(Truncation::Unsupported),
            // The kernel's workers in a process have registers, which are all 0.
            Some(Some(registers)) if registers.pc != 0 => {
                let in_syscall = mode == CpuMode::Kernel && registers.follows_syscall;
                let context = UserContext {
                    in_syscall,
                    newborn: thread.is_new && registers.general[0] == 0,
                    cut: fields.is_cut,
                    ..UserContext::new(registers.abi, registers.pc, registers.general)
                };
                User::Copied(context, Span { address: registers.sp, bytes: fields.stack })
            }
            _ if !chains.user.is_empty() => {
                let is_walked = has_user_callers && !is_full;
                let end = if is_walked { Truncation::NoRule } else { Truncation::NotRecorded };
                User::Ready(UserStack::Chain { addresses: &chains.user, end })
            }
            _ if has_user_callers || (has_copies && has_callers) => User::Ready(UserStack::None),
            _ => missing(Truncation::NotRecorded),
        };
        let raw = RawSample {
            time_ns: fields.time_ns,
            pid: fields.pid,
            tid: fields.tid,
            cpu: fields.cpu,
            comm: thread.comm,
            cgroup: 0,
            state: State::Running,
            trigger: 0,
            // A late tick of a clock claims two periods. It is still one sample, as in live capture.
            weight: fields
                .period
                .filter(|_| !counter.is_clock())
                .unwrap_or_else(|| counter.period()),
            kernel: &chains.kernel,
            user: UserStack::None,
        };
        Some(Self { raw, user })
    }

    pub fn with_raw<T>(self, consume: impl FnOnce(&RawSample<'_>) -> T) -> T {
        match self.user {
            User::Ready(user) => consume(&RawSample { user, ..self.raw }),
            User::Copied(context, stack) => {
                let context = UserContext { memory: &[stack], ..context };
                consume(&RawSample { user: UserStack::Copied(&context), ..self.raw })
            }
        }
    }
}
