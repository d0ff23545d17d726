//! The kernel's symbols, in the format of `/proc/kallsyms` and of `System.map`.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::ops::Range;

use super::naming::Function;
use crate::model::RuntimeAddress;
use crate::sys::clock;

pub const HIDDEN_CURE: &str =
    "set kernel.kptr_restrict to 0 or 1, and run as root or with CAP_SYSLOG";

const PATH: &str = "/proc/kallsyms";
const MAX_LEN: u64 = 256 << 20;
/// The list has no sizes. Outside the core, nothing farther than this from a symbol belongs to it.
const MAX_FUNCTION: u64 = 128 << 10;

/// Only code is kept, in 12 bytes and a name each.
#[derive(Default)]
pub struct Kallsyms {
    /// Addresses, and where their lines go on in `names`. By address.
    entries: Vec<Entry>,
    /// `name\n` or `name\t[owner]\n`.
    names: Vec<u8>,
    text: Range<u64>,
    pub read_at_ns: u64,
}

#[derive(Clone, Copy)]
#[repr(C, packed(4))]
struct Entry(u64, u32);

/// A line's address, its kind, and the rest.
pub fn fields(line: &[u8]) -> Option<(u64, u8, &[u8])> {
    let (address, [b' ', kind, b' ', name @ ..]) = line.split_at_checked(16)? else { return None };
    Some((
        u64::from_str_radix(str::from_utf8(address).ok()?, 16).ok()?,
        *kind,
        name.trim_ascii_end(),
    ))
}

/// The address of `_stext`, which is among the first lines, unless the kernel hides it.
pub fn running_text() -> Option<RuntimeAddress> {
    let mut lines = BufReader::new(File::open(PATH).ok()?).split(b'\n').map_while(Result::ok);
    let text = lines.find_map(|line| fields(&line).filter(|it| it.2 == b"_stext").map(|it| it.0));
    text.filter(|&address| address != 0).map(RuntimeAddress)
}

pub fn are_addresses_visible() -> bool {
    running_text().is_some()
}

impl Kallsyms {
    pub fn of_running_kernel() -> Option<Self> {
        let read_at_ns = clock::monotonic();
        Some(Self {
            read_at_ns,
            ..Self::parse(File::open(PATH).ok().filter(|_| are_addresses_visible())?, 0)?
        })
    }

    /// Adds `shift` to every address. `None` unless the list has the bounds of the kernel's code,
    /// which Debian's stub for `System.map` and a list of zeros do not.
    pub fn parse(list: impl Read, shift: u64) -> Option<Self> {
        let (mut list, mut line) =
            (BufReader::with_capacity(64 << 10, list.take(MAX_LEN)), Vec::new());
        let mut symbols = Self { read_at_ns: u64::MAX, ..Self::default() };
        while list.read_until(b'\n', &mut line).ok()? > 0 {
            if let Some((address @ 1.., kind, name)) = fields(&line) {
                symbols.add(address.wrapping_add(shift), kind, name);
            }
            line.clear();
        }
        // The sort keeps the order of aliases, of which the kernel lists the best first.
        symbols.entries.sort_by_key(|entry| entry.0);
        symbols.entries.dedup_by_key(|entry| entry.0);
        (symbols.text.start != 0 && !symbols.text.is_empty()).then_some(symbols)
    }

    fn add(&mut self, address: u64, kind: u8, name: &[u8]) {
        let marks_section = name.starts_with(b"__")
            && (name.ends_with(b"text_start") || name.ends_with(b"text_end"));
        match name {
            b"_stext" => self.text.start = address,
            b"_etext" => self.text.end = address,
            _ if !b"tTwW".contains(&kind) || marks_section || name == b"_text" => {}
            // AArch64's marks of code and data.
            _ if name.starts_with(b"$") => {}
            _ => {
                self.entries.push(Entry(address, self.names.len() as u32));
                self.names.extend_from_slice(name);
                self.names.push(b'\n');
            }
        }
    }

    /// Where the core's code is.
    pub fn text(&self) -> Range<RuntimeAddress> {
        RuntimeAddress(self.text.start)..RuntimeAddress(self.text.end)
    }

    /// The function at `address`, which is known to be in `module`, or in none.
    pub fn find(
        &self,
        RuntimeAddress(address): RuntimeAddress,
        module: Option<&str>,
    ) -> Option<Function> {
        let Entry(start, at) =
            *self.entries[..self.entries.partition_point(|entry| entry.0 <= address)].last()?;
        let line =
            String::from_utf8_lossy(self.names[at as usize..].split(|&byte| byte == b'\n').next()?);
        let holds = match line.split_once("\t[").map(|(_, owner)| owner.trim_end_matches(']')) {
            None => self.text.contains(&address),
            Some(_) if address - start >= MAX_FUNCTION => false,
            Some("bpf") => true,
            Some(owner) => Some(owner) == module || owner.starts_with("__builtin__"),
        };
        let name = line.split('\t').next().unwrap_or_default();
        holds.then(|| Function { name: name.into(), offset: address - start })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIST: &str = "\
ffffffff81000000 T _stext
ffffffff81000000 T first
ffffffff81000000 t alias
ffffffff81000100 T _etext
ffffffff82000000 D data
ffffffffc0000000 t spin\t[fixture]
ffffffffc0100000 t bpf_prog_1_filter\t[bpf]
";

    #[test]
    fn no_address_takes_a_neighbours_name() {
        let symbols = Kallsyms::parse(LIST.as_bytes(), 0).unwrap();
        let name = |address: u64, module| {
            symbols.find(RuntimeAddress(0xffff_ffff_0000_0000 + address), module).map(|it| it.name)
        };
        assert_eq!(name(0x8100_00ff, None).unwrap(), "first");
        assert_eq!(name(0xc000_0010, Some("fixture")).unwrap(), "spin");
        assert_eq!(name(0xc010_0010, None).unwrap(), "bpf_prog_1_filter");
        for (address, module) in [
            (0x8100_0100, None),
            (0x8200_0000, None),
            (0xc000_0010, None),
            (0xc000_0010, Some("other")),
            (0xc020_0000, None),
        ] {
            assert_eq!(name(address, module), None, "{address:x}");
        }
    }

    #[test]
    fn stubs_and_zeros_are_not_maps() {
        let stub =
            "ffffffffffffffff B The real System.map is in the linux-image-<version>-dbg package\n";
        assert!(Kallsyms::parse(stub.as_bytes(), 0).is_none());
        assert!(
            Kallsyms::parse(&b"0000000000000000 T _stext\n0000000000000000 T _etext\n"[..], 0)
                .is_none()
        );
    }

    #[test]
    fn damage_is_survived() {
        let named = (0..2000).filter_map(|seed| {
            let (mut rng, mut list) = (fastrand::Rng::with_seed(seed), LIST.as_bytes().to_vec());
            list[rng.usize(..LIST.len())] = rng.u8(..);
            Kallsyms::parse(&list[..], rng.u64(..16))?
                .find(RuntimeAddress(0xffff_ffff_8100_0080), None)
        });
        assert!((1..2000).contains(&named.count()));
    }
}
