//! Native programs in odd places, and with their debug files elsewhere.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use stackpulse_tests::{Running, Session, succeed};

const NAMED: &str = "^run;_start;.*main;outer;inlined_step;middle;leaf;inlined_spin";

fn has_no_names(session: &Session) {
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
    session.run("symbolize stackpulse.spool --symbol-dir symbols");
    session.folded().at_least(70.0, NAMED);
}

#[test]
fn a_symbol_folder_names_a_recording() {
    let session = Session::with("stripped");
    session.record("--symbol-dir symbols -- ./run 3").at_least(70.0, NAMED);
    let plain = session.record("--symbol-dir symbols --no-lines -- ./run 3");
    plain.at_least(70.0, ";main;outer;middle;leaf");
}

/// Runs `script` where Debian's debuginfod serves `symbols` on the loopback, the only interface.
fn with_debuginfod(session: &Session, script: &str) {
    let setup = r#"ip link set lo up
        debuginfod --database :memory: --port 8002 -F symbols >server.log 2>&1 &
        export DEBUGINFOD_URLS=http://127.0.0.1:8002 DEBUGINFOD_CACHE_PATH="$PWD/cache" no_proxy=127.0.0.1
        for _ in $(seq 600); do
            DEBUGINFOD_CACHE_PATH=$(mktemp -d -p .) debuginfod-find debuginfo ./run && break
            sleep 0.1
        done"#;
    fs::write(session.path("script"), format!("{setup}\n{script}")).unwrap();
    // The server ends with the pid namespace.
    succeed(&mut session.shell("unshare --net --pid --fork --mount-proc sh -e script"));
}

#[test]
fn debuginfod_names_a_stripped_program_and_its_cache_does_so_again() {
    let session = Session::with("stripped");
    with_debuginfod(&session, r#""$SP" record -F 499 -- ./run 3 2>messages"#);
    session.folded().at_least(70.0, NAMED);
    let messages = fs::read_to_string(session.path("messages")).unwrap();
    assert!(messages.contains("fetching debug information for run"), "{messages}");

    succeed(session.command("record -F 499 -- ./run 3").env("DEBUGINFOD_CACHE_PATH", "cache"));
    session.folded().at_least(70.0, NAMED);
}

#[test]
fn a_silent_debuginfod_costs_only_the_names() {
    let session = Session::with("stripped");
    let script = r#"kill -STOP $!; DEBUGINFOD_TIMEOUT=1 "$SP" record -F 499 -- ./run 3 2>messages"#;
    with_debuginfod(&session, script);
    has_no_names(&session);
    assert_eq!(session.info()["lost"], 0);
    let messages = fs::read_to_string(session.path("messages")).unwrap();
    assert!(messages.contains("check DEBUGINFOD_URLS"), "{messages}");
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
