//! `co_linetable`, as CPython's `Objects/lnotab_notes.txt` and `InternalDocs/code_objects.md` have it.

/// The line of the instruction at `index`, or 0 if it has none.
pub fn line(minor: u8, table: &[u8], first_line: u32, index: i32) -> u32 {
    // A frame that has not started yet.
    let Ok(index) = u64::try_from(index) else { return first_line };
    let (mut end, mut line) = (0, first_line);
    let mut step = |(bytes, delta): (u64, Option<i32>)| {
        end += bytes;
        line = line.wrapping_add_signed(delta.unwrap_or(0));
        (2 * index < end).then_some(delta.map_or(0, |_| line))
    };
    let found = if minor == 10 {
        table.as_chunks().0.iter().copied().map(pair).find_map(&mut step)
    } else {
        table.chunk_by(|_, next| next & 0x80 == 0).map(location).find_map(&mut step)
    };
    found.unwrap_or(0)
}

/// How many bytes of code an entry of 3.10 covers, and its distance from the line before.
fn pair([bytes, delta]: [u8; 2]) -> (u64, Option<i32>) {
    (bytes.into(), (delta != 0x80).then_some((delta as i8).into()))
}

/// The same from 3.11 on. Only the first byte of an entry has its high bit set.
fn location(entry: &[u8]) -> (u64, Option<i32>) {
    let delta = match entry[0] >> 3 & 15 {
        0..=9 => Some(0),
        form @ 10..=12 => Some(i32::from(form) - 10),
        13 | 14 => Some(signed(&entry[1..])),
        _ => None,
    };
    (2 * (u64::from(entry[0] & 7) + 1), delta)
}

/// Groups of six bits, the lowest first, with the sign in the lowest bit.
fn signed(bytes: &[u8]) -> i32 {
    let len = bytes.iter().position(|byte| byte & 0x40 == 0).map_or(0, |last| last + 1);
    let value = bytes[..len].iter().rfold(0_u32, |value, byte| value << 6 | u32::from(byte & 0x3f));
    if value & 1 == 0 { (value >> 1) as i32 } else { -((value >> 1) as i32) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_moves_the_line() {
        let lines =
            |minor: u8, table: &[u8]| [-1, 0, 1, 2, 3, 4, 5].map(|at| line(minor, table, 10, at));
        assert_eq!(
            lines(10, &[4, 1, 0, 127, 2, 2, 2, 0x80, 2, 0xff]),
            [10, 11, 11, 140, 0, 139, 0]
        );
        // One line on, for two instructions; 129 on; no line; one back, in the long form.
        let table = [0xd9, 0, 5, 0xe8, 0x42, 4, 0xf8, 0xf0, 3, 0, 1, 1];
        assert_eq!(lines(11, &table), [10, 11, 11, 140, 0, 139, 0]);
    }

    #[test]
    fn nothing_beyond_a_table_has_a_line() {
        for seed in 0..2000 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let table: Vec<u8> = (0..rng.usize(..40)).map(|_| rng.u8(..)).collect();
            assert_eq!(line(rng.u8(10..12), &table, rng.u32(..), 40 * 128), 0);
        }
    }
}
