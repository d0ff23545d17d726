//! What methods and threads are called, and how reports take them.

use stackpulse_tests::Runtime::Java;
use stackpulse_tests::Session;

use super::{ENDLESS, record, start};

fn check_thread_name(version: &str, options: &str) {
    let working = record(version, options, "threads", 0.4).only(r"Graph\.heavy");
    working.at_least(95.0, "^Bestellungen-größer-als-𝑥;");
}

#[test]
fn threads_have_their_java_names() {
    for (version, options) in [("8", ""), ("debian", ""), ("25", "-XX:+UseZGC -Xmx64m")] {
        check_thread_name(version, options);
    }
}

#[test]
fn a_jvm_in_its_own_namespaces_has_its_names() {
    let (session, java) = (Session::with("java"), Java.program("debian"));
    let line =
        format!("-- unshare --pid --kill-child --mount-proc {java} shop.Graph threads {ENDLESS}");
    let mut recorder = session.start_recording(&line);
    session.wait_for_samples(50, r"^Bestellungen-größer-als-𝑥;.*Thread\.run;.*Graph\.heavy");
    recorder.signal(libc::SIGTERM);
    recorder.wait();
}

#[test]
fn a_method_has_its_file_and_its_line_and_a_lambda_no_address() {
    let source = include_str!("../../../workloads/java/Graph.java");
    let line = 1 + source.lines().position(|line| line.ends_with("// the hot line")).unwrap();
    let session = Session::with("java");
    let java = start(&session, "debian", "", "calls,split");
    let mut recorder = session.start_recording(&format!("-F 1999 --pid {}", java.pid()));
    let lambda = r"Graph\.größe;shop\.Graph\$\$Lambda\.applyAsLong;shop\.Graph\.lambda\$größe\$";
    session.wait_for_samples(1, lambda);
    java.let_work(0.3);
    recorder.finish(libc::SIGTERM);
    let lines = session.run("report stackpulse.spool --by line");
    assert!(lines.contains(&format!("shop/Graph.java:{line}")), "{lines}");
}

#[test]
fn waits_have_whole_stacks_and_a_pool_without_work_is_idle() {
    let session = Session::with("java");
    let java = start(&session, "25", "", "threads");
    let mut recorder =
        session.start_recording(&format!("--no-lines --mode wall --pid {}", java.pid()));
    java.let_work(1.0);
    recorder.finish(libc::SIGTERM);
    let all = session.folded();
    for (thread, wait) in [
        ("waiter-for-the-lock", r"Graph\.contend;.*ReentrantLock\.lock;.*Unsafe\.park;"),
        ("pool-without-any-work", r"Thread\.run;.*ThreadPoolExecutor\.getTask;.*Unsafe\.park;"),
    ] {
        all.only(&format!("^{thread};")).at_least(90.0, wait);
    }
}

mod full {
    use super::*;

    #[test]
    fn threads_have_their_names_in_every_version_and_kind_of_heap() {
        for version in Java.versions() {
            check_thread_name(version, "");
            check_thread_name(
                version,
                "-XX:-UseCompressedOops -XX:-UseCompressedClassPointers -Xlog:disable -XX:+IgnoreUnrecognizedVMOptions",
            );
        }
        for (version, options) in [
            ("debian", "-XX:+UseZGC"),
            ("21", "-XX:+UseZGC -XX:+ZGenerational"),
            ("25", "-XX:+UseCompactObjectHeaders"),
            ("25", "-XX:+UseShenandoahGC"),
        ] {
            check_thread_name(version, &format!("-Xmx64m {options}"));
        }
    }
}
