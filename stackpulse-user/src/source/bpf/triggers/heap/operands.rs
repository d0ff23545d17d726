//! Tells BPF where the arguments of the targets' own USDT probes are.

use std::sync::Mutex;
use std::sync::atomic::Ordering;

use stackpulse_common::heap::{MAX_OPERANDS, Operands};

use crate::sys::shared::Shared;
use crate::sys::sync::lock;

#[derive(Default)]
pub struct OperandTable(Mutex<Option<Array>>);

struct Array {
    memory: Shared,
    known: Vec<Operands>,
    capacity: usize,
}

impl OperandTable {
    pub(super) fn map(&self, memory: Shared, has_cookies: bool) {
        let capacity = if has_cookies { MAX_OPERANDS as usize } else { 0 };
        *lock(&self.0) = Some(Array { memory, known: Vec::new(), capacity });
    }

    /// The cookie for a probe with these.
    pub fn cookie(&self, operands: Operands) -> Result<u64, String> {
        let mut array = lock(&self.0);
        let array = array.as_mut().filter(|it| it.capacity > 0).ok_or("that needs Linux 6.1")?;
        let index = array.known.iter().position(|it| *it == operands).unwrap_or(array.known.len());
        if index == array.capacity {
            return Err(format!("their arguments come in over {MAX_OPERANDS} ways"));
        }
        if index == array.known.len() {
            array.known.push(operands);
            let words: [u64; 3] = bytemuck::cast(operands);
            for (offset, word) in (index * size_of::<Operands>()..).step_by(8).zip(words) {
                array.memory.word(offset).store(word, Ordering::SeqCst);
            }
        }
        Ok(index as u64)
    }
}
