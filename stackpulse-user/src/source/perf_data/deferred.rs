//! Holds samples until their user frames come.
//!
//! With `defer_callchain`, of Linux 6.19, a sample has a cookie in place of those frames. The kernel
//! walks them once, when the thread returns to user mode, and writes them with the cookie in a
//! `PERF_RECORD_CALLCHAIN_DEFERRED`. See `perf_unwind_deferred_callback` in
//! <https://github.com/torvalds/linux/blob/v6.19/kernel/events/core.c>.

use std::collections::VecDeque;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::order::Queued;
use super::weights::Weight;

/// Beyond this, a sample goes on without its user frames.
const MAX_BYTES: usize = 64 << 20;
/// What a sample or a chain costs besides its bytes.
const OVERHEAD: usize = 192;

pub struct Held {
    pub record: Queued,
    pub weights: Vec<Weight>,
    /// `None` if the user frames never came.
    pub chain: Option<Arc<[u8]>>,
}

impl Held {
    fn bytes(&self) -> usize {
        OVERHEAD + self.record.record().body.len() + size_of_val(&*self.weights)
    }
}

/// A thread's latest stay in the kernel.
struct Stay {
    cookie: u64,
    samples: Vec<Held>,
    /// It is kept, since a sample on the rest of the way to user mode gets no record of its own.
    chain: Option<Arc<[u8]>>,
}

#[derive(Default)]
pub struct Deferred {
    stays: FxHashMap<u32, Stay>,
    bytes: usize,
    /// The samples that wait no longer.
    pub released: VecDeque<Held>,
}

impl Deferred {
    pub fn is_empty(&self) -> bool {
        self.stays.is_empty()
    }

    pub fn add_sample(&mut self, tid: u32, cookie: u64, sample: Held) {
        let has_room = self.bytes < MAX_BYTES;
        match self.stay(tid, cookie) {
            Stay { samples, chain: None, .. } if has_room => {
                let bytes = sample.bytes();
                samples.push(sample);
                self.bytes += bytes;
            }
            Stay { chain, .. } => {
                let chain = chain.clone();
                self.released.push_back(Held { chain, ..sample });
            }
        }
    }

    pub fn add_chain(&mut self, tid: u32, cookie: u64, chain: &[u8]) {
        let chain = Some(Arc::from(chain));
        self.stay(tid, cookie).samples.iter_mut().for_each(|it| it.chain.clone_from(&chain));
        self.release(tid);
        if self.bytes < MAX_BYTES / 2 {
            self.bytes += kept_bytes(chain.as_ref());
            self.stays.insert(tid, Stay { cookie, samples: Vec::new(), chain });
        }
    }

    /// Ends the thread's stay, and returns whether it had one.
    pub fn release(&mut self, tid: u32) -> bool {
        let Some(Stay { samples, chain, .. }) = self.stays.remove(&tid) else { return false };
        self.bytes -= kept_bytes(chain.as_ref()) + samples.iter().map(Held::bytes).sum::<usize>();
        self.released.extend(samples);
        true
    }

    /// Returns whether there was any stay.
    pub fn release_all(&mut self) -> bool {
        let tids: Vec<u32> = self.stays.keys().copied().collect();
        tids.iter().for_each(|&tid| _ = self.release(tid));
        !tids.is_empty()
    }

    /// Another cookie means that the last one's record was lost.
    fn stay(&mut self, tid: u32, cookie: u64) -> &mut Stay {
        if self.stays.get(&tid).is_some_and(|stay| stay.cookie != cookie) {
            self.release(tid);
        }
        self.stays.entry(tid).or_insert(Stay { cookie, samples: Vec::new(), chain: None })
    }
}

fn kept_bytes(chain: Option<&Arc<[u8]>>) -> usize {
    chain.map_or(0, |chain| OVERHEAD + chain.len())
}
