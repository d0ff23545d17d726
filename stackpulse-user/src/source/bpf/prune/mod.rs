//! Removes from a program the code that its settings turn off.
//!
//! The verifier would do that too, but only after it has analysed all of the code, of which a native
//! target needs a tenth. That was most of the cost of starting a recording.

mod instruction;
mod reach;
#[cfg(test)]
mod tests;

use aya_obj::Function;
use aya_obj::generated::{bpf_insn, bpf_line_info};

use instruction::{JUMP, Kind, LONG_JUMP};
use reach::Reach;
pub use reach::Settings;

/// `function` with only what can run under `settings`.
pub fn prune(function: &Function, settings: Settings<'_>) -> Function {
    let old = &function.instructions[..];
    let reach = reach::of(old, settings);
    let kept = kept(old, &reach);
    // What is removed has the place of the next instruction that stays.
    let mut places = vec![0_u32; old.len() + 1];
    (0..old.len()).for_each(|at| places[at + 1] = places[at] + u32::from(kept[at]));
    let distance = |from: usize, to: usize| places[to] as i32 - places[from] as i32 - 1;

    let mut pruned = Function { instructions: Vec::new(), ..function.clone() };
    for (at, mut new) in old.iter().copied().enumerate().filter(|&(at, _)| kept[at]) {
        match Kind::of(old, at) {
            Kind::Branch(to) if reach[at].falls => new.off = distance(at, to) as i16,
            Kind::Jump(to) if new.code == LONG_JUMP => new.imm = distance(at, to),
            Kind::Branch(to) | Kind::Jump(to) => {
                new = bpf_insn { off: distance(at, to) as i16, ..JUMP };
            }
            Kind::Call(Some(to)) | Kind::Wide(Some(to)) => new.imm = distance(at, to),
            _ => {}
        }
        pruned.instructions.push(new);
    }

    let functions = &mut pruned.func_info.func_info;
    functions.retain(|info| reach[info.insn_off as usize].is_reached);
    functions.iter_mut().for_each(|info| info.insn_off = places[info.insn_off as usize]);
    pruned.func_info.num_info = functions.len() as u32;
    pruned.line_info.line_info = lines(&function.line_info.line_info, &places);
    pruned.line_info.num_info = pruned.line_info.line_info.len() as u32;
    pruned
}

/// All that is reached, but for the jumps that lead to the next such instruction.
fn kept(code: &[bpf_insn], reach: &[Reach]) -> Vec<bool> {
    let (mut kept, mut next) = (vec![false; code.len()], code.len());
    for at in (0..code.len()).rev().filter(|&at| reach[at].is_reached) {
        let Reach { jumps, falls, .. } = reach[at];
        kept[at] = match Kind::of(code, at) {
            Kind::Branch(_) if !jumps => false,
            Kind::Branch(_) if falls => true,
            Kind::Branch(to) | Kind::Jump(to) => !(at + 1..=next).contains(&to),
            _ => true,
        };
        next = if kept[at] { at } else { next };
    }
    kept
}

/// Of the lines that come to one place, the last is that of the instruction there. The kernel refuses more.
fn lines(old: &[bpf_line_info], places: &[u32]) -> Vec<bpf_line_info> {
    let mut lines: Vec<bpf_line_info> = Vec::new();
    for line in old {
        let insn_off = places[line.insn_off as usize];
        lines.pop_if(|last| last.insn_off == insn_off);
        lines.push(bpf_line_info { insn_off, ..*line });
    }
    lines.pop_if(|last| Some(&last.insn_off) == places.last());
    lines
}
