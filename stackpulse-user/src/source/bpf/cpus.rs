//! The perf events of each CPU, as CPUs come and go.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use super::error::{During, Error};
use super::muting::Muting;
use super::sideband;
use super::targets::Targets;
use super::triggers::Loaded;
use crate::model::{Event, LossReason};
use crate::sys::waiter::Waiter;
use crate::sys::{perf, procfs};

/// How many CPUs can be added to a machine during a recording. Each takes a ring from the start.
const SPARE: u32 = 4;

/// One more than the highest CPU that gets rings. A virtual machine may have room for hundreds.
pub fn count_with_rings() -> Result<u32, Error> {
    let count = |state| procfs::cpus(state).map(|cpus| cpus.last().map_or(0, |last| last + 1));
    let present = count("present").during("list the CPUs")?;
    Ok(count("possible").during("list the CPUs")?.min(present + SPARE))
}

pub struct Cpus {
    open: BTreeMap<u32, (sideband::Reader, perf::Alarm)>,
    with_rings: u32,
    pub muting: Muting,
    /// If the alarms are muted, the sidebands must be read by then.
    pub muted_until_ns: Option<u64>,
}

impl Cpus {
    pub fn new(with_rings: u32) -> Self {
        Self { open: BTreeMap::new(), with_rings, muting: Muting::default(), muted_until_ns: None }
    }

    pub fn open(
        &mut self,
        cpu: u32,
        triggers: &mut [Box<dyn Loaded>],
        waiter: &Waiter,
    ) -> Result<(), Error> {
        let alarm = perf::Alarm::open(cpu).during("open a perf event for mappings")?;
        let sideband = perf::Sideband::open(cpu).during("open a perf event for mappings")?;
        triggers.iter_mut().try_for_each(|trigger| trigger.open(cpu, &sideband))?;
        [alarm.as_fd(), sideband.as_fd()]
            .into_iter()
            .try_for_each(|fd| waiter.add(fd))
            .during("watch a descriptor")?;
        self.open.insert(cpu, (sideband::Reader::new(sideband), alarm));
        Ok(())
    }

    /// Closes the events of CPUs that have been offline, and opens those that are missing. Returns
    /// what the consumer should know.
    pub fn refresh(&mut self, triggers: &mut [Box<dyn Loaded>], waiter: &Waiter) -> Vec<Event> {
        for (cpu, _) in self.open.extract_if(.., |_, (sideband, _)| !sideband.is_alive()) {
            triggers.iter_mut().for_each(|trigger| trigger.close(cpu));
        }
        let mut missing = procfs::cpus("online").unwrap_or_default();
        missing.retain(|cpu| !self.open.contains_key(cpu));
        let open = |cpu| match self.open(cpu, triggers, waiter) {
            Ok(()) if cpu >= self.with_rings => Some(Event::Note(format!(
                "CPU {cpu} was added after the start, and its samples are lost; start again"
            ))),
            // Processes may have run there already.
            Ok(()) => Some(Event::Lost { reason: LossReason::Sideband, count: 0 }),
            // It is on its way up or down, and its next step brings us here again.
            Err(Error::System { error, .. }) if error.raw_os_error() == Some(libc::ENODEV) => None,
            Err(error) => Some(Event::Note(format!("CPU {cpu} is not sampled: {error}"))),
        };
        missing.into_iter().filter_map(open).collect()
    }

    /// Adds the sidebands' events. `period_ns` is the timer's.
    pub fn read(
        &mut self,
        now_ns: u64,
        period_ns: u64,
        targets: &Targets,
        events: &mut Vec<(u64, Event)>,
    ) {
        let (known, was_muted) = (events.len(), self.muting.until(now_ns).is_some());
        for (sideband, alarm) in self.open.values_mut() {
            // This comes first, so that a report is either read now or sets off the alarm.
            alarm.set_muted(false);
            sideband.read(now_ns, period_ns, events);
        }
        let is_urgent = |(_, event): &(u64, Event)| match *event {
            Event::Map { pid, .. } | Event::Exec { pid, .. } => targets.contains(pid),
            Event::Fork { parent, pid, tid } => pid == tid && targets.contains(parent),
            _ => false,
        };
        if events[known..].iter().any(is_urgent) {
            self.muting.hold(now_ns);
        } else if events.len() > known && !was_muted {
            self.muting.waste(now_ns);
        }
        self.muted_until_ns = self.muting.until(now_ns);
        if self.muted_until_ns.is_some() {
            self.open.values_mut().for_each(|(_, alarm)| alarm.set_muted(true));
        }
    }
}
