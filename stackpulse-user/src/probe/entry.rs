//! Where a probe sees each call of a function once.

use super::body::Body;
use super::code::{Code, Function};
use super::instruction::{Fitness, Flow, Instruction, Value};
use crate::model::ElfAddress;

/// How far into a function its entry may be put, in instructions.
const MAX_PROLOGUE: usize = 12;

impl Code<'_> {
    /// There, the stack pointer and the arguments are still the caller's.
    pub fn entry(&self, function: &Function) -> Result<ElfAddress, String> {
        let (start, first) = (function.address, self.instruction(function.address)?);
        if function.is_indirect {
            return Err("it is an IFUNC, and its choices cannot be read from its code".into());
        }
        let unfit = || "the kernel cannot probe its first instruction".to_string();
        let body = self.extent(function).and_then(|extent| Body::read(self, extent, start).ok());
        let Some(body) = body else {
            return if first.fitness == Fitness::Unfit { Err(unfit()) } else { Ok(start) };
        };
        let start = if self.is_go(start) { after_stack_check(&body, start) } else { start };
        if body.jumps_to(start) {
            return Err("it starts with a loop, so a probe would count turns and not calls".into());
        }
        let mut best = None;
        for (address, instruction) in straight(&body, start).take(MAX_PROLOGUE) {
            if address != start && body.jumps_to(address) {
                break;
            }
            match instruction.fitness {
                Fitness::Good | Fitness::Nop => return Ok(address),
                Fitness::Marker => best = Some(address),
                Fitness::Unfit => {}
            }
            if instruction.flow != Flow::Next || !instruction.keeps_arguments {
                break;
            }
        }
        best.ok_or_else(unfit)
    }

    /// Like [`Self::entry`], for a probe that needs only the first argument. That can be at the first
    /// branch, which the kernel emulates. Most other instructions take a second trap, and in a virtual
    /// machine that costs four times as much as the first.
    pub fn cheapest_entry(&self, function: &Function) -> Result<ElfAddress, String> {
        const MAX_SKIPPED: usize = 32;
        let entry = self.entry(function)?;
        let body = self.extent(function).and_then(|it| Body::read(self, it, function.address).ok());
        let branch = body.and_then(|body| {
            let skipped = straight(&body, entry).take(MAX_SKIPPED);
            let (address, last) = skipped
                .take_while(|&(address, _)| !body.jumps_to(address))
                .find(|(_, it)| it.flow != Flow::Next || !it.keeps_first_argument)?;
            let is_branch = matches!(last.flow, Flow::Branch(_) | Flow::Jump(_));
            (is_branch && last.keeps_first_argument && last.fitness == Fitness::Good)
                .then_some(address)
        });
        Ok(branch.unwrap_or(entry))
    }

    /// The functions whose addresses an IFUNC's code takes, or else `function` itself. A process runs
    /// only the one that was chosen for its CPU.
    pub(super) fn implementations(&self, function: Function) -> Vec<Function> {
        let extent = function.is_indirect.then(|| self.extent(&function)).flatten();
        let body = extent.and_then(|extent| Body::read(self, extent, function.address).ok());
        let mut pages = [None; 32];
        let taken = body.iter().flat_map(|body| body.instructions.values()).filter_map(|it| {
            match it.value {
                Value::Address(address) => return Some(address),
                Value::Offset { from, amount } => return Some(pages[usize::from(from)]? + amount),
                Value::Page { to, page } => pages[usize::from(to)] = Some(page),
                _ => {}
            }
            None
        });
        let found: Vec<_> = taken
            .filter(|&address| self.extent_around(address).is_some_and(|it| it.start == address))
            .map(|address| Function { address, size: 0, is_indirect: false, ..function.clone() })
            .collect();
        if found.is_empty() { vec![function] } else { found }
    }
}

/// The instructions from `start` on, as long as they follow each other.
fn straight(body: &Body, start: ElfAddress) -> impl Iterator<Item = (ElfAddress, &Instruction)> {
    let at = |address| Some((address, body.instructions.get(&address)?));
    std::iter::successors(at(start), move |(address, instruction)| at(*address + instruction.len))
}

/// A Go function that must grow its stack, or yield, calls `runtime.morestack` and starts over. See
/// `stacksplit` in <https://github.com/golang/go/blob/go1.24.0/src/cmd/internal/obj/x86/obj6.go>.
fn after_stack_check(body: &Body, start: ElfAddress) -> ElfAddress {
    let flows = |from| straight(body, from).filter(|(_, it)| it.flow != Flow::Next);
    let starts_over =
        |block| flows(block).map(|(_, it)| it.flow).take(2).eq([Flow::Call, Flow::Jump(start)]);
    let checks =
        flows(start).take_while(|(_, it)| matches!(it.flow, Flow::Branch(to) if starts_over(to)));
    checks.last().map_or(start, |(address, check)| address + check.len)
}
