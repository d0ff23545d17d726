//! Each stack is a path in the program's call graph, or is marked.

use stackpulse_tests::Runtime::Java;
use stackpulse_tests::{Folded, Session};

use super::{KEEP_SPIN, judge, record, start};

const TINY_CODE_CACHE: &str = "-XX:ReservedCodeCacheSize=3m -XX:InitialCodeCacheSize=512k";

#[track_caller]
fn check(version: &str, options: &str, scenes: &str, seconds: f64, percent_whole: f64) -> Folded {
    let folded = record(version, options, scenes, seconds);
    let verdict = judge(&folded);
    let (whole, total) = (verdict.percent_whole(), folded.total());
    println!("{version} {options} {scenes}: {whole:.2}% whole, of {total}");
    verdict.check(percent_whole);
    folded
}

fn check_calls(version: &str, options: &str, seconds: f64) {
    let folded = check(version, options, "calls", seconds, 99.0);
    let both_ways = r"Graph\.inC;Java_shop_Graph_inC;.*;call_stub;shop\.Graph\.fromC";
    folded.only(r";shop\.Graph\.main;").at_least(1.0, both_ways);
}

/// Two classes take turns at the same addresses, faster than we read them.
fn check_unloading(version: &str, seconds: f64) {
    let options = format!("-XX:+UseSerialGC -Xmx16m {TINY_CODE_CACHE}");
    let session = Session::with("java");
    let java = start(&session, version, &options, "unload");
    java.let_work(0.3);
    let folded = session.record_work(&java, seconds, "-F 2999 --no-lines");
    judge(&folded).check(0.0);
    assert!(session.run("info stackpulse.spool").contains("code-changed"));
}

fn check_depth(version: &str, options: &str, seconds: f64) {
    let folded = check(version, &format!("{options} {KEEP_SPIN}"), "deep", seconds, 99.0);
    let in_leaf = folded.only(r"Graph\.main;.*Graph\.spin$");
    assert!(in_leaf.total() > 0);
    for (stack, _) in &in_leaf.0 {
        assert_eq!(stack.matches("Graph.recurse").count(), 2001);
    }
}

fn check_virtual_threads(version: &str, seconds: f64) {
    let folded = check(version, KEEP_SPIN, "virtual", seconds, 98.0);
    let carrier = r"ForkJoinWorkerThread\.run;.*Continuation\.run;";
    let before = format!(r"{carrier}.*VirtualThread\.run;.*(shop\.Graph\.descend;){{601}}");
    folded.only(r"Graph\.light").at_least(95.0, &before);
    let after = format!(r"{carrier}\[frozen frames\];shop\.Graph\.descend;");
    folded.only(r"Graph\.heavy").at_least(95.0, &after);
}

#[test]
fn calls_of_every_kind_while_the_compilers_work() {
    for version in Java.usual_versions() {
        check_calls(version, "", 1.5);
    }
}

#[test]
fn the_interpreter_alone_and_c1_alone() {
    check_calls("8", "-XX:TieredStopAtLevel=1", 0.7);
    check_calls("25", "-Xint", 0.7);
}

#[test]
fn classes_that_are_unloaded_from_a_tiny_code_cache() {
    check_unloading("25", 1.5);
}

#[test]
fn a_recursion_has_all_of_its_2000_frames() {
    check_depth("debian", "", 0.3);
}

#[test]
fn a_virtual_thread_has_its_thawed_frames_a_marker_and_its_carrier() {
    check_virtual_threads("25", 1.0);
}

#[test]
fn a_jvm_in_another_program() {
    let library = Java.prefix("debian").join("lib/server/libjvm.so");
    let folded =
        Session::with("java").record(&format!("--no-lines -- ./embedder {}", library.display()));
    folded.only(r"Graph\.spin").at_least(95.0, r";_start;.*;main;.*;call_stub;shop\.Graph\.fromC;");
}

mod statistical {
    use stackpulse_tests::repeat_if_unlucky;

    use super::*;

    #[test]
    fn a_known_split_is_right() {
        repeat_if_unlucky(|| {
            judge(&record("25", "", "split", 1.2)).likely_three_to_one("heavy", "light")
        });
    }
}

mod full {
    use super::*;

    #[test]
    fn every_version_in_every_tier() {
        for version in Java.versions() {
            for options in ["", "-Xint", "-XX:TieredStopAtLevel=1", "-XX:-Inline", TINY_CODE_CACHE]
            {
                check_calls(version, options, 2.0);
            }
            check_depth(version, "-Xint", 0.3);
            check_depth(version, "", 0.3);
            check_unloading(version, 2.0);
        }
        check_virtual_threads("21", 1.0);
    }

    #[test]
    fn every_collector() {
        for version in ["debian", "21", "25"] {
            for collector in ["G1", "Parallel", "Z", "Shenandoah"] {
                check_calls(version, &format!("-XX:+Use{collector}GC -Xmx64m"), 1.5);
            }
        }
    }
}
