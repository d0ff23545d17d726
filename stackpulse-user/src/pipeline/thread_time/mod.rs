//! Shares out each thread's exact time among its stacks. `docs/waits.md` explains the method.

mod account;
mod pool;
#[cfg(test)]
mod tests;
mod turns;
#[cfg(test)]
mod waker_tests;
mod wakes;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::model::{LabelSetId, Occasion, Sample, State, Times};
use account::{Account, Scope};
pub use wakes::Wakes;

/// A thread that has missed the polls of this long has left the target, or its last report was lost.
const SILENCE_NS: u64 = 10_000_000_000;
/// Twice as many as can have clocks. Beyond this, most silent threads must be gone.
const MAX_ACCOUNTS: usize = 1 << 17;

pub struct ThreadTimes {
    pub scope: Scope,
    pub wakes: Wakes,
    accounts: FxHashMap<u32, Account>,
    /// The threads that have ended since the last sweep, with [`Times::opened_ns`]. A scan's report
    /// of one can still come, and must not count its life again.
    ended: FxHashSet<(u32, u64)>,
    polled_ns: u64,
}

impl ThreadTimes {
    pub fn new(period_ns: Option<u64>) -> Self {
        let (wakes, accounts, ended, polled_ns) = Default::default();
        let scope = Scope {
            period_ns,
            end_ns: u64::MAX,
            min_wait_ns: 0,
            merges_turns: false,
            keeps_times: false,
        };
        Self { scope, wakes, accounts, ended, polled_ns }
    }

    /// Takes a sample of the thread `tid`, whose weight is yet to be settled.
    pub fn add(&mut self, tid: u32, sample: Sample, out: &mut Vec<Sample>) {
        if sample.state == State::Running {
            let Some(period_ns) = &mut self.scope.period_ns else { return out.push(sample) };
            *period_ns = sample.weight;
        }
        self.accounts.entry(tid).or_default().add(sample);
    }

    /// The `unattributed` of the thread's last report, unless it has another name or cgroup by now.
    pub fn unattributed(&self, times: &Times) -> Option<Sample> {
        self.accounts.get(&times.tid)?.unattributed(times)
    }

    pub fn relabel(&mut self, times: &Times, labels: LabelSetId) {
        if let Some(sample) = self.accounts.get_mut(&times.tid).and_then(|it| it.sample_of(times)) {
            sample.labels = Some(labels);
        }
    }

    /// `now_ns` is on the samples' clock. The thread's time without a stack goes to copies of the
    /// sample `unattributed`.
    pub fn report(
        &mut self,
        now_ns: u64,
        times: &Times,
        unattributed: Sample,
        out: &mut Vec<Sample>,
    ) {
        if self.ended.contains(&(times.tid, times.opened_ns)) {
            return;
        }
        let account = self.accounts.entry(times.tid).or_default();
        account.report(now_ns, times, unattributed, self.scope, &self.wakes, out);
        match times.occasion {
            Occasion::Wait => {}
            Occasion::Poll => {
                self.polled_ns = now_ns;
                account.settle_ripe(now_ns, self.scope, out);
            }
            Occasion::End => {
                account.settle_all(self.scope, &self.wakes, out);
                self.accounts.remove(&times.tid);
                self.ended.insert((times.tid, times.opened_ns));
            }
        }
    }

    /// Settles, and then forgets every id but no time. The samples' clock starts at 0 again.
    pub fn renew(&mut self, out: &mut Vec<Sample>) {
        self.polled_ns = 0;
        for account in self.accounts.values_mut() {
            account.settle_all(self.scope, &self.wakes, out);
            account.renew();
        }
        self.wakes = Wakes::default();
    }

    /// Settles the accounts that have fallen silent. They stay open if there is room, since a clock that
    /// reports again would have all its time counted anew. No scan may be in progress.
    pub fn sweep(&mut self, out: &mut Vec<Sample>) {
        self.ended.clear();
        let has_room = self.accounts.len() <= MAX_ACCOUNTS;
        self.accounts.retain(|_, account| {
            let is_silent = account.heard_ns() + SILENCE_NS < self.polled_ns;
            if is_silent {
                account.settle_all(self.scope, &self.wakes, out);
            }
            has_room || !is_silent
        });
        self.wakes.sweep(self.polled_ns);
    }

    pub fn close_all(&mut self, out: &mut Vec<Sample>) {
        self.accounts
            .drain()
            .for_each(|(_, mut account)| account.settle_all(self.scope, &self.wakes, out));
    }
}
