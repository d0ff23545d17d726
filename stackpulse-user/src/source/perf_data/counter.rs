//! One of the events that perf was asked to sample.

use byteorder::LittleEndian;
use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, HardwareEventId, PerfEventAttr, PerfEventType, SamplingPolicy,
    SoftwareCounterType as Software,
};
use stackpulse_common::FromBytes;

use crate::model::Stream;
use crate::source::records::Layout;

#[derive(Clone)]
pub struct Counter {
    /// As `perf evlist` shows it.
    pub name: String,
    pub attributes: PerfEventAttr,
    pub layout: Layout,
}

impl Counter {
    /// From a `perf_event_attr`. Also returns what follows that.
    pub fn parse(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (attributes, len) = PerfEventAttr::parse::<_, LittleEndian>(bytes).ok()?;
        let (own, rest) = bytes.split_at_checked(len as usize)?;
        let word = |at: usize| u64::take(&mut own.get(at..)?);
        let counter = Self {
            name: usual_name(attributes.type_),
            attributes,
            // `attributes` leaves out the bits that it does not know.
            layout: Layout {
                sample_type: word(24)?,
                read_format: word(32)?,
                branch_sample_type: word(72).unwrap_or(0),
                sample_regs_user: attributes.sample_regs_user,
                sample_id_all: attributes.flags.contains(AttrFlags::SAMPLE_ID_ALL),
                // `perf inject` adds them without changing the attributes.
                build_id: true,
            },
        };
        Some((counter, rest))
    }

    /// perf adds a dummy event to hear of mappings, and a group's members may only count.
    pub fn takes_samples(&self) -> bool {
        !matches!(self.attributes.type_, PerfEventType::Software(Software::Dummy))
            && !matches!(self.attributes.sampling_policy, SamplingPolicy::NoSampling)
    }

    pub fn is_clock(&self) -> bool {
        use PerfEventType::Software as Kind;
        matches!(self.attributes.type_, Kind(Software::CpuClock | Software::TaskClock))
    }

    /// The name without terms and modifiers: `cycles` for `cycles:ppp` or `cycles/period=9/`.
    pub fn plain_name(&self) -> &str {
        let is_modifiers = |text: &str| text.chars().all(|letter| "ukhIGHpPSDWeb".contains(letter));
        let name = self.name.rsplit_once(':').filter(|(_, tail)| is_modifiers(tail));
        let name = name.map_or(&*self.name, |(name, _)| name);
        let has_pmu = !matches!(self.attributes.type_, PerfEventType::Software(_))
            && name.split('/').nth(1).is_some_and(|inside| !inside.contains('='));
        if has_pmu { name } else { name.split('/').next().unwrap_or(name) }
    }

    /// What its weights count.
    pub fn unit(&self) -> &str {
        if self.is_clock() { Stream::NANOSECONDS } else { self.plain_name() }
    }

    /// The weight of an ordinary sample. Where the kernel varies the period to keep up a frequency,
    /// no sample is ordinary, and counts are of single events.
    pub fn period(&self) -> u64 {
        match self.attributes.sampling_policy {
            SamplingPolicy::Period(period) => period.get(),
            SamplingPolicy::Frequency(hertz) if self.is_clock() => {
                (1_000_000_000 / hertz.max(1)).max(1)
            }
            _ => 1,
        }
    }
}

/// For a file that has lost its names.
fn usual_name(kind: PerfEventType) -> String {
    match kind {
        PerfEventType::Software(Software::CpuClock) => "cpu-clock".into(),
        PerfEventType::Software(Software::TaskClock) => "task-clock".into(),
        PerfEventType::Software(Software::PageFaults) => "page-faults".into(),
        PerfEventType::Software(Software::ContextSwitches) => "context-switches".into(),
        PerfEventType::Hardware(HardwareEventId::CpuCycles, _) => "cycles".into(),
        PerfEventType::Hardware(HardwareEventId::Instructions, _) => "instructions".into(),
        PerfEventType::Software(other) => format!("{other:?}"),
        PerfEventType::Hardware(other, _) => format!("{other:?}"),
        PerfEventType::HwCache(cache, action, result, _) => {
            format!("{cache:?}{action:?}{result:?}")
        }
        PerfEventType::Tracepoint(id) => format!("tracepoint-{id}"),
        PerfEventType::Breakpoint(_, address, _) => format!("breakpoint-{:x}", address.0),
        PerfEventType::DynamicPmu(pmu, config, ..) => format!("pmu-{pmu}-{config:x}"),
    }
}
