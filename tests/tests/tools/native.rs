//! Native programs in odd places, and with their debug files elsewhere.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use stackpulse_tests::{Running, Session, succeed};

pub const NAMED: &str = "^run;_start;.*main;outer;inlined_step;middle;leaf;inlined_spin";

pub fn has_no_names(session: &Session) {
    let folded = session.folded();
    folded.at_most(0.0, ";leaf");
    folded.at_most(5.0, r"\[truncated\]");
}

#[test]
fn a_spool_is_named_later_where_only_the_debug_file_is() {
    let session = Session::with("stripped");
    session.record("-- ./run 3");
    has_no_names(&session);
    // One row for the function, under the address at which it starts.
    let symbols = succeed(&mut session.shell("nm symbols/*"));
    let start = symbols.lines().find_map(|line| line.strip_suffix(" leaf")?.split(' ').next());
    let start = start.unwrap().trim_start_matches('0');
    session.folded().at_least(70.0, &format!(r";run\+0x{start}(;|$)"));
    fs::remove_file(session.path("run")).unwrap();
    fs::write(session.path("stackpulse.spool.old"), "an earlier recording").unwrap();
    let unnamed = fs::read(session.path("stackpulse.spool")).unwrap();
    session.run("symbolize stackpulse.spool --symbol-dir symbols");
    assert_eq!(fs::read(session.path("stackpulse.spool.old")).unwrap(), b"an earlier recording");
    assert_eq!(fs::read(session.path("stackpulse.spool.old.1")).unwrap(), unnamed);
    session.folded().at_least(70.0, NAMED);
}

#[test]
fn a_symbol_folder_names_a_recording() {
    let session = Session::with("stripped");
    session.record("--symbol-dir symbols -- ./run 3").at_least(70.0, NAMED);
    let plain = session.record("--symbol-dir symbols --no-lines -- ./run 3");
    plain.at_least(70.0, ";main;outer;middle;leaf");
}

#[test]
fn a_program_on_overlayfs_is_named() {
    let session = Session::with("stripped");
    let mount =
        "mkdir lower top merged; mv run lower; mount -t tmpfs tmpfs top; mkdir top/upper top/work
        mount -t overlay overlay -o lowerdir=lower,upperdir=top/upper,workdir=top/work merged
        merged/run 3; touch merged/run; merged/run 3";
    fs::write(session.path("script"), mount).unwrap();
    let folded = session.record("--symbol-dir symbols -- unshare --mount sh -e script");
    folded.only("^run;").at_least(70.0, NAMED);
}

#[test]
fn the_profiler_works_inside_a_pid_namespace() {
    let session = Session::with("stripped");
    let record = r#""$SP" record -F 499 --symbol-dir symbols -- unshare --pid --fork ./run 3"#;
    succeed(&mut session.shell(&format!("unshare --pid --fork --mount-proc {record}")));
    session.folded().only("^run;").at_least(70.0, NAMED);
}

#[test]
fn stacks_are_whole_again_after_lost_events() {
    let session = Session::with("flood");
    let mut target =
        Running::start(session.tool("./run").stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut lines = BufReader::new(target.0.stdout.take().unwrap()).lines();
    let mut input = target.0.stdin.take().unwrap();
    lines.next();
    let mut recorder = session.start_recording(&format!("--pid {}", target.pid()));
    recorder.suspend();
    writeln!(input).unwrap();
    lines.next();
    recorder.signal(libc::SIGCONT);
    writeln!(input).unwrap();
    session.wait_for_samples(50, "^run;_start;.*main;afterwards");
    recorder.finish(libc::SIGINT);
    assert!(session.info()["losses"].to_string().contains("sideband"), "{}", session.info());
}

#[test]
fn descriptors_do_not_grow_with_threads() {
    let descriptors = |threads: u32| {
        let session = Session::with("idle-threads");
        let mut crowd = session.tool(&format!("./run {threads}"));
        let mut crowd = Running::start(crowd.stdout(Stdio::piped()));
        BufReader::new(crowd.0.stdout.take().unwrap()).lines().next();
        let recorder = session.start_recording(&format!("--no-lines --pid {}", crowd.pid()));
        fs::read_dir(format!("/proc/{}/fd", recorder.pid())).unwrap().count()
    };
    let (few, many) = (descriptors(1), descriptors(5000));
    assert!(many < few + 10, "{few} descriptors for one thread, {many} for 5,000");
}

mod statistical {
    use stackpulse_tests::{Session, likely, repeat_if_unlucky};

    #[test]
    fn samples_add_up_to_the_cpu_time_of_brief_processes() {
        let session = Session::with("brief-children");
        // Chance moves the share by 1%, but a busy virtual machine can miss ticks. A bias shows each time.
        repeat_if_unlucky(|| {
            let charged: f64 = session.run("record -q -F 2999 -- ./run 2").trim().parse().unwrap();
            let share = session.folded().total() as f64 / 2999.0 / charged;
            likely!((share - 1.0).abs() < 0.05, "{share} of the time was sampled");
            Ok(())
        });
    }
}
