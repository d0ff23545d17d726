//! The instructions of a function, told from any data among them.
//!
//! They are found by following the flow from its start. Only the cases of a `switch` and the handlers
//! of exceptions cannot be reached so. In a function that may have those, the gaps are decoded too, and
//! must then fit exactly between the instructions that are known.

use std::collections::BTreeMap;
use std::ops::Range;

use super::code::Code;
use super::instruction::{Flow, Instruction, Source, Value};
use crate::elf::number;
use crate::model::ElfAddress;

/// How far before a jump through a table its target is added up, in instructions.
const SUM_REACH: usize = 8;

pub struct Body {
    pub extent: Range<ElfAddress>,
    pub instructions: BTreeMap<ElfAddress, Instruction>,
}

impl Body {
    pub fn read(
        code: &Code<'_>,
        extent: Range<ElfAddress>,
        start: ElfAddress,
    ) -> Result<Self, String> {
        let bytes = code.bytes(&extent)?;
        let mut body = Self { extent, instructions: BTreeMap::new() };
        body.follow(code, &bytes, start)?;
        if body.may_hide_code(code) {
            let mut data = BTreeMap::new();
            body.instructions.values().for_each(|instruction| note_data(instruction, &mut data));
            body.fill_gaps(code, &bytes, data)?;
        }
        body.check()?;
        Ok(body)
    }

    fn decode(
        &self,
        code: &Code<'_>,
        bytes: &[u8],
        address: ElfAddress,
    ) -> Result<Instruction, String> {
        let rest = bytes.get((address - self.extent.start) as usize..).unwrap_or_default();
        code.decode(rest, address).ok_or_else(|| unclear(address))
    }

    fn follow(&mut self, code: &Code<'_>, bytes: &[u8], start: ElfAddress) -> Result<(), String> {
        let mut pending = vec![start];
        while let Some(address) = pending.pop() {
            if !self.extent.contains(&address) || self.instructions.contains_key(&address) {
                continue;
            }
            let instruction = self.decode(code, bytes, address)?;
            pending.extend(target(&instruction));
            if matches!(instruction.flow, Flow::Next | Flow::Call | Flow::Branch(_)) {
                pending.push(address + instruction.len);
            }
            self.instructions.insert(address, instruction);
        }
        Ok(())
    }

    fn may_hide_code(&self, code: &Code<'_>) -> bool {
        let has_handlers =
            code.is_go(self.extent.start) || code.file.elf.section(".gcc_except_table").is_some();
        self.instructions.iter().any(|(&address, instruction)| match instruction.flow {
            Flow::Call => has_handlers,
            Flow::Computed(source) => self.is_switch(code, address, source),
            _ => false,
        })
    }

    /// `data` has the start and the end of what the code reads.
    fn fill_gaps(
        &mut self,
        code: &Code<'_>,
        bytes: &[u8],
        mut data: BTreeMap<ElfAddress, ElfAddress>,
    ) -> Result<(), String> {
        let mut address = self.extent.start;
        while address < self.extent.end {
            if let Some(known) = self.instructions.get(&address) {
                address = address + known.len;
            } else if let Some(&end) = data.get(&address) {
                address = end;
            } else {
                let instruction = self.decode(code, bytes, address)?;
                note_data(&instruction, &mut data);
                self.instructions.insert(address, instruction);
            }
        }
        let is_code = |(&start, &end): (&ElfAddress, &ElfAddress)| {
            let (&last, instruction) = self.instructions.range(..end).next_back()?;
            (start < last + instruction.len).then_some(start)
        };
        data.iter().find_map(is_code).map_or(Ok(()), |start| Err(unclear(start)))
    }

    /// No two instructions may overlap, and no jump may lead between them.
    fn check(&self) -> Result<(), String> {
        let mut end = self.extent.start;
        for (&address, instruction) in &self.instructions {
            let inner = target(instruction).filter(|target| self.extent.contains(target));
            if address < end || inner.is_some_and(|it| !self.instructions.contains_key(&it)) {
                return Err(unclear(address));
            }
            end = address + instruction.len;
        }
        Ok(())
    }

    /// Whether the computed jump at `address` stays within the function.
    pub fn is_switch(&self, code: &Code<'_>, address: ElfAddress, source: Source) -> bool {
        let is_plain = match source {
            Source::Switch => true,
            Source::Slot(_) => return false,
            Source::Register(register) => {
                let mut before = self.instructions.range(..address).rev().take(SUM_REACH);
                before.any(|(_, instruction)| instruction.value == Value::Sum { to: register })
            }
            Source::Table(table) => {
                let first = code.file.elf.loaded(table, 8).ok().and_then(|it| number(&it, 0, 8));
                first.is_some_and(|first| self.extent.contains(&ElfAddress(first)))
            }
            Source::Unknown => false,
        };
        is_plain || code.is_go(address) || code.has_frame(address)
    }

    pub fn jumps_to(&self, address: ElfAddress) -> bool {
        self.instructions.values().any(|instruction| target(instruction) == Some(address))
    }
}

fn target(instruction: &Instruction) -> Option<ElfAddress> {
    if let Flow::Jump(target) | Flow::Branch(target) = instruction.flow {
        Some(target)
    } else {
        None
    }
}

fn note_data(instruction: &Instruction, data: &mut BTreeMap<ElfAddress, ElfAddress>) {
    if let Value::Load(bytes) = &instruction.value
        && !bytes.is_empty()
    {
        data.insert(bytes.start, bytes.end);
    }
}

fn unclear(address: ElfAddress) -> String {
    format!("its instructions cannot be told from data at {address:#x}")
}
