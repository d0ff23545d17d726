//! Nothing that records waits for a reader of its stderr or stdout.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::AsRawFd;

use stackpulse_tests::{Agent, Running, Session, wait_until};

/// Makes a pipe as small as it can be, and returns its size.
pub fn shrink(pipe: &impl AsRawFd) -> usize {
    // SAFETY: the command takes a number.
    unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, 1) }.try_into().unwrap()
}

fn full_pipe() -> (PipeReader, PipeWriter) {
    let (reader, mut writer) = io::pipe().unwrap();
    writer.write_all(&vec![b'\n'; shrink(&reader)]).unwrap();
    (reader, writer)
}

#[test]
fn record_goes_on_and_ends_while_stderr_is_full() {
    let (session, (_reader, writer)) = (Session::with("pie"), full_pipe());
    // BPF tells of the fork.
    let mut command = session.shell("exec $SP -v --no-kernel -- sh -c './run 600; :'");
    let mut recorder = Running::start(command.stderr(writer));
    session.wait_for_file("stackpulse.spool", &mut recorder);
    session.wait_for_samples(20, "leaf");
    recorder.signal(libc::SIGTERM);
    recorder.wait();
    assert_eq!(session.info()["finished"], true);
}

#[test]
fn the_agent_goes_on_and_ends_while_stderr_is_full() {
    let (session, (_reader, writer)) = (Session::with("pie"), full_pipe());
    let target = session.start_target();
    let arguments = format!("agent --dir history --no-kernel --rotate 1s --pid {}", target.pid());
    let mut agent = Running::start(session.command(&arguments).stderr(writer));
    session.wait_for_file("history", &mut agent);
    wait_until("it rotates", || Agent::spools(&session).len() > 1);
    agent.finish(libc::SIGTERM);
}

#[test]
fn a_signal_ends_the_wait_for_the_reader_of_a_spool() {
    let (session, (reader, writer)) = (Session::empty(), io::pipe().unwrap());
    // The first write takes the only buffer, so the pipe is never ready again.
    shrink(&reader);
    let mut recorder =
        Running::start(session.recorder("--no-kernel -o - -- sleep 600").stdout(writer));
    io::Read::read_exact(&mut &reader, &mut [0]).unwrap();
    recorder.signal(libc::SIGTERM);
    assert_eq!(recorder.wait().code(), Some(1));
}
