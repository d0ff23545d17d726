//! Names one frame in the code cache, and finds its caller.

use super::cache::{Cache, Failure};
use super::exit::Exit;
use super::interpreter::{CALLER_SP, Convention, METHOD, Position};
use super::site::{Kind, RUN, Traits};
use crate::model::{Abi, FrameId, Truncation};
use crate::runtime::interface::FrameSink;
use crate::unwind::{CallerRegisters, Machine};

/// Stands for those of a virtual thread's frames that are in the Java heap.
const FROZEN: &str = "[frozen frames]";
/// A continuation's record and the arguments of its outermost frame take no more bytes.
const MAX_ENTRY: u64 = 512;
/// While frames are thawed on x86-64, rbx has the size of the room for them.
const ROOM_SIZE: u8 = 3;
const MAX_ROOM: u64 = 1 << 20;
/// One step needs a few things at most, unless they change while they are read.
const MAX_LOADS: usize = 16;

/// One frame of a sample.
pub struct Stepper<'a, 'm> {
    pub cache: &'a mut Cache,
    pub convention: Convention,
    pub time_ns: u64,
    pub machine: &'a mut Machine<'m>,
    pub out: &'a mut Vec<FrameId>,
    pub sink: &'a mut dyn FrameSink,
}

/// How a thread came to be at an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    Interrupted,
    /// A stub or native code will return there.
    Return,
    /// A Java method will.
    ReturnFromJava,
}

impl Stepper<'_, '_> {
    /// Returns the caller, and whether this frame was a Java method's.
    #[inline]
    pub fn step(&mut self, pc: u64, arrival: Arrival) -> Result<(CallerRegisters, bool), Failure> {
        let len = self.out.len();
        for _ in 0..MAX_LOADS {
            match self.try_step(pc, arrival) {
                Err(Failure::Missing(wanted)) => {
                    self.cache.load(wanted, self.machine, self.time_ns)?
                }
                result => return result,
            }
            self.out.truncate(len);
        }
        self.try_step(pc, arrival)
    }

    fn try_step(&mut self, pc: u64, arrival: Arrival) -> Result<(CallerRegisters, bool), Failure> {
        let (abi, is_return) = (self.convention.abi, arrival != Arrival::Interrupted);
        let mut kind = self.cache.site((abi, (pc, is_return)), self.time_ns, self.sink)?;
        if let Kind::Deoptimized(offset) = *kind {
            let pc = self.machine.read(self.machine.sp().wrapping_add(offset))?;
            kind =
                self.cache.site((abi, (abi.strip_signature(pc), true)), self.time_ns, self.sink)?;
        }
        match kind {
            Kind::Fixed { traits, .. }
                if arrival == Arrival::ReturnFromJava && !traits.contains(Traits::CALLS_JAVA) =>
            {
                Err(Truncation::BadRule.into())
            }
            &Kind::Fixed { frame, traits, .. } if traits.contains(Traits::HOLDS_CONTINUATION) => {
                let is_barrier =
                    arrival == Arrival::ReturnFromJava && !traits.contains(Traits::IS_METHOD);
                let frozen =
                    is_barrier.then(|| self.cache.frames.borrow_mut().stub(FROZEN, self.sink));
                self.out.extend(frozen.or(frame));
                Ok((self.carrier(arrival, traits)?, true))
            }
            Kind::Fixed { frame, exit, traits } => {
                self.out.extend(*frame);
                Ok((exit.caller(self.machine)?, traits.contains(Traits::IS_METHOD)))
            }
            Kind::Interpreter(position) => match (**position).clone() {
                Position::Outside { method, exit } => {
                    let method = method.map(|it| it.evaluate(self.machine)).transpose()?;
                    let frame = match method
                        .map(|it| self.cache.method(it, self.time_ns))
                        .transpose()?
                    {
                        Some(method) => self.cache.interpreted(&method, method.line(0), self.sink),
                        None => self.cache.frames.borrow_mut().stub("Interpreter", self.sink),
                    };
                    self.out.push(frame);
                    Ok((Exit::caller(&exit, self.machine)?, true))
                }
                position => {
                    Ok((self.interpreted(position == Position::InNewFrame, is_return)?, true))
                }
            },
            Kind::Deoptimized(_) => Err(Truncation::BadRule.into()),
        }
    }

    fn interpreted(&mut self, is_new: bool, is_return: bool) -> Result<CallerRegisters, Failure> {
        let Self { cache, convention, machine, .. } = self;
        let base = machine.get(convention.abi.fp())?;
        let live = (!is_return).then(|| machine.get(convention.bytecode).ok()).flatten();
        let mut slot = |offset: i64| machine.read(base.wrapping_add_signed(offset));
        let saved = if is_new { None } else { Some(slot(convention.bytecode_slot)?) };
        let method = cache.method(slot(METHOD)?, self.time_ns)?;
        let index = match saved {
            Some(saved) if !method.bytecodes.is_empty() => {
                // This also proves that the method is the one that the frame had.
                let within =
                    live.into_iter().chain([saved]).find(|it| method.bytecodes.contains(it));
                within.ok_or(Truncation::CodeChanged)? - method.bytecodes.start
            }
            _ => 0,
        };
        self.out.push(cache.interpreted(&method, method.line(index as u16), self.sink));
        // An interpreted caller's own stack pointer may be anywhere in its operands' room.
        let sp = slot(CALLER_SP)?.max(base.wrapping_add(16));
        let fp = slot(0)?;
        Ok(CallerRegisters { pc: convention.abi.strip_signature(slot(8)?), sp, fp })
    }

    /// The frame of `Continuation.run` that has mounted the virtual thread.
    ///
    /// The record between is not in the JVM's tables, and thawed arguments may lie below it. All of
    /// those words are live, so the first that returns to that method is the one:
    /// <https://github.com/openjdk/jdk/blob/jdk-21-ga/src/hotspot/share/runtime/continuationFreezeThaw.cpp>.
    fn carrier(&mut self, arrival: Arrival, traits: Traits) -> Result<CallerRegisters, Failure> {
        let (abi, mut start) = (self.convention.abi, self.machine.sp());
        if arrival != Arrival::ReturnFromJava && traits.contains(Traits::THAWS) {
            // The new room holds anything. At a mount the frame pointer leads past it.
            let fp = self.machine.get(abi.fp())?;
            if fp.wrapping_sub(start) < MAX_ROOM
                && let Some(caller) = self.run_at(fp)?
            {
                return Ok(caller);
            }
            let has_size = abi == Abi::X86_64 && arrival == Arrival::Return;
            let size = self.machine.get(ROOM_SIZE).ok().filter(|&it| has_size && it < MAX_ROOM);
            start = start.wrapping_add(size.ok_or(Truncation::InTransition)?);
        }
        start &= !15;
        for record in (start..start.saturating_add(MAX_ENTRY)).step_by(16) {
            if let Some(caller) = self.run_at(record)? {
                return Ok(caller);
            }
        }
        Err(Truncation::NoRule.into())
    }

    /// The caller, if `record` has a frame pointer and a return address into `Continuation.run`.
    fn run_at(&mut self, record: u64) -> Result<Option<CallerRegisters>, Failure> {
        let abi = self.convention.abi;
        let pc = abi.strip_signature(self.machine.read(record.wrapping_add(8))?);
        if !self.cache.reader.get()?.is_in_code_cache(pc) {
            return Ok(None);
        }
        let caller =
            CallerRegisters { pc, sp: record.wrapping_add(16), fp: self.machine.read(record)? };
        let mut kind = self.cache.site((abi, (pc, true)), self.time_ns, self.sink)?;
        if let Kind::Deoptimized(offset) = *kind {
            let pc = abi.strip_signature(self.machine.read(caller.sp.wrapping_add(offset))?);
            kind = self.cache.site((abi, (pc, true)), self.time_ns, self.sink)?;
        }
        let is_run = match kind {
            Kind::Fixed { traits, .. } => traits.contains(Traits::RUNS_CONTINUATION),
            Kind::Interpreter(_) => {
                let method = self.machine.read(caller.fp.wrapping_add_signed(METHOD))?;
                &*self.cache.method(method, self.time_ns)?.name == RUN
            }
            Kind::Deoptimized(_) => false,
        };
        Ok(is_run.then_some(caller))
    }
}
