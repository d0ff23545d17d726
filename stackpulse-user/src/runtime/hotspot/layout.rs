//! All that we need to know of one JVM's types. Each part chooses by the fields that exist, and not
//! by a version, so that a release which we have not seen mostly works.

use super::code_cache::CodeLayout;
use super::compiled::CompiledLayout;
use super::interpreter::InterpreterLayout;
use super::locks::LockLayout;
use super::method::MethodLayout;
use super::stream::Encoding;
use super::structs::{Exports, Structs};
use super::stub::StubLayout;
use super::threads::ThreadLayout;
use super::unloading::CounterLayout;
use crate::model::{Abi, LoadBias};
use crate::runtime::interface::{AwaitedLocks, LockReader};
use crate::runtime::memory::Memory;
use crate::runtime::target::Target;

pub struct Layout {
    pub code: CodeLayout,
    pub compiled: CompiledLayout,
    pub interpreter: InterpreterLayout,
    pub method: MethodLayout,
    pub stub: StubLayout,
    pub counters: Option<CounterLayout>,
    pub thread: Option<ThreadLayout>,
    locks: Option<LockLayout>,
}

impl Layout {
    /// `None` also until the library's initialisers have filled the tables.
    pub fn read(abi: Abi, exports: &Exports, bias: LoadBias, memory: &Memory<'_>) -> Option<Self> {
        let structs = &Structs::read(exports, bias, memory)?;
        let major = memory.u32(structs.address("Abstract_VM_Version::_vm_major_version")?)?;
        // The HotSpot of JDK 8 calls itself 25.
        let release = if structs.address("CodeCache::_heap").is_some() { 8 } else { major };
        let encoding = Encoding::of(Some(release).filter(|&it| it > 0)?);
        Some(Self {
            code: CodeLayout::new(structs)?,
            compiled: CompiledLayout::new(structs, encoding)?,
            interpreter: InterpreterLayout::new(structs, (abi, release), memory)?,
            method: MethodLayout::new(structs, encoding)?,
            stub: StubLayout::new(structs, release)?,
            counters: CounterLayout::new(structs),
            thread: ThreadLayout::new(structs, (abi, release), memory),
            locks: LockLayout::new(structs),
        })
    }
}

impl LockReader for Layout {
    fn open<'a>(&'a self, target: &'a dyn Target) -> Option<AwaitedLocks<'a>> {
        self.locks.as_ref()?.open((self.thread.as_ref()?, &self.method), target)
    }
}
