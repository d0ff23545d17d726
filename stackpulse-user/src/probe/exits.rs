//! Where the calls of a function end.
//!
//! The kernel's return probes swap the return address for their own, which crashes Go, fibers and C++
//! exceptions, and hides the caller from the unwinder. So each return instruction gets a plain probe.
//! A jump to another function is followed, since that one returns in its place.

use std::ops::Range;
use std::sync::Arc;

use super::body::Body;
use super::code::{Code, Function};
use super::instruction::{Fitness, Flow, Source};
use super::place::Place;
use crate::elf::Plt;
use crate::model::ElfAddress;
use crate::source::bpf::probes::TargetFile;

/// A jump is not followed if that takes the exits beyond this number,
const MAX_FOLLOWED: usize = 64;
/// or the functions and parts that were read beyond this one.
const MAX_BODIES: usize = 256;
const MAX_DEPTH: usize = 16;
const MAX_EXITS: usize = 256;
/// These take less time than a probe, and so much else calls them that probes would slow it all.
const BRIEF: [&str; 6] = ["free", "_ZdlPv", "_ZdlPvm", "_ZdaPv", "_ZdaPvm", "pthread_mutex_unlock"];

/// At each of these, the stack pointer and the return address are as they were at the entry.
#[derive(Default)]
pub struct Exits {
    /// They have the result in its register. Other calls may end at them too.
    pub returns: Vec<Place>,
    /// Tail calls that are not followed.
    pub jumps: Vec<Place>,
    /// Whether one of those leads to a function that may take long.
    pub cuts_calls_short: bool,
}

impl Code<'_> {
    /// `known` are the files in which its imports are looked for.
    pub fn exits(&self, function: &Function, known: &[Arc<TargetFile>]) -> Result<Exits, String> {
        let extent = self.extent(function).ok_or("nothing in the file says where it ends")?;
        let mut search = Search { known, exits: Exits::default(), visited: Vec::new(), bodies: 0 };
        search.add(self, extent, function.address, 0)?;
        match search.count() {
            0 => Err("it never returns".into()),
            1..=MAX_EXITS => Ok(search.exits),
            count => Err(format!("it returns in {count} places, and {MAX_EXITS} are the most")),
        }
    }
}

struct Search<'a> {
    known: &'a [Arc<TargetFile>],
    exits: Exits,
    visited: Vec<(Arc<TargetFile>, Body)>,
    bodies: usize,
}

/// Whether the callee's exits were added.
enum Callee {
    Followed,
    Brief,
}

impl Search<'_> {
    fn count(&self) -> usize {
        self.exits.returns.len() + self.exits.jumps.len()
    }

    fn has_seen(&self, code: &Code<'_>, address: ElfAddress) -> bool {
        let mut own = self.visited.iter().filter(|(file, _)| Arc::ptr_eq(file, &code.file));
        own.any(|(_, body)| body.instructions.contains_key(&address))
    }

    fn add(
        &mut self,
        code: &Code<'_>,
        extent: Range<ElfAddress>,
        start: ElfAddress,
        depth: usize,
    ) -> Result<(), String> {
        self.bodies += 1;
        if self.bodies > MAX_BODIES || depth > MAX_DEPTH {
            return Err("it goes on in too many other functions".into());
        }
        let body = Body::read(code, extent, start)?;
        let mut leaving = Vec::new();
        for (&address, instruction) in &body.instructions {
            let (next, is_fit) = (address + instruction.len, instruction.fitness != Fitness::Unfit);
            match instruction.flow {
                _ if self.has_seen(code, address) => {}
                Flow::Return if is_fit => self.exits.returns.push(code.place(address)),
                Flow::Return => {
                    return Err(format!("the kernel cannot probe its return at {address:#x}"));
                }
                Flow::Jump(to) | Flow::Branch(to) if body.extent.contains(&to) => {}
                Flow::Computed(source) if body.is_switch(code, address, source) => {}
                flow @ (Flow::Jump(_) | Flow::Computed(_)) => leaving.push((address, flow, is_fit)),
                flow @ Flow::Branch(_) => leaving.push((address, flow, false)),
                // Assembly code may run on into the next function. Padding does not.
                Flow::Next
                    if next == body.extent.end
                        && instruction.fitness == Fitness::Good
                        && !code.has_frame(address) =>
                {
                    leaving.push((address, Flow::Jump(next), false));
                }
                _ => {}
            }
        }
        self.visited.push((code.file.clone(), body));
        let mut plt = Plt::default();
        for (address, flow, can_end_here) in leaving {
            let can_end_here = can_end_here && !code.has_frame(address);
            let before = (self.exits.returns.len(), self.exits.jumps.len(), self.visited.len());
            let was_short = self.exits.cuts_calls_short;
            let is_brief = match self.follow(code, &mut plt, flow, depth + 1, can_end_here) {
                Ok(Callee::Followed) if self.count() <= MAX_FOLLOWED || !can_end_here => continue,
                Err(reason) if !can_end_here => return Err(reason),
                other => matches!(other, Ok(Callee::Brief)),
            };
            self.exits.returns.truncate(before.0);
            self.exits.jumps.truncate(before.1);
            self.visited.truncate(before.2);
            self.exits.jumps.push(code.place(address));
            self.exits.cuts_calls_short = was_short || !is_brief;
        }
        Ok(())
    }

    fn follow(
        &mut self,
        code: &Code<'_>,
        plt: &mut Plt,
        flow: Flow,
        depth: usize,
        may_skip: bool,
    ) -> Result<Callee, String> {
        let elf = &code.file.elf;
        let import = match flow {
            Flow::Jump(to) | Flow::Branch(to) if elf.plt_at(to).is_none() => {
                return self.enter(code, to, depth).map(|()| Callee::Followed);
            }
            Flow::Jump(to) | Flow::Branch(to) => {
                plt.stub(elf, to, |it| elf.symbol(it)).map(|it| it.name)
            }
            Flow::Computed(Source::Slot(slot)) => plt.import_in(elf, slot),
            _ => None,
        };
        let name = import.ok_or("it ends in a jump that can be neither followed nor probed")?;
        // Any of them may be the one that the dynamic linker has chosen.
        let mut callees = Vec::new();
        for file in self.known.iter().filter(|file| file.elf.may_export(&name)) {
            file.elf.each_exported_function(|symbol| {
                callees
                    .extend((symbol.name == name.as_bytes()).then(|| (file, Function::of(symbol))));
            });
        }
        // IFUNCs are such as `memcpy`.
        if may_skip && (BRIEF.contains(&&*name) || callees.iter().any(|(_, it)| it.is_indirect)) {
            return Ok(Callee::Brief);
        }
        if callees.is_empty() {
            return Err(format!(
                "it ends in a jump to {name}, which none of the target's files has"
            ));
        }
        for (file, function) in callees {
            let other = Code::new(file, code.debug_files);
            for function in other.implementations(function) {
                self.enter(&other, function.address, depth)?;
            }
        }
        Ok(Callee::Followed)
    }

    fn enter(&mut self, code: &Code<'_>, address: ElfAddress, depth: usize) -> Result<(), String> {
        if self.has_seen(code, address) {
            return Ok(());
        }
        // A stripped musl has no tables either, and its `malloc` is one jump to a function without a name.
        let extent = code.extent_around(address).or_else(|| code.extent_from(address));
        let unknown = || format!("it jumps to {address:#x}, where no function is known");
        self.add(code, extent.ok_or_else(unknown)?, address, depth)
    }
}
