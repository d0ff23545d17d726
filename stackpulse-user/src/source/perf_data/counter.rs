//! One of the events that perf was asked to sample.

use byteorder::LittleEndian;
use linux_perf_data::linux_perf_event_reader::{
    AttrFlags, HardwareEventId, PerfEventAttr, PerfEventType, SampleFormat, SamplingPolicy,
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
        !self.is_dummy() && !matches!(self.attributes.sampling_policy, SamplingPolicy::NoSampling)
    }

    /// Whether it takes samples, or has its count in those of its group's leader.
    pub fn has_weights(&self) -> bool {
        self.takes_samples() || (!self.is_dummy() && self.layout.has_group_counts())
    }

    fn is_dummy(&self) -> bool {
        matches!(self.attributes.type_, PerfEventType::Software(Software::Dummy))
    }

    /// Whether the two count the same thing, each on its own kind of core. perf opens an event once
    /// for each kind: <https://github.com/torvalds/linux/blob/v6.12/tools/perf/Documentation/intel-hybrid.txt>.
    pub fn is_twin_of(&self, other: &Self) -> bool {
        let modes = AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL;
        let pmu = |counter: &Self| match counter.attributes.type_ {
            PerfEventType::Hardware(_, pmu) | PerfEventType::HwCache(.., pmu) => Some(pmu.0),
            PerfEventType::DynamicPmu(pmu, ..) => Some(pmu),
            _ => None,
        };
        pmu(self).zip(pmu(other)).is_some_and(|(own, others)| own != others)
            && self.attributes.flags & modes == other.attributes.flags & modes
            && self.event_name() == other.event_name()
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
        let is_event = |term: &str| {
            term.split_once('=').is_none_or(|(key, _)| ["event", "config"].contains(&key))
        };
        let has_pmu = !matches!(self.attributes.type_, PerfEventType::Software(_))
            && name.split(['/', ',']).nth(1).is_some_and(is_event);
        if has_pmu { name } else { name.split('/').next().unwrap_or(name) }
    }

    /// The name without its PMU either: `cycles` for `cpu_atom/cycles/P` or `cpu_atom/cycles:P/`.
    /// One that is only a code, which means something else to each PMU, keeps its PMU.
    pub fn event_name(&self) -> &str {
        let inside = self.name.split('/').nth(1).and_then(|it| it.split([',', ':']).next());
        let is_software = matches!(self.attributes.type_, PerfEventType::Software(_));
        inside
            .filter(|it| !is_software && !it.is_empty() && !it.contains('='))
            .unwrap_or(self.plain_name())
    }

    /// As `cpu_atom/cycles`.
    pub fn pmu_and_event(&self) -> String {
        format!("{}/{}", self.name.split('/').next().unwrap_or_default(), self.event_name())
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

    /// How perf could have recorded more of each stack.
    pub fn advice(&self) -> String {
        /// A record holds 64 KiB at most.
        const MAX_COPY: u32 = 65528;
        let has = |part| self.attributes.sample_format.contains(part);
        let lack = match self.attributes.sample_stack_user {
            MAX_COPY.. if has(SampleFormat::STACK_USER) => {
                return "perf cannot copy more than 64 KiB of a stack; `stackpulse-user record` can".into();
            }
            copied if has(SampleFormat::STACK_USER) => {
                return format!(
                    "perf copied only {copied} bytes of each stack; use `perf record --call-graph dwarf,{MAX_COPY}`"
                );
            }
            _ if self.layout.has_call_stack() => {
                "the processor's LBR holds only the innermost 32 calls at most, and none from before the recording"
            }
            _ if has(SampleFormat::CALLCHAIN) => {
                "perf's call chains stop at code without frame pointers"
            }
            _ => "perf recorded no callers",
        };
        format!("{lack}; use `perf record --call-graph dwarf`")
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
