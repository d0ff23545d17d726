//! What language runtimes add to a sample.
//!
//! Every sampler is compiled with all of them, but the loader removes as dead code those that
//! `Config::runtimes` does not name. When a target brings another, user space loads the samplers again.

mod collector;
mod go;
mod interpreter;
mod otel;
mod php;
mod python;
mod ruby;
mod v8;

use stackpulse_common::record::SampleFlags;
use stackpulse_common::runtime::{Kinds, Runtime};

use crate::instruction::opaque;
use crate::maps::{RUNTIMES, config};
use crate::memory::Memory;
use crate::ring::Ring;
use crate::window::{ThreadStack, Windows};
use collector::Collector;

/// The list of runtimes. Runs `$body` for each that the process has and the sampler was loaded with.
macro_rules! for_each_runtime {
    ($runtimes:expr, |$collector:ident, $process:ident| $body:expr) => {
        for_each_runtime!(
            $runtimes, $collector, $process, $body,
            [go::Go, otel::Otel, php::Php, python::Python, ruby::Ruby, v8::V8]
        )
    };
    ($runtimes:expr, $collector:ident, $process:ident, $body:expr, [$($type:ty),*]) => {$({
        type $collector = $type;
        if config!(runtimes).contains($collector::KIND)
            && $runtimes.has($collector::KIND)
            && let Some($process) = $runtimes.process
        {
            $body;
        }
    })*};
}

/// The runtimes of the sampled process.
#[derive(Clone, Copy, Default)]
pub struct Runtimes {
    process: Option<&'static Runtime>,
    /// Read once, so that no runtime writes without having reserved room, even if user space
    /// changes the process's entry meanwhile.
    kinds: Kinds,
}

impl Runtimes {
    #[inline(always)]
    pub fn of_process(pid: u32) -> Self {
        // SAFETY: if the value is replaced while we read it, it is still a `Runtime`.
        let process = unsafe { RUNTIMES.get(pid) };
        Self { process, kinds: process.map_or(Kinds::empty(), |process| process.kinds) }
    }

    /// The compiler would merge a plain test with that of the settings, which the loader then cannot decide.
    #[inline(always)]
    fn has(self, runtime: Kinds) -> bool {
        opaque(self.kinds.bits().into()) & u64::from(runtime.bits()) != 0
    }

    /// Those whose code this sampler lacks.
    #[inline(always)]
    pub fn missing(self) -> Kinds {
        self.kinds - config!(runtimes)
    }

    /// `None` if no runtime has set the windows.
    #[inline(always)]
    pub fn locate_stacks(
        self,
        ring: Ring,
        memory: impl Memory,
        windows: Windows,
        stack: ThreadStack,
    ) -> Option<SampleFlags> {
        for_each_runtime!(self, |Each, process| {
            if let Some(flags) = Each::locate_stacks(ring, memory, process, windows, stack) {
                return Some(flags);
            }
        });
        None
    }

    /// The most that [`Self::write`] can add to a record.
    #[inline(always)]
    pub fn max_len(self) -> u64 {
        let mut len = 0;
        for_each_runtime!(self, |Each, _process| len += Each::max_len());
        len
    }

    #[inline(always)]
    pub fn write(self, ring: Ring, memory: impl Memory, pid: u32) {
        for_each_runtime!(self, |Each, process| Each::write(ring, memory, process, pid));
    }
}
