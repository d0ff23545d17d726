//! Which events of a stream have their stacks copied, and what those samples weigh.
//!
//! Each event has a value: 1, or such a thing as its bytes. The values on one CPU are laid end to
//! end and cut into strata, and the event that holds a random point of a stratum weighs all of that
//! (<https://en.wikipedia.org/wiki/Stratified_sampling>). So each event's expected weight is its value,
//! whatever the target's rhythm, and the sum of the weights is off by less than one stratum. An event
//! that is as large as a stratum stands for itself.

use bytemuck::{Pod, Zeroable};

/// The most triggers in one recording.
pub const MAX_TRIGGERS: u32 = 64;
/// The sparsest choice.
pub const MAX_ONE_IN: u64 = 1 << 30;
/// In a flood, a CPU takes between one and two times as many samples in [`TICKS`], which are 2.1 s.
pub const FLOOD_SAMPLES: u64 = 1 << 14;

/// In a flood, a sample counts once for each time that it has this many bytes.
const SAMPLE_BYTES: u64 = 16 << 10;

/// A tick is 67 ms. The load loses one part in [`TICKS`] with each.
const TICK_SHIFT: u32 = 26;
const TICKS: u64 = 32;
/// With these, no sum or product overflows.
const MAX_MEAN: u64 = 1 << 32;
const MAX_VALUE: u64 = 1 << 40;

/// The values of [`Settings::context`]: what the kernel hands to the trigger's programs.
pub mod context {
    /// `struct pt_regs`, as for a probe or a software event.
    pub const REGISTERS: u32 = 0;
    /// A tracepoint's fields.
    pub const TRACEPOINT: u32 = 1;
    /// The overflow of a counter, which has done the choosing and tells its period.
    pub const COUNTER: u32 = 2;
}

/// How a trigger counts its events.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Settings {
    /// One of [`context`].
    pub context: u32,
    /// 0 takes all events, unless they are a flood.
    pub one_in: u32,
    /// With a size of 0, each event's value is 1.
    pub field: Field,
}

/// A number in a program's context.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Field {
    /// In bytes.
    pub offset: u32,
    /// 1, 2, 4 or 8.
    pub size: u32,
    /// If it is not 0, a negative number, such as an error, counts as 0.
    pub is_signed: u32,
}

/// Ends the record of a chosen event.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Taken {
    /// The sum of the values that it stands for.
    pub weight: u64,
    /// Its own.
    pub value: u64,
}

/// What decides the length of the next stratum.
#[derive(Clone, Copy)]
pub struct Conditions {
    /// [`Settings::one_in`].
    pub one_in: u64,
    /// The reader asks for this many times fewer samples. 0 is 1.
    pub stride: u64,
    /// How many thirty-seconds of the ring are unread.
    pub fill: u64,
    /// The mean length of its last records.
    pub record_bytes: u64,
    /// On any clock.
    pub now_ns: u64,
}

/// The state of one trigger on one CPU. It starts as zeros.
///
/// A stratum is dropped when the `epoch` changes, so that the long ones of a flood do not swallow the
/// rare events after it. That is unbiased as long as epochs go by the clock alone.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Chooser {
    /// The sum of the values before the next point.
    before_point: u64,
    /// The length of that point's stratum.
    stratum: u64,
    epoch: u64,
    /// Since the last sample: how many events were skipped, and their values.
    skipped: u64,
    skipped_sum: u64,
    /// The rest of the stratum, with the point.
    from_point: u64,
    /// The load: events and their values over the last seconds, and events over the last tick or two.
    events: u64,
    sum: u64,
    latest_events: u64,
    tick: u64,
}

#[expect(clippy::inline_always, reason = "a call would take a frame of BPF's stack")]
impl Chooser {
    /// Counts the event if it is not to be sampled. Otherwise [`Self::take`] must follow.
    #[inline(always)]
    pub fn skips(&mut self, value: u64, epoch: u64) -> bool {
        let before_point = self.before_point;
        if value > before_point || value >= self.stratum || epoch != self.epoch {
            return false;
        }
        self.before_point = before_point - value;
        self.skipped += 1;
        self.skipped_sum += value;
        true
    }

    /// Returns the weight of an event that is sampled.
    #[inline(always)]
    pub fn take(
        &mut self,
        value: u64,
        epoch: u64,
        conditions: Conditions,
        random: impl FnOnce() -> u64,
    ) -> u64 {
        // An event is one sample however large it is. Taken whole into a young mean, one outlier would
        // make the next stratum thousands of events long.
        let most = if conditions.one_in > 1 { 2 * self.stratum + 1 } else { MAX_VALUE };
        self.add_to_load(value.min(most), conditions.now_ns);
        let next = self.next_stratum(conditions);
        let (weight, rest) = if epoch != self.epoch {
            (value, 0)
        } else if value < self.stratum {
            // What reaches beyond the stratum is known exactly.
            let from_point = value.saturating_sub(self.before_point);
            let beyond = from_point.saturating_sub(self.from_point);
            (self.stratum + beyond, self.from_point.saturating_sub(from_point))
        } else if next < 2 * self.stratum {
            return value;
        } else {
            // Large events have become the rule.
            (value, 0)
        };
        let point = random().checked_rem(next).unwrap_or(0);
        (self.before_point, self.from_point) = (rest + point, next - point);
        (self.stratum, self.epoch) = (next, epoch);
        weight
    }

    #[inline(always)]
    fn add_to_load(&mut self, value: u64, now_ns: u64) {
        let tick = now_ns >> TICK_SHIFT;
        let passed = tick.wrapping_sub(core::mem::replace(&mut self.tick, tick)).min(TICKS);
        let events = core::mem::take(&mut self.skipped) + 1;
        let sum = core::mem::take(&mut self.skipped_sum) + value.min(MAX_VALUE);
        self.events = self.events - self.events / TICKS * passed + events;
        self.sum = (self.sum - self.sum / TICKS * passed).saturating_add(sum);
        self.latest_events = (self.latest_events >> passed >> passed) + events;
    }

    #[inline(always)]
    fn next_stratum(&self, conditions: Conditions) -> u64 {
        let Conditions { one_in, stride, fill, record_bytes, .. } = conditions;
        let stride = stride.max(1);
        let one_in = if one_in == 0 {
            // The second is the lower one only when a flood has just ended.
            let load = self.events.min(self.latest_events * 4 * TICKS);
            let load = load * (record_bytes / SAMPLE_BYTES).max(1);
            // From a third of the ring on, the rate halves with each further part that fills.
            (load * stride / FLOOD_SAMPLES).max(1) << fill.min(32).saturating_sub(10)
        } else {
            one_in * stride
        };
        let mean = self.sum.checked_div(self.events).unwrap_or(1).clamp(1, MAX_MEAN);
        if one_in <= 1 { 1 } else { one_in.min(MAX_ONE_IN) * mean }
    }
}
