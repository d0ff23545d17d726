//! Copies the record of a thread's active span. [`stackpulse_common::runtime::otel`] describes it.

use stackpulse_common::record::{ChunkHead, chunk};
use stackpulse_common::runtime::otel::{MAX_ATTRIBUTES, SpanHead};
use stackpulse_common::runtime::{Kinds, Runtime};

use super::collector::Collector;
use super::interpreter::thread_local;
use crate::instruction::opaque;
use crate::memory::Memory;
use crate::repeat::Step;
use crate::ring::Ring;

const HEAD_LEN: usize = size_of::<SpanHead>();

#[repr(C)]
struct Record {
    head: SpanHead,
    attributes: [u8; MAX_ATTRIBUTES],
}

pub struct Otel;

impl Collector for Otel {
    const KIND: Kinds = Kinds::OTEL;

    #[inline(always)]
    fn max_len() -> u64 {
        size_of::<(ChunkHead, Record)>() as u64
    }

    #[inline(always)]
    fn write(ring: Ring, memory: impl Memory, process: &Runtime, _pid: u32) -> Option<()> {
        AddSpan::repeat(1, ring, memory, process);
        Some(())
    }
}

struct AddSpan;

impl Step for AddSpan {
    const RUNTIME: Kinds = Kinds::OTEL;

    #[inline(always)]
    fn run(_turn: u64, ring: Ring, memory: impl Memory, process: &Runtime) -> Option<()> {
        let address = memory.word(thread_local::address(memory, &process.otel)?);
        if address == 0 {
            return None;
        }
        ring.open_chunk(chunk::SPAN, 0)?;
        let Record { head, attributes } = ring.at(ring.scratch().cursor)?;
        // SAFETY: the length is that of `head`.
        unsafe { memory.copy((&raw mut *head).cast(), HEAD_LEN as u32, address) }.then_some(())?;
        let len = opaque(u64::from(head.attributes_len).min(MAX_ATTRIBUTES as u64));
        let from = address.wrapping_add(HEAD_LEN as u64);
        // SAFETY: the length is checked against that of `attributes`.
        let is_read = len <= MAX_ATTRIBUTES as u64
            && unsafe { memory.copy(attributes.as_mut_ptr(), len as u32, from) };
        head.attributes_len = if is_read { len as u16 } else { 0 };
        ring.grow_chunk((HEAD_LEN as u64 + u64::from(head.attributes_len)).next_multiple_of(8))
    }
}
