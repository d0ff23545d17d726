//! `--max-memory`, and the limit on descriptors.

use std::collections::BTreeSet;
use std::fs;

use stackpulse_tests::{
    Agent, Folded, Running, Session, fixture, program, python, succeed, wait_until,
};

const LIMIT: u64 = 32 << 20;

/// Processes with large perf maps, in a program whose DWARF is larger than the limit. That is read whole,
/// since it is compressed and has no build ID to be cached by.
fn start_targets(session: &Session, arguments: &str) -> Running {
    let script = format!(
        "truncate -s {LIMIT} padding; objcopy --update-section .debug_line_str=padding run
        truncate -s 36 zeros; objcopy --update-section .note.gnu.build-id=zeros run
        objcopy --compress-debug-sections=zlib run
        exec unshare --mount sh -ec 'mount --bind . /tmp; exec ./run {arguments}'"
    );
    let mut targets = Running::start(&mut session.shell(&script));
    session.wait_for_file("ready", &mut targets);
    targets
}

/// What the kernel counts, in bytes.
fn anonymous_memory(pid: u32) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<u64>().unwrap() << 10
}

#[test]
fn huge_maps_keep_their_names_within_the_limit_and_what_is_given_up_is_told() {
    let session = Session::with("huge-maps");
    let targets = start_targets(&session, "8 3 scattered");
    let agent =
        Agent::start(&session, &format!("-p {} -F 499 --max-memory {LIMIT}", targets.pid()));
    wait_until("each process has named code", || {
        let used = anonymous_memory(agent.running.pid());
        assert!(used < LIMIT, "{used} bytes");
        agent.rotate(&session);
        let rows = session.run("report history --by process --json --focus ^generated$");
        let rows: serde_json::Value = serde_json::from_str(&rows).unwrap();
        rows["rows"].as_array().unwrap().len() == 8
    });
    agent.wait_for("memory_shortages lines", 1);
    assert_eq!(agent.count("memory_shortages jit-names"), 0);
    assert_eq!(agent.count("memory_limit_bytes"), LIMIT);
    assert!((1 << 20..LIMIT).contains(&agent.count("stackpulse_memory_bytes")));

    let log = agent.stop();
    assert!(log.contains("to stay within 32 MiB, some files go without lines"), "{log}");
    assert!(log.contains("/run gives no lines or inlined frames: it does not fit"), "{log}");
    let folded = Folded::parse(&session.run("export history --format folded"));
    folded.only("called_back").at_least(99.0, ";main;generated;called_back");
    folded.at_most(0.0, "filler");
}

#[test]
fn record_has_the_same_limit() {
    let session = Session::with("huge-maps");
    let targets = start_targets(&session, "1 1");
    let folded = session.record_work(&targets, 0.2, &format!("--max-memory {LIMIT}"));
    folded.only("called_back").at_least(99.0, ";main;generated;called_back");
    let notes = session.info()["notes"].to_string();
    assert!(notes.contains("/run gives no lines") && notes.contains("--max-memory"), "{notes}");
}

#[test]
fn near_the_limit_the_caches_are_emptied_and_stacks_stay_whole() {
    const LIMIT: u64 = 256 << 20;
    let session = Session::with("python");
    let target = python::start(&session, "bin/python3 -S work.py sort 600");
    let mut command = session.tool(&program().to_string_lossy());
    command.args(Agent::UNLIMITED.split(' ')).args(["-F", "499", "--no-lines"]);
    command.args([format!("--pid={}", target.pid()), format!("--max-memory={LIMIT}")]);
    command.env("LD_PRELOAD", fixture::built("ballast").join("ballast.so"));
    let agent = Agent::spawn(&session, command.env("BALLAST", (LIMIT / 10 * 9).to_string()));
    target.let_work(0.3);
    fs::write(session.path("ballast"), "").unwrap();
    agent.wait_for("memory_shortages caches", 1);
    fs::remove_file(session.path("ballast")).unwrap();
    target.let_work(0.5);

    let log = agent.stop();
    assert!(log.contains("to stay within 256 MiB, the caches were emptied"), "{log}");
    python::check_sort(&Folded::parse(&session.run("export history --format folded")));
}

#[test]
fn the_unit_and_the_daemon_set_enforce_the_default_limit() {
    let session = Session::empty();
    let checked = session.run("agent --dir history --pid 1 --check");
    assert!(checked.contains("memory up to 1024 MiB"), "{checked}");
    // The rest is for the rings, which the kernel also charges to us.
    assert!(include_str!("../../../packaging/stackpulse.service").contains("\nMemoryMax=1536M\n"));
    assert!(
        include_str!("../../../packaging/daemonset.yaml").contains("limits: { memory: 1536Mi }")
    );
}

#[test]
fn a_library_that_no_sample_hits_need_not_cost_a_descriptor() {
    let session = Session::with("dlopens");
    let mut recorder = session.start_recording("-F 19 -- ./run 2000 600 keep");
    session.wait_for_file("ready", &mut recorder);
    session.wait_for_samples(1, ";main;work");
    let open = fs::read_dir(format!("/proc/{}/fd", recorder.pid())).unwrap().flatten();
    let paths: BTreeSet<_> = open.flat_map(|it| fs::read_link(it.path())).collect();
    assert!(paths.len() < 1000, "{} files are open", paths.len());
    recorder.signal(libc::SIGTERM);
    recorder.wait();
}

#[test]
fn with_few_descriptors_files_are_closed_and_no_stack_is_cut() {
    let session = Session::with("dlopens");
    // Each CPU has its own few.
    let limit = 128 + 8 * std::thread::available_parallelism().unwrap().get();
    for how in ["keep", "close"] {
        let script = format!(r#"ulimit -n {limit}; "$SP" record -q -F 499 -- ./run 600 1 {how}"#);
        succeed(&mut session.shell(&script));
        let (folded, info) = (session.folded(), session.info());
        folded.only(r";work\b").at_least(100.0, "^run;_start;.*;main;work");
        folded.at_most(0.0, r"lib\d+\.so\+0x.*;main|\[truncated\];lib\d");
        assert!(info["truncated"]["no-file"].is_null() && info["lost"] == 0, "{info}");
    }
}
