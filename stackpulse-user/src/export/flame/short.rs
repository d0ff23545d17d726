//! Names for narrow boxes. Long Rust and C++ names differ at their ends, so the ends are kept.

/// The last two parts of a qualified name, without parameters or generic arguments.
pub fn shorten(name: &str) -> Option<String> {
    // `<Type as Trait>::method` becomes `Type::method`.
    let unwrapped = name.strip_prefix('<');
    let (mut bare, mut depth, mut in_trait) = (String::new(), 0_u32, false);
    let mut is_wrapped = unwrapped.is_some();
    for character in unwrapped.unwrap_or(name).replace("->", "").chars() {
        match character {
            '<' | '(' => depth += 1,
            '>' if depth == 0 && is_wrapped => (is_wrapped, in_trait) = (false, false),
            '>' | ')' => depth = depth.checked_sub(1)?,
            _ if depth == 0 && !in_trait => bare.push(character),
            _ => {}
        }
        if is_wrapped && bare.ends_with(" as ") {
            bare.truncate(bare.len() - " as ".len());
            in_trait = true;
        }
    }
    let parts: Vec<&str> = bare.split("::").filter(|part| !part.is_empty()).collect();
    let short = parts.last_chunk::<2>()?.join("::");
    (depth == 0 && short != name).then_some(short)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_telling_part_is_kept() {
        for (name, short) in [
            ("rustc_middle::ty::Ty::walk::<fn() -> u8>", Some("Ty::walk")),
            ("<alloc::vec::Vec<T> as core::ops::Drop>::drop", Some("Vec::drop")),
            ("std::map<int, a::b>::find(int const&) const", Some("map::find const")),
            ("ns::Stream::operator<<(int)", None),
            ("Cart.total (cart.py)", None),
            ("main", None),
        ] {
            assert_eq!(super::shorten(name).as_deref(), short);
        }
    }
}
