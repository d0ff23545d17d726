//! Streams: the things that one recording measures side by side.

/// Which of a thread's time to record. Each mode gives one stream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mode {
    /// Time on a CPU.
    Cpu,
    /// All of it.
    Wall,
    /// Time off the CPU.
    OffCpu,
}

impl Mode {
    pub const ALL: [Self; 3] = [Self::Cpu, Self::Wall, Self::OffCpu];

    pub fn name(self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Wall => "wall",
            Self::OffCpu => "off-cpu",
        }
    }
}

/// Samples whose weights can be added up. It tells a reader all that it needs to show them, so
/// that no reader knows what made them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stream {
    /// That of its mode or its event. No other stream of the recording has it.
    pub name: String,
    /// What weights count: [`Stream::NANOSECONDS`], `bytes`, or an event such as `cycles`.
    pub unit: String,
    /// The weight of an ordinary sample, until a [`PeriodChange`](super::PeriodChange). Never 0.
    pub period: u64,
    /// Keys and values. Readers keep those that they do not know.
    pub attributes: Vec<(String, String)>,
}

impl Stream {
    pub const NANOSECONDS: &str = "nanoseconds";

    const TITLE: &str = "title";
    const WAITS: &str = "waits";
    const COUNTS: &str = "counts";
    const EVENT: &str = "event";

    pub fn of_mode(mode: Mode, period_ns: u64) -> Self {
        let stream = Self::new(mode.name(), Self::NANOSECONDS, period_ns);
        match mode {
            Mode::Cpu => stream.with(Self::TITLE, "CPU time").with(Self::COUNTS, "samples"),
            Mode::Wall => stream.with(Self::TITLE, "wall-clock time").with(Self::WAITS, "yes"),
            Mode::OffCpu => stream.with(Self::TITLE, "off-CPU time").with(Self::WAITS, "yes"),
        }
    }

    /// For a perf event whose weights count `unit`. A clock's stream is the `cpu` mode's.
    pub fn of_perf_event(unit: &str, period: u64) -> Self {
        if unit == Self::NANOSECONDS {
            return Self::of_mode(Mode::Cpu, period);
        }
        Self::new(unit, unit, period).with(Self::COUNTS, "samples").with(Self::EVENT, unit)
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

    pub fn attribute(&self, key: &str) -> Option<&str> {
        self.attributes.iter().find(|(own, _)| own == key).map(|(_, value)| value.as_str())
    }

    pub fn is_time(&self) -> bool {
        self.unit == Self::NANOSECONDS
    }

    /// What was measured, for a sentence: `CPU time`, `cycles`.
    pub fn title(&self) -> &str {
        self.attribute(Self::TITLE).unwrap_or(&self.name)
    }

    /// Whether it has samples of threads that are off the CPU, so that states are worth showing.
    pub fn has_waits(&self) -> bool {
        self.attribute(Self::WAITS) == Some("yes")
    }

    /// Whether formats that hold counts get ordinary samples. If not, they get the unit itself, or
    /// for time, microseconds.
    pub fn counts_samples(&self) -> bool {
        self.attribute(Self::COUNTS) == Some("samples")
    }

    /// The perf event that fired the samples, unless that was a clock.
    pub fn event(&self) -> Option<&str> {
        self.attribute(Self::EVENT)
    }
}
