//! How much stack the BPF programs take, counted as the oldest verifier does: see
//! `check_max_stack_depth` in `kernel/bpf/verifier.c`. A new kernel would not show the excess.

use std::collections::HashMap;

use anyhow::Result;
use object::read::elf::ElfFile64;
use object::{
    LittleEndian as LE, Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind,
};

/// For a whole chain of calls, even in dead code.
const LIMIT: i64 = 512;
const FRAME_POINTER: u8 = 10;

/// A section's index, and an offset in it.
type Place = (usize, i64);

struct Function {
    name: String,
    frame: i64,
    /// Also places that are no functions.
    callees: Vec<Place>,
}

/// Describes the deepest chain of calls, if that is over the limit.
pub fn excess(object: &[u8]) -> Result<Option<String>> {
    let functions = functions(&ElfFile64::parse(object)?)?;
    let chains = functions.values().map(|function| deepest(&functions, function));
    let worst = chains.max().filter(|&(bytes, _)| bytes > LIMIT);
    Ok(worst.map(|(bytes, chain)| format!("{bytes} bytes of stack are over {LIMIT}:\n{chain}")))
}

fn deepest(all: &HashMap<Place, Function>, function: &Function) -> (i64, String) {
    let callees = function.callees.iter().filter_map(|place| all.get(place));
    let (bytes, chain) = callees.map(|callee| deepest(all, callee)).max().unwrap_or_default();
    let Function { name, frame, .. } = function;
    (bytes + (frame.max(&1) + 31) / 32 * 32, format!("{frame:5} {name}\n{chain}"))
}

/// <https://docs.kernel.org/bpf/standardization/instruction-set.html>
fn functions(file: &ElfFile64<'_, LE>) -> Result<HashMap<Place, Function>> {
    let mut functions = HashMap::new();
    for symbol in file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text) {
        let Some(index) = symbol.section_index() else { continue };
        let section = file.section_by_index(index)?;
        let target = |(at, relocation): (u64, object::Relocation)| {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
            let symbol = file.symbol_by_index(symbol).ok()?;
            Some((at as i64, (symbol.section_index()?.0, symbol.address() as i64)))
        };
        let targets: HashMap<i64, Place> = section.relocations().filter_map(target).collect();
        let start = symbol.address() as i64;
        let code = section.data_range(symbol.address(), symbol.size())?.unwrap_or_default();
        let (mut frame, mut callees, mut copy) = (0, Vec::new(), None);
        for (at, &[opcode, registers, offset @ .., a, b, c, d]) in
            (start..).step_by(8).zip(code.as_chunks::<8>().0)
        {
            let (to, from) = (registers & 15, registers >> 4);
            let offset = i64::from(i16::from_le_bytes(offset));
            let constant = i64::from(i32::from_le_bytes([a, b, c, d]));
            let (section, base) = targets.get(&at).copied().unwrap_or((index.0, at));
            match (opcode, opcode & 7) {
                // A call, and the address of a callback.
                (0x85, _) if from == 1 => callees.push((section, base + (constant + 1) * 8)),
                (0x18, _) if targets.contains_key(&at) => callees.push((section, base + constant)),
                // The address of a variable, a load, and a store.
                (0x07, _) if copy == Some(to) => frame = frame.max(-constant),
                (_, 1) if from == FRAME_POINTER => frame = frame.max(-offset),
                (_, 2 | 3) if to == FRAME_POINTER => frame = frame.max(-offset),
                _ => {}
            }
            copy = (opcode == 0xbf && from == FRAME_POINTER).then_some(to);
        }
        let name = symbol.name()?.into();
        functions.insert((index.0, start), Function { name, frame, callees });
    }
    Ok(functions)
}
