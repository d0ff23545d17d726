//! A unit, and a walk over its entries without recursion.

use gimli::{Abbreviation, EntriesRaw, UnitOffset};

use super::bytes::Bytes;

pub type Unit<'a> = gimli::Unit<Bytes<'a>>;

/// Visits `top`, or the unit's root, and all below it. `visit` must read or skip the attributes.
pub fn each_entry<'u, 'a>(
    unit: &'u Unit<'a>,
    top: Option<UnitOffset>,
    mut visit: impl FnMut(
        &mut EntriesRaw<'u, Bytes<'a>>,
        &Abbreviation,
        UnitOffset,
        isize,
    ) -> Option<()>,
) -> Option<()> {
    let mut raw = unit.entries_raw(top).ok()?;
    loop {
        let (entry, depth) = (raw.next_offset(), raw.next_depth());
        if let Some(kind) = raw.read_abbreviation().ok()? {
            visit(&mut raw, kind, entry, depth)?;
        }
        if raw.next_depth() <= 0 {
            return Some(());
        }
    }
}
