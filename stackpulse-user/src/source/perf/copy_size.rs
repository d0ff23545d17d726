//! Chooses how much stack the kernel copies.
//!
//! The kernel stops at the stack's end, so a large copy costs little time, but it always takes its full
//! size in the ring. So it is as large as can be until samples are lost. Then it shrinks to what the
//! target's stacks have needed, and grows again, for good, if that cuts them.

const SMALLEST: u32 = 8 << 10;
/// No size is judged by fewer samples, or by older ones than the last `MOST_SAMPLES`.
const FEWEST_SAMPLES: u64 = 500;
const MOST_SAMPLES: u64 = 10_000;

pub struct CopySize {
    least: u32,
    most: u32,
    recent: Recent,
}

#[derive(Default)]
struct Recent {
    samples: u64,
    cut: u64,
    lost: u64,
    /// How many stacks would have fitted well into `SMALLEST`, twice that, and so on; then the rest.
    needs: [u64; 4],
}

impl CopySize {
    pub fn new(most: u32) -> Self {
        Self { least: SMALLEST, most, recent: Recent::default() }
    }

    /// Unwinding has read `needed` bytes of a sample's stack, and if `is_cut` would have read more.
    pub fn add(&mut self, needed: u64, is_cut: bool) {
        let fits =
            (0..3).position(|step| needed.saturating_mul(3) / 2 <= (SMALLEST << step).into());
        self.recent.needs[fits.filter(|_| !is_cut).unwrap_or(3)] += 1;
        self.recent.samples += 1;
        self.recent.cut += u64::from(is_cut);
    }

    pub fn add_lost(&mut self, samples: u64) {
        self.recent.lost += samples;
    }

    /// A better size than `current`, if there is one.
    pub fn review(&mut self, current: u32) -> Option<u32> {
        let Recent { samples, cut, lost, needs } = self.recent;
        let mut size = current;
        if current < self.most && cut * 500 > samples.max(FEWEST_SAMPLES) {
            self.least = 2 * current;
            size = self.least.min(self.most);
        } else if samples >= FEWEST_SAMPLES && lost * 100 > samples {
            let holds = |&step: &usize| needs[step + 1..].iter().sum::<u64>() * 1000 <= samples;
            let fitting = (0..3).find(holds).map_or(current, |step| SMALLEST << step);
            size = fitting.max(self.least).min(current);
        }
        if size != current || samples >= MOST_SAMPLES {
            self.recent = Recent::default();
        }
        (size != current).then_some(size)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_shrinks_only_after_losses_and_never_back_to_a_size_that_cut() {
        let (mut size, mut current) = (CopySize::new(65_528), 65_528);
        for (needed, lost, expected) in [
            (3000, 0, 65_528),
            (3000, 100, 8192),
            (20_000, 0, 16_384),
            (20_000, 0, 32_768),
            (3000, 100, 32_768),
            (90_000, 100, 65_528),
            (90_000, 100, 65_528),
        ] {
            (0..1000).for_each(|_| size.add(needed.min(current).into(), needed > current));
            size.add_lost(lost);
            current = size.review(current).unwrap_or(current);
            assert_eq!(current, expected, "{needed}, {lost}");
        }
    }
}
