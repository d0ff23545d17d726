//! Waits with their lengths and their wakers.

use std::ops::Range;

use super::{Spool, State, columns, numbers, section};

/// A thread, and its stack as [`Spool::stack`] takes it.
pub type Side<'a> = (u64, &'a str);

impl Spool {
    /// A recording of all time, with wakers.
    #[must_use]
    pub fn with_wakers() -> Self {
        Self::with_streams(0, &["wall"], &[])
    }

    /// Adds a time in microseconds that stands for `count` like it. Without a waker, it has not ended.
    pub fn interval(
        &mut self,
        (thread, frames): Side<'_>,
        state: State,
        time_us: Range<u64>,
        count: u64,
        waker: Option<Side<'_>>,
    ) {
        let link = waker.map_or(0, |(thread, frames)| {
            let link = columns([[0], [thread], [self.stack(frames)]]);
            self.define(section(17, &[numbers([self.links]), link].concat()));
            self.links += 1;
            self.links
        });
        let (stack, length_ns) = (self.stack(frames), (time_us.end - time_us.start) * 1000);
        let ([stream, labels], weight) = (self.selected, count * length_ns);
        let (start, state, interval) = (time_us.start, state as u64, 2 * length_ns);
        self.samples
            .push([start, thread, stack, 0, state, weight, stream, labels, interval, link, 0]);
        self.last_until(time_us.end);
    }

    /// Adds one sleep, or a piece of one.
    pub fn sleep(&mut self, waiter: Side<'_>, time_us: Range<u64>, waker: Option<Side<'_>>) {
        self.interval(waiter, State::Sleeping, time_us, 1, waker);
    }
}
