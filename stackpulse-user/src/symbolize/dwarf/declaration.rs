//! What DWARF says of a function, whichever copy of it was sampled.
//!
//! An inlined or cloned copy refers to an abstract entry, and a method's definition to its
//! declaration. Each leaves out what the other says: sections 2.13.2 and 3.3.8 of
//! <https://dwarfstd.org/doc/DWARF5.pdf>.

use std::sync::Arc;

use gimli::{AttributeValue, DebugInfoOffset, UnitOffset};

use super::entries::Unit;
use super::language::Language;
use super::nesting::is_class;
use super::paths::{file_path, without_detours};
use super::reader::Reader;
use crate::symbolize::demangle::{ada, demangle, is_mangled, linkage_name};

/// How many references are followed at most, and how many scopes are named.
const MAX_HOPS: u32 = 8;
const MAX_SCOPES: u32 = 16;
/// Bounds the search for a lambda's number.
const MAX_SIBLINGS: usize = 1024;

#[derive(Clone, Default)]
pub struct Declaration {
    /// Demangled.
    pub name: Option<Arc<str>>,
    pub linkage_name: Option<Arc<str>>,
    pub file: Option<File>,
    /// 0 if unknown.
    pub line: u32,
    /// Other units cannot call it, and so may have another function of its name.
    pub is_local: bool,
    pub language: Language,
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
    language: Language,
    /// Of how many others this function is a scope.
    level: u32,
    plain: Option<String>,
    mangled: Option<String>,
    file: Option<File>,
    line: Option<u64>,
    is_external: bool,
    hops: u32,
    has_left_unit: bool,
}

impl Declaration {
    pub fn of<'a>(
        reader: &Reader<'a>,
        unit: &Unit<'a>,
        entry: UnitOffset,
        language: Language,
    ) -> Self {
        let mut search = Search { language, ..Search::default() };
        search.visit(reader, unit, entry);
        Self {
            name: search.name().map(Into::into),
            linkage_name: search.mangled.as_deref().and_then(linkage_name).map(Into::into),
            file: search.file,
            line: search.line.unwrap_or(0) as u32,
            is_local: !search.is_external,
            language,
        }
    }
}

impl Search {
    fn name(&self) -> Option<String> {
        let name = self.mangled.as_ref().or(self.plain.as_ref())?;
        Some(if self.language == Language::Ada { ada::demangle(name) } else { demangle(name) })
    }

    fn visit<'a>(&mut self, reader: &Reader<'a>, unit: &Unit<'a>, at: UnitOffset) -> Option<()> {
        let entry = unit.entry(at).ok()?;
        let text = |name: gimli::DwAt| reader.text(unit, entry.attr_value(name)?);
        let number = |name: gimli::DwAt| entry.attr(name)?.udata_value();
        // The last name holds: GCC gives each variant of a constructor its own, but not when inlined.
        let mangled = text(gimli::DW_AT_linkage_name)
            .or_else(|| text(gimli::DW_AT_MIPS_linkage_name))
            .filter(|name| is_mangled(name));
        self.mangled = mangled.or(self.mangled.take());
        if self.mangled.is_none() {
            self.plain = text(gimli::DW_AT_name).or(self.plain.take());
        }
        self.is_external |= entry.attr(gimli::DW_AT_external).is_some();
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
        let Some(next) = origin.or_else(|| entry.attr_value(gimli::DW_AT_specification)) else {
            // GCC mangles no name for what is local. An external function without one is `extern "C"`.
            if self.mangled.is_none() && !self.is_external && self.language.has_scopes() {
                let scope = self.scope(reader, unit, at, self.level)?;
                self.plain = Some(format!("{scope}::{}", self.plain.as_ref()?));
            }
            return Some(());
        };
        match next {
            _ if self.hops > MAX_HOPS => None,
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

    /// The whole name of the namespace, class or function that holds `inner`.
    fn scope<'a>(
        &self,
        reader: &Reader<'a>,
        unit: &Unit<'a>,
        inner: UnitOffset,
        level: u32,
    ) -> Option<String> {
        let at = reader.sections.nesting(unit).parent(inner).filter(|_| level < MAX_SCOPES)?;
        let entry = unit.entry(at).ok()?;
        if entry.tag() == gimli::DW_TAG_subprogram {
            let mut outer = Self { language: self.language, level: level + 1, ..Self::default() };
            outer.visit(reader, unit, at);
            return outer.name();
        }
        let name = entry.attr_value(gimli::DW_AT_name).and_then(|name| reader.text(unit, name));
        let name = name.unwrap_or_else(|| match entry.tag() {
            gimli::DW_TAG_namespace => "(anonymous namespace)".into(),
            _ => lambda(reader, unit, at).unwrap_or_else(|| "{unnamed type}".into()),
        });
        Some(match self.scope(reader, unit, at, level + 1) {
            Some(outer) => format!("{outer}::{name}"),
            None => name,
        })
    }
}

/// The name of a class that has none. Those of one function are numbered in the order of the source,
/// which outlasts most edits, as a line's number would not.
fn lambda(reader: &Reader<'_>, unit: &Unit<'_>, class: UnitOffset) -> Option<String> {
    let place = |at: UnitOffset| {
        let entry = unit.entry(at).ok()?;
        let number = |name: gimli::DwAt| entry.attr(name)?.udata_value();
        (is_class(entry.tag()) && entry.attr(gimli::DW_AT_name).is_none())
            .then(|| (number(gimli::DW_AT_decl_line), number(gimli::DW_AT_decl_column)))
    };
    let (nesting, own) = (reader.sections.nesting(unit), place(class)?);
    let is_function =
        |&at: &UnitOffset| unit.entry(at).is_ok_and(|it| it.tag() == gimli::DW_TAG_subprogram);
    let siblings = nesting.children(nesting.parent(class).filter(is_function)?).take(MAX_SIBLINGS);
    let earlier = siblings.filter_map(place).filter(|&other| other < own).count();
    Some(format!("{{lambda#{}}}", earlier + 1))
}
