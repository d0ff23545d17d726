//! USDT probes: `nop`s that a program's authors have marked, with notes on their arguments.

use stackpulse_common::probe::Operand;

use super::code::Code;
use super::instruction::Fitness;
use super::operand;
use super::place::Place;
use crate::model::FileOffset;
use crate::source::bpf::probes::Site;

/// One place of a probe.
pub struct Usdt {
    place: Place,
    semaphore: Option<FileOffset>,
    /// In the assembler's syntax.
    pub arguments: String,
}

impl Code<'_> {
    /// A note that leads to no `nop` is left out: the linker has dropped its function.
    pub fn usdt(&self, provider: &str, name: &str) -> Vec<Usdt> {
        // DTrace's scripts write `gc-start` for `gc__start`.
        let is_same = |own: &str, other: &str| own.replace("__", "-") == other.replace("__", "-");
        let elf = &self.file.elf;
        let mut notes = elf.usdt_notes();
        notes.retain(|note| is_same(&note.provider, provider) && is_same(&note.name, name));
        notes.retain(|note| {
            self.instruction(note.address).is_ok_and(|it| it.fitness == Fitness::Nop)
        });
        let in_data =
            |address| elf.loads().any(|segment| segment.is_writable && segment.holds(address));
        let each = notes.into_iter().map(|note| Usdt {
            place: self.place(note.address),
            semaphore: note
                .semaphore
                .filter(|&it| in_data(it))
                .and_then(|it| Some(elf.place_of(it)?.0)),
            arguments: note.arguments,
        });
        each.collect()
    }
}

impl Usdt {
    pub fn site(&self, handler: usize) -> Site {
        Site { semaphore: self.semaphore, ..self.place.site(handler) }
    }

    /// Counted from 0.
    pub fn argument(&self, number: usize) -> Result<Operand, String> {
        let (elf, all) = (&self.place.file.elf, operand::split(&self.arguments));
        let text = all.get(number).ok_or_else(|| match all.len() {
            0 => "it has no arguments to add up".into(),
            1 => "it has only arg0 to add up".into(),
            count => format!("it has arg0 to arg{} to add up", count - 1),
        })?;
        let distance =
            |name: &str| elf.addresses_of([name])[0].map(|it| (it - self.place.address) as i64);
        let found = elf.abi.and_then(|abi| operand::parse(abi, text, &distance));
        found.ok_or_else(|| format!("its argument `{text}` is not a whole number in a known place"))
    }
}
