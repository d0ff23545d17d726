//! What `record` does with `-o`.

use std::fs;
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

use stackpulse_tests::{Running, Session, fail, succeed, wait_until};

#[test]
fn a_name_has_one_writer_at_a_time() {
    let session = Session::empty();
    let mut first = session.start_recording("--no-kernel -- sleep 600");
    for second in ["-- touch ran", "symbolize stackpulse.spool"] {
        let message = fail(&mut session.command(second), 1);
        assert!(message.contains("another stackpulse is writing it"), "{message}");
    }
    session.run("export -o other.folded");
    first.signal(libc::SIGTERM);
    first.wait();
    assert_eq!(session.info()["finished"], true);
    assert!(!session.path("ran").exists() && !session.path("stackpulse.spool.old").exists());
}

#[test]
fn under_sudo_an_export_is_the_users() {
    let script = "export SUDO_UID=1234 SUDO_GID=2345
        $SP --no-kernel -- true; $SP export -o out.html; stat -c '%u %g %a' out.html";
    assert_eq!(succeed(&mut Session::empty().shell(script)), "1234 2345 600\n");
}

#[test]
fn a_folder_that_is_swapped_for_a_link_redirects_nothing() {
    let script = "mkdir out victim; echo precious >victim/x.html
        $SP --no-kernel -o out/x.html -- sh -c 'mv out moved; ln -s victim out'
        ls -A moved victim; cat victim/x.html";
    let expected = "moved:\nx.html\n\nvictim:\nx.html\nprecious\n";
    assert_eq!(succeed(&mut Session::empty().shell(script)), expected);
}

#[test]
fn a_spool_on_stdout_is_not_mixed_with_the_commands_output() {
    let session = Session::empty();
    let script = "$SP --no-kernel -o /dev/stdout -- echo greeting 2>log | cat >stackpulse.spool
        grep greeting log; ! grep -c greeting stackpulse.spool";
    assert_eq!(succeed(&mut session.shell(script)), "greeting\n0\n");
    assert_eq!(session.info()["finished"], true);
}

#[test]
fn an_interrupted_export_tells_where_the_samples_are() {
    let session = Session::empty();
    // The export cannot end, since it is larger than this pipe.
    succeed(&mut session.shell("mkdir tmp; mkfifo x.html"));
    let mut options = fs::File::options();
    let mut pipe =
        options.read(true).custom_flags(libc::O_NONBLOCK).open(session.path("x.html")).unwrap();
    crate::stalls::shrink(&pipe);
    let script = "TMPDIR=tmp exec $SP --no-kernel -o x.html -- true 2>log";
    let mut recorder = Running::start(&mut session.shell(script));
    wait_until("the export starts", || pipe.read(&mut [0]).is_ok_and(|len| len == 1));
    recorder.signal(libc::SIGINT);
    assert_eq!(recorder.wait().code(), Some(1));
    let log = fs::read_to_string(session.path("log")).unwrap();
    let (_, spool) = log.split_once("the samples are kept in ").expect(&log);
    session.run(&format!("info {spool}"));
}

#[test]
fn a_killed_recorder_leaves_nothing_beside_its_output() {
    let script = "mkdir out; echo before >out/x.html
        TMPDIR=. $SP --no-kernel -o out/x.html -- sh -c 'kill -KILL $PPID' || ls -A out; cat out/x.html";
    assert_eq!(succeed(&mut Session::empty().shell(script)), "x.html\nbefore\n");
}

#[test]
fn a_spool_is_kept_beside_an_export_that_lacks_a_stream() {
    let session = Session::empty();
    let script = "mkdir tmp out; export TMPDIR=tmp; record='--no-kernel --mode cpu,wall'
        $SP $record -o out/all.html -- true; $SP $record -o out/one.svg -- sleep 0.1 2>log
        grep -c 'kept in out/one.svg.spool' log; ls -A out tmp";
    let expected = "1\nout:\nall.html\none.svg\none.svg.spool\n\ntmp:\n";
    assert_eq!(succeed(&mut session.shell(script)), expected);
    assert!(session.run("report out/one.svg.spool --stream wall").contains("sleep"));
}
