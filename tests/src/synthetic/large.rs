//! A spool of any size.

use super::{Mode, PERIOD, Spool, State};

impl Spool {
    /// A large service: `stacks` distinct stacks of about 25 frames in 8 threads, each sampled at
    /// least once and some far more often, at 40,000 samples a second.
    #[must_use]
    pub fn large(stacks: usize, samples: u64) -> Self {
        let (mut spool, mut random) = (Self::new(Mode::Cpu, 0), fastrand::Rng::with_seed(1));
        let threads: Vec<u64> =
            (0..8).map(|n| spool.thread(1, 1 + n, &format!("worker-{n}"))).collect();
        let mut callers =
            vec![(0..12).fold(None, |caller, n| Some(spool.call(caller, &format!("start_{n}"))))];
        let mut leaves = Vec::new();
        while leaves.len() < stacks {
            let (mut stack, known) = (callers[random.usize(..callers.len())], spool.stacks.len());
            for _ in 0..random.u32(1..4) {
                let (function, line) = (random.u32(..5000), random.u32(1..5));
                let module = function / 50;
                let frame = format!(
                    "shop::module_{module}::function_{function}@src/module_{module}.rs:{line}"
                );
                stack = Some(spool.call(stack, &frame));
                callers.push(stack);
            }
            leaves.extend(stack.filter(|_| spool.stacks.len() > known));
        }
        random.shuffle(&mut leaves);
        for n in 0..samples {
            let skewed = (random.f64().powi(4) * stacks as f64) as usize;
            let pick = if n < stacks as u64 { n as usize } else { skewed };
            spool.sample(n * 25, threads[pick % 8], leaves[pick], State::Running, PERIOD);
        }
        spool
    }
}
