//! The end of a launched command.

use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitCode;
use std::time::Duration;

use rustix::process::Signal;

use crate::record::Launched;

/// A launched command after the recording has stopped.
pub struct Ending {
    pub launched: Launched,
    pub signal: Option<Signal>,
}

impl Ending {
    /// Its exit status, as a shell gives it. To end it at `--duration` is no failure.
    pub fn code(mut self) -> anyhow::Result<ExitCode> {
        // Ctrl-C has reached the command too, and a second one often means "do not clean up".
        let from_terminal = self.signal == Some(Signal::INT)
            && (std::io::stdin().is_terminal() || std::io::stderr().is_terminal());
        let grace = if from_terminal { Duration::from_secs(3) } else { Duration::ZERO };
        let by_itself = self.launched.wait_for(grace);
        let status =
            by_itself.map_or_else(|| self.launched.end(self.signal.unwrap_or(Signal::TERM)), Ok)?;
        Ok(ExitCode::from(match (status.code(), status.signal()) {
            // The JVM catches our signal, and exits with the code that a shell would give for it.
            (None | Some(143), _) if by_itself.is_none() && self.signal.is_none() => 0,
            (Some(code), _) => code as u8,
            (_, signal) => 128 + signal.unwrap_or(0) as u8,
        }))
    }
}
