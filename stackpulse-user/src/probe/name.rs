//! Whether a symbol is the function that the user has named.

use memchr::memmem;

use crate::symbolize::demangle::{demangle, is_mangled, original, with_parameters};

pub struct Name<'a> {
    text: &'a str,
    /// As in `memcpy@GLIBC_2.14`.
    version: Option<&'a str>,
    /// Every spelling of the name has it, so that few symbols need to be demangled.
    word: &'a str,
}

impl<'a> Name<'a> {
    pub fn new(text: &'a str) -> Self {
        // Go has versions of modules within names, but a name does not end in one.
        let (name, version) = match text.split_once('@') {
            Some((name, version)) if !name.contains('/') => {
                (name, Some(version.trim_start_matches('@')))
            }
            _ => (text, None),
        };
        let is_part = |it: char| it.is_ascii_alphanumeric() || it == '_';
        let plain = name.split(['(', '<', '[']).next().unwrap_or_default();
        let word = plain.rsplit(|it| !is_part(it)).next().unwrap_or_default();
        // Mangling abbreviates operators, and the names of the standard library's classes.
        let is_abbreviated = name.contains("operator") || name.starts_with("std::");
        Self { text: name, version, word: if is_abbreviated { "" } else { word } }
    }

    pub fn matches(&self, symbol: &[u8], version: &[u8]) -> bool {
        if self.version.is_some_and(|own| own.as_bytes() != version)
            || memmem::find(symbol, self.word.as_bytes()).is_none()
        {
            return false;
        }
        let symbol = String::from_utf8_lossy(symbol);
        let is_it = |text: &str| text == self.text || without_arguments(text) == self.text;
        let whole = original(&symbol);
        symbol == self.text
            || !is_fragment(&symbol)
                && (is_it(whole)
                    || is_mangled(whole) && is_it(&demangle(whole))
                    || self.text.contains('(') && self.has_parameters_of(whole))
    }

    fn has_parameters_of(&self, symbol: &str) -> bool {
        let tight = |text: &str| text.replace(' ', "");
        symbol.starts_with("_Z")
            && with_parameters(symbol).is_some_and(|full| tight(&full) == tight(self.text))
    }
}

/// A piece that the compiler has split off. Unlike a specialised copy, it is not called in the
/// function's place.
pub fn is_fragment(symbol: &str) -> bool {
    let suffix = &symbol[original(symbol).len()..];
    suffix.contains(".cold") || suffix.contains("part.")
}

/// A name without the arguments of its templates or generics, which stands for all of its instances.
fn without_arguments(name: &str) -> String {
    let mut depth = 0_u32;
    let is_outside = |letter: &char| {
        depth += u32::from(matches!(letter, '<' | '['));
        let was_outside = depth == 0;
        depth = depth.saturating_sub(matches!(letter, '>' | ']').into());
        was_outside
    };
    name.chars().filter(is_outside).collect::<String>().trim_end_matches(':').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_function_has_many_spellings() {
        let turn = "_ZN4mill4GearIiLi3EE4turnEd";
        for (name, symbol, version, expected) in [
            (turn, turn, "", true),
            ("mill::Gear<int, 3>::turn", turn, "", true),
            ("mill::Gear::turn", turn, "", true),
            ("mill::Gear<int,3>::turn(double)", turn, "", true),
            ("mill::Gear<int, 3>::turn(int)", turn, "", false),
            ("turn", turn, "", false),
            ("operator new", "_Znwm", "GLIBCXX_3.4", true),
            ("shop::sell", "_ZN4shop4sell17h0123456789abcdefE", "", true),
            ("main.(*Shop).Sell", "main.(*Shop).Sell", "", true),
            ("main.Sum", "main.Sum[go.shape.int]", "", true),
            ("parse", "parse.constprop.0", "", true),
            ("parse", "parse.cold", "", false),
            ("parse", "parse.part.0", "", false),
            ("parse.part.0", "parse.part.0", "", true),
            ("memcpy@@GLIBC_2.14", "memcpy", "GLIBC_2.14", true),
            ("memcpy@GLIBC_2.14", "memcpy", "GLIBC_2.2.5", false),
        ] {
            let found = Name::new(name).matches(symbol.as_bytes(), version.as_bytes());
            assert_eq!(found, expected, "{name} as {symbol}");
        }
    }
}
