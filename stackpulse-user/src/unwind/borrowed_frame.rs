//! Generated code that makes no frame, but runs in that of the interpreter which jumped to it, as
//! PHP's does. The interpreter's rule then leads from it to the caller.

use std::ops::Range;
use std::rc::Rc;

use super::arch::Flow;
use super::machine::Machine;
use super::rule::{Offsets, Rule, Step};
use super::table::Table;
use crate::elf::Elf;
use crate::model::{Abi, ElfAddress};

/// At how many places of the function its rule is looked up.
const PROBES: u64 = 9;
/// No more of a function is searched for jumps.
const MAX_FUNCTION: u64 = 1 << 20;
const MAX_PARTS: usize = 4;

/// The frame of a function, between its prologue and its epilogue.
#[derive(Clone, Copy)]
pub struct BorrowedFrame(Offsets);

impl BorrowedFrame {
    /// Takes the most frequent rule, since any one place may be in an epilogue or a call.
    pub fn of(table: &Table, function: &Range<ElfAddress>) -> Option<Self> {
        let stride = (function.end - function.start) / (PROBES + 1);
        let rule = |probe| table.stated_rule(function.start + probe * stride);
        let rules: Vec<Rule> = (1..=PROBES).filter_map(rule).collect();
        match rules.iter().max_by_key(|rule| rules.iter().filter(|other| other == rule).count())? {
            Rule::Offsets(offsets) => Some(Self(*offsets)),
            _ => None,
        }
    }

    /// The code elsewhere that `function` jumps to and that has its frame: what the compiler has
    /// split off as cold. It needs no symbol.
    pub fn cold_parts(
        self,
        elf: &Elf,
        table: &Table,
        function: &Range<ElfAddress>,
    ) -> Vec<Range<ElfAddress>> {
        let len = (function.end - function.start).min(MAX_FUNCTION);
        let code = elf.loaded(function.start, len).unwrap_or_default();
        let (mut parts, mut offset) = (vec![function.clone()], 0);
        let decode = |at: u64| elf.abi?.decode(code.get(at as usize..)?, (function.start + at).0);
        while offset < code.len() as u64 && parts.len() <= MAX_PARTS {
            let Some(instruction) = decode(offset) else { break };
            offset += instruction.len;
            if let Flow::Jump(target) | Flow::Branch(target) = instruction.flow
                && let target = ElfAddress(target)
                && !parts.iter().any(|part| part.contains(&target))
                && let Some(Rule::Offsets(rule)) = table.stated_rule(target)
                && (rule.base, rule.offset) == (self.0.base, self.0.offset)
            {
                parts.extend(table.function_around(target));
            }
        }
        parts.split_off(1)
    }

    pub fn step(self) -> Rc<Step> {
        Step::shared(Rule::Offsets(self.0))
    }

    /// Sets the registers so that [`Self::step`] applies, and says whether it does.
    ///
    /// The code may be in a stub, which has moved the stack pointer by one of `depths`, or has made
    /// a frame record. Only a return address that `is_caller` proves which.
    pub fn enter(
        self,
        machine: &mut Machine<'_>,
        depths: &[u64],
        is_caller: impl Fn(u64) -> bool,
    ) -> bool {
        let (rule, abi) = (&self.0, machine.abi);
        let slot = |register| {
            let &(_, words) = rule.saves().iter().find(|&&(saved, _)| saved == register)?;
            Some(i64::from(words) * abi.word() as i64)
        };
        let Some(return_slot) = slot(abi.return_address()) else { return false };
        let try_cfa = |machine: &mut Machine<'_>, cfa: u64| {
            let is_found = cfa > machine.sp()
                && machine.read(cfa.wrapping_add_signed(return_slot)).is_ok_and(|word| {
                    is_caller(abi.strip_signature(word)) || abi.narrower(word).any(&is_caller)
                });
            if is_found {
                machine.set(rule.base, cfa.wrapping_sub_signed(rule.offset.into()));
            }
            is_found
        };
        let has_record = rule.base == abi.fp() || abi == Abi::Aarch64;
        let Some(record_slot) = slot(abi.fp()).filter(|_| has_record) else {
            let cfa = machine.sp().wrapping_add_signed(rule.offset.into());
            return depths.iter().any(|&depth| try_cfa(machine, cfa.wrapping_add(depth)));
        };
        let Ok(record) = machine.get(abi.fp()) else { return false };
        try_cfa(machine, record.wrapping_sub_signed(record_slot))
            || (machine.read(record))
                .is_ok_and(|outer| try_cfa(machine, outer.wrapping_sub_signed(record_slot)))
    }
}
