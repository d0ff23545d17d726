//! Names for narrow boxes. Long Rust and C++ names differ at their ends, so the ends are kept.

/// The C++ operators that look like brackets. Each comes before those that it starts with.
const OPERATORS: [&str; 12] =
    ["()", "->*", "->", "<=>", "<<=", ">>=", "<<", ">>", "<=", ">=", "<", ">"];

/// The last two parts of a qualified name, without parameters or generic arguments.
pub fn shorten(name: &str) -> Option<String> {
    // `<Type as Trait>::method` becomes `Type::method`.
    let unwrapped = name.strip_prefix('<');
    let (mut bare, mut depth, mut in_trait) = (String::new(), 0_u32, false);
    let mut is_wrapped = unwrapped.is_some();
    let mut rest = unwrapped.unwrap_or(name);
    while let Some(character) = rest.chars().next() {
        let operator = OPERATORS.iter().find(|&it| rest.starts_with(it));
        if let Some(operator) = operator.filter(|_| depth == 0 && bare.ends_with("::operator")) {
            bare.push_str(operator);
            rest = &rest[operator.len()..];
            continue;
        }
        rest = &rest[character.len_utf8()..];
        match character {
            '-' if rest.starts_with('>') => rest = &rest[1..],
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
    let parts: Vec<&str> = bare.trim_end().split("::").filter(|part| !part.is_empty()).collect();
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
            ("ns::Stream::operator<<(int)", Some("Stream::operator<<")),
            ("std::function<void ()>::operator()", Some("function::operator()")),
            ("std::unique_ptr<a::b>::operator->", Some("unique_ptr::operator->")),
            ("a::b::operator< <int>(int)", Some("b::operator<")),
            ("operator<<(int)", None),
            ("Cart.total (cart.py)", None),
            ("main", None),
        ] {
            assert_eq!(super::shorten(name).as_deref(), short);
        }
    }
}
