//! Which fields an event's records have, and where their time and id are.

use perf_event_open_sys::bindings::{
    self as abi, PERF_SAMPLE_ADDR as ADDR, PERF_SAMPLE_CPU as CPU, PERF_SAMPLE_ID as ID,
    PERF_SAMPLE_IDENTIFIER as IDENTIFIER, PERF_SAMPLE_IP as IP, PERF_SAMPLE_PERIOD as PERIOD,
    PERF_SAMPLE_STREAM_ID as STREAM_ID, PERF_SAMPLE_TID as TID, PERF_SAMPLE_TIME as TIME,
};
use stackpulse_common::FromBytes;

use super::record::Record;

/// The fields of one word each with which a sample starts, in their order.
pub const SAMPLE_HEAD: [u32; 9] = [IDENTIFIER, IP, TID, TIME, ADDR, ID, STREAM_ID, CPU, PERIOD];
/// Those with which any other record ends: `struct sample_id`.
const TRAILER: [u32; 6] = [TID, TIME, ID, STREAM_ID, CPU, IDENTIFIER];

/// The parts of a `perf_event_attr` that shape records, under their names there.
#[derive(Clone, Copy, Debug, Default)]
pub struct Layout {
    pub sample_type: u64,
    pub read_format: u64,
    pub branch_sample_type: u64,
    pub sample_regs_user: u64,
    pub sample_id_all: bool,
    /// A mapping may carry a build ID. Its own flag does not prove that: `perf_event_mmap_output`
    /// can leave it set from another listener that asked for one.
    pub build_id: bool,
}

impl Layout {
    /// That of our own events which report on processes.
    pub const SIDEBAND: Self = Self {
        sample_type: TIME as u64,
        read_format: 0,
        branch_sample_type: 0,
        sample_regs_user: 0,
        sample_id_all: true,
        build_id: false,
    };

    /// `field` is a `PERF_SAMPLE_*`.
    pub fn has(&self, field: u32) -> bool {
        self.sample_type & u64::from(field) != 0
    }

    /// Whether samples have the count and the id of each event of their group.
    pub fn has_group_counts(&self) -> bool {
        let needed = u64::from(abi::PERF_FORMAT_GROUP | abi::PERF_FORMAT_ID);
        self.has(abi::PERF_SAMPLE_READ) && self.read_format & needed == needed
    }

    /// Whether the branches in a sample are the calls that have not returned.
    pub fn has_call_stack(&self) -> bool {
        self.has(abi::PERF_SAMPLE_BRANCH_STACK)
            && self.branch_sample_type & u64::from(abi::PERF_SAMPLE_BRANCH_CALL_STACK) != 0
    }

    pub fn tid(&self, record: &Record<'_>) -> Option<u32> {
        self.word(record, TID).map(|ids| (ids >> 32) as u32)
    }

    pub fn time_ns(&self, record: &Record<'_>) -> Option<u64> {
        self.word(record, TIME)
    }

    /// Tells which event made the record.
    pub fn id(&self, record: &Record<'_>) -> Option<u64> {
        self.word(record, IDENTIFIER).or_else(|| self.word(record, ID))
    }

    fn word(&self, record: &Record<'_>, wanted: u32) -> Option<u64> {
        let (order, words) = match record.kind {
            abi::PERF_RECORD_SAMPLE => (&SAMPLE_HEAD[..], record.body),
            _ => (&TRAILER[..], self.trailer(record)?),
        };
        let index = order.iter().filter(|&&field| self.has(field)).position(|&it| it == wanted)?;
        u64::take(&mut words.get(8 * index..)?)
    }

    fn trailer<'a>(&self, record: &Record<'a>) -> Option<&'a [u8]> {
        let len = 8 * TRAILER.iter().filter(|&&field| self.has(field)).count();
        let last = record.body.len().checked_sub(len).filter(|_| self.sample_id_all)?;
        let start = padded_fields_len(record).map_or(last, |fields| fields.min(last));
        record.body.get(start..start + len)
    }
}

/// Where the trailer starts in the three kinds of records that may go on after it.
///
/// `perf_event_ksymbol_output` and its two siblings add a trailer's length to the header for each
/// listener, and do not take it back. So while another profiler runs, their records end in whatever
/// the ring held earlier: <https://github.com/torvalds/linux/blob/v6.12/kernel/events/core.c>.
fn padded_fields_len(Record { kind, body, .. }: &Record<'_>) -> Option<usize> {
    let len_at = |at: usize| u16::take(&mut body.get(at..)?).map(usize::from);
    let len = match *kind {
        abi::PERF_RECORD_KSYMBOL => 17 + body.get(16..)?.iter().position(|&byte| byte == 0)?,
        abi::PERF_RECORD_BPF_EVENT => 16,
        abi::PERF_RECORD_TEXT_POKE => 12 + len_at(8)? + len_at(10)?,
        _ => return None,
    };
    Some(len.next_multiple_of(8))
}
