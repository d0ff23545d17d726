//! `jit-PID.dump`, as Linux's `tools/perf/Documentation/jitdump-specification.txt` has it.

use std::ops::Range;
use std::sync::Arc;

use stackpulse_common::FromBytes;

use super::index::{Code, Line, Unwinding};
use super::record::{Item, Kind, Record, text};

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
    pub fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<Item<'a>> {
        if self.state == State::Lost {
            return (!std::mem::take(bytes).is_empty()).then_some(Item::Other);
        }
        let is_header = self.state == State::Header;
        let (at, least) = if is_header { (8, HEADER_LEN) } else { (4, RECORD_HEAD_LEN) };
        let len = u32::take(&mut bytes.get(at..)?)? as usize;
        let is_sane = (least..=MAX_RECORD).contains(&len)
            && (!is_header || bytes.starts_with(&MAGIC.to_ne_bytes()));
        if !is_sane {
            self.state = State::Lost;
            return Some(Item::Malformed);
        }
        let own = bytes.split_off(..len)?;
        let item =
            if is_header { self.header(own).map(|()| Item::Other) } else { self.record(own) };
        Some(item.unwrap_or(Item::Malformed))
    }

    pub fn is_between_records(&self) -> bool {
        self.table.is_none() && self.eh_frame.is_none()
    }

    /// It knows what the header has said.
    pub fn resumed(&self) -> Self {
        Self { state: State::Records, table: None, eh_frame: None, ..*self }
    }

    /// Of a load.
    pub fn code(
        &self,
        range: &Range<u64>,
        name: Arc<str>,
        table: Option<Vec<u8>>,
        eh_frame: Option<Box<[u8]>>,
    ) -> Code {
        let script = script_of(&name).filter(|_| self.line_shift == V8_SHIFT);
        let first = range.start.wrapping_add(self.line_shift);
        let lines = table.and_then(|table| lines(&mut &table[..], first, script));
        // It is made for where `perf inject` puts it: `jit_write_elf` in
        // <https://github.com/torvalds/linux/blob/v6.12/tools/perf/util/genelf.c>.
        let padded = (range.end - range.start).checked_next_multiple_of(8);
        let address = padded.and_then(|len| range.start.checked_add(len));
        let unwinding = eh_frame.zip(address).map(|(eh_frame, address)| {
            Arc::new(Unwinding { eh_frame, function: range.start, address })
        });
        Code::Function { name, lines, unwinding }
    }

    fn header(&mut self, header: &[u8]) -> Option<()> {
        self.state = State::Records;
        self.line_shift = if u32::take(&mut header.get(16..)?)? == V8_MARK { V8_SHIFT } else { 0 };
        self.has_times = u64::take(&mut header.get(32..)?)? & ARCH_TIMESTAMP == 0;
        Some(())
    }

    fn record<'a>(&mut self, mut record: &'a [u8]) -> Option<Item<'a>> {
        let body = &mut record;
        let (kind, _len, time_ns) = (u32::take(body)?, u32::take(body)?, u64::take(body)?);
        let mut word = || u64::take(body);
        let (start, size, kind) = match kind {
            CODE_LOAD => {
                let eh_frame = self.eh_frame.take();
                let (_ids, _vma, start, size, _index) =
                    (word()?, word()?, word()?, word()?, word()?);
                let lines = self.table.take_if(|(address, _)| *address == start).map(|it| it.1);
                (start, size, Kind::Load { name: string(body)?, lines, eh_frame })
            }
            CODE_MOVE => {
                let (_ids, _vma, from, to, size) = (word()?, word()?, word()?, word()?, word()?);
                (to, size, Kind::MoveFrom(from))
            }
            DEBUG_INFO => {
                self.table = Some((word()?, body.to_vec()));
                return Some(Item::Other);
            }
            UNWINDING_INFO => {
                // An `.eh_frame_hdr` comes last. V8 writes that alone for code without rules.
                let (len, index_len, _mapped_len) = (word()?, word()?, word()?);
                let len = len.checked_sub(index_len).filter(|&len| len <= MAX_EH_FRAME)?;
                self.eh_frame = Some(body.get(..len as usize)?.into()).filter(|_| len > 0);
                return Some(Item::Other);
            }
            _ => return Some(Item::Other),
        };
        let (range, time_ns) = (start..start.checked_add(size)?, self.has_times.then_some(time_ns));
        Some(if size > 0 { Item::Record(Record { range, time_ns, kind }) } else { Item::Other })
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
    use super::*;
    use crate::runtime::jit::parser::Parser;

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

    /// A record's time, range and code.
    type Parsed = (Option<u64>, Range<u64>, Option<Code>);

    /// Also returns how many are malformed.
    fn read(mut bytes: &[u8], rng: &mut fastrand::Rng) -> (Vec<Parsed>, u64) {
        let (mut parser, mut partial) = (Parser::JitDump(JitDump::default()), Vec::new());
        let (mut records, mut skipped) = (Vec::new(), 0);
        while !bytes.is_empty() {
            partial.extend(bytes.split_off(..rng.usize(1..=bytes.len().min(50))).unwrap());
            let mut rest = &partial[..];
            while let Some(item) = parser.next(&mut rest) {
                skipped += u64::from(matches!(item, Item::Malformed));
                if let Item::Record(it) = item {
                    records.push((it.time_ns, it.range.clone(), parser.code(it)));
                }
            }
            partial = rest.into();
        }
        (records, skipped)
    }

    #[test]
    fn records_may_come_in_any_pieces() {
        for seed in 0..50 {
            let (records, skipped) = read(&file(), &mut fastrand::Rng::with_seed(seed));
            let found: Vec<_> = records.iter().map(|it| (it.0, it.1.start)).collect();
            assert_eq!((found, skipped), (vec![(Some(5), 0x100), (Some(5000), 0x300)], 1));
            let Some(Code::Function { name, lines: Some(lines), unwinding: Some(table) }) =
                &records[0].2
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
            assert!(read(&bytes, &mut rng).0.iter().all(|record| !record.1.is_empty()));
        }
    }
}
