//! The functions and lines at each address: ours, and those of addr2line.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// An address that a profile has.
#[derive(Debug)]
pub struct Location {
    /// The path of its image.
    pub image: String,
    /// Within the instruction.
    pub address: u64,
    /// `function file:line`, the innermost first.
    pub lines: Vec<String>,
}

fn line(function: &str, file: &str, number: u64) -> String {
    // Without a line, addr2line guesses the file from the table of symbols.
    let file = if number == 0 { "" } else { file };
    format!("{function} {}:{number}", Path::new(file).components().collect::<PathBuf>().display())
}

/// Reads the output of `addr2line -afi`, into the form of [`Location::lines`].
pub fn of_addr2line(text: &str) -> HashMap<u64, Vec<String>> {
    let (mut all, mut address, mut rows) = (HashMap::<u64, Vec<String>>::new(), 0, text.lines());
    while let Some(row) = rows.next() {
        if let Some(digits) = row.strip_prefix("0x") {
            address = u64::from_str_radix(digits, 16).expect("an address");
            all.remove(&address);
            continue;
        }
        let place = rows.next().and_then(|place| place.split(" (").next()?.rsplit_once(':'));
        let (file, number) = place.expect("a file and a line");
        let line = line(row, file.trim_start_matches("??"), number.parse().unwrap_or(0));
        all.entry(address).or_default().push(line);
    }
    all
}

/// The section of code at an offset in a module, and the offset in that. `folder` is the module's
/// `sections`.
pub fn in_section(folder: &Path, offset: u64) -> (String, u64) {
    /// Where the offsets of start-up code begin.
    const INIT: u64 = 1 << 30;
    let section = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok().filter(|name| name.contains(".text"))?;
        let start = u64::from_str_radix(&fs::read_to_string(entry.path()).ok()?[2..18], 16).ok()?;
        (name.starts_with(".init") == (offset >= INIT)).then_some((start, name))
    };
    let sections = fs::read_dir(folder).expect("a folder of sections").flatten();
    let mut sections: Vec<(u64, String)> = sections.filter_map(section).collect();
    sections.sort();
    let address = sections[0].0 + offset % INIT;
    let (start, name) = sections.into_iter().rfind(|&(start, _)| start <= address).unwrap();
    (name, address - start)
}

/// The locations of a pprof file that have an image.
pub fn of_pprof(path: &Path) -> Vec<Location> {
    let plain = Command::new("zcat").arg(path).output().expect("zcat").stdout;
    let profile = Message::parse(&plain);
    let strings: Vec<_> = profile.all(6).map(String::from_utf8_lossy).collect();
    let text = |message: &Message<'_>, field| &*strings[message.number(field) as usize];
    let by_id = |field| -> HashMap<u64, Message<'_>> {
        profile.all(field).map(Message::parse).map(|it| (it.number(1), it)).collect()
    };
    let (mappings, functions) = (by_id(3), by_id(5));
    let read_line = |it: Message<'_>| {
        let function = &functions[&it.number(1)];
        line(text(function, 2), text(function, 4), it.number(2))
    };
    let location = |it: Message<'_>| {
        Some(Location {
            image: text(mappings.get(&it.number(2))?, 5).into(),
            address: it.number(3),
            lines: it.all(4).map(Message::parse).map(read_line).collect(),
        })
    };
    profile.all(4).map(Message::parse).filter_map(location).collect()
}

/// The fields of a protocol buffer: each one's number, and its value or its bytes.
struct Message<'a>(Vec<(u64, u64, &'a [u8])>);

impl<'a> Message<'a> {
    fn parse(mut bytes: &'a [u8]) -> Self {
        fn varint(bytes: &mut &[u8]) -> Option<u64> {
            let digits = bytes.split_off(..=bytes.iter().position(|&byte| byte < 0x80)?)?;
            Some(digits.iter().rev().fold(0, |value, digit| value << 7 | u64::from(digit & 0x7f)))
        }
        let field = || {
            let (key, value) = (varint(&mut bytes)?, varint(&mut bytes)?);
            let len = if key & 7 == 2 { value as usize } else { 0 };
            Some((key >> 3, value, bytes.split_off(..len)?))
        };
        Self(std::iter::from_fn(field).collect())
    }

    fn number(&self, field: u64) -> u64 {
        self.0.iter().find(|it| it.0 == field).map_or(0, |it| it.1)
    }

    fn all(&self, field: u64) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().filter(move |it| it.0 == field).map(|it| it.2)
    }
}
