//! The three ways to announce generated code. `tests/workloads/jit/main.c` has the scenes.

use std::fs;

use stackpulse_tests::{Folded, Session, lines};

/// The stacks, and the notes as one text. In each function of `pauses`, the program waits until
/// the spool has it.
fn record(session: &Session, command: &str, pauses: &[&str]) -> (Folded, String) {
    let mut recorder = session.start_recording(&format!("-- {command}"));
    for function in pauses {
        session.wait_for_samples(1, function);
        fs::write(session.path(function), "").unwrap();
    }
    assert!(recorder.wait().success());
    (session.folded(), session.info()["notes"].to_string())
}

fn remove_map(session: &Session) {
    fs::remove_file(fs::read_link(session.path("perf.map")).unwrap()).unwrap();
}

/// Each `callee` is called by generated code of that `name`, in a whole stack.
#[track_caller]
fn check(folded: &Folded, calls: &[(&str, &str)]) {
    for (name, callee) in calls {
        folded.only(callee).at_least(99.0, &format!("^run;_start;.*;run;{name};{callee}"));
    }
}

const MAPPED: [(&str, &str); 3] =
    [("first", "in_first"), ("second", "in_second"), ("third", "in_third")];

#[test]
fn a_perf_map_is_followed_as_it_grows_and_into_children() {
    let session = Session::with("jit");
    let (folded, notes) = record(&session, "./run perf-map", &["second_pause"]);
    remove_map(&session);
    check(&folded, &MAPPED);
    assert!(notes.contains("malformed or half-written") && notes.contains(".map: 2"), "{notes}");
}

#[test]
fn a_perf_map_is_found_in_a_container() {
    let session = Session::with("jit");
    // The working folder stays in reach under the new /tmp. The program is process 1.
    fs::write(session.path("start"), "mount -t tmpfs none /tmp && exec ./run perf-map").unwrap();
    check(&record(&session, "unshare -m -p -f sh start", &["second_pause"]).0, &MAPPED);
    assert_eq!(fs::read_link(session.path("perf.map")).unwrap().to_str(), Some("/tmp/perf-1.map"));
}

#[test]
fn each_of_many_processes_takes_two_descriptors() {
    let session = Session::with("jit");
    fs::write(session.path("start"), "mount -t tmpfs none /tmp && exec ./run crowd").unwrap();
    let mut recorder = session.start_recording("--no-kernel -- unshare -m sh start");
    session.wait_for_samples(1, "first_pause");
    let open = fs::read_dir(format!("/proc/{}/fd", recorder.pid())).unwrap().flatten();
    let paths = open.flat_map(|it| fs::read_link(it.path()));
    // Those of BPF and perf, which go by the number of CPUs, have no path.
    let count = paths.filter(|it| !it.to_string_lossy().starts_with("anon_inode:")).count();
    assert!(count < 2 * 80 + 50, "{count} descriptors");
    fs::write(session.path("first_pause"), "").unwrap();
    assert!(recorder.wait().success());
    session.folded().only("in_first").at_least(99.0, ";first;in_first");
}

#[test]
fn a_perf_map_of_another_user_is_ignored() {
    let session = Session::with("jit");
    let (folded, notes) = record(&session, "./run foreign-map", &[]);
    remove_map(&session);
    check(&folded, &[(r"\[jit\]\+0x\w+", "in_first")]);
    assert!(notes.contains("belongs to user 65534"), "{notes}");
}

#[test]
fn a_jitdump_gives_moves_reuse_and_lines() {
    let session = Session::with("jit");
    let (folded, notes) = record(&session, "./run jitdump", &[]);
    check(&folded, &[("first", "in_first"), ("second", "in_second"), ("first", "in_third")]);
    assert!(notes.contains(".dump: 1"), "{notes}");
    session.run("export stackpulse.spool -o out.pb.gz");
    let locations = lines::of_pprof(&session.path("out.pb.gz"));
    assert!(locations.iter().any(|it| it.lines == ["first /source/first.js:42"]), "{locations:?}");
}

#[test]
fn the_gdb_interface_gives_names_and_unwind_tables() {
    let (folded, _) = record(&Session::with("jit"), "./run gdb", &["first_pause", "second_pause"]);
    check(&folded, &[("generated", "in_first"), ("generated", "in_second")]);
}
