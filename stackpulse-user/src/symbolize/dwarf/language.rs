//! The language of a unit, as far as it bears on names.

use gimli::AttributeValue;

use super::entries::Unit;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Language {
    Ada,
    Cpp,
    Fortran,
    Rust,
    #[default]
    Other,
}

impl Language {
    pub fn of(unit: &Unit<'_>) -> Self {
        let root = unit.entry(unit.header.root_offset()).ok();
        let Some(AttributeValue::Language(code)) =
            root.and_then(|root| root.attr_value(gimli::DW_AT_language))
        else {
            return Self::Other;
        };
        // Each edition of a language has its own code: <https://dwarfstd.org/languages.html>.
        let name = code.static_string().and_then(|name| name.strip_prefix("DW_LANG_"));
        let families = [
            ("Ada", Self::Ada),
            ("C_plus_plus", Self::Cpp),
            ("Fortran", Self::Fortran),
            ("Rust", Self::Rust),
        ];
        let is_own = |(family, _): &(&str, Self)| name.is_some_and(|it| it.starts_with(family));
        families.into_iter().find(is_own).map_or(Self::Other, |(_, language)| language)
    }

    /// Whether the entries around a function's are a part of its name.
    pub fn has_scopes(self) -> bool {
        matches!(self, Self::Cpp | Self::Fortran)
    }

    /// Whether its symbols cannot be told from C's, so that only DWARF has their true names.
    pub fn has_plain_symbols(self) -> bool {
        matches!(self, Self::Ada | Self::Fortran)
    }
}
