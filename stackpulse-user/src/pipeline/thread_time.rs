//! Shares out each thread's exact time among its stacks. `docs/waits.md` explains the method.

use rustc_hash::FxHashMap;

use crate::model::{Occasion, Sample, State, Times, Wait};

/// Estimates are fitted to a total once it is this many periods. Below that a thread may well have
/// no sample at all, and to fit only the others would lose its time.
const FIT_FROM: u64 = 4;
/// A thread that has not reported for this long is gone, and its last report was lost.
const SILENCE_NS: u64 = 10_000_000_000;

pub struct ThreadTimes {
    period_ns: u64,
    accounts: FxHashMap<u32, Account>,
}

#[derive(Default)]
struct Account {
    opened_ns: Option<u64>,
    reported_ns: u64,
    /// By state.
    by_state: [StateTime; 4],
    /// The stack of the wait that the next report is about.
    fresh: Option<Sample>,
    /// The last wait whose stack is known.
    wait: Option<SampledWait>,
}

struct SampledWait {
    since_ns: u64,
    /// `None` from a renewal until the stack is copied again.
    sample: Option<Sample>,
    /// As [`Wait::spent`].
    emitted: [u64; 2],
}

/// One thread's time in one state.
#[derive(Default)]
struct StateTime {
    exact: u64,
    emitted: u64,
    /// Samples whose weights are right only on average.
    estimates: Vec<Sample>,
    last: Option<Sample>,
}

impl StateTime {
    fn emit(&mut self, sample: Sample, out: &mut Vec<Sample>) {
        if sample.weight > 0 {
            self.emitted += sample.weight;
            out.push(sample);
        }
    }

    /// Emits the estimates, scaled to what is missing. What has no estimate stays missing, and at the
    /// end goes to the last one.
    fn settle(&mut self, fit_from_ns: u64, is_final: bool, out: &mut Vec<Sample>) {
        let mut estimates = std::mem::take(&mut self.estimates);
        let is_fitted = self.exact >= fit_from_ns;
        if estimates.is_empty() && is_final && is_fitted {
            estimates.extend(self.last);
        }
        let sum: u128 = estimates.iter().map(|sample| u128::from(sample.weight)).sum();
        let missing = u128::from(self.exact.saturating_sub(self.emitted));
        self.last = estimates.last().copied().or(self.last);
        for mut sample in estimates {
            if is_fitted {
                sample.weight = (u128::from(sample.weight) * missing / sum.max(1)) as u64;
            }
            self.emit(sample, out);
        }
    }
}

impl ThreadTimes {
    pub fn new(period_ns: u64) -> Self {
        Self { period_ns, accounts: FxHashMap::default() }
    }

    /// Takes a sample of the thread `tid`, whose weight is yet to be settled.
    pub fn add(&mut self, tid: u32, sample: Sample) {
        let account = self.accounts.entry(tid).or_default();
        account.reported_ns = sample.time_ns;
        if sample.state == State::Running {
            account.by_state[usize::from(State::Running.code())].estimates.push(sample);
        } else {
            account.fresh = Some(sample);
        }
    }

    /// `now_ns` is on the samples' clock.
    pub fn report(&mut self, now_ns: u64, times: &Times, out: &mut Vec<Sample>) {
        let fresh = self.accounts.get_mut(&times.tid).and_then(|account| account.fresh.take());
        if self
            .accounts
            .get(&times.tid)
            .and_then(|it| it.opened_ns)
            .is_some_and(|it| it != times.opened_ns)
        {
            self.close(times.tid, out);
        }
        let account = self.accounts.entry(times.tid).or_default();
        (account.opened_ns, account.reported_ns) = (Some(times.opened_ns), now_ns);
        for (time, total) in account.by_state.iter_mut().zip(times.totals) {
            time.exact = total;
        }
        if let Some(wait) = &times.wait {
            if let Some(sample) = fresh {
                let sampled =
                    account.wait.take().filter(|sampled| sampled.since_ns == wait.since_ns);
                let emitted = sampled.map_or([0; 2], |sampled| sampled.emitted);
                account.wait =
                    Some(SampledWait { since_ns: wait.since_ns, sample: Some(sample), emitted });
            }
            account.credit(now_ns, wait, out);
        }
        match times.occasion {
            Occasion::Wait => {}
            Occasion::Poll => account.settle(FIT_FROM * self.period_ns, false, out),
            Occasion::End => self.close(times.tid, out),
        }
    }

    fn close(&mut self, tid: u32, out: &mut Vec<Sample>) {
        if let Some(mut account) = self.accounts.remove(&tid) {
            account.settle(FIT_FROM * self.period_ns, true, out);
        }
    }

    /// Settles, and then forgets every stack but no time. The samples' clock starts at 0 again.
    pub fn renew(&mut self, out: &mut Vec<Sample>) {
        for account in self.accounts.values_mut() {
            account.settle(FIT_FROM * self.period_ns, false, out);
            (account.reported_ns, account.fresh) = (0, None);
            account.by_state.iter_mut().for_each(|time| time.last = None);
            account.wait.iter_mut().for_each(|sampled| sampled.sample = None);
        }
    }

    /// Closes the accounts that have fallen silent, or with `None` all.
    pub fn sweep(&mut self, now_ns: Option<u64>, out: &mut Vec<Sample>) {
        let is_silent =
            |account: &Account| now_ns.is_none_or(|now| account.reported_ns + SILENCE_NS < now);
        for (_, mut account) in self.accounts.extract_if(|_, account| is_silent(account)) {
            account.settle(FIT_FROM * self.period_ns, true, out);
        }
    }
}

impl Account {
    /// Accounts for what the wait has lasted since its last report, if its stack is known.
    fn credit(&mut self, now_ns: u64, wait: &Wait, out: &mut Vec<Sample>) {
        let sampled = self.wait.as_mut().filter(|sampled| sampled.since_ns == wait.since_ns);
        let Some(SampledWait { sample: Some(sample), emitted, .. }) = sampled else { return };
        let mut end_ns = now_ns.saturating_sub(wait.spent[1]);
        for (part, state) in [wait.state, State::Runnable].into_iter().enumerate() {
            let weight = wait.spent[part].saturating_sub(emitted[part]);
            let time_ns = end_ns.saturating_sub(weight);
            let sample = Sample { time_ns, duration_ns: weight, state, weight, ..*sample };
            let time = &mut self.by_state[usize::from(state.code())];
            time.exact += wait.spent[part];
            emitted[part] += weight;
            if wait.one_in == 1 {
                time.emit(sample, out);
            } else if weight > 0 {
                time.estimates
                    .push(Sample { weight: weight.saturating_mul(wait.one_in.into()), ..sample });
            }
            end_ns = now_ns;
        }
    }

    fn settle(&mut self, fit_from_ns: u64, is_final: bool, out: &mut Vec<Sample>) {
        self.by_state.iter_mut().for_each(|time| time.settle(fit_from_ns, is_final, out));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{StackId, ThreadId};

    const MS: u64 = 1_000_000;

    fn sample(stack: u32, state: State, weight: u64) -> Sample {
        Sample {
            state,
            ..Sample::new(crate::model::StreamId::FIRST, 0, ThreadId(0), StackId(stack), weight)
        }
    }

    fn times(occasion: Occasion, totals: [u64; 4], wait: Option<Wait>) -> Times {
        Times { tid: 1, opened_ns: 0, occasion, totals, wait }
    }

    fn weights(samples: &[Sample]) -> Vec<(u32, State, u64)> {
        samples.iter().map(|sample| (sample.stack.0, sample.state, sample.weight / MS)).collect()
    }

    #[test]
    fn a_long_wait_is_emitted_as_it_goes_and_once() {
        let (mut thread_times, mut out) = (ThreadTimes::new(10 * MS), Vec::new());
        let wait = |spent| Some(Wait { since_ns: 5, state: State::DiskWait, spent, one_in: 1 });
        thread_times.add(1, sample(7, State::DiskWait, 0));
        thread_times.report(
            900 * MS,
            &times(Occasion::Poll, [0; 4], wait([900 * MS, 0])),
            &mut out,
        );
        thread_times.report(
            1003 * MS,
            &times(Occasion::Wait, [0; 4], wait([1000 * MS, 3 * MS])),
            &mut out,
        );
        thread_times.report(
            1004 * MS,
            &times(Occasion::End, [MS, 0, 1000 * MS, 3 * MS], None),
            &mut out,
        );
        assert_eq!(
            weights(&out),
            [(7, State::DiskWait, 900), (7, State::DiskWait, 100), (7, State::Runnable, 3)]
        );
        assert_eq!(
            out.iter().map(|sample| sample.time_ns / MS).collect::<Vec<_>>(),
            [0, 900, 1000]
        );
    }

    #[test]
    fn estimates_share_the_exact_total_by_length_over_chance() {
        let (mut thread_times, mut out) = (ThreadTimes::new(10 * MS), Vec::new());
        for (stack, len, one_in) in [(1, MS, 30), (2, 5 * MS, 2)] {
            let wait =
                Wait { since_ns: stack.into(), state: State::Sleeping, spent: [len, 0], one_in };
            thread_times.add(1, sample(stack, State::Sleeping, 0));
            thread_times.report(0, &times(Occasion::Wait, [0; 4], Some(wait)), &mut out);
        }
        thread_times.report(0, &times(Occasion::Poll, [0, 100 * MS, 0, 0], None), &mut out);
        thread_times.report(0, &times(Occasion::End, [0, 108 * MS, 0, 0], None), &mut out);
        let asleep = |(stack, weight)| (stack, State::Sleeping, weight);
        assert_eq!(weights(&out), [(1, 75), (2, 25), (2, 8)].map(asleep));
    }

    #[test]
    fn the_sample_of_a_brief_thread_stands_for_those_that_had_none() {
        let (mut thread_times, mut out) = (ThreadTimes::new(10 * MS), Vec::new());
        thread_times.add(1, sample(1, State::Running, 10 * MS));
        thread_times.report(0, &times(Occasion::End, [2 * MS, 0, 0, 0], None), &mut out);
        assert_eq!(weights(&out), [(1, State::Running, 10)]);
    }
}
