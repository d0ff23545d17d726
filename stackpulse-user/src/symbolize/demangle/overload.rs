//! Finds where a mangled C++ function's own name ends and its parameters start, at a small part of
//! the cost of demangling it: <https://itanium-cxx-abi.github.io/cxx-abi/abi.html#mangling>.

use std::hash::Hasher;

use rustc_hash::FxHasher;

const MAX_DEPTH: u32 = 64;

/// A function's mangled name, in the parts that its overloads share and those that they do not.
pub struct Overload<'a> {
    /// A hash of its scope, its name and its template arguments.
    pub family: u64,
    qualifiers: &'a [u8],
    /// The parameters, and the suffix of a compiler's copy.
    rest: &'a [u8],
}

impl<'a> Overload<'a> {
    /// `None` for a thunk, for a function within another, and if an expression is among the template
    /// arguments.
    pub fn of(name: &'a [u8]) -> Option<Self> {
        let mut rest =
            name.strip_prefix(b"_Z").filter(|it| !matches!(it, [b'G' | b'T' | b'Z', ..]))?;
        let (mut family, mut qualifiers) = (FxHasher::default(), &[][..]);
        let is_nested = eat(&mut rest, b'N');
        if is_nested {
            qualifiers = take_while(&mut rest, |byte| b"rVKRO".contains(&byte));
        }
        loop {
            // Marks a `static` function.
            eat(&mut rest, b'L');
            let start = rest;
            skip(&mut rest, Place::Name, 0)?;
            let part: &[u8] = match &start[..start.len() - rest.len()] {
                // The variants of a constructor are one function.
                [b'C', _] => b"C",
                [b'D', _] => b"D",
                // A unary operator is shown like the binary one.
                b"ad" => b"an",
                b"de" => b"ml",
                b"ng" => b"mi",
                b"ps" => b"pl",
                part => part,
            };
            family.write(part);
            let goes_on = part == b"St" || matches!(rest, [b'I' | b'B', ..]);
            if if is_nested { eat(&mut rest, b'E') } else { !goes_on } {
                return Some(Self { family: family.finish(), qualifiers, rest });
            }
        }
    }

    /// Whether `other` is another function of this name.
    pub fn competes_with(&self, other: &Self) -> bool {
        let parameters = |it: &Self| it.rest.split(|&byte| byte == b'.').next();
        self.family == other.family
            && (self.qualifiers, parameters(self)) != (other.qualifiers, parameters(other))
    }
}

/// Some letters mean one thing in a name, and another in a type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Name,
    Type,
    TemplateArgument,
}

fn eat(rest: &mut &[u8], byte: u8) -> bool {
    rest.strip_prefix(&[byte]).map(|after| *rest = after).is_some()
}

fn take_while<'a>(rest: &mut &'a [u8], keep: impl Fn(u8) -> bool) -> &'a [u8] {
    let len = rest.iter().position(|&byte| !keep(byte)).unwrap_or(rest.len());
    rest.split_off(..len).unwrap_or_default()
}

fn skip_through(rest: &mut &[u8], last: u8) -> Option<()> {
    take_while(rest, |byte| byte != last);
    eat(rest, last).then_some(())
}

fn skip_list(rest: &mut &[u8], place: Place, depth: u32) -> Option<()> {
    while !eat(rest, b'E') {
        skip(rest, place, depth)?;
    }
    Some(())
}

/// Skips one part of a name, or one type.
fn skip(rest: &mut &[u8], place: Place, depth: u32) -> Option<()> {
    let depth = Some(depth + 1).filter(|&depth| depth < MAX_DEPTH)?;
    if rest.first()?.is_ascii_digit() {
        let digits = take_while(rest, |byte| byte.is_ascii_digit());
        let len = digits.iter().take(6).fold(0, |len, digit| len * 10 + usize::from(digit - b'0'));
        return rest.split_off(..len).map(drop);
    }
    let second = |rest: &mut &[u8]| rest.split_off_first().map(drop);
    match (*rest.split_off_first()?, *rest.first()?) {
        (b'X', _) | (b'D', b't' | b'T' | b'v') | (b'L', b'_') => None,
        (b'S', b'a'..=b'z') | (b'C', b'0'..=b'9') | (b'D' | b'_', _) => second(rest),
        (b'S' | b'T' | b'A', _) | (b'U', b't') => skip_through(rest, b'_'),
        (b'N', _) => skip_list(rest, Place::Name, depth),
        (b'I' | b'J', _) => skip_list(rest, Place::TemplateArgument, depth),
        // A function's type, the function that holds a local type, and a lambda.
        (b'F' | b'Z', _) => skip_list(rest, Place::Type, depth),
        (b'U', b'l') => skip_list(rest, Place::Type, depth).and_then(|()| skip_through(rest, b'_')),
        // A constant: its type, then its value.
        (b'L', _) if place == Place::TemplateArgument => {
            skip(rest, Place::Type, depth).and_then(|()| skip_through(rest, b'E'))
        }
        // Operators, of which a conversion names a type.
        (b'c', b'v') if place == Place::Name => {
            second(rest).and_then(|()| skip(rest, Place::Type, depth))
        }
        (b'a'..=b'z', _) if place == Place::Name => second(rest),
        (b'B' | b'K' | b'P', _) | (b'R' | b'O', b'A'..=b'D' | b'F'..=b'z' | b'0'..=b'9') => {
            skip(rest, place, depth)
        }
        _ => Some(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overloads_are_of_one_family_and_nothing_else_is() {
        let families = [
            ["_Z6encodei", "_ZL6encodePKc"],
            ["_ZN4mill6encodeEi", "_ZN4millL6encodeEl.cold"],
            ["_ZN4mill4Gear2atEi", "_ZNK4mill4Gear2atEi"],
            ["_ZN4mill4GearC2Ei", "_ZN4mill4GearC1ERKS0_"],
            ["_ZN4mill4GearaSERKS0_", "_ZN4mill4GearaSEOS0_"],
            ["_ZN4mill4GearcvPKcEv", "_ZNK4mill4GearcvPKcEv"],
            ["_ZN4GearIiLi3EE4turnB5cxx11Ed", "_ZN4GearIiLi3EE4turnB5cxx11Ef"],
            ["_ZN4GearIiLi4EE4turnB5cxx11Ed", "_ZN4GearIiLi4EE4turnB5cxx11Ef"],
            ["_ZSt3maxIiEvT_", "_ZSt3maxIiEvT_S0_"],
            ["_ZSt3maxIlEvT_", "_ZSt3maxIlEvT_S0_"],
            ["_Z4eachIZ5servedEUlvE0_EvT_", "_Z4eachIZ5servedEUlvE0_EvT_i"],
            ["_ZN4GearngEv", "_ZN4GearmiEi"],
            ["_Znwm", "_ZnwmSt11align_val_t"],
        ];
        let mut seen = std::collections::BTreeSet::new();
        for names in families {
            let [one, other] = names.map(|name| Overload::of(name.as_bytes()).unwrap());
            assert!(one.competes_with(&other) && !one.competes_with(&one), "{names:?}");
            assert!(seen.insert(one.family), "{names:?}");
        }
    }
}
