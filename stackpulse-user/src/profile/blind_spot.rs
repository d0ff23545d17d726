//! The time that a timer cannot see. Its tick waits while interrupts are off, and then counts for
//! the kernel's function that turns them on again.

use super::code::Kind;
use super::measure::Total;
use super::tables::Profile;
use super::words::percent;

/// They do next to nothing else. The last three are inlined, and so known only from debug files.
const ENABLERS: [&str; 11] = [
    "_raw_spin_unlock_irqrestore",
    "_raw_spin_unlock_irq",
    "_raw_read_unlock_irqrestore",
    "_raw_read_unlock_irq",
    "_raw_write_unlock_irqrestore",
    "_raw_write_unlock_irq",
    "raw_spin_rq_unlock_irq",
    "finish_task_switch",
    "native_irq_enable",
    "arch_local_irq_enable",
    "arch_local_irq_restore",
];
const MIN_SHARE: f64 = 0.05;
const MIN_SAMPLES: u64 = 20;

impl Profile {
    /// A sentence, if much of a timer's profile is in that blind spot.
    pub fn blind_spot(&self) -> Option<String> {
        if !self.measure.is_timed() {
            return None;
        }
        let is_enabler =
            |name: &str| name.split('.').next().is_some_and(|it| ENABLERS.contains(&it));
        let enabler = |stack| {
            let leaf = &self.locations[self.stacks.key(stack) as usize];
            let mut functions = leaf.lines.iter().map(|line| self.function(line));
            functions.find(|it| it.kind == Kind::Kernel && is_enabler(&it.name)).map(|it| &it.name)
        };
        let sums = self.sum_by(|entry| enabler(entry.context.stack));
        let (hidden, (most, _)): (Total, _) = (sums.iter().map(|it| it.1).sum(), sums.first()?);
        let share = hidden.share_of(self.total());
        (share >= MIN_SHARE && hidden.samples >= MIN_SAMPLES).then(|| {
            format!(
                "{} of the time is in {most} and the like, which stand for code that ran with interrupts off; `-e cycles` sees that code, where the CPU has counters",
                percent(share)
            )
        })
    }
}
