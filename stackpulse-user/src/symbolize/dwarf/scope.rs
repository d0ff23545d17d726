//! One function at an address, real or inlined.

use std::sync::Arc;

use super::language::Language;
use crate::model::Symbol;

#[derive(Default)]
pub struct Scope {
    pub name: Option<Arc<str>>,
    pub linkage_name: Option<Arc<str>>,
    /// Where the function is defined.
    pub own_file: Option<Arc<str>>,
    pub start_line: u32,
    pub is_local: bool,
    pub language: Language,
    /// The place in it.
    pub file: Option<Arc<str>>,
    pub line: u32,
}

impl Scope {
    /// `None` without a name.
    pub fn into_symbol(self) -> Option<Symbol> {
        let Self { name, linkage_name, own_file, start_line, file, line, .. } = self;
        // With a start line, a symbol takes the file of its place for its own unless it names another.
        let start_line = if own_file.is_some() { start_line } else { 0 };
        let declared_in = own_file.filter(|own| start_line == 0 || Some(own) != file.as_ref());
        Some(Symbol { function: name?, file, line, linkage_name, declared_in, start_line })
    }
}
