//! Joins what a symbol table and DWARF say of kernel frames.

use std::path::Path;
use std::sync::Arc;

use crate::elf::Elf;
use crate::model::{Batch, ElfAddress, Naming};
use crate::symbolize::demangle::demangle;
use crate::symbolize::dwarf::{Dwarf, Scope};
use crate::symbolize::query::Query;

/// What a symbol table says of an instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    pub name: String,
    /// Of the instruction, from the function's start.
    pub offset: u64,
}

/// The DWARF of a vmlinux.
pub struct CoreDwarf {
    dwarf: Dwarf,
    /// What the core's offsets count from.
    start: ElfAddress,
}

impl CoreDwarf {
    /// Offsets count from the symbol `start`.
    pub fn open(vmlinux: &Arc<Elf>, start: &str, notes: &mut Vec<String>) -> Option<Self> {
        let opened = match vmlinux.addresses_of([start]) {
            [Some(start)] => Dwarf::open(vmlinux, None)
                .map(|dwarf| Self { dwarf, start })
                .map_err(|error| format!("{error}; {}", error.cure())),
            [None] => Err(format!("it has no symbol {start}; install it again")),
        };
        let tell = |cause: &String| {
            notes.push(format!("vmlinux gives no lines: {cause}"));
        };
        opened.inspect_err(tell).ok()
    }

    pub fn scopes(&mut self, queries: &[Query]) -> Vec<Vec<Scope>> {
        scopes(&mut self.dwarf, queries.iter().map(|query| self.start + query.instruction().0))
    }
}

/// The kernel's DWARF is never split.
pub fn scopes(dwarf: &mut Dwarf, addresses: impl Iterator<Item = ElfAddress>) -> Vec<Vec<Scope>> {
    let addresses: Vec<_> = addresses.collect();
    let scopes = dwarf.scopes(&addresses, &|_| Box::new(std::iter::empty()), Path::new(""));
    dwarf.release();
    scopes
}

/// DWARF's name comes first: the kernel's symbols are those of wrappers, copies and aliases.
pub fn combine(
    queries: &[Query],
    functions: Vec<Option<Function>>,
    scopes: Option<Vec<Vec<Scope>>>,
    out: &mut Batch,
) {
    let mut all_scopes = scopes.unwrap_or_default().into_iter();
    for (query, function) in queries.iter().zip(functions) {
        let mut scopes = all_scopes.next().unwrap_or_default();
        let Some(Function { name, offset }) = function else { continue };
        // `__pfx_NAME` is the padding before a function, which makes no calls. What looked like a
        // return address is that function's first instruction, at which an interrupt came.
        let (name, offset) = match name.strip_prefix("__pfx_") {
            Some(name) => {
                scopes.clear();
                (name, Some(0))
            }
            None => (&*name, offset.saturating_add(query.is_return.into()).try_into().ok()),
        };
        if scopes.is_empty() {
            scopes.push(Scope::default());
        }
        scopes[0].name.get_or_insert_with(|| demangle(name).into());
        let symbols = scopes.into_iter().filter_map(Scope::into_symbol).collect();
        out.namings.push(Naming { frame: query.frame, offset, symbols });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_that_was_interrupted_at_its_start_keeps_its_own_name() {
        let frame = crate::model::FrameId(0);
        let query = Query { frame, address: ElfAddress(0x110), is_return: true, function: None };
        let padding = Function { name: "__pfx_vfs_read".into(), offset: 0xf };
        let mut out = Batch::default();
        combine(&[query], vec![Some(padding)], None, &mut out);
        let Naming { offset, symbols, .. } = &out.namings[0];
        assert_eq!((&*symbols[0].function, *offset), ("vfs_read", Some(0)));
    }
}
