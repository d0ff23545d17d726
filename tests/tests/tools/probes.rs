//! Probes on code that is hard to probe, and under other languages.

use std::io::{Read, Write};
use std::process::Stdio;

use stackpulse_tests::probes::{count_calls, find_the_slow_requests};
use stackpulse_tests::{Folded, Running, Runtime, Session, fail, succeed};

#[test]
fn the_ten_slow_calls_among_100_000_are_found_with_their_causes() {
    find_the_slow_requests(100_000);
}

#[test]
fn a_sampled_total_is_true() {
    let stacks = Session::with("probed").record("-e uprobe:store -c 50 -- ./run counts 2000");
    // It is off by less than 50 for each CPU that was used.
    assert!(stacks.only(r"^run;[^\[]*;store$").total().abs_diff(30_000) < 900, "{stacks}");
}

#[test]
fn recursion_exceptions_longjmp_fibers_and_seccomp_are_safe_and_counted() {
    let session = Session::with("probed-runtimes");
    let expected = [
        ("recursive", 200),
        ("throwing", 75),
        ("catching", 100),
        ("jumping", 75),
        ("yielding", 100),
        ("switching", 100),
    ];
    let calls = expected.map(|(name, _)| format!("--calls calls::{name}")).join(" ");
    session.run(&format!("-q -c 1 {calls} -- ./awkward"));
    for (name, count) in expected {
        assert_eq!(
            count_calls(&session, &format!("--stream calls:calls::{name}")),
            count,
            "{name}"
        );
    }
    let notes = session.info()["notes"].to_string();
    assert!(notes.contains("25 of the calls of calls::throwing did not return"), "{notes}");
}

#[test]
fn a_stripped_go_program_is_probed_while_its_stacks_move() {
    let session = Session::with("probed-runtimes");
    let events = "--calls main.handle --calls main.descend -e uprobe:main.descend --weight arg1";
    session.run(&format!("-q -c 1 -F 499 --mode cpu --slower-than 100ms {events} -- ./grow"));
    assert_eq!(count_calls(&session, "--stream calls:main.handle"), 20);
    assert_eq!(count_calls(&session, "--stream calls:main.descend"), 1000);
    assert_eq!(session.stream("uprobe:main.descend").total(), 10_000);
    let slow = Folded::parse(&session.run("export --format folded --stream cpu --where call=slow"));
    assert!(slow.only(";main.handle;").total() > 0, "{slow}");
}

/// The calls of libc's `write` in the work of `tests/workloads/known-writes`. They are so few that
/// their stacks fit in the rings, however late the reader is.
fn writes(line: &str) -> Folded {
    let session = Session::with("known-writes");
    let mut command = session.tool(&format!("{line} 120 1"));
    let mut target = Running::start(command.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut output = target.0.stdout.take().unwrap();
    output.read_exact(&mut [0]).expect(line);
    let mut recorder =
        session.start_recording(&format!("-e uprobe:libc:write -c 1 -p {}", target.pid()));
    target.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    output.read_exact(&mut [0]).unwrap();
    recorder.finish(libc::SIGTERM);
    session.folded()
}

#[test]
fn the_calls_of_python_and_java_are_exact() {
    let python = writes(&format!("{} -S writes.py", Runtime::Python.program("debian")));
    let under = |name| {
        python.only(&format!(r"^python3;_start;.*;main \(writes.py\);{name} \(.*;write$")).total()
    };
    assert_eq!(["small_writes", "large_write"].map(under), [360, 120], "{python}");
    let java = writes(&format!("{} Writes", Runtime::Java.program("debian")));
    let under = |name| {
        java.only(&format!(r"^main;(?!\[truncated).*;Writes\.main;Writes\.{name};.*;write$"))
            .total()
    };
    assert_eq!(["smallWrites", "largeWrite"].map(under), [360, 120], "{java}");
}

#[test]
fn an_ifunc_is_probed_in_what_it_chooses_also_in_a_shells_child() {
    let session = Session::empty();
    let source = "#include <string.h>\nint main(int n, char **v) { for (int i = 0; i < 77; i++) n += strlen(*v); return !n; }";
    std::fs::write(session.path("a.c"), source).unwrap();
    succeed(&mut session.tool("gcc -fno-builtin a.c"));
    succeed(&mut session.shell("$SP -q -c 1 -e uprobe:libc:strlen -- sh -c './a.out; ./a.out'"));
    assert_eq!(
        session.folded().only(r"^a\.out;_start;.*;main;[^;]+$").total(),
        2 * 77,
        "{}",
        session.folded()
    );
}

#[test]
fn a_function_is_found_through_a_debug_file_in_a_container() {
    let session = Session::with("probed");
    let script = "mkdir box; mount -t tmpfs none box; cp run libplugin.so box; cd box; \
        objcopy --only-keep-debug run run.debug; objcopy -S --add-gnu-debuglink=run.debug run; exec ./run serve";
    let mut command = session.tool("unshare -m sh -ec");
    let mut target =
        Running::start(command.arg(script).stdin(Stdio::piped()).stdout(Stdio::piped()));
    let mut output = std::io::BufReader::new(target.0.stdout.take().unwrap());
    let mut input = target.0.stdin.take().unwrap();
    let mut ask = |order: &str| {
        writeln!(input, "{order}").unwrap();
        std::io::BufRead::read_line(&mut output, &mut String::new()).unwrap();
    };
    ask("load");
    let (path, pid) = (session.path("box/run"), target.pid());
    let listed = session.run(&format!("list --pid {pid} stor"));
    assert!(listed.contains(&format!("uprobe:{}:store ", path.display())), "{listed}");
    let mut recorder =
        session.start_recording(&format!("-c 1 -e uprobe:{}:store -p {pid}", path.display()));
    ask("work");
    recorder.finish(libc::SIGTERM);
    assert_eq!(session.folded().only(";serve;work;.*;store$").total(), 500);
}

#[test]
fn doctor_tells_which_probes_work() {
    let session = Session::empty();
    let report = session.run("doctor");
    let works = |feature: &str| {
        let row = report.lines().find(|row| row.get(8..32).is_some_and(|it| it.trim() == feature));
        row.expect(&report).starts_with("ok")
    };
    assert!(works("probes") && works("tracepoints"), "{report}");
    let lists_functions = session.command("list kprobe").output().unwrap().status.success();
    assert_eq!(works("kernel probes"), lists_functions, "{report}");
}

#[test]
fn a_wrong_probe_is_refused_with_its_cause() {
    let session = Session::with("probed");
    for (options, expected) in [
        ("--calls handel", "did you mean handle?"),
        ("-e uprobe:./run:qqqq", "has no function qqqq"),
        ("-e uprobe:./run:sink", "has no function sink"),
        ("-e uprobe:./probed.c:store", "name a program or a library"),
        ("-e usdt:./run:shop:sail", "did you mean shop:sale?"),
        ("-e usdt:shop:sale --weight arg1", "it has only arg0"),
        ("--calls libc:_exit", "it never returns"),
        ("--slower-than 1ms", "name one with --calls"),
        ("--calls handle --capture perf", "BPF"),
        ("--calls qqqq", "never loaded a file that has the function qqqq"),
    ] {
        let message = fail(&mut session.command(&format!("{options} -- ./run counts 1")), 1);
        assert!(message.contains(expected), "{options}: {message}");
    }
    let listed = session.run("list usdt --file ./run");
    assert!(listed.ends_with("/run:shop:sale  usdt  --weight arg0\n"), "{listed}");
}
