//! OCaml: `camlShop__total_271` is `Shop.total_271`.
//!
//! The number stays, as in perf: it is all that tells one `fun` or `loop` of a module from another.

/// Modules are joined by `__` up to OCaml 5.0, and then by `.` or `$`. An operator's characters are
/// in hex, after `$` or `$$`.
pub fn demangle(name: &str) -> Option<String> {
    let mut rest = name.strip_prefix("caml")?;
    if !rest.starts_with(|first: char| first.is_ascii_uppercase()) {
        return None;
    }
    let mut plain = String::new();
    while let Some(next) = rest.chars().next() {
        let (character, len) = match next {
            '_' if rest.starts_with("__") && !plain.ends_with('.') => ('.', 2),
            '$' if plain.contains('.') => escaped(rest).unwrap_or(('.', 1)),
            '$' => ('.', 1),
            other => (other, other.len_utf8()),
        };
        plain.push(character);
        rest = &rest[len..];
    }
    // Without a module it is a C function.
    plain.contains('.').then_some(plain)
}

/// The character that `text` starts with, and the length of its escape.
fn escaped(text: &str) -> Option<(char, usize)> {
    let start = if text.starts_with("$$") { 2 } else { 1 };
    let byte = u8::from_str_radix(text.get(start..start + 2)?, 16).ok()?;
    byte.is_ascii_punctuation().then_some((byte.into(), start + 2))
}
