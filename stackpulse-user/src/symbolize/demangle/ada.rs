//! Ada, as GNAT encodes it: `shop__basket__total` is `shop.basket.total`. See `exp_dbug.ads` in
//! GCC's `gcc/ada`. A C function can have such a name too, so only DWARF tells that it is Ada.

const OPERATORS: [(&str, &str); 19] = [
    ("abs", "abs"),
    ("add", "+"),
    ("and", "and"),
    ("concat", "&"),
    ("divide", "/"),
    ("eq", "="),
    ("expon", "**"),
    ("ge", ">="),
    ("gt", ">"),
    ("le", "<="),
    ("lt", "<"),
    ("mod", "mod"),
    ("multiply", "*"),
    ("ne", "/="),
    ("not", "not"),
    ("or", "or"),
    ("rem", "rem"),
    ("subtract", "-"),
    ("xor", "xor"),
];

/// The second and later overloads keep their numbers, as in `shop.total#2`.
pub fn demangle(name: &str) -> String {
    let mut plain = String::new();
    for part in name.strip_prefix("_ada_").unwrap_or(name).split("__") {
        if !plain.is_empty() {
            let is_number = part.starts_with(|first: char| first.is_ascii_digit());
            plain.push(if is_number { '#' } else { '.' });
        }
        match OPERATORS.iter().find(|(word, _)| part.strip_prefix('O') == Some(word)) {
            Some((_, operator)) => plain.extend(["\"", operator, "\""]),
            None => plain.push_str(part),
        }
    }
    plain
}
