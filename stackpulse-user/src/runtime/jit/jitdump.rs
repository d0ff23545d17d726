//! `jit-PID.dump`, as Linux's `tools/perf/Documentation/jitdump-specification.txt` has it.

use std::sync::Arc;

use stackpulse_common::FromBytes;

use super::index::{Action, Change, Code, Line, Unwinding};
use super::output::Output;
use super::perf_map::text;

const MAGIC: u32 = 0x4a69_5444;
const HEADER_LEN: usize = 40;
const RECORD_HEAD_LEN: usize = 16;
const MAX_RECORD: usize = 64 << 20;
/// Of one function. It is parsed for each new address in that.
const MAX_EH_FRAME: u64 = 256 << 10;
/// The flag for times that are not in nanoseconds.
const ARCH_TIMESTAMP: u64 = 1;
/// V8 fills the header's padding with this.
const V8_MARK: u32 = 0xdead_beef;
/// V8 adds this to the addresses of lines: the ELF header that `perf inject` puts before the code.
const V8_SHIFT: u64 = 0x40;

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
const UNWINDING_INFO: u32 = 4;

#[derive(Clone, Default)]
pub struct JitDump {
    state: State,
    has_times: bool,
    line_shift: u64,
    /// The address at which code is about to be loaded, and its table of lines.
    table: Option<(u64, Vec<u8>)>,
    /// That of the code that is loaded next.
    eh_frame: Option<Box<[u8]>>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    #[default]
    Header,
    Records,
    /// A length was wrong, and nothing marks where the next record starts.
    Lost,
}

impl JitDump {
    /// Returns how many bytes it is done with.
    pub fn parse(&mut self, bytes: &[u8], out: &mut Output<'_>) -> usize {
        let mut rest = bytes;
        while self.state != State::Lost {
            let (at, least) =
                if self.state == State::Header { (8, HEADER_LEN) } else { (4, RECORD_HEAD_LEN) };
            let Some(len) = rest.get(at..).and_then(|mut field| u32::take(&mut field)) else {
                return bytes.len() - rest.len();
            };
            let is_sane = (least..=MAX_RECORD).contains(&(len as usize))
                && (self.state == State::Records || rest.starts_with(&MAGIC.to_ne_bytes()));
            let understood = match rest.split_off(..len as usize) {
                _ if !is_sane => {
                    self.state = State::Lost;
                    None
                }
                None => return bytes.len() - rest.len(),
                Some(header) if self.state == State::Header => self.header(header),
                Some(record) => self.record(record, out),
            };
            *out.skipped += u64::from(understood.is_none());
        }
        bytes.len()
    }

    fn header(&mut self, header: &[u8]) -> Option<()> {
        self.state = State::Records;
        self.line_shift = if u32::take(&mut header.get(16..)?)? == V8_MARK { V8_SHIFT } else { 0 };
        self.has_times = u64::take(&mut header.get(32..)?)? & ARCH_TIMESTAMP == 0;
        Some(())
    }

    fn record(&mut self, mut record: &[u8], out: &mut Output<'_>) -> Option<()> {
        let body = &mut record;
        let (kind, _len, time_ns) = (u32::take(body)?, u32::take(body)?, u64::take(body)?);
        let mut word = || u64::take(body);
        let (start, size, action) = match kind {
            CODE_LOAD => {
                let eh_frame = self.eh_frame.take();
                let (_ids, _vma, start, size, _index) =
                    (word()?, word()?, word()?, word()?, word()?);
                let name = text(string(body)?);
                let table = self.table.take_if(|(address, _)| *address == start);
                let script = script_of(&name).filter(|_| self.line_shift == V8_SHIFT);
                let first = start.wrapping_add(self.line_shift);
                let lines = table.map(|(_, table)| lines(&mut &table[..], first, script));
                *out.skipped += u64::from(matches!(lines, Some(None)));
                // It is made for where `perf inject` puts it: `jit_write_elf` in
                // <https://github.com/torvalds/linux/blob/v6.12/tools/perf/util/genelf.c>.
                let address = start.checked_add(size.checked_next_multiple_of(8)?)?;
                let unwinding = eh_frame
                    .map(|eh_frame| Arc::new(Unwinding { eh_frame, function: start, address }));
                let code = Code::Function { name, lines: lines.flatten(), unwinding };
                (start, size, Action::Load(code))
            }
            CODE_MOVE => {
                let (_ids, _vma, from, to, size) = (word()?, word()?, word()?, word()?, word()?);
                (to, size, Action::MoveFrom(from))
            }
            DEBUG_INFO => {
                self.table = Some((word()?, body.to_vec()));
                return Some(());
            }
            UNWINDING_INFO => {
                // An `.eh_frame_hdr` comes last. V8 writes that alone for code without rules.
                let (len, index_len, _mapped_len) = (word()?, word()?, word()?);
                let len = len.checked_sub(index_len).filter(|&len| len <= MAX_EH_FRAME)?;
                self.eh_frame = Some(body.get(..len as usize)?.into()).filter(|_| len > 0);
                return Some(());
            }
            _ => return Some(()),
        };
        // A time in the future is on some other clock than ours.
        let is_exact = self.has_times && (1..=out.written.1).contains(&time_ns);
        let time_ns = if is_exact { time_ns } else { out.written.0 };
        let range = start..start.checked_add(size)?;
        out.changes.extend((size > 0).then_some(Change { time_ns, is_exact, range, action }));
        Some(())
    }
}

/// The path in a name such as `JS:*parse /srv/app.js:2:15`.
fn script_of(name: &str) -> Option<&[u8]> {
    let (place, _line) = name.rsplit_once(':')?.0.rsplit_once(':')?;
    Some(&place.as_bytes()[place.find(" /").or_else(|| place.find(" file:"))? + 1..])
}

/// V8 writes a script's path after it has freed it, and by then `free` has overwritten its start.
fn freed<'a>(body: &mut &[u8], script: &'a [u8]) -> Option<&'a [u8]> {
    const OVERWRITTEN: usize = 16;
    let (found, rest) = body.split_at_checked(script.len())?;
    *body = rest
        .strip_prefix(b"\0")
        .filter(|_| found.get(OVERWRITTEN..) == script.get(OVERWRITTEN..))?;
    Some(script)
}

fn lines(body: &mut &[u8], start: u64, script: Option<&[u8]>) -> Option<Arc<[Line]>> {
    let (mut lines, mut file) = (Vec::new(), Arc::<str>::default());
    for _ in 0..u64::take(body)? {
        let (address, number, _column) = (u64::take(body)?, u32::take(body)?, u32::take(body)?);
        let name = script.and_then(|script| freed(body, script)).or_else(|| string(body))?;
        // That byte stands for the name before.
        if name != [0xff] && name != file.as_bytes() {
            file = text(name);
        }
        let offset = address.saturating_sub(start).try_into().ok()?;
        lines.push(Line { offset, number, file: file.clone() });
    }
    lines.sort_by_key(|line| line.offset);
    Some(lines.into())
}

fn string<'a>(body: &mut &'a [u8]) -> Option<&'a [u8]> {
    let text = body.split_off(..body.iter().position(|&byte| byte == 0)?);
    body.split_off_first().and(text)
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;

    fn record(kind: u32, time_ns: u64, words: &[u64], rest: &[u8]) -> Vec<u8> {
        let len = (RECORD_HEAD_LEN + 8 * words.len() + rest.len()) as u64;
        let words = [&[len << 32 | u64::from(kind), time_ns], words].concat();
        words.iter().flat_map(|word| word.to_le_bytes()).chain(rest.iter().copied()).collect()
    }

    fn file() -> Vec<u8> {
        let header = [1 << 32 | u64::from(MAGIC), HEADER_LEN as u64, 0, 0, 0];
        [
            header.map(u64::to_le_bytes).concat(),
            record(DEBUG_INFO, 4, &[0x100, 1, 0x104, 7], b"a.js\0"),
            record(UNWINDING_INFO, 4, &[9, 3, 0], b"framesHDR"),
            record(CODE_LOAD, 5, &[0, 0, 0x100, 0x10, 0], b"f\0code"),
            record(CODE_LOAD, 6, &[0, 0, 0x200, 0x10, 0], b"never ended"),
            record(99, 7, &[1], b""),
            record(CODE_MOVE, 5000, &[0, 0, 0x100, 0x300, 0x10, 0], b""),
        ]
        .concat()
    }

    fn read(mut bytes: &[u8], rng: &mut fastrand::Rng) -> (VecDeque<Change>, u64) {
        let (mut dump, mut partial) = (JitDump::default(), Vec::new());
        let (mut changes, mut skipped) = (VecDeque::new(), 0);
        while !bytes.is_empty() {
            partial.extend(bytes.split_off(..rng.usize(1..=bytes.len().min(50))).unwrap());
            let mut out =
                Output { changes: &mut changes, written: (2, 100), skipped: &mut skipped };
            partial.drain(..dump.parse(&partial, &mut out));
        }
        (changes, skipped)
    }

    #[test]
    fn records_may_come_in_any_pieces() {
        for seed in 0..50 {
            let (changes, skipped) = read(&file(), &mut fastrand::Rng::with_seed(seed));
            let found: Vec<_> = changes.iter().map(|it| (it.time_ns, it.range.start)).collect();
            assert_eq!((found, skipped), (vec![(5, 0x100), (2, 0x300)], 1));
            let Action::Load(Code::Function { name, lines: Some(lines), unwinding: Some(table) }) =
                &changes[0].action
            else {
                panic!("the first record loads a function with lines and rules");
            };
            assert_eq!((&**name, &*table.eh_frame, table.address), ("f", &b"frames"[..], 0x110));
            assert_eq!(**lines, [Line { offset: 4, number: 7, file: "a.js".into() }]);
        }
    }

    #[test]
    fn damage_never_gives_an_empty_range() {
        for seed in 0..2000 {
            let (mut rng, mut bytes) = (fastrand::Rng::with_seed(seed), file());
            for _ in 0..3 {
                let at = rng.usize(..bytes.len());
                bytes[at] = rng.choice([0, 0xff, seed as u8]).unwrap();
            }
            assert!(read(&bytes, &mut rng).0.iter().all(|change| !change.range.is_empty()));
        }
    }
}
