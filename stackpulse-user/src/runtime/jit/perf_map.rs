//! `/tmp/perf-PID.map`: lines of `START SIZE NAME`, the numbers in hex.

use super::index::{Action, Change, Code};
use super::output::Output;

const MAX_LINE: usize = 64 << 10;
/// Longer names are cut.
const MAX_NAME: usize = 1024;

#[derive(Clone, Default)]
pub struct PerfMap {
    /// We are within a line that was too long.
    is_skipping: bool,
}

impl PerfMap {
    /// Returns how many bytes it is done with.
    pub fn parse(&mut self, bytes: &[u8], out: &mut Output<'_>) -> usize {
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            let is_whole = line.ends_with(b"\n");
            if !is_whole && !self.is_skipping && line.len() <= MAX_LINE {
                return bytes.len() - line.len();
            }
            if std::mem::replace(&mut self.is_skipping, !is_whole) || line.trim_ascii().is_empty() {
                continue;
            }
            match change(line, out.written.0).filter(|_| line.len() <= MAX_LINE) {
                Some(change) if change.range.is_empty() => {}
                Some(change) => out.changes.push_back(change),
                None => *out.skipped += 1,
            }
        }
        bytes.len()
    }
}

fn change(mut line: &[u8], time_ns: u64) -> Option<Change> {
    let mut number = || {
        line = line.trim_ascii_start();
        let word = line.split_off(..line.iter().position(u8::is_ascii_whitespace)?)?;
        u64::from_str_radix(str::from_utf8(word.strip_prefix(b"0x").unwrap_or(word)).ok()?, 16).ok()
    };
    let (start, size) = (number()?, number()?);
    let name = Some(line.trim_ascii()).filter(|name| !name.is_empty())?;
    let action = Action::Load(Code::Function { name: text(name), lines: None, unwinding: None });
    Some(Change { time_ns, is_exact: false, range: start..start.checked_add(size)?, action })
}

/// A name that a target chose.
pub fn text(bytes: &[u8]) -> std::sync::Arc<str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME)]).into()
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    /// The starts and names, the count of malformed lines, and how much is left over.
    fn read(mut text: &[u8], rng: &mut fastrand::Rng) -> (Vec<(u64, String)>, u64, usize) {
        let (mut map, mut partial) = (PerfMap::default(), Vec::new());
        let (mut changes, mut skipped) = (VecDeque::new(), 0);
        while !text.is_empty() {
            let most = if text.len() > 200 { 9000 } else { 9 };
            partial.extend(text.split_off(..rng.usize(1..=text.len().min(most))).unwrap());
            let mut out = Output { changes: &mut changes, written: (0, 0), skipped: &mut skipped };
            partial.drain(..map.parse(&partial, &mut out));
        }
        let entry = |change: Change| match change.action {
            Action::Load(Code::Function { name, .. }) => (change.range.start, name.to_string()),
            _ => panic!("a map only loads functions"),
        };
        (changes.into_iter().map(entry).collect(), skipped, partial.len())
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
