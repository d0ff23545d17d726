//! From the ids in a file, which have gaps where blocks are damaged, to ids without gaps.

use super::varint::Malformed;

#[derive(Default)]
pub struct IdMap {
    /// Sorted, and only one for an intact file.
    runs: Vec<Run>,
    len: u32,
    /// What the lost ids map to.
    stand_in: Option<u32>,
}

struct Run {
    in_file: u64,
    dense: u32,
    len: u32,
}

impl IdMap {
    /// Gives the next dense id to `in_file`, which must be above all that were defined.
    pub fn define(&mut self, in_file: u64) -> Result<(), Malformed> {
        let dense = self.len;
        let next = dense.checked_add(1).filter(|&next| next < 1 << 31).ok_or(Malformed)?;
        match self.runs.last_mut() {
            Some(run) if in_file < run.in_file + u64::from(run.len) => return Err(Malformed),
            Some(run)
                if in_file - run.in_file == u64::from(run.len) && run.dense + run.len == dense =>
            {
                run.len += 1;
            }
            _ => self.runs.push(Run { in_file, dense, len: 1 }),
        }
        self.len = next;
        Ok(())
    }

    #[inline]
    pub fn get(&self, in_file: u64) -> Option<u32> {
        // An undamaged spool has one run.
        let run = match self.runs.last()? {
            last if last.in_file <= in_file => last,
            _ => self.runs[..self.runs.partition_point(|run| run.in_file <= in_file)].last()?,
        };
        let offset = in_file - run.in_file;
        (offset < run.len.into()).then(|| run.dense + offset as u32)
    }

    /// The dense id of the item that stands in for lost ones. `add` appends that item, once.
    pub fn stand_in(&mut self, add: impl FnOnce()) -> u32 {
        let id = self.stand_in.unwrap_or_else(|| {
            add();
            self.unlisted()
        });
        *self.stand_in.insert(id)
    }

    /// The next dense id, for an item that is not in the file.
    pub fn unlisted(&mut self) -> u32 {
        self.len += 1;
        self.len - 1
    }
}
