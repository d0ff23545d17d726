//! How far a backend has got, in a file that outlasts the agent.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::Path;

pub struct Cursor {
    file: File,
    /// The spools with lower numbers are done.
    pub number: u64,
    /// So are this many of the requests for that one.
    pub requests: usize,
}

impl Cursor {
    pub fn open(folder: &Path, backend: &str) -> io::Result<Self> {
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let (file, mut bytes) =
            (options.open(folder.join(format!(".sent-{backend}")))?, Vec::new());
        (&file).take(64).read_to_end(&mut bytes)?;
        let parse = || {
            let (number, requests) =
                str::from_utf8(&bytes).ok()?.lines().next()?.split_once(' ')?;
            Some((number.parse().ok().filter(|&number| number < 1 << 62)?, requests.parse().ok()?))
        };
        let (number, requests) = parse().unwrap_or_default();
        Ok(Self { file, number, requests })
    }

    /// One small write in place is not torn by a kill, and needs no room on a full disk. If it
    /// fails all the same, a restart sends some profiles twice.
    pub fn save(&mut self, number: u64, requests: usize) {
        (self.number, self.requests) = (number, requests);
        let _ = self.file.write_all_at(format!("{number:020} {requests:020}\n").as_bytes(), 0);
    }
}
