//! The spool of a time in which nothing can be written. It only counts the samples that were lost,
//! and is written over and over in room that was set aside for it.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use crate::agent::folder::{BLOCK, Folder};
use crate::model::{Batch, Header, Loss, LossReason, Summary};
use crate::spool::{Rotated, Writer};

pub struct PauseSpool {
    name: Rotated,
    file: File,
    header: Header,
    /// What the file says.
    pub count: u64,
}

impl PauseSpool {
    /// The room that it takes at most.
    pub fn room(header: &Header) -> io::Result<u64> {
        Ok((encode(header, u64::MAX)?.len() as u64).next_multiple_of(BLOCK))
    }

    pub fn create(folder: &Folder, header: Header) -> io::Result<Self> {
        let begin = |file: File| overwrite(&file, &header, 0).map(|()| file);
        let (name, file) = folder.create_in_reserve(header.start_unix_ns, begin)?;
        Ok(Self { name, file, header, count: 0 })
    }

    pub fn set_count(&mut self, count: u64) {
        if count != self.count && overwrite(&self.file, &self.header, count).is_ok() {
            self.count = count;
        }
    }

    pub fn close(self, folder: &Folder) {
        let _ = self.file.sync_data();
        folder.close(self.name, self.file.metadata().map_or(BLOCK, |own| own.len()));
    }
}

pub fn unwritten(count: u64) -> Vec<Loss> {
    let loss = Loss { time_ns: 0, stream: None, reason: LossReason::Unwritten, count };
    Vec::from_iter((count > 0).then_some(loss))
}

fn overwrite(file: &File, header: &Header, count: u64) -> io::Result<()> {
    let bytes = encode(header, count)?;
    file.write_all_at(&bytes, 0).and_then(|()| file.set_len(bytes.len() as u64))
}

/// It has no duration, since no time of the pause was recorded.
fn encode(header: &Header, count: u64) -> io::Result<Vec<u8>> {
    let (mut bytes, summary) = (Vec::new(), Some(Summary::default()));
    let batch = Batch { losses: unwritten(count), summary, ..Batch::default() };
    Writer::new(&mut bytes, header)?.write(&batch)?;
    Ok(bytes)
}
