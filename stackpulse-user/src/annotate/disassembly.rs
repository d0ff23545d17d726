//! One function's instructions, with their lines and the names of their targets.

use std::ops::Range;

use super::binary::Binary;
use super::decode::{Flow, Instruction, decode};
use crate::elf::{Plt, Reference};
use crate::model::{Abi, ElfAddress, Symbol};
use crate::symbolize::demangle;

/// The largest real functions, such as interpreters' loops, have a tenth of this.
const MAX_LEN: u64 = 2 << 20;

pub struct Disassembly {
    pub instructions: Vec<Instruction>,
    /// For each instruction: what it calls or jumps to, if that is another function and has a name.
    pub labels: Vec<Option<String>>,
    /// For each instruction: its function, and then those that are inlined there.
    pub symbols: Vec<Vec<Symbol>>,
}

impl Disassembly {
    pub fn read(
        binary: &mut Binary,
        range: &Range<ElfAddress>,
        is_intel: bool,
    ) -> Result<Self, String> {
        let elf = binary.elf.clone();
        let abi = elf.abi.ok_or("its architecture is not x86 or AArch64")?;
        if range.end - range.start > MAX_LEN {
            return Err(format!("it is larger than {} MB", MAX_LEN >> 20));
        }
        let code = elf.code(range).map_err(|error| format!("its file is damaged: {error}"))?;
        let mut instructions = decode(abi, &code, range.start, is_intel);
        let (references, mut plt) = (elf.references(range), Plt::default());
        let labels = instructions.iter_mut().map(|it| {
            let end = it.address + it.len;
            if let Some((&place, reference)) = references.range(it.address..end).next() {
                // On x86 a distance counts from the instruction's end.
                let beyond = if abi == Abi::Aarch64 { 0 } else { end - place };
                if let Some(name) = relocate(it, reference, beyond) {
                    return Some(name);
                }
            }
            match it.target {
                Some(target) if range.contains(&target) && it.flow != Flow::Call => None,
                Some(target) => binary.label(target),
                None if it.flow == Flow::Call => {
                    let bytes = &code[(it.address - range.start) as usize..][..it.len as usize];
                    plt.callee(&elf, bytes, end).map(|name| demangle(&name))
                }
                None => None,
            }
        });
        let labels = labels.collect();
        let symbols = binary.symbols(instructions.iter().map(|it| it.address));
        Ok(Self { instructions, labels, symbols })
    }

    /// The index of the instruction that holds `address`.
    pub fn index_of(&self, address: ElfAddress) -> Option<usize> {
        let index = self.instructions.partition_point(|it| it.address <= address).checked_sub(1)?;
        let found = &self.instructions[index];
        (address - found.address < found.len).then_some(index)
    }

    /// The index of the instruction that the one at `index` may jump to.
    pub fn jump(&self, index: usize) -> Option<usize> {
        let Instruction { flow, target, .. } = self.instructions[index];
        self.index_of(target.filter(|_| flow != Flow::Call)?)
    }
}

/// In a module's file, an operand that the kernel fills in is 0. Returns the name that stands for it,
/// unless it is a target in the module itself.
fn relocate(instruction: &mut Instruction, reference: &Reference, beyond: u64) -> Option<String> {
    let Some(unfilled) = instruction.target.take() else { return reference.name.clone() };
    instruction.target = reference.address.map(|address| address + beyond);
    let filled = instruction.target.map(|it| format!("{:#x}", it.0)).unwrap_or_default();
    let text = instruction.text.replace(&format!("{:#x}", unfilled.0), &filled);
    instruction.text = text.trim_end().into();
    reference.name.clone().filter(|_| instruction.target.is_none())
}
