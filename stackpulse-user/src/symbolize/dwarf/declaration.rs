//! What DWARF says of a function, whichever copy of it was sampled.
//!
//! An inlined or cloned copy refers to an abstract entry, and a method's definition to its
//! declaration. Each leaves out what the other says: sections 2.13.2 and 3.3.8 of
//! <https://dwarfstd.org/doc/DWARF5.pdf>.

use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, UnitOffset};

use super::paths::{file_path, without_detours};
use super::reader::{Reader, Unit};
use crate::symbolize::demangle::{demangle, linkage_name};

/// How many references are followed at most.
const MAX_HOPS: u32 = 8;

#[derive(Clone, Default)]
pub struct Declaration {
    /// Demangled.
    pub name: Option<Arc<str>>,
    pub linkage_name: Option<Arc<str>>,
    pub file: Option<File>,
    /// 0 if unknown.
    pub line: u32,
}

#[derive(Clone)]
pub enum File {
    /// In the line table of the unit that was asked, which for a split unit is its skeleton's.
    Number(u32),
    Path(Arc<str>),
}

/// What the entries so far have said.
#[derive(Default)]
struct Search {
    plain: Option<String>,
    mangled: Option<String>,
    file: Option<File>,
    line: Option<u64>,
    hops: u32,
    has_left_unit: bool,
}

impl Declaration {
    pub fn of<'a>(reader: &Reader<'a>, unit: &Unit<'a>, entry: UnitOffset) -> Self {
        let mut search = Search::default();
        search.visit(reader, unit, entry);
        let Search { plain, mangled, file, line, .. } = search;
        Self {
            linkage_name: mangled.as_deref().and_then(linkage_name).map(Into::into),
            // Only a mangled name has the namespace and the class.
            name: mangled.or(plain).map(|name| demangle(&name).into()),
            file,
            line: line.unwrap_or(0) as u32,
        }
    }
}

impl Search {
    fn visit<'a>(&mut self, reader: &Reader<'a>, unit: &Unit<'a>, entry: UnitOffset) -> Option<()> {
        let entry = unit.entry(entry).ok()?;
        let text = |name: gimli::DwAt| reader.text(unit, entry.attr_value(name)?);
        let number = |name: gimli::DwAt| entry.attr(name)?.udata_value();
        // The last name holds: GCC gives each variant of a constructor its own, but not when inlined.
        let mangled = text(gimli::DW_AT_linkage_name)
            .or_else(|| text(gimli::DW_AT_MIPS_linkage_name))
            .filter(|name| name.starts_with("_Z") || name.starts_with("_R"));
        self.mangled = mangled.or(self.mangled.take());
        if self.mangled.is_none() {
            self.plain = text(gimli::DW_AT_name).or(self.plain.take());
        }
        // The first place holds: it is the definition's.
        self.line = self.line.or_else(|| number(gimli::DW_AT_decl_line));
        if let (None, Some(number)) = (&self.file, number(gimli::DW_AT_decl_file)) {
            self.file = if self.has_left_unit {
                file_path(reader, unit, number).map(|path| File::Path(without_detours(path)))
            } else {
                Some(File::Number(number as u32))
            };
        }

        self.hops += 1;
        let origin = entry.attr_value(gimli::DW_AT_abstract_origin);
        let next = origin.or_else(|| entry.attr_value(gimli::DW_AT_specification));
        match next.filter(|_| self.hops <= MAX_HOPS)? {
            AttributeValue::UnitRef(other) => self.visit(reader, unit, other),
            AttributeValue::DebugInfoRef(other) => self.visit_elsewhere(reader, other),
            AttributeValue::DebugInfoRefSup(other) => {
                self.visit_elsewhere(reader.supplement.as_ref()?, other)
            }
            _ => None,
        }
    }

    fn visit_elsewhere(&mut self, reader: &Reader<'_>, entry: DebugInfoOffset) -> Option<()> {
        let unit = reader.unit_around(entry)?;
        self.has_left_unit = true;
        self.visit(reader, &unit, entry.to_unit_offset(&unit.header)?)
    }
}
