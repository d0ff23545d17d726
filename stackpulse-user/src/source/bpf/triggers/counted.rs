//! What the triggers share whose events are counted: BPF chooses some, and weighs them so that the
//! totals stay true. [`stackpulse_common::choice`] has the method.

use std::os::fd::OwnedFd;

use aya_obj::generated::bpf_prog_type;
use stackpulse_common::FromBytes;
use stackpulse_common::choice::{self, Field, Taken};
use stackpulse_common::config::Config;

use super::interface::{Context, Needs, Output, Setup};
use crate::model::{Detail, State};
use crate::source::bpf::error::Error;
use crate::source::bpf::object::Hook;
use crate::source::bpf::parse::SampleMeta;
use crate::source::bpf::rings::Record;

#[derive(Clone, Copy, Debug, Default)]
pub struct Counting {
    /// `None` takes all events, unless they are a flood.
    pub one_in: Option<u64>,
    /// What is added up in place of 1.
    pub field: Option<Field>,
}

impl Counting {
    pub fn needs(self) -> Needs {
        // Flood control makes do with smaller rings. A fixed count gets the largest, for bursts.
        let peak_rate = if self.one_in.is_some() { 100_000 } else { 500 };
        Needs { context: Context::Any, period_ns: 10_000_000, peak_rate, scans_threads: false }
    }

    /// For programs that call `counted::filter` and `counted::sample`. `context` is one of
    /// [`choice::context`].
    pub fn configure(self, config: &mut Config, context: u32) {
        let one_in = self.one_in.unwrap_or(0).min(choice::MAX_ONE_IN) as u32;
        config.counting =
            choice::Settings { context, one_in, field: self.field.unwrap_or_default() };
    }

    /// Returns the program to attach, whose records [`read`] takes.
    pub fn load(
        self,
        setup: &mut Setup<'_>,
        kind: bpf_prog_type,
        context: u32,
    ) -> Result<OwnedFd, Error> {
        self.configure(&mut setup.config, context);
        setup.load_with_sampler("on_counted", "sample_counted", Hook::Any(kind))
    }
}

/// Parts a record of `counted::sample` from its end.
pub fn split(record: &[u8]) -> Option<(&[u8], Taken)> {
    let (rest, mut end) = record.split_at_checked(record.len().checked_sub(size_of::<Taken>())?)?;
    Some((rest, Taken::take(&mut end)?))
}

pub fn meta(record: Record<'_>, Taken { weight, value }: Taken) -> SampleMeta<'static> {
    // A weighted sample stands for events of its own size. Rounding by its time is by chance.
    let dither = fastrand::Rng::with_seed(record.time_ns).u64(..value.max(1));
    let count = (weight.saturating_add(dither) / value.max(1)).clamp(1, u32::MAX.into()) as u32;
    SampleMeta {
        time_ns: record.time_ns,
        cpu: record.cpu.unwrap_or(0),
        state: State::Running,
        weight,
        kernel: None,
        detail: Detail { count, ..Detail::NONE },
    }
}

pub fn read(record: Record<'_>, output: &mut Output<'_>) {
    if let Some((bytes, taken)) = split(record.bytes) {
        output.sample(bytes, meta(record, taken));
    }
}
