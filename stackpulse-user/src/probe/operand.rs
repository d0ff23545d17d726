//! Where an argument is: by the calling convention, or by the assembler's text in a USDT note.
//! <https://sourceware.org/systemtap/wiki/UserSpaceProbeImplementation> has the forms.

use stackpulse_common::probe::Operand;

use crate::model::Abi;

/// In the order of the words of `struct pt_regs`, each without its prefix and suffix of size.
const X86_WORDS: [&str; 20] = [
    "15", "14", "13", "12", "bp", "b", "11", "10", "9", "8", "a", "c", "d", "si", "di", "", "ip",
    "", "", "sp",
];
const X86_IP: u8 = 16;
const NOTHING: Operand = Operand {
    displacement: 0,
    base: Operand::NO_REGISTER,
    index: Operand::NO_REGISTER,
    flags: 0,
    size: 8,
};

/// An integer argument at a function's entry, counted from 0. Go has a convention of its own:
/// <https://go.dev/s/regabi>.
pub fn of_argument(abi: Abi, is_go: bool, number: usize) -> Option<Operand> {
    let base = match (abi, is_go) {
        (Abi::X86_64, false) => {
            x86_register(["%rdi", "%rsi", "%rdx", "%rcx", "%r8", "%r9"].get(number)?)?
        }
        (Abi::X86_64, true) => x86_register(
            ["%rax", "%rbx", "%rcx", "%rdi", "%rsi", "%r8", "%r9", "%r10", "%r11"].get(number)?,
        )?,
        (Abi::Aarch64, _) if number < 8 => number as u8,
        _ => return None,
    };
    Some(Operand { base, flags: Operand::SIGNED, ..NOTHING })
}

/// Parts a note's arguments. AArch64 has spaces within brackets.
pub fn split(arguments: &str) -> Vec<&str> {
    let mut is_within = false;
    let is_gap = |letter| {
        is_within = letter == '[' || is_within && letter != ']';
        letter == ' ' && !is_within
    };
    arguments.split(is_gap).filter(|it| !it.is_empty()).collect()
}

/// `distance` tells how far a symbol is from the probe.
pub fn parse(abi: Abi, text: &str, distance: &dyn Fn(&str) -> Option<i64>) -> Option<Operand> {
    let (size, place) = text.split_once('@')?;
    let size: i8 =
        size.parse().ok().filter(|size: &i8| [1, 2, 4, 8].contains(&size.unsigned_abs()))?;
    let operand = if abi == Abi::Aarch64 { aarch64(place)? } else { x86(place, distance)? };
    let flags = operand.flags | if size < 0 { Operand::SIGNED } else { 0 };
    Some(Operand { flags, size: size.unsigned_abs(), ..operand })
}

fn integer(text: &str) -> Option<i64> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let value = digits
        .strip_prefix("0x")
        .map_or_else(|| digits.parse(), |hex| i64::from_str_radix(hex, 16));
    value.ok()?.checked_mul(sign)
}

fn constant(text: &str) -> Option<Operand> {
    Some(Operand { displacement: integer(text)?.try_into().ok()?, ..NOTHING })
}

fn x86_register(text: &str) -> Option<u8> {
    let name = text.strip_prefix('%')?;
    let name = name.strip_prefix(['r', 'e']).unwrap_or(name);
    let is_numbered = name.starts_with(|it: char| it.is_ascii_digit());
    let name = name.trim_end_matches(if is_numbered { &['d', 'w', 'b'][..] } else { &['x', 'l'] });
    X86_WORDS.iter().position(|&own| own == name && !own.is_empty()).map(|word| word as u8)
}

/// `$5`, `%eax`, `-8(%rbp)`, `(%rax,%rcx,8)` or `4+total(%rip)`.
fn x86(text: &str, distance: &dyn Fn(&str) -> Option<i64>) -> Option<Operand> {
    let Some((sum, registers)) = text.strip_suffix(')').and_then(|open| open.split_once('('))
    else {
        return text
            .strip_prefix('$')
            .map_or_else(|| Some(Operand { base: x86_register(text)?, ..NOTHING }), constant);
    };
    let mut parts = registers.split(',');
    let mut register = || {
        parts.next().filter(|it| !it.is_empty()).map_or(Some(Operand::NO_REGISTER), x86_register)
    };
    let (base, index) = (register()?, register()?);
    let shift = ["1", "2", "4", "8"]
        .iter()
        .position(|&it| Some(it) == parts.clone().next().or(Some("1")))?;
    let term = |term| integer(term).or_else(|| distance(term).filter(|_| base == X86_IP));
    let mut terms = sum.split('+').filter(|it| !it.is_empty()).map(term);
    let displacement =
        terms.try_fold(0_i64, |sum, term| sum.checked_add(term?))?.try_into().ok()?;
    Some(Operand { displacement, base, index, flags: Operand::IN_MEMORY | shift as u8, ..NOTHING })
}

/// `5`, `x0`, `[sp]`, `[sp, 12]` or `[x1, x2, lsl 3]`.
fn aarch64(text: &str) -> Option<Operand> {
    let register = |name: &str| match name {
        "sp" => Some(31),
        "xzr" | "wzr" => Some(Operand::NO_REGISTER),
        _ => name.strip_prefix(['x', 'w'])?.parse().ok().filter(|&number| number < 31),
    };
    let number = |text: &str| constant(text.trim_start_matches([' ', '#']));
    let Some(address) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) else {
        return number(text).or_else(|| Some(Operand { base: register(text)?, ..NOTHING }));
    };
    let index = |name: &str| {
        Some(Operand { index: register(name).filter(|_| name.starts_with('x'))?, ..NOTHING })
    };
    let parts: Vec<_> = address.split(',').map(str::trim).collect();
    let offset = match parts[1..] {
        [] => NOTHING,
        [offset] => number(offset).or_else(|| index(offset))?,
        [offset, shift] => {
            let shift = number(shift.strip_prefix("lsl")?)
                .filter(|it| (0..4).contains(&it.displacement))?;
            Operand { flags: shift.displacement as u8, ..index(offset)? }
        }
        _ => return None,
    };
    Some(Operand { base: register(parts[0])?, flags: offset.flags | Operand::IN_MEMORY, ..offset })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_of_an_argument_is_read() {
        const NO: u8 = Operand::NO_REGISTER;
        let (memory, signed) = (Operand::IN_MEMORY, Operand::SIGNED);
        let distance = |name: &str| (name == "total").then_some(100);
        let forms = [
            (Abi::X86_64, "-4@%eax", Some((0, 10, NO, signed, 4))),
            (Abi::X86_64, "1@%r8b", Some((0, 9, NO, 0, 1))),
            (Abi::X86_64, "1@%dil", Some((0, 14, NO, 0, 1))),
            (Abi::X86_64, "-4@$-5", Some((-5, NO, NO, signed, 4))),
            (Abi::X86_64, "8@-24(%rbp)", Some((-24, 4, NO, memory, 8))),
            (Abi::X86_64, "8@(%rdx,%rbx,8)", Some((0, 12, 5, memory | 3, 8))),
            (Abi::X86_64, "4@4+total(%rip)", Some((104, 16, NO, memory, 4))),
            (Abi::X86_64, "4@other(%rip)", None),
            (Abi::X86_64, "1@%ah", None),
            (Abi::X86_64, "8f@%xmm0", None),
            (Abi::Aarch64, "-4@x19", Some((0, 19, NO, signed, 4))),
            (Abi::Aarch64, "4@7", Some((7, NO, NO, 0, 4))),
            (Abi::Aarch64, "8@[sp, 24]", Some((24, 31, NO, memory, 8))),
            (Abi::Aarch64, "8@[x1, x2, lsl 3]", Some((0, 1, 2, memory | 3, 8))),
        ];
        let mut rng = fastrand::Rng::with_seed(25);
        for (abi, text, expected) in forms {
            let fields = |it: Operand| (it.displacement, it.base, it.index, it.flags, it.size);
            assert_eq!(parse(abi, text, &distance).map(fields), expected, "{text}");
            for _ in 0..200 {
                let mut damaged = text.to_owned();
                damaged.insert(
                    rng.usize(..=text.len()),
                    rng.choice("@%$()[],+-9 é".chars().collect::<Vec<_>>()).unwrap(),
                );
                assert!(parse(abi, &damaged, &distance).is_none_or(|it| it.size <= 8));
            }
        }
        assert_eq!(split("8@[sp, 24] -4@x0"), ["8@[sp, 24]", "-4@x0"]);
    }
}
