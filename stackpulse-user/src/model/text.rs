//! Text that a target chose.

use std::borrow::Cow;

/// `text` with `?` for each character that a terminal would act on, or that reorders its line.
pub fn printable(text: &str) -> Cow<'_, str> {
    let acts =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if text.contains(acts) { text.replace(acts, "?").into() } else { text.into() }
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

#[cfg(test)]
mod tests {
    #[test]
    fn escapes_and_overrides_are_replaced_and_letters_kept() {
        assert_eq!(super::printable("é\x1b[2J\n\u{9b}\u{202e}名"), "é?[2J???名");
    }
}
