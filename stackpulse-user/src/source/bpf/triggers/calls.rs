//! Times the calls of a function. Each sample is a call, with the stack at its return.

use std::sync::Arc;

use aya::maps::{HashMap, Map, MapData, PerCpuArray};
use aya_obj::generated::bpf_prog_type::BPF_PROG_TYPE_KPROBE;
use stackpulse_common::FromBytes;
use stackpulse_common::choice::{Taken, context};
use stackpulse_common::probe::{Call, CallKey, EndedCall, MAX_CALLS, value_of_call};
use stackpulse_common::record::{RecordHead, kind};

use super::counted::{self, Counting};
use super::interface::{Loaded, Needs, Output, ScanPurpose, Setup, Trigger};
use crate::model::{CallEvent, Event, Runner};
use crate::source::bpf::error::Error;
use crate::source::bpf::object::Hook;
use crate::source::bpf::probes::{Finder, Handler, Outbox};
use crate::source::bpf::rings::Record;
use crate::sys::clock;

pub struct Calls {
    pub function: String,
    pub finder: Arc<dyn Finder>,
    pub counting: Counting,
    /// A call that takes this long is never left out, and the consumer gets [`CallEvent`]s.
    pub slow_us: Option<u32>,
}

impl Calls {
    /// The handlers of its finder's sites.
    pub const ENTRY: usize = 0;
    pub const EXIT: usize = 1;
}

impl Trigger for Calls {
    fn needs(&self) -> Needs {
        self.counting.needs()
    }

    fn load(&self, setup: &mut Setup<'_>) -> Result<Box<dyn Loaded>, Error> {
        self.counting.configure(&mut setup.config, context::REGISTERS);
        setup.config.slow_call_us = self.slow_us.unwrap_or(0);
        let hook = Hook::Any(BPF_PROG_TYPE_KPROBE);
        let programs = [
            setup.load("on_call", hook)?,
            setup.load_with_sampler("on_return", "sample_return", hook)?,
        ];
        setup.probes.add(self.finder.clone(), programs.map(Handler::always).into());
        Ok(Box::new(Timing {
            function: self.function.clone(),
            trigger: setup.config.trigger,
            open: self.slow_us.map(|_| setup.loader.typed("CALLS", Map::LruHashMap)).transpose()?,
            unended: setup.loader.typed("UNENDED", Map::PerCpuArray)?,
            outbox: setup.probes.outbox.clone(),
        }))
    }
}

type CallTable = HashMap<MapData, [u8; size_of::<CallKey>()], [u8; size_of::<Call>()]>;

struct Timing {
    function: String,
    trigger: u32,
    open: Option<CallTable>,
    unended: PerCpuArray<MapData, u64>,
    outbox: Outbox,
}

fn runner(key: CallKey, call: Call) -> Runner {
    match key.goroutine {
        0 => Runner::Thread(call.tid as u32),
        address => Runner::Goroutine { pid: key.pid, address },
    }
}

impl Loaded for Timing {
    fn start(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn stop(&mut self) {
        let counts = self.unended.get(&self.trigger, 0);
        let count = counts
            .map_or(0, |counts| counts.iter().fold(0, |sum: u64, &own| sum.wrapping_add(own)));
        if count as i64 > 0 {
            self.outbox.note(format!(
                "{count} of the calls of {} did not return, and are left out: they ended by an exception, \
                 a longjmp or an exit, or still ran at the end",
                self.function
            ));
        }
    }

    fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) {
        if record.kind == kind::CALL {
            let mut bytes = record.bytes.get(size_of::<RecordHead>()..).unwrap_or_default();
            if let Some(EndedCall { key, call }) = EndedCall::take(&mut bytes) {
                let times_ns = call.start_ns..call.start_ns + call.duration_ns;
                output.consumer.event(
                    record.time_ns,
                    Event::Call(CallEvent::Ended(runner(key, call), times_ns)),
                );
            }
        } else if let Some((bytes, Taken { weight, value: duration_ns })) =
            counted::split(record.bytes)
        {
            let mut meta =
                counted::meta(record, Taken { weight, value: value_of_call(duration_ns) });
            (meta.time_ns, meta.detail.duration_ns) =
                (record.time_ns.saturating_sub(duration_ns), duration_ns);
            meta.weight = duration_ns.saturating_mul(meta.detail.count.into());
            output.sample(bytes, meta);
        }
    }

    /// Tells which calls are in progress.
    fn begin_scan(&mut self, purpose: ScanPurpose) -> Result<bool, Error> {
        let Some(open) = self.open.as_ref().filter(|_| purpose == ScanPurpose::Poll) else {
            return Ok(false);
        };
        let time_ns = clock::monotonic();
        // The listing starts over when its last key is removed.
        let calls = open.iter().take(2 * MAX_CALLS as usize).flatten();
        let calls = calls.map(|(key, call)| (bytemuck::cast(key), bytemuck::cast::<_, Call>(call)));
        let starts_ns = calls.map(|(key, call)| (runner(key, call), call.start_ns)).collect();
        self.outbox.push(Event::Call(CallEvent::InProgress { time_ns, starts_ns }));
        Ok(true)
    }
}
