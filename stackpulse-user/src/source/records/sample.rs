//! The fields of a `PERF_RECORD_SAMPLE`.

use perf_event_open_sys::bindings as abi;
use stackpulse_common::FromBytes;

use super::layout::{Layout, SAMPLE_HEAD};
use super::registers::Recorded;

/// In a call chain, these say whose addresses follow. All values from `MARKERS` up are such.
const KERNEL: u64 = -128_i64 as u64;
const USER: u64 = -512_i64 as u64;
/// A cookie follows, by which a later record has the user's addresses.
const USER_DEFERRED: u64 = -640_i64 as u64;
const MARKERS: u64 = -4095_i64 as u64;

/// From, to and flags.
const BRANCH_WORDS: usize = 3;

/// Room for the addresses of the sample in hand.
#[derive(Default)]
pub struct Chains {
    pub kernel: Vec<u64>,
    pub user: Vec<u64>,
}

/// The parts of a record that we use.
#[derive(Default)]
pub struct SampleFields<'a> {
    pub ip: Option<u64>,
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
    pub cpu: u32,
    pub period: Option<u64>,
    counts: &'a [u8],
    pub chain: &'a [u8],
    /// Each is a `struct perf_branch_entry`, the latest first.
    branches: &'a [u8],
    pub registers: Option<Recorded<'a>>,
    pub stack: &'a [u8],
    /// The copy has filled its room.
    pub is_cut: bool,
}

fn take_words<'a>(body: &mut &'a [u8], count: u64) -> Option<&'a [u8]> {
    body.split_off(..count.checked_mul(8)? as usize)
}

impl<'a> SampleFields<'a> {
    pub fn parse(layout: &Layout, mut body: &'a [u8]) -> Option<Self> {
        let (body, mut fields) = (&mut body, Self::default());
        for part in SAMPLE_HEAD.into_iter().filter(|&part| layout.has(part)) {
            let word = u64::take(body)?;
            match part {
                abi::PERF_SAMPLE_IP => fields.ip = Some(word),
                abi::PERF_SAMPLE_TID => {
                    (fields.pid, fields.tid) = (word as u32, (word >> 32) as u32)
                }
                abi::PERF_SAMPLE_TIME => fields.time_ns = word,
                abi::PERF_SAMPLE_CPU => fields.cpu = word as u32,
                abi::PERF_SAMPLE_PERIOD => fields.period = Some(word),
                _ => {}
            }
        }
        if layout.has(abi::PERF_SAMPLE_READ) {
            fields.counts = take_counts(layout.read_format as u32, body)?;
        }
        if layout.has(abi::PERF_SAMPLE_CALLCHAIN) {
            let len = u64::take(body)?;
            fields.chain = take_words(body, len)?;
        }
        if layout.has(abi::PERF_SAMPLE_RAW) {
            let len = u32::take(body)?;
            body.split_off(..len as usize)?;
        }
        if layout.has(abi::PERF_SAMPLE_BRANCH_STACK) {
            let extra = |bit: u32| u64::from(layout.branch_sample_type as u32 & bit != 0);
            let count = u64::take(body)?;
            take_words(body, extra(abi::PERF_SAMPLE_BRANCH_HW_INDEX))?;
            fields.branches = take_words(body, count.checked_mul(BRANCH_WORDS as u64)?)?;
            take_words(body, count * extra(abi::PERF_SAMPLE_BRANCH_COUNTERS))?;
        }
        if layout.has(abi::PERF_SAMPLE_REGS_USER)
            && let abi @ 1.. = u64::take(body)?
        {
            let mask = layout.sample_regs_user;
            let values = take_words(body, mask.count_ones().into())?;
            fields.registers = Some(Recorded { abi, mask, values });
        }
        if layout.has(abi::PERF_SAMPLE_STACK_USER)
            && let room @ 1.. = u64::take(body)?
        {
            let stack = body.split_off(..room as usize)?;
            fields.stack = stack.get(..u64::take(body)? as usize)?;
            fields.is_cut = fields.stack.len() == stack.len();
        }
        Some(fields)
    }

    /// The id and the count of each event of the group.
    pub fn group_counts(&self, layout: &Layout) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        let counts = if layout.has_group_counts() { self.counts } else { &[] };
        let has_lost = layout.read_format & u64::from(abi::PERF_FORMAT_LOST) != 0;
        let each = 2 + usize::from(has_lost);
        words(counts).skip(1).step_by(each).zip(words(counts).step_by(each))
    }

    /// The addresses of the calls that the processor knows to be in progress, the innermost first.
    pub fn calls(&self, layout: &Layout) -> impl Iterator<Item = u64> + use<'a> {
        words(if layout.has_call_stack() { self.branches } else { &[] }).step_by(BRANCH_WORDS)
    }

    /// What a chain ends with if its user's part is deferred.
    pub fn cookie(&self) -> Option<u64> {
        let [marker, cookie] = <[u64; 2]>::take(&mut &self.chain.last_chunk::<16>()?[..])?;
        (marker == USER_DEFERRED).then_some(cookie)
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word))
}

fn take_counts<'a>(format: u32, body: &mut &'a [u8]) -> Option<&'a [u8]> {
    let words = |bits: u32| u64::from((format & bits).count_ones());
    let counts = if format & abi::PERF_FORMAT_GROUP == 0 { 1 } else { u64::take(body)? };
    take_words(
        body,
        words(abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING),
    )?;
    let each = 1 + words(abi::PERF_FORMAT_ID | abi::PERF_FORMAT_LOST);
    take_words(body, counts.checked_mul(each)?)
}

impl Chains {
    /// Returns whether the chain has a part that is neither the kernel's nor the user's.
    pub fn split(&mut self, chain: &[u8]) -> bool {
        self.kernel.clear();
        self.user.clear();
        let (mut context, mut has_others) = (0, false);
        for word in words(chain) {
            match (word, context) {
                (MARKERS.., _) => context = word,
                (_, KERNEL) => self.kernel.push(word),
                (_, USER) => self.user.push(word),
                (_, USER_DEFERRED) => {}
                _ => has_others = true,
            }
        }
        has_others
    }

    /// Adds addresses that have no markers between them.
    pub fn add_user(&mut self, addresses: &[u8]) {
        self.user.extend(words(addresses));
    }
}
