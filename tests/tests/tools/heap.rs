//! `--mode heap` with each allocator, beside heaptrack, and under the runtimes.

use stackpulse_tests::heap::{self, Site};
use stackpulse_tests::{
    Folded, Running, Runtime, Session, fail, likely, repeat_if_unlucky, succeed,
};

const DYNAMIC: [&str; 5] = ["glibc", "jemalloc", "tcmalloc", "mimalloc", "musl"];
const STATIC: [&str; 4] = ["glibc-static", "jemalloc-static", "tcmalloc-static", "musl-static"];
/// The bytes of a site, and of the one huge block. Probes cost more for each call, and sample more densely.
const FOR_LIBRARY: &str = "16000000 1000000000";
const FOR_PROBES: &str = "1500000 1000000000";

fn notes(session: &Session) -> String {
    session.info()["notes"].to_string()
}

fn check_operators(names: &[&str]) {
    let session = Session::with("allocators");
    for name in names {
        let sites = heap::launch(&session, &format!("./operators-{name}"));
        heap::judge(&session, &sites, name).unwrap();
    }
}

#[test]
fn each_form_of_new_counts_once_also_after_an_exception() {
    check_operators(&["glibc", "jemalloc", "tcmalloc", "mimalloc", "extension", "glibc-static"]);
}

#[test]
fn a_block_goes_back_to_the_allocator_that_it_came_from() {
    let session = Session::with("local-allocators");
    // The blocks that each of two allocators has, before and after all are freed.
    for (case, expected) in [("local", "5 0, 0 0"), ("absent", "0 0, 0 0")] {
        assert_eq!(session.run(&format!("record -q --mode heap -- ./run {case}")), expected);
    }
    for (name, megabytes) in [("allocated", 5), ("live", 3)] {
        let stream = heap::stream(&session, name);
        assert_eq!(stream.only(";main;fallbacks$").total() / 1_000_000, megabytes, "{stream}");
    }
}

mod full {
    #[test]
    fn each_form_of_new_counts_once_with_each_static_allocator() {
        super::check_operators(&["jemalloc-static", "tcmalloc-static"]);
    }
}

#[test]
fn a_static_program_without_names_is_refused() {
    let session = Session::with("allocators");
    let said = fail(&mut session.command("record --mode heap -- ./stripped 0"), 1);
    assert!(said.contains("no function named malloc") && said.contains("resident"), "{said}");

    let mut target = Running::start(&mut session.tool("./stripped 0 1 wait"));
    session.wait_for_file("ready", &mut target);
    let said = fail(&mut session.command(&format!("record --mode heap -p {}", target.pid())), 1);
    assert!(said.contains("finds no allocator"), "{said}");
}

#[test]
fn an_allocator_whose_result_cannot_be_seen_gets_a_note() {
    let session = Session::with("allocators");
    session.run("record -q --mode heap -- ./dispatch");
    assert!(notes(&session).contains("je_malloc ends in a jump"), "{}", notes(&session));

    heap::launch(&session, "./sites-glibc-static 0");
    assert!(!notes(&session).contains("ends in a jump"), "{}", notes(&session));
}

#[test]
fn a_runtime_has_its_frames_above_its_native_allocations_and_a_note_on_the_rest() {
    let scripts = [
        (
            Runtime::Python,
            "debian",
            "import time\ndef hoard(): return bytes(1 << 20)\nwhile hoard(): time.sleep(.05)",
        ),
        (Runtime::Ruby, "debian", "def hoard = 'x' * (1 << 20)\nsleep 0.05 while hoard"),
        (
            Runtime::Php,
            "debian",
            "<?php function hoard($n) { return str_repeat('x', $n); }\nwhile (hoard(1 << 20)) usleep(50000);",
        ),
        (
            Runtime::Node,
            "26",
            "function hoard() { return Buffer.alloc(1 << 20); }\nsetInterval(() => hoard(), 50);",
        ),
    ];
    for (runtime, version, script) in scripts {
        let session = Session::empty();
        std::fs::write(session.path("script"), script).unwrap();
        let mut record =
            session.recorder(&format!("--mode heap -- {} script", runtime.program(version)));
        let mut recorder = Running::start(record.env("USE_ZEND_ALLOC", "0"));
        session.wait_for_file("stackpulse.spool", &mut recorder);
        session.wait_for_samples(1 << 20, r"hoard \(script\);");
        recorder.signal(libc::SIGTERM);
        recorder.wait();
        assert!(notes(&session).contains("--mode resident"), "{runtime:?}: {}", notes(&session));
    }
}

mod statistical {
    use super::*;

    fn check_sites(names: &[&str], record: fn(&Session, &str) -> Vec<Site>, sizes: &str) {
        let session = Session::with("allocators");
        for name in names {
            let command = format!("./sites-{name} {sizes}");
            repeat_if_unlucky(|| heap::judge(&session, &record(&session, &command), name));
        }
    }

    #[test]
    fn sites_are_within_a_tenth_with_each_dynamic_allocator() {
        check_sites(&DYNAMIC, heap::launch, FOR_LIBRARY);
    }

    #[test]
    fn sites_are_within_a_tenth_with_a_static_allocator() {
        check_sites(&["jemalloc-static"], heap::launch, FOR_PROBES);
    }

    #[test]
    fn sites_agree_with_heaptrack() {
        let session = Session::with("allocators");
        succeed(&mut session.tool("heaptrack -o peer ./sites-glibc 4000000"));
        let [leaked, calls] = ["leaked", "allocations"].map(|cost| {
            let print =
                format!("heaptrack_print --flamegraph-cost-type {cost} -F stacks -f peer.*");
            succeed(&mut session.shell(&print));
            let stacks = std::fs::read_to_string(session.path("stacks")).unwrap();
            Folded::parse(&stacks.replace("; ", " "))
        });
        repeat_if_unlucky(|| {
            let mut sites = heap::launch(&session, "./sites-glibc 4000000");
            // It follows no child, and does not know `memalign`.
            sites.retain(|site| !site.name.ends_with("exec") && site.name != "large");
            for site in &mut sites {
                let own = format!(r";{} \(sites.c\)$", site.name);
                site.allocated = site.allocated / site.objects * calls.only(&own).total();
                site.live = leaked.only(&own).total();
            }
            heap::judge(&session, &sites, "heaptrack")
        });
    }

    #[test]
    fn a_leak_of_one_percent_comes_first_in_a_busy_process() {
        for (program, leak) in [("./leak-c", "leak"), ("./leak-rust", "leaky::leak")] {
            repeat_if_unlucky(|| {
                let session = Session::with("allocators");
                let mut target = Running::start(&mut session.tool(program));
                session.wait_for_file("ready", &mut target);
                let options = format!("--mode heap --pid {} -- sh -c", target.pid());
                let mut recorder =
                    Running::start(session.recorder(&options).arg(": >go; exec sleep 600"));
                session.wait_for_file("go", &mut recorder);
                target.let_work(3.0);
                recorder.signal(libc::SIGTERM);
                recorder.wait();
                let report = session.run("report stackpulse.spool --leaks --json");
                let first =
                    &serde_json::from_str::<serde_json::Value>(&report).unwrap()["leaks"][0];
                likely!(first["name"] == leak, "{report}");
                Ok(())
            });
        }
    }

    fn check_java(version: &str) {
        repeat_if_unlucky(|| {
            let (session, java) = (Session::with("allocators"), Runtime::Java.program(version));
            let command = format!("--mode heap -- {java} -Xmn8m -XX:+UseG1GC Garbage");
            let mut recorder = session.start_recording(&command);
            session.wait_for_file("done", &mut recorder);
            recorder.signal(libc::SIGTERM);
            recorder.wait();
            let streams = session.info()["streams"].to_string();
            assert!(
                streams.contains("\"allocated\"") && !streams.contains("\"name\":\"live\""),
                "{streams}"
            );
            for (class, method, truth) in
                [("byte[]", "buffers", 300), ("Garbage$Order", "orders", 100)]
            {
                let export =
                    format!("export stackpulse.spool --format folded --where class={class}");
                let stacks = Folded::parse(&session.run(&export));
                let megabytes =
                    stacks.only(&format!(";Garbage.{method}[^;]*$")).total() / 1_000_000;
                likely!(
                    megabytes.abs_diff(truth) <= truth / 10,
                    "{class}: {megabytes} MB\n{stacks}"
                );
            }
            Ok(())
        });
    }

    #[test]
    fn java_has_its_classes_as_labels_and_nothing_live() {
        ["8", "25"].into_iter().for_each(check_java);
    }

    mod full {
        use super::*;

        #[test]
        fn sites_are_within_a_tenth_with_each_static_allocator() {
            check_sites(&STATIC, heap::launch, FOR_PROBES);
        }

        #[test]
        fn sites_are_within_a_tenth_in_a_running_process_with_each_allocator() {
            check_sites(&[&DYNAMIC[..], &STATIC].concat(), heap::attach, FOR_PROBES);
        }

        #[test]
        fn each_java_has_its_classes() {
            Runtime::Java.versions().for_each(check_java);
        }
    }
}
