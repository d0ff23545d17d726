//! A real child process as a [`Target`], whose memory a test can change on its way to the reader.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::target::Target;
use crate::sys::sync::lock;

pub struct Tampered<F> {
    pid: u32,
    memory: File,
    change: Mutex<F>,
}

impl<F: FnMut(&mut [u8]) + Send> Tampered<F> {
    pub fn new(pid: u32, change: F) -> Self {
        Self { pid, memory: File::open(format!("/proc/{pid}/mem")).unwrap(), change: change.into() }
    }
}

/// Replaces one word in 200 or so by a value that a reader might stumble over.
pub fn damage(seed: u64) -> impl FnMut(&mut [u8]) + Send {
    let mut rng = fastrand::Rng::with_seed(seed);
    move |bytes| {
        let words = bytes.as_chunks_mut().0;
        for _ in 0..rng.usize(..words.len() + 200) / 200 {
            let index = rng.usize(..words.len());
            let near = u64::from_le_bytes(words[index]) ^ 8;
            let hostile = [0, 1, 63, u64::MAX, 1 << 63, rng.u64(..), near];
            words[index] = rng.choice(hostile).unwrap().to_le_bytes();
        }
    }
}

impl<F: FnMut(&mut [u8]) + Send> Target for Tampered<F> {
    fn own_pid(&self) -> u32 {
        self.pid
    }

    fn open(&self, _path: &Path) -> io::Result<File> {
        Err(io::ErrorKind::NotFound.into())
    }

    fn read(&self, address: u64, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        let len = self.memory.read_at(&mut bytes, address).unwrap_or(0);
        bytes.truncate(len);
        lock(&self.change)(&mut bytes);
        bytes
    }

    fn options(&self, _variable: &str) -> Option<String> {
        None
    }

    fn real_path(&self, path: &Path) -> io::Result<PathBuf> {
        Ok(path.into())
    }
}
