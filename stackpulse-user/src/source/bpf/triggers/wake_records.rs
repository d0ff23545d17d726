//! Joins the two records of a waker: the wake-up with the kernel stack, and for a target the user stack,
//! which follows on the same CPU.

use rustc_hash::FxHashMap;
use stackpulse_common::FromBytes;
use stackpulse_common::record::{RecordHead, kind};
use stackpulse_common::wake::{self, waker};

use super::interface::Output;
use crate::model::{Detail, RawSample, Release, State, Truncation, UserStack, Wake};
use crate::source::bpf::parse::SampleMeta;
use crate::source::bpf::rings::Record;

pub struct WakeRecords {
    shows_kernel: bool,
    /// By CPU: its last wake-up by a target, with the kernel stack.
    last: FxHashMap<u32, (Wake, Vec<u64>)>,
}

impl WakeRecords {
    pub fn new(shows_kernel: bool) -> Self {
        Self { shows_kernel, last: FxHashMap::default() }
    }

    /// The samples are not `Running`, since all their kernel frames are return addresses.
    pub fn read(&mut self, record: Record<'_>, output: &mut Output<'_>) -> Option<()> {
        let (time_ns, cpu, state) = (record.time_ns, record.cpu?, State::Runnable);
        if record.kind == kind::WAKER {
            let (wake, kernel) = self.last.remove(&cpu)?;
            let (detail, kernel) =
                (Detail { wake: Some(&wake), ..Detail::NONE }, Some(&kernel[..]));
            let meta = SampleMeta { state, detail, kernel, ..SampleMeta::running(time_ns, cpu, 0) };
            output.sample(record.bytes, meta);
            return Some(());
        }
        let mut body = record.bytes;
        RecordHead::take(&mut body)?;
        let wake::Wake { since_ns, futex, held_ns, gap_ns, comm, pid, tid, woken, waker } =
            FromBytes::take(&mut body)?;
        let release = (futex.address != 0).then_some(Release { futex, held_ns, gap_ns });
        let (is_target, shows_kernel) = (waker == waker::TARGET, self.shows_kernel);
        let wake = Wake { woken, since_ns, release, is_target, shows_kernel };
        let kernel: &[u64] = bytemuck::try_cast_slice(body).ok()?;
        if is_target {
            self.last.insert(cpu, (wake, kernel.into()));
            return Some(());
        }
        output.consumer.sample(&RawSample {
            time_ns,
            pid,
            tid,
            cpu,
            comm: bytemuck::cast(comm),
            cgroup: 0,
            state,
            trigger: output.trigger,
            weight: 0,
            detail: Detail { wake: Some(&wake), ..Detail::NONE },
            kernel,
            user: match waker {
                waker::OUTSIDER => UserStack::Missing(Truncation::NotRecorded),
                _ => UserStack::None,
            },
        });
        Some(())
    }
}
