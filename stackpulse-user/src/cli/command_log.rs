//! The output of a command that `top` has launched, which must wait until the view has ended.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use super::messages;
use super::output_file::unwritable;
use crate::sys::user::User;

/// How much of its end is shown.
const SHOWN_BYTES: u64 = 64 << 10;

/// The command writes to the file itself, so it never waits for us and can outlive us.
pub struct CommandLog {
    pub file: Arc<File>,
    path: PathBuf,
}

impl CommandLog {
    pub fn create() -> anyhow::Result<Self> {
        let made =
            tempfile::Builder::new().prefix("stackpulse-").suffix(".log").append(true).tempfile();
        let (file, path) = made
            .and_then(|file| Ok(file.keep()?))
            .map_err(|error| unwritable(&std::env::temp_dir(), &error, "TMPDIR"))?;
        User::give(&file);
        Ok(Self { file: file.into(), path })
    }

    /// Shows the output. The file stays unless that `is_whole`, and the user has seen all of it.
    pub fn show(self, is_whole: bool) {
        let len = self.file.metadata().map_or(u64::MAX, |it| it.len());
        let mut text = vec![0; len.min(SHOWN_BYTES) as usize];
        let is_read = self.file.read_exact_at(&mut text, len.saturating_sub(SHOWN_BYTES)).is_ok();
        if is_read && len > 0 {
            text.extend((!text.ends_with(b"\n")).then_some(b'\n'));
            messages::flush();
            messages::print(&text);
        }
        // A terminal that has hung up is none any more.
        let is_seen = || is_read && messages::flush() && io::stderr().is_terminal();
        if is_whole && (len == 0 || len <= SHOWN_BYTES && is_seen()) {
            let _ = std::fs::remove_file(&self.path);
        } else {
            log::info!("All of the command's output is in {}", self.path.display());
        }
    }
}
