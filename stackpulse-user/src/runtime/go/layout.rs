//! Where a Go program keeps what we read of a goroutine. All of it comes from the file itself.
//!
//! The names are those of <https://github.com/golang/go/blob/go1.24.0/src/runtime/runtime2.go>.

use std::sync::Arc;

use crate::elf::Elf;
use crate::elf::go::{Constants, Field, Table};
use crate::model::ElfAddress;

/// Far above the size of any version's `g`.
const MAX_G: u64 = 4096;
const MAX_REASONS: u64 = 128;
const MAX_REASON: u64 = 64;

/// Offsets in a `g`, which starts with the bounds of its stack.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The thread that it is on.
    pub m: usize,
    /// The registers with which it goes on.
    pub sp: usize,
    pub pc: usize,
    pub lr: usize,
    pub status: usize,
    pub wait_reason: usize,
    /// A byte that counts how often it has stopped running.
    pub stops: usize,
    /// The `go` statement that made it, and the function that it started in.
    pub creator: usize,
    pub start: usize,
    pub labels: usize,
    /// Enough for all of those.
    pub len: usize,
}

impl Layout {
    pub fn read(elf: &Elf, table: &Table) -> Option<Self> {
        let constants = Constants::of(elf);
        // It passes the type of `g` to the allocator.
        let types = table.addresses_used_by(elf, "runtime.malg").into_iter();
        types.filter_map(|it| constants.fields(it)).find_map(|g| Self::of_fields(&g, &constants))
    }

    fn of_fields(g: &[Field], constants: &Constants<'_>) -> Option<Self> {
        let offset = |fields: &[Field], name: &str| {
            let field = fields.iter().find(|it| it.name == name && it.offset < MAX_G)?;
            Some(field.offset as usize)
        };
        let saved = constants.fields(g.iter().find(|it| it.name == "sched")?.kind)?;
        let register = |name: &str| Some(offset(g, "sched")? + offset(&saved, name)?);
        offset(g, "stack").filter(|&offset| offset == 0)?;
        let all @ [m, sp, pc, lr, status, wait_reason, stops, creator, start, labels] = [
            offset(g, "m")?,
            register("sp")?,
            register("pc")?,
            register("lr")?,
            offset(g, "atomicstatus")?,
            offset(g, "waitreason")?,
            offset(g, "trackingSeq")?,
            offset(g, "gopc")?,
            offset(g, "startpc")?,
            offset(g, "labels")?,
        ];
        let len = all.into_iter().max()? + 8;
        Some(Self { m, sp, pc, lr, status, wait_reason, stops, creator, start, labels, len })
    }
}

/// The runtime's `waitReasonStrings`, whose order changes with each version.
pub fn wait_reasons(elf: &Elf, table: &Table) -> Option<Vec<Arc<str>>> {
    let constants = Constants::of(elf);
    let array = |first: ElfAddress| -> Vec<Arc<str>> {
        let texts = (0..MAX_REASONS).map_while(|at| constants.string(first + 16 * at, MAX_REASON));
        texts.map(Into::into).collect()
    };
    let are_reasons = |texts: &Vec<Arc<str>>| matches!(&texts[..], [none, first, ..] if none.is_empty() && first.starts_with("GC assist"));
    let users = ["runtime.goroutineheader", "runtime.waitReason.String"];
    users.iter().flat_map(|it| table.addresses_used_by(elf, it)).map(array).find(are_reasons)
}
