//! The ways to name a target and an output that users know from perf and py-spy. Their target needs
//! two CPUs, which the guests lack.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use stackpulse_tests::{Folded, Running, Session, fail, succeed};

/// Starts a copy of the fixture `pinned`, and returns the ids of its two workers.
fn start(session: &Session, program: &str) -> (Running, Vec<String>) {
    let (mut target, mut line) =
        (Running::start(session.tool(program).stdout(Stdio::piped())), String::new());
    BufReader::new(target.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
    (target, line.split_whitespace().map(Into::into).collect())
}

/// Records until `target` has worked for a while.
fn record(session: &Session, target: &Running, options: &str) {
    let mut recorder = session.start_recording(&format!("--no-kernel --no-lines {options}"));
    target.let_work(0.3);
    recorder.finish(libc::SIGTERM);
}

/// A field of the threads that have samples in `stream`.
fn sampled(session: &Session, stream: &str, field: &str) -> BTreeSet<String> {
    let info = session.run(&format!("info --json --stream {stream}"));
    let info: serde_json::Value = serde_json::from_str(&info).unwrap();
    let threads = info["threads"].as_array().unwrap().iter();
    threads.map(|it| it[field].to_string().replace('"', "")).collect()
}

#[test]
fn a_name_means_the_processes_that_have_all_of_it() {
    // Longer than the kernel keeps, and of no other test's process.
    let (session, name) =
        (Session::with("pinned"), format!("sp{:08}-long-name", std::process::id()));
    succeed(&mut session.shell(&format!("cp run {name}; cp run {name}r")));
    let [first, second, _longer] =
        ["", "", "r"].map(|end| start(&session, &format!("./{name}{end}")).0);
    record(&session, &first, &format!("--mode wall -p {name}"));
    assert_eq!(
        sampled(&session, "wall", "pid"),
        [first.pid(), second.pid()].map(|it| it.to_string()).into()
    );
    let message = fail(&mut session.command(&format!("-p {name}-absent")), 1);
    assert!(message.contains("no process is named"), "{message}");
}

#[test]
fn a_thread_or_a_cpu_is_recorded_alone_in_every_mode() {
    let session = Session::with("pinned");
    let (target, tids) = start(&session, "./run");
    for modes in ["cpu", "off-cpu", "wall,cpu"] {
        record(&session, &target, &format!("--mode {modes} -t {}", tids[0]));
        for stream in modes.split(',') {
            assert_eq!(sampled(&session, stream, "name"), ["left".into()].into(), "{stream}");
        }
        record(&session, &target, &format!("--mode {modes} -C 1 -p {}", target.pid()));
        for stream in modes.split(',') {
            // The main thread sleeps on either.
            let names = sampled(&session, stream, "name");
            assert!(names.contains("right") && !names.contains("left"), "{stream}: {names:?}");
        }
    }
    let message = fail(&mut session.command(&format!("-C 60000 -p {}", target.pid())), 1);
    assert!(message.contains("no CPU 60000"), "{message}");
}

#[test]
fn a_command_after_a_target_only_says_for_how_long() {
    let session = Session::with("pinned");
    let (mut target, _) = start(&session, "./run");
    let script =
        format!("exec $SP record -q -g --mode wall -p {} -- sh -c 'sleep 1; exit 7'", target.pid());
    fail(&mut session.shell(&script), 7);
    assert_eq!(sampled(&session, "wall", "process"), ["run".into()].into());
    assert!(target.is_alive() && session.info()["duration_ns"].as_u64() >= Some(1_000_000_000));
    let message = fail(&mut session.command(&format!("-p {0} {0}", target.pid())), 1);
    assert!(message.contains("with commas"), "{message}");
}

#[test]
fn a_command_needs_no_dashes_and_a_format_no_name() {
    let session = Session::with("pie");
    let echoed = session.run("record -q --call-graph dwarf,16384 --no-kernel echo -o x -v");
    assert_eq!(echoed, "-o x -v\n");
    for (options, file) in
        [("--format folded", "stackpulse.folded"), ("-f raw -o out.txt", "out.txt")]
    {
        succeed(&mut session.recorder(&format!("--no-kernel --no-lines {options} ./run 0.2")));
        let folded = Folded::parse(&fs::read_to_string(session.path(file)).unwrap());
        assert!(folded.only(";leaf").total() > 0, "{folded}");
    }
}

#[test]
fn a_name_that_promises_another_format_gets_no_spool() {
    let session = Session::empty();
    for name in ["x.jfr", "out.TXT"] {
        let message = fail(&mut session.command(&format!("-o {name} -- touch ran")), 1);
        assert!(message.contains("--format") && message.contains(".html"), "{message}");
        assert_eq!(fs::read_dir(session.path("")).unwrap().count(), 0);
    }
    assert!(fail(&mut session.command("-o run.1 -- true"), 0).contains("run.1 will be a spool"));
    session.run("-o x.jfr --format spool -- true");
    session.run("info x.jfr");
}

#[test]
fn command_lines_are_kept_only_on_request() {
    let session = Session::with("pie");
    fs::write(session.path("build"), "./run 0.3 a.c; ./run 0.3 b.c; exit").unwrap();
    for (option, is_kept) in [("--command-lines", true), ("", false)] {
        session.record(&format!("--no-kernel --no-lines {option} -- sh build"));
        let rows = session.run("report --by command --focus leaf");
        for command in ["./run 0.3 a.c", "./run 0.3 b.c"] {
            assert_eq!(rows.contains(command), is_kept, "{rows}");
        }
        assert_eq!(rows.contains("[run]"), !is_kept, "{rows}");
    }
}

#[test]
fn a_program_has_the_name_of_the_link_that_started_it() {
    let session = Session::with("pinned");
    succeed(&mut session.shell("mkdir bin; mv run checker; ln -s ../checker bin/shop-server"));
    let (target, _) = start(&session, "bin/shop-server");
    record(&session, &target, &format!("-p {}", target.pid()));
    let functions = session.run("report --focus lib:shop-server");
    assert!(functions.contains(" shop-server\n") && !functions.contains("checker"), "{functions}");
    assert!(session.run("report --by library").contains("/checker"));
}
