//! The end of a launched command. Only the user has it killed: it may be saving its data.

use std::io::IsTerminal;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::process::Signal;

use super::signals::Signals;
use crate::record::Launched;

/// How long we wait for a command to obey a signal, before we leave it running.
const PATIENCE: Duration = Duration::from_mins(1);
/// A process that outlives SIGKILL by this long waits for a mount or a device.
const KILL_PATIENCE: Duration = Duration::from_secs(3);

/// Ends the command and its descendants, unless it has ended by itself. Returns its exit status, as
/// a shell gives it. To end it at `--duration` is no failure.
pub fn end(launched: Option<Launched>, signals: &Signals) -> anyhow::Result<ExitCode> {
    launched.map_or(Ok(0), |launched| end_within(PATIENCE, launched, signals)).map(ExitCode::from)
}

/// After the recording has failed with `error`, which is no reason to end the user's command: lets
/// it run until it exits, for the time that is `left` or until a signal.
pub fn outlast(
    error: anyhow::Error,
    launched: Option<Launched>,
    left: Duration,
    signals: &Signals,
) -> anyhow::Result<ExitCode> {
    let Some(mut launched) = launched else { return Err(error) };
    log::error!("{error:#}");
    signals.forbid_abort();
    let should_stop = || left.is_zero() || signals.received().is_some();
    if launched.status().is_none() && !should_stop() {
        log::info!("The command, process {}, goes on unrecorded. Ctrl-C ends it.", launched.pid());
        launched.wait(left, should_stop);
    }
    Ok(end_within(PATIENCE, launched, signals)?.max(1).into())
}

fn end_within(patience: Duration, mut launched: Launched, signals: &Signals) -> anyhow::Result<u8> {
    let (received, is_interrupted) = (signals.received(), signals.next_interrupt());
    // What a command leaves when it ends by itself, it has left on purpose.
    if let Some(status) = launched.status()
        && (received.is_none() || launched.has_ended_by_itself())
    {
        if let left @ [_, ..] = &launched.running()[..] {
            let left = processes(left);
            log::info!("The command has left {left} running; --pid records such a daemon.");
        }
        return Ok(shell_code(status));
    }
    // Ctrl-C has reached the command too, and a second one often means "do not clean up".
    let from_terminal = received == Some(Signal::INT)
        && (std::io::stdin().is_terminal() || std::io::stderr().is_terminal());
    let grace = if from_terminal { Duration::from_secs(3) } else { Duration::ZERO };
    if let Some(status) = launched.wait_for_all(grace, is_interrupted) {
        return Ok(shell_code(status));
    }
    let pid = launched.pid();
    let send = |launched: &mut Launched, signal| {
        launched.signal(signal).with_context(|| format!("cannot end the command, process {pid}"))
    };
    send(&mut launched, received.unwrap_or(Signal::TERM))?;
    // `timeout` and sudo can deliver one signal twice, so none counts during this second.
    let mut status = launched.wait_for_all(Duration::from_secs(1), || false);
    if status.is_none() {
        let (is_interrupted, left) = (signals.next_interrupt(), processes(&launched.running()));
        log::info!("Waiting for the command, {left}, to stop. Ctrl-C kills it.");
        status = launched.wait_for_all(patience, &is_interrupted);
        if status.is_none() && is_interrupted() {
            log::warn!("the command is killed");
            send(&mut launched, Signal::KILL)?;
            status = launched.wait_for_all(KILL_PATIENCE, || false);
        }
    }
    match status.map(shell_code) {
        // The JVM catches our signal, and exits with the code that a shell would give for it.
        Some(code) if received.is_none() && i32::from(code) == 128 + libc::SIGTERM => Ok(0),
        Some(code) => Ok(code),
        None => {
            let left = processes(&launched.running());
            bail!("the command has not stopped, and is left running as {left}")
        }
    }
}

/// `process 7`, or `12 processes (7, 8, 9, ...)`.
fn processes(pids: &[u32]) -> String {
    const SHOWN: usize = 5;
    let shown: Vec<_> = pids.iter().take(SHOWN).map(u32::to_string).collect();
    match pids.len() {
        1 => format!("process {}", pids[0]),
        count @ ..=SHOWN => format!("{count} processes ({})", shown.join(", ")),
        count => format!("{count} processes ({}, ...)", shown.join(", ")),
    }
}

fn shell_code(status: ExitStatus) -> u8 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_command_that_does_not_stop_is_left_running_and_that_is_an_error() {
        let mut command = Command::new("sh");
        command.args(["-c", "trap '' TERM; echo; read line; echo alive"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (input, mut output) = (child.stdin.take(), child.stdout.take().unwrap());
        output.read_exact(&mut [0]).unwrap();
        let launched = Launched::new(child, None);
        let ended = end_within(Duration::ZERO, launched, &Signals::uncaught().unwrap().0);
        assert!(ended.unwrap_err().to_string().contains("left running"));
        drop(input);
        assert_eq!(std::io::read_to_string(output).unwrap(), "alive\n");
    }
}
