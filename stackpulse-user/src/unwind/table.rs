//! Picks the best source of a rule for each address of a file.

use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use super::cfi::{Cfi, Found};
use super::entries::{Entries, Entry};
use super::greenlet::Greenlet;
use super::infer::FramePointer;
use super::rule::{Caller, Rule, Step};
use super::sframe::SFrame;
use super::symbolic::Analysis;
use super::{clone, frame_pointer, go};
use crate::elf::Elf;
use crate::model::{Abi, ElfAddress, Truncation};
use crate::sys::nowait::lazy;

/// Start-up code without tables lies within this many bytes of the entry point.
const ENTRY_STUB: u64 = 128;
/// How much code before an address is searched for the mark of an outermost frame.
const LOOK_BACK: u64 = 48;

/// Each source is read when it is first needed.
pub struct Table {
    elf: Arc<Elf>,
    abi: Abi,
    eh_frame: OnceLock<Option<Cfi>>,
    debug_frame: OnceLock<Option<Cfi>>,
    sframe: OnceLock<Option<SFrame>>,
    entries: OnceLock<Entries>,
    greenlet: Option<Box<Greenlet>>,
}

pub struct Compiled {
    pub step: Step,
    /// Whether the address really follows a call. One that no call has pushed, like a
    /// signal's trampoline, is the start of its code.
    pub is_return: bool,
    /// Where the function starts, if a table says so.
    pub function: Option<ElfAddress>,
}

impl Table {
    pub fn new(elf: Arc<Elf>) -> Option<Self> {
        Some(Self {
            abi: elf.abi?,
            elf,
            eh_frame: OnceLock::new(),
            debug_frame: OnceLock::new(),
            sframe: OnceLock::new(),
            entries: OnceLock::new(),
            greenlet: None,
        })
    }

    /// Corrects the tables of a library that is known by its name.
    pub fn of_file(self, path: &Path) -> Self {
        Self { greenlet: Greenlet::read(path, &self.elf, self.abi).map(Box::new), ..self }
    }

    /// `debug_file` is asked, once at most, if the file's own tables fall short.
    pub fn compile(
        &self,
        pc: ElfAddress,
        is_return: bool,
        debug_file: &dyn Fn() -> Option<Arc<Elf>>,
    ) -> Compiled {
        let before = if is_return { self.before(pc, 8) } else { Vec::new() };
        let follows_call = self.abi.ends_with_call(&before);
        let compiled =
            |rule: Rule, is_return: bool, is_return_site: bool, function: Option<ElfAddress>| {
                Compiled { step: Step { rule, is_return_site }, is_return, function }
            };
        let is_synthetic = is_return && !follows_call && !self.abi.ends_with_syscall(&before);
        if is_synthetic {
            if let Some(rule) = self.signal_frame(pc) {
                return compiled(rule, false, true, None);
            }
            // `makecontext` and its kin make a coroutine return into the start of a function.
            if self.by_table(pc, debug_file).is_some_and(|found| found.function.start == pc) {
                return compiled(Rule::Root, false, false, Some(pc));
            }
            if self.abi.ends_context(&self.elf.loaded(pc, 16).unwrap_or_default()) {
                return compiled(Rule::Root, false, false, None);
            }
        }
        match self.by_table(pc.instruction(is_return), debug_file) {
            Some(Found { rule, function }) => {
                let corrected = |it: &Greenlet| it.rule(pc.instruction(is_return), &function);
                let rule = self.greenlet.as_deref().and_then(corrected).unwrap_or(rule);
                let is_trampoline =
                    matches!(&rule, Rule::General(rule) if rule.caller == Caller::Interrupted);
                let is_site = follows_call || is_trampoline || rule == Rule::Root;
                let is_frameless = matches!(&rule, Rule::Offsets(it) if i64::from(it.offset) == self.abi.pushed_by_call());
                let rule =
                    if is_frameless && !follows_call { self.if_cloned(pc, rule) } else { rule };
                compiled(rule, is_return, is_site, Some(function.start))
            }
            None if is_synthetic => compiled(Rule::Stop(Truncation::NoRule), false, false, None),
            None => {
                let rule = self.by_code(pc, is_return, follows_call);
                let rule = if follows_call { rule } else { self.if_cloned(pc, rule) };
                compiled(rule, is_return, follows_call, None)
            }
        }
    }

    /// `rule`, but not for a new thread if one can be at `pc`.
    fn if_cloned(&self, pc: ElfAddress, rule: Rule) -> Rule {
        let reach = clone::REACH as u64;
        let code = self.elf.loaded(pc - 2 * reach, 3 * reach).unwrap_or_default();
        match code.split_at_checked(2 * clone::REACH) {
            Some((before, after)) if clone::is_after_clone(self.abi, before, after) => {
                Rule::AfterClone(Box::new(rule))
            }
            _ => rule,
        }
    }

    /// The rule that the file's own tables give for the instruction at `address`.
    pub fn stated_rule(&self, address: ElfAddress) -> Option<Rule> {
        self.by_table(address, &|| None).map(|found| found.rule)
    }

    /// Where the function around `address` starts, if the tables say so.
    pub fn function_start(&self, address: ElfAddress) -> Option<ElfAddress> {
        self.function_around(address).map(|function| function.start)
    }

    /// The same, with its end.
    pub(super) fn function_around(&self, address: ElfAddress) -> Option<Range<ElfAddress>> {
        self.by_table(address, &|| None).map(|found| found.function)
    }

    /// All of that function, but for the parts that the compiler has moved away.
    pub fn function(&self, address: ElfAddress) -> Option<std::ops::Range<ElfAddress>> {
        self.by_table(address, &|| None).map(|found| found.function)
    }

    /// Up to `len` bytes of code that end at `pc`.
    fn before(&self, pc: ElfAddress, len: u64) -> Vec<u8> {
        let read = |len: u64| {
            self.elf
                .loaded(ElfAddress(pc.0.checked_sub(len)?), len)
                .ok()
                .filter(|code| code.len() as u64 == len)
        };
        (1..=len).rev().find_map(read).unwrap_or_default()
    }

    fn signal_frame(&self, trampoline: ElfAddress) -> Option<Rule> {
        self.abi
            .signal_frame(&self.elf.loaded(trampoline, 16).ok()?)
            .map(|rule| Rule::General(Box::new(rule)))
    }

    fn by_table(
        &self,
        address: ElfAddress,
        debug_file: &dyn Fn() -> Option<Arc<Elf>>,
    ) -> Option<Found> {
        if let Some(function) = self.elf.go().and_then(|table| table.function(address)) {
            // Only the start of the range is known, or needed.
            return Some(Found {
                rule: go::rule(&self.elf, self.abi, &function, address)?,
                function: function.entry..address,
            });
        }
        let eh_frame = lazy(&self.eh_frame, || Cfi::eh_frame(&self.elf, self.abi))?;
        let by_dwarf = eh_frame.as_ref().and_then(|cfi| cfi.find(address)).or_else(|| {
            let read = || {
                Cfi::debug_frame(&self.elf, self.abi)
                    .or_else(|| Cfi::debug_frame(&*debug_file()?, self.abi))
            };
            lazy(&self.debug_frame, read)?.as_ref()?.find(address)
        });
        // It comes last, because it tells of no register but the frame pointer.
        by_dwarf.or_else(|| {
            lazy(&self.sframe, || SFrame::read(&self.elf, self.abi))?.as_ref()?.find(address)
        })
    }

    fn by_code(&self, pc: ElfAddress, is_return: bool, follows_call: bool) -> Rule {
        let trampolines = self.abi.within_trampoline().iter().map(|&into| pc - into);
        if let Some(rule) = trampolines.into_iter().find_map(|start| self.signal_frame(start)) {
            return rule;
        }
        // V8's builtins are generated code. They call only from within a frame, and many move their
        // return address before they make it.
        let caller = is_return.then(|| self.elf.symbol(pc - 1)).flatten();
        if caller.is_some_and(|symbol| symbol.name.starts_with("Builtins_")) {
            return Rule::FramePointer;
        }
        let read = |address, len| self.elf.loaded(ElfAddress(address), len).unwrap_or_default();
        let mut analysis = Analysis::new(&read, self.abi);
        let onward = analysis.until_return(pc.0, follows_call);
        if onward.is_none() && pc - self.elf.entry < ENTRY_STUB {
            return Rule::Root;
        }
        if onward.is_none() && self.abi.marks_outermost(&self.before(pc, LOOK_BACK)) {
            return Rule::RootIfMarked;
        }
        // A stub has no symbol, and a large file's take long to read. The cold part of a function is
        // entered in the middle of its frame.
        let symbol = Some(pc.instruction(is_return))
            .filter(|&address| self.elf.plt_at(address).is_none())
            .and_then(|address| self.elf.symbol(address))
            .filter(|symbol| !symbol.name.contains(".cold"));
        let label = symbol.as_ref().map(|it| Entry { address: it.address.0, is_from_data: false });
        let function = symbol
            .and_then(|symbol| Some(symbol.address.0..symbol.address.checked_add(symbol.size?)?.0));
        match (function.map(|function| analysis.since_entry(&function, pc.0)), onward) {
            (Some(Ok(rule)), _) | (_, Some(rule)) => Rule::General(Box::new(rule)),
            // The frame pointer would be some caller's, and lead past the frames between.
            (Some(Err(FramePointer::NeverSet)), None) => Rule::Stop(Truncation::NoRule),
            (Some(Err(FramePointer::Set)), None) => Rule::FramePointer,
            (None, None) => {
                let entries = lazy(&self.entries, || Entries::find(&self.elf, self.abi));
                let before =
                    entries.into_iter().flat_map(|it| it.before(pc.instruction(is_return).0));
                let mut entries = label.into_iter().chain(before);
                let rule = entries.find_map(|entry| analysis.since_possible_entry(entry, pc.0));
                let by_frame_pointer = || frame_pointer::rule(self.abi, pc.0, &read);
                rule.map_or_else(by_frame_pointer, |rule| Rule::General(Box::new(rule)))
            }
        }
    }
}
