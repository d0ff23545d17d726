//! The codings of columns that are more than a row of numbers.

use super::varint::{Cursor, Malformed, Put, unzigzag, zigzag};
use crate::model::Sample;

/// A column without the zeros at its end, so that a field that no item uses takes no room.
pub fn optional<T>(items: &[T], field: impl Fn(&T) -> u64) -> Vec<u8> {
    let used = items.iter().rposition(|item| field(item) != 0).map_or(0, |last| last + 1);
    let mut column = Vec::new();
    items[..used].iter().for_each(|item| column.number(field(item)));
    column
}

/// Writes ids as two columns. An id that is used for the first time is next to the last such one,
/// and is written as a step from it. The others are written whole, so that their repeats compress.
#[derive(Default)]
pub struct IdWriter {
    whole: Vec<u8>,
    /// For each id, its step + 1, or 0 if it is in `whole`.
    steps: Vec<u8>,
    steps_used: usize,
    stepped_to: u64,
    highest: u64,
}

impl IdWriter {
    #[inline]
    pub fn add(&mut self, id: u32) {
        let id = u64::from(id);
        // Frames get their ids from the leaf on, and stacks use them from the root on.
        if id > self.highest || id + 1 == self.stepped_to {
            self.steps.number(zigzag(self.stepped_to, id) + 1);
            (self.stepped_to, self.highest) = (id, id.max(self.highest));
            self.steps_used = self.steps.len();
        } else {
            self.steps.push(0);
            self.whole.number(id);
        }
    }

    /// The whole ids, and the optional column of steps.
    pub fn finish(mut self) -> [Vec<u8>; 2] {
        self.steps.truncate(self.steps_used);
        [self.whole, self.steps]
    }
}

pub struct IdReader<'a> {
    whole: Cursor<'a>,
    steps: Cursor<'a>,
    stepped_to: u64,
}

impl<'a> IdReader<'a> {
    pub fn new(whole: Cursor<'a>, steps: Cursor<'a>) -> Self {
        Self { whole, steps, stepped_to: 0 }
    }

    #[inline]
    pub fn id(&mut self) -> Result<u64, Malformed> {
        let Some(step) = self.steps.number_or_zero()?.checked_sub(1) else {
            return self.whole.number();
        };
        self.stepped_to = unzigzag(self.stepped_to, step);
        Ok(self.stepped_to)
    }
}

/// The length of an interval is often its weight. If not, its last digits are noise that would
/// take more room than the rest, so it is rounded to microseconds as times are. A short one is not,
/// since readers count the waits or calls that a sample stands for as its weight over its length.
pub fn encode_duration(sample: &Sample) -> u64 {
    match sample.duration_ns {
        0 => 0,
        same if same == sample.weight => 1,
        short @ ..100_000 => short << 1,
        long => (long.saturating_add(500) / 1000) << 1 | 1,
    }
}

pub fn decode_duration(code: u64, weight: u64) -> u64 {
    match code {
        1 => weight,
        _ if code & 1 == 0 => code >> 1,
        _ => (code >> 1).saturating_mul(1000),
    }
}
