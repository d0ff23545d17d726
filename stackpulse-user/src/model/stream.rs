//! Streams: the things that one recording measures side by side.

use std::time::Duration;

/// What to record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mode {
    /// Time on a CPU.
    Cpu,
    /// All of it.
    Wall,
    /// Time off the CPU.
    OffCpu,
    /// The pages that were touched, and are still in memory.
    Resident,
    /// What was allocated, and what of that was not freed.
    Heap,
}

impl Mode {
    pub const ALL: [Self; 5] = [Self::Cpu, Self::Wall, Self::OffCpu, Self::Resident, Self::Heap];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::OffCpu => "off-cpu",
            Self::Resident => "resident",
            Self::Heap => "heap",
        }
    }
}

/// Samples whose weights can be added up. It tells a reader all that it needs to show them, so
/// that no reader knows what made them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    /// That of its mode or its event. No other stream of the recording has it.
    pub name: String,
    /// What weights count: [`Stream::NANOSECONDS`], `bytes`, `events`, or an event such as `cycles`.
    pub unit: String,
    /// The weight of an ordinary sample, until a [`PeriodChange`](super::PeriodChange). Never 0.
    pub period: u64,
    /// Keys and values. Readers keep those that they do not know.
    pub attributes: Vec<(String, String)>,
}

impl Stream {
    pub const NANOSECONDS: &str = "nanoseconds";
    pub const BYTES: &str = "bytes";
    pub const EVENTS: &str = "events";

    /// A unit, and the attribute of a stream that counts it beside its own.
    pub const OBJECTS: &str = "objects";
    /// The names of the streams of [`Mode::Heap`].
    pub const ALLOCATED: &str = "allocated";
    pub const LIVE: &str = "live";
    /// The usual period of a stream of memory.
    pub const PERIOD_BYTES: u64 = 512 << 10;

    const HOLDS: &str = "live";
    const TITLE: &str = "title";
    const WAITS: &str = "waits";
    const COUNTS: &str = "counts";
    const EVENT: &str = "event";
    const WAKERS: &str = "wakers";
    const MIN_WAIT: &str = "min_wait_ns";
    const CALLS: &str = "calls";
    const FIELD: &str = "field";

    /// The first stream of `mode`. One of memory has its usual period.
    pub fn of_mode(mode: Mode, period_ns: u64) -> Self {
        let stream = Self::new(mode.name(), Self::NANOSECONDS, period_ns);
        match mode {
            Mode::Cpu => stream.with(Self::TITLE, "CPU time").with(Self::COUNTS, "samples"),
            Mode::Wall => stream.with(Self::TITLE, "wall-clock time").with(Self::WAITS, "yes"),
            Mode::OffCpu => stream.with(Self::TITLE, "off-CPU time").with(Self::WAITS, "yes"),
            Mode::Resident => Self::resident(Self::PERIOD_BYTES),
            Mode::Heap => Self::allocated(Self::PERIOD_BYTES),
        }
    }

    pub fn resident(period: u64) -> Self {
        let stream = Self::new(Mode::Resident.name(), Self::BYTES, period);
        stream.with(Self::TITLE, "resident memory").with(Self::HOLDS, "yes")
    }

    pub fn allocated(period: u64) -> Self {
        let stream = Self::new(Self::ALLOCATED, Self::BYTES, period);
        stream.with(Self::TITLE, "allocated memory").with(Self::OBJECTS, "yes")
    }

    pub fn live(period: u64) -> Self {
        let stream = Self::new(Self::LIVE, Self::BYTES, period).with(Self::TITLE, "live memory");
        stream.with(Self::HOLDS, "yes").with(Self::OBJECTS, "yes")
    }

    /// The same stream, for when its samples weigh their counts.
    #[must_use]
    pub fn in_objects(mut self) -> Self {
        let title = format!("{} objects", self.name);
        self.attributes.retain(|(key, _)| key != Self::OBJECTS && key != Self::TITLE);
        Self { unit: Self::OBJECTS.into(), period: 1, ..self }.with(Self::TITLE, &title)
    }

    /// Whether its samples are [changes](super::Change) of what is held. They add up to a level, and
    /// not to an amount over time.
    pub fn is_live(&self) -> bool {
        self.attribute(Self::HOLDS) == Some("yes")
    }

    /// Whether its stacks end in an allocator or a page fault, so that their callers say more.
    pub fn is_memory(&self) -> bool {
        self.is_live() || self.has_objects() || self.unit == Self::OBJECTS
    }

    /// Whether its samples' counts are objects.
    pub fn has_objects(&self) -> bool {
        self.attribute(Self::OBJECTS) == Some("yes")
    }

    /// For a perf event whose weights count `unit`. A clock's stream is the `cpu` mode's.
    pub fn of_perf_event(unit: &str, period: u64) -> Self {
        if unit == Self::NANOSECONDS {
            return Self::of_mode(Mode::Cpu, period);
        }
        Self::new(unit, unit, period).with(Self::COUNTS, "samples").with(Self::EVENT, unit)
    }

    /// For an event that is counted live.
    pub fn of_event(event: &str) -> Self {
        Self::new(event, Self::EVENTS, 1).with(Self::EVENT, event)
    }

    /// The same, where a `field` of the event is added up.
    pub fn of_weighted_event(event: &str, field: &str, unit: &str) -> Self {
        let stream = Self::new(event, unit, 1).with(Self::EVENT, event).with(Self::FIELD, field);
        if unit == field {
            stream.with(Self::TITLE, &format!("{field} in {event}"))
        } else {
            stream
        }
    }

    /// For the timed calls of a function, each of which weighs its time.
    pub fn of_calls(event: &str, function: &str) -> Self {
        let title = format!("time in calls of {function}");
        Self::new(event, Self::NANOSECONDS, 1).with(Self::TITLE, &title).with(Self::CALLS, function)
    }

    /// For the slow ones among those.
    #[must_use]
    pub fn of_slow_ones(&self) -> Self {
        let function = self.attribute(Self::CALLS).unwrap_or(&self.name);
        let stream = Self::new(&format!("slow-{}", self.name), Self::NANOSECONDS, 1);
        stream
            .with(Self::TITLE, &format!("time in slow calls of {function}"))
            .with(Self::CALLS, function)
    }

    pub fn new(name: &str, unit: &str, period: u64) -> Self {
        Self { name: name.into(), unit: unit.into(), period: period.max(1), attributes: Vec::new() }
    }

    #[must_use]
    pub fn with(mut self, key: &str, value: &str) -> Self {
        self.attributes.push((key.into(), value.into()));
        self
    }

    /// For samples that each have a weight of their own, so that their number says nothing.
    #[must_use]
    pub fn without_ordinary_sample(mut self) -> Self {
        self.attributes.retain(|(key, _)| key != Self::COUNTS);
        self
    }

    pub fn set_title(&mut self, title: &str) {
        self.attributes.retain(|(key, _)| key != Self::TITLE);
        self.attributes.push((Self::TITLE.into(), title.into()));
    }

    /// For a stream of waits that are linked to their wakers.
    #[must_use]
    pub fn with_wakers(self) -> Self {
        self.with(Self::WAKERS, "yes")
    }

    /// For a stream that has no shorter waits. Its title says so, since its total is not the threads'.
    #[must_use]
    pub fn with_min_wait(mut self, length: Duration) -> Self {
        self.set_title(&format!("{} (waits from {length:?})", self.title()));
        self.with(Self::MIN_WAIT, &length.as_nanos().to_string())
    }

    pub fn attribute(&self, key: &str) -> Option<&str> {
        self.attributes.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    /// Whether each sample is one timed call.
    pub fn is_of_calls(&self) -> bool {
        self.attribute(Self::CALLS).is_some()
    }

    pub fn is_time(&self) -> bool {
        self.unit == Self::NANOSECONDS
    }

    /// Whether its weights are numbers of events. An import's unit is its event's name.
    pub fn counts_events(&self) -> bool {
        self.unit == Self::EVENTS || self.event() == Some(&self.unit)
    }

    /// Whether their weights mean the same.
    pub fn is_like(&self, other: &Self) -> bool {
        let has_same_unit =
            self.unit == other.unit || self.counts_events() && other.counts_events();
        self.name == other.name && has_same_unit && self.field() == other.field()
    }

    /// The number of each event that is added up.
    pub fn field(&self) -> Option<&str> {
        self.attribute(Self::FIELD)
    }

    /// What was measured, for a sentence: `CPU time`, `cycles`.
    pub fn title(&self) -> &str {
        self.attribute(Self::TITLE).unwrap_or(&self.name)
    }

    /// Whether it has samples of threads that are off the CPU, so that states are worth showing.
    pub fn has_waits(&self) -> bool {
        self.attribute(Self::WAITS) == Some("yes")
    }

    pub fn has_wakers(&self) -> bool {
        self.attribute(Self::WAKERS) == Some("yes")
    }

    /// Whether formats that hold counts get ordinary samples. If not, they get the unit itself, or
    /// for time, microseconds.
    pub fn counts_samples(&self) -> bool {
        self.attribute(Self::COUNTS) == Some("samples")
    }

    /// Whether its samples are a timer's, each with the period for its weight.
    pub fn is_timed(&self) -> bool {
        self.is_time() && self.counts_samples()
    }

    /// The perf event that fired the samples, unless that was a clock.
    pub fn event(&self) -> Option<&str> {
        self.attribute(Self::EVENT)
    }
}
