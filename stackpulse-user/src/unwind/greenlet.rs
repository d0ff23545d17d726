//! Python's greenlets, on which gevent and eventlet are built.
//!
//! They share their thread's stack, and a switch copies one's part out and the next one's in:
//! <https://github.com/python-greenlet/greenlet/blob/3.1.1/src/greenlet/TUserGreenlet.cpp>. The tables
//! lead from a greenlet's first frame on to whatever others have left above it. The library is often
//! stripped, so that frame is found by what it calls: only it calls `PyObject_Call`.

use std::ops::Range;
use std::path::Path;

use super::arch::{Effect, Flow};
use super::rule::Rule;
use crate::elf::{Elf, Plt};
use crate::model::{Abi, ElfAddress, Truncation};

/// The library has about 100 KB of code.
const MAX_CODE: u64 = 2 << 20;

/// The places in the library whose rules are wrong.
#[derive(Default)]
pub struct Greenlet {
    /// The calls that run a greenlet's function, each by its last byte.
    starts: Vec<ElfAddress>,
    returns: Vec<ElfAddress>,
    /// From where the stack pointer has moved to the next greenlet, until its frames are back.
    restores: Vec<Range<ElfAddress>>,
}

impl Greenlet {
    /// `None` for any other file.
    pub fn read(path: &Path, elf: &Elf, abi: Abi) -> Option<Self> {
        let name = path.file_name()?.as_encoded_bytes();
        let text = elf.section(".text").filter(|_| name.starts_with(b"_greenlet."))?;
        let code = elf.loaded(text.address, text.size.min(MAX_CODE)).ok()?;
        let (mut found, mut plt) = (Self::default(), Plt::default());
        let (mut offset, mut moved_sp, mut restore) = (0, false, None);
        while let Some(rest) = code.get(offset..).filter(|rest| !rest.is_empty()) {
            let address = text.address + offset as u64;
            let Some(instruction) = abi.decode(rest, address.0) else {
                offset += 1;
                continue;
            };
            let (end, moves) = (address + instruction.len, |register| {
                instruction.effects.contains(&Effect::Clobber(register))
            });
            if moved_sp && moves(abi.fp()) {
                restore = Some(address);
            }
            moved_sp = moves(abi.sp());
            match instruction.flow {
                Flow::Call => {
                    found.restores.extend(restore.take().map(|start| start..end));
                    let callee = plt.callee(elf, &rest[..instruction.len as usize], end);
                    found
                        .starts
                        .extend((callee.as_deref() == Some("PyObject_Call")).then(|| end - 1));
                }
                Flow::Return => found.returns.push(address),
                _ => {}
            }
            offset += instruction.len as usize;
        }
        Some(found)
    }

    /// The rule for the instruction at `address` in `function`, if the table's is wrong.
    pub fn rule(&self, address: ElfAddress, function: &Range<ElfAddress>) -> Option<Rule> {
        let has = |places: &[ElfAddress]| places.iter().any(|place| function.contains(place));
        if self.restores.iter().any(|range| range.contains(&address)) {
            return Some(Rule::Stop(Truncation::Unreadable));
        }
        // Before 2.0 the function also runs for the creator, and then returns.
        let is_root = self.starts.contains(&address) || !has(&self.returns);
        has(&self.starts).then_some(if is_root {
            Rule::Root
        } else {
            Rule::Stop(Truncation::NoRule)
        })
    }
}
