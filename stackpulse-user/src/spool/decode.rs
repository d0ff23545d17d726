//! The contents of blocks to batches in which every id is valid.

use super::columns::{IdReader, decode_duration};
use super::definitions::Definitions;
use super::header;
use super::layout::{MAX_HEADER, tag};
use super::varint::{Cursor, Malformed};
use crate::model::{
    Change, Header, Loss, LossReason, PeriodChange, Sample, State, StreamId, Summary,
};

#[derive(Default)]
pub struct Decoder {
    pub header: Option<Header>,
    /// The CRC-32 of the header's section.
    checksum: Option<u32>,
    pub definitions: Definitions,
}

impl Decoder {
    /// Adds a block to the batch. After an error, the batch holds what came before the fault.
    pub fn decode(&mut self, block: &[u8]) -> Result<(), Malformed> {
        let mut block = Cursor(block);
        while !block.is_empty() {
            let (tag, mut body) = (block.number()?, Cursor(block.bytes()?));
            match tag {
                tag::HEADER => self.header(body, header::decode)?,
                tag::HEADER_V1 => self.header(body, header::decode_v1)?,
                _ if self.header.is_none() => return Err(Malformed),
                tag::HEADER_CHECKSUM => {
                    self.check(u32::from_le_bytes(body.0.try_into().map_err(|_| Malformed)?))?;
                }
                tag::SAMPLES => self.samples(body)?,
                tag::PERIOD => self.period(body)?,
                tag::LOSS => self.loss(body)?,
                tag::NOTE => self.definitions.batch.notes.push(body.text()?.into()),
                tag::SUMMARY => {
                    let (duration_ns, profiler_cpu_ns) = (body.number()?, body.number()?);
                    let is_stopped = body.number_or_zero()? == 1;
                    self.definitions.batch.summary =
                        Some(Summary { duration_ns, profiler_cpu_ns, is_stopped });
                }
                _ => self.definitions.decode(tag, body)?,
            }
        }
        Ok(())
    }

    fn header(
        &mut self,
        body: Cursor<'_>,
        decode: fn(Cursor<'_>) -> Result<Header, Malformed>,
    ) -> Result<(), Malformed> {
        let checksum = crc32fast::hash(body.0);
        if self.header.is_none() && body.0.len() <= MAX_HEADER {
            (self.header, self.checksum) = (Some(decode(body)?), Some(checksum));
        }
        self.check(checksum)
    }

    /// A block with another header is of another recording, and its ids mean other things.
    fn check(&self, checksum: u32) -> Result<(), Malformed> {
        if self.checksum == Some(checksum) { Ok(()) } else { Err(Malformed) }
    }

    fn stream(&self, id: u64) -> Result<StreamId, Malformed> {
        let count = self.header.as_ref().map_or(0, |header| header.streams.len());
        if id < count as u64 { Ok(StreamId(id as u16)) } else { Err(Malformed) }
    }

    fn samples(&mut self, body: Cursor<'_>) -> Result<(), Malformed> {
        let [mut times, mut threads, stacks, mut cpus, mut states, mut weights, rest @ ..] =
            body.columns::<13>()?;
        let [steps, optional @ ..] = rest;
        let mut stacks = IdReader::new(stacks, steps);
        let (defined, mut time, mut weight) = (&mut self.definitions, 0, 0);
        let first = defined.batch.samples.len();
        defined.batch.samples.reserve(states.0.len().min(1 << 16));
        while !times.is_empty() {
            let time_ns = times.delta(&mut time)?.checked_mul(1000).ok_or(Malformed)?;
            let thread = defined.thread(threads.number()?);
            let stack = defined.stack(stacks.id()?);
            defined.batch.samples.push(Sample {
                cpu: cpus.small()?,
                state: State::from_code(states.number()?).ok_or(Malformed)?,
                ..Sample::new(StreamId::FIRST, time_ns, thread, stack, weights.delta(&mut weight)?)
            });
        }
        // Half-read samples would count in the wrong stream.
        self.optional_fields(first, optional)
            .inspect_err(|_| self.definitions.batch.samples.truncate(first))
    }

    /// Completes the samples from `first` on. It ends where the longest of the columns does.
    fn optional_fields(
        &mut self,
        first: usize,
        mut columns: [Cursor<'_>; 6],
    ) -> Result<(), Malformed> {
        for index in first..self.definitions.batch.samples.len() {
            if columns.iter().all(Cursor::is_empty) {
                break;
            }
            let [streams, durations, labels, links, counts, changes] = &mut columns;
            let stream = self.stream(streams.number_or_zero()?)?;
            let defined = &mut self.definitions;
            let sample = defined.batch.samples[index];
            defined.batch.samples[index] = Sample {
                stream,
                duration_ns: decode_duration(durations.number_or_zero()?, sample.weight),
                labels: labels.number_or_zero()?.checked_sub(1).map(|id| defined.label_set(id)),
                link: links.number_or_zero()?.checked_sub(1).map(|id| defined.link(id)),
                count: counts.small_or_zero()?.wrapping_add(1),
                change: match changes.number_or_zero()? {
                    0 => None,
                    code => Some(Change::from_code(code).ok_or(Malformed)?),
                },
                ..sample
            };
        }
        Ok(())
    }

    fn period(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        let (time_ns, stream) = (body.number()?, self.stream(body.number()?)?);
        let change = PeriodChange { time_ns, stream, period: body.number()?.max(1) };
        self.definitions.batch.periods.push(change);
        Ok(())
    }

    fn loss(&mut self, mut body: Cursor<'_>) -> Result<(), Malformed> {
        let loss = Loss {
            time_ns: body.number()?,
            reason: LossReason::from_code(body.number()?).ok_or(Malformed)?,
            count: body.number()?,
            stream: body.number_or_zero()?.checked_sub(1).map(|id| self.stream(id)).transpose()?,
        };
        self.definitions.batch.losses.push(loss);
        Ok(())
    }
}
