//! What is left to send of a spool.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ops::Range;

use super::cursor::Progress;
use super::payload::{Payload, halves};
use crate::agent::ranges::Ranges;

/// A payload, or some of its entries.
pub struct Piece<'a> {
    payload: &'a Payload,
    /// How many entries the spool's earlier payloads have.
    offset: u64,
    entries: Range<usize>,
    /// Made once, so that a retry is the same request, which a server can know for a repeat.
    pub body: Cow<'a, [u8]>,
    /// How often a rate limit has refused it.
    pub throttles: u32,
}

impl Piece<'_> {
    pub fn can_split(&self) -> bool {
        self.entries.len() > 1
    }
}

pub struct Pieces<'a> {
    pub waiting: VecDeque<Piece<'a>>,
    pub progress: Progress,
}

impl<'a> Pieces<'a> {
    pub fn new(payloads: &'a [Payload], progress: Progress) -> Self {
        let (mut pieces, mut offset) = (Self { waiting: VecDeque::new(), progress }, 0);
        for payload in payloads.iter().skip(pieces.progress.payloads) {
            let end = offset + payload.entries() as u64;
            let mut rest = Ranges::default();
            rest.insert(offset..end);
            pieces.progress.done.iter().for_each(|done| rest.remove(done));
            for range in rest.iter() {
                let entries = (range.start - offset) as usize..(range.end - offset) as usize;
                let piece = pieces.cut(payload, offset, entries);
                pieces.waiting.push_back(piece);
            }
            offset = end;
        }
        pieces
    }

    fn cut(&mut self, payload: &'a Payload, offset: u64, entries: Range<usize>) -> Piece<'a> {
        let body = if entries.len() == payload.entries() {
            payload.body()
        } else {
            self.progress.cuts = self.progress.cuts.saturating_add(1);
            payload.piece(entries.clone(), self.progress.cuts)
        };
        Piece { payload, offset, entries, body, throttles: 0 }
    }

    pub fn split(&mut self, Piece { payload, offset, entries, .. }: Piece<'a>) {
        let [first, second] = halves(entries).map(|half| self.cut(payload, offset, half));
        self.waiting.push_front(second);
        self.waiting.push_front(first);
    }

    /// It is sent, or given up.
    pub fn finish(&mut self, Piece { offset, entries, .. }: &Piece<'_>) {
        self.progress.done.insert(offset + entries.start as u64..offset + entries.end as u64);
    }
}
