//! The streams of `--mode heap`.

use super::{Spool, columns, section, zigzag};

impl Spool {
    /// A recording with the streams `allocated` and `live`.
    #[must_use]
    pub fn of_heap(delay: u64) -> Self {
        Self::with_streams(delay, &["allocated", "live"], &[])
    }

    /// Adds a sample of the stream `live`, which takes bytes or gives them back.
    pub fn hold(&mut self, time_us: u64, thread: u64, stack: u64, bytes: i64) {
        let ([stream, labels], change) = (self.selected, if bytes > 0 { 1 } else { 2 });
        self.samples.push([
            time_us,
            thread,
            stack,
            0,
            0,
            bytes.unsigned_abs(),
            stream,
            labels,
            0,
            0,
            change,
        ]);
    }

    /// Adds a sample of so many bytes and objects, from one millisecond on and perhaps until another.
    pub fn allocate(
        &mut self,
        frames: &str,
        [bytes, objects]: [u64; 2],
        from: u64,
        until: Option<u64>,
    ) {
        const ACQUIRED: u64 = 1;
        const RELEASED: u64 = 2;
        if self.threads == 0 {
            self.thread(10, 10, "shop");
        }
        let stack = self.stack(frames);
        let changes = [(from, 0, 0), (from, 1, ACQUIRED)].into_iter();
        for (time_ms, stream, change) in changes.chain(until.map(|it| (it, 1, RELEASED))) {
            let usual = [zigzag(0, time_ms * 1000), 0, stack, 0, 0, zigzag(0, bytes)];
            let optional = [0, stream, 0, 0, 0, objects - 1, change];
            let body = [columns(usual.map(|it| [it])), columns(optional.map(|it| [it]))];
            self.define(section(8, &body.concat()));
            self.last_until(time_ms * 1000);
        }
    }
}
