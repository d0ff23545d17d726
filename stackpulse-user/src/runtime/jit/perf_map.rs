//! `/tmp/perf-PID.map`: lines of `START SIZE NAME`, the numbers in hex.

use std::io::BufRead;

use super::record::{Item, Kind, Record};

const MAX_LINE: usize = 64 << 10;

#[derive(Clone, Default)]
pub struct PerfMap {
    /// We are within a line that was too long.
    is_skipping: bool,
}

impl PerfMap {
    pub fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<Item<'a>> {
        // This is the standard library's one way to `memchr`.
        let line = &bytes[..(&bytes[..]).skip_until(b'\n').ok().filter(|&len| len > 0)?];
        let is_whole = line.ends_with(b"\n");
        if !is_whole && !self.is_skipping && line.len() <= MAX_LINE {
            return None;
        }
        *bytes = &bytes[line.len()..];
        if std::mem::replace(&mut self.is_skipping, !is_whole) || line.trim_ascii().is_empty() {
            return Some(Item::Other);
        }
        Some(match record(line).filter(|_| line.len() <= MAX_LINE) {
            Some(record) if record.range.is_empty() => Item::Other,
            Some(record) => Item::Record(record),
            None => Item::Malformed,
        })
    }

    pub fn is_between_records(&self) -> bool {
        !self.is_skipping
    }
}

fn record(mut line: &[u8]) -> Option<Record<'_>> {
    let mut number = || {
        line = line.trim_ascii_start();
        let word = line.split_off(..line.iter().position(u8::is_ascii_whitespace)?)?;
        u64::from_str_radix(str::from_utf8(word.strip_prefix(b"0x").unwrap_or(word)).ok()?, 16).ok()
    };
    let (start, size) = (number()?, number()?);
    let name = Some(line.trim_ascii()).filter(|name| !name.is_empty())?;
    let kind = Kind::Load { name, lines: None, eh_frame: None };
    Some(Record { range: start..start.checked_add(size)?, time_ns: None, kind })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::jit::record::text;

    /// The starts and names, the count of malformed lines, and how much is left over.
    fn read(mut input: &[u8], rng: &mut fastrand::Rng) -> (Vec<(u64, String)>, u64, usize) {
        let (mut map, mut partial) = (PerfMap::default(), Vec::new());
        let (mut entries, mut skipped) = (Vec::new(), 0);
        while !input.is_empty() {
            let most = if input.len() > 200 { 9000 } else { 9 };
            partial.extend(input.split_off(..rng.usize(1..=input.len().min(most))).unwrap());
            let mut rest = &partial[..];
            while let Some(item) = map.next(&mut rest) {
                match item {
                    Item::Record(Record { range, kind: Kind::Load { name, .. }, .. }) => {
                        entries.push((range.start, text(name).to_string()));
                    }
                    Item::Record(_) => panic!("a map only loads functions"),
                    Item::Malformed => skipped += 1,
                    Item::Other => {}
                }
            }
            partial = rest.into();
        }
        (entries, skipped, partial.len())
    }

    #[test]
    fn lines_may_come_in_any_pieces_and_bad_ones_are_counted() {
        let long = "x".repeat(2 * MAX_LINE);
        let text = format!(
            "1 1 {long}\n10 8 a b\n0x020  0x4 名\r\n\nzz 1 c\n30 4\n5 0 d\nffffffffffffffff 2 e\n40 4 ha"
        );
        for seed in 0..50 {
            let expected = vec![(0x10, "a b".into()), (0x20, "名".into())];
            assert_eq!(
                read(text.as_bytes(), &mut fastrand::Rng::with_seed(seed)),
                (expected, 4, 7)
            );
        }
    }
}
