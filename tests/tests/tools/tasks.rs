//! Goroutines and asyncio's tasks against what is known of them, in each version.

use std::collections::BTreeMap;
use std::{env, fs};

use serde_json::{Value, json};
use stackpulse_tests::{
    Folded, Running, Runtime, Session, fixture, installed, likely, program, python, reader,
    repeat_if_unlucky, succeed,
};

/// Debian's is between these, and in the live tests.
const GO_VERSIONS: [(&str, &str); 2] = [("1.18", "exe"), ("1.26", "exe")];

fn start_go((version, mode): (&str, &str), arguments: &str) -> (Session, Running) {
    let go = installed(&format!("go-{version}/bin"));
    assert!(go.exists(), "`cargo xtask test` installs {}", go.display());
    let path = format!("{}:{}", go.display(), env::var("PATH").unwrap());
    let folder = program().with_file_name(format!("fixtures-go-{version}-{mode}"));
    fixture::build("goroutines", &folder, &|build| {
        build.env("PATH", &path).env("BUILD_MODE", mode);
    });
    let session = Session::empty();
    let mut target = Running::start(
        &mut session.tool(&format!("{}/goroutines/run {arguments}", folder.display())),
    );
    session.wait_for_file("ready", &mut target);
    (session, target)
}

fn folded(session: &Session, options: &str) -> Folded {
    Folded::parse(&session.run(&format!("export stackpulse.spool --format folded {options}")))
}

/// Records until the spool has a stack with `pattern`.
fn record_until(session: &Session, target: &Running, pattern: &str) -> Folded {
    let mut recorder =
        session.start_recording(&format!("--mode wall --no-kernel --pid {}", target.pid()));
    session.wait_for_samples(1, pattern);
    recorder.finish(libc::SIGTERM);
    session.folded()
}

/// The blocked goroutines of Go's own profile, from the root on, with their numbers.
fn own_profile(text: &str) -> BTreeMap<String, u64> {
    let entry = |block: &str| {
        let count = block.lines().find_map(|line| line.split_once(" @ "))?.0.parse().ok()?;
        let names = block
            .lines()
            .rev()
            .filter_map(|line| line.strip_prefix("#\t")?.split('\t').nth(1)?.split('+').next());
        let stack = names.collect::<Vec<_>>().join(";");
        (stack.contains("queryDB") || stack.contains("reserve")).then_some((stack, count))
    };
    text.split("\n\n").filter_map(entry).collect()
}

#[test]
fn goroutines_agree_with_gos_own_profile() {
    check_against_go(GO_VERSIONS);
}

fn check_against_go(versions: [(&str, &str); 2]) {
    let row =
        regex::Regex::new(r"100.0%.* chan receive +main.startWorkers \(main.go:\d+\)").unwrap();
    for version in versions {
        let (session, target) = start_go(version, "workers 600 40");
        let all = record_until(&session, &target, "queryDB").only("^goroutines.*(queryDB|reserve)");
        let own = own_profile(&fs::read_to_string(session.path("own.txt")).unwrap());
        assert_eq!(own.values().sum::<u64>(), 39, "{own:?}");
        // Go hides its runtime's frames, and the wrapper of each `go` statement.
        let root = r"runtime\.goexit(;main\.startWorkers\.\w+)?";
        for (stack, count) in own {
            let pattern = format!(r"{root};{}(;runtime\.\w+)+;\[", regex::escape(&stack));
            let share = all.percent(&pattern);
            assert!(
                (share - 100.0 * count as f64 / 39.0).abs() < 0.1,
                "{share}% in {stack}:\n{all}"
            );
        }
        let report = session.run("report --by label:wait_reason,label:created_by --focus queryDB");
        assert!(row.is_match(&report), "{report}");
    }
}

#[test]
fn no_stack_of_a_goroutine_that_never_rests_is_a_mixture() {
    let (session, target) = start_go(GO_VERSIONS[1], "ring 600");
    let all = record_until(&session, &target, r"^goroutines.*main\.left").only("^goroutines");
    let root =
        r"^goroutines created by main\.startRing;runtime\.goexit;[^;]+(;main\.startRing\.func1)?";
    all.at_least(100.0, &format!(r"{root}((;main\.left)*|(;main\.right)*)(;runtime\.[^;]+)*;\["));
}

fn check_awaits(version: &str) {
    let session = Session::with("python");
    let target =
        python::start(&session, &format!("{} tasks.py kinds", Runtime::Python.program(version)));
    let all = record_until(&session, &target, "^asyncio").only("^asyncio");
    let chains = [
        "direct",
        "nested",
        r"grouped;TaskGroup\.__aexit__(;TaskGroup\._aexit)?",
        "waiting;wait;_wait",
        "timed;wait_for",
        "streaming;rows",
        r"custom;Query\.__await__",
    ];
    for chain in chains {
        let chain = format!("main;kinds;{chain};handle;query_db;Event.wait;")
            .replace("(;", "(:")
            .replace(';', r" \([^;]+\);");
        let pattern =
            format!(r"^asyncio tasks;{}\[sleeping\]$", chain.replace("(:", r"( \([^;]+\);"));
        assert!((all.percent(&pattern) - 100.0 / 7.0).abs() < 0.1, "{version}: {pattern}\n{all}");
    }
    // The forked child has none.
    assert_eq!(
        folded(&session, &format!("--pid {}", target.pid())).only("^asyncio").total(),
        all.total()
    );
    let lines = session.run("report --by line --focus direct --interpreted-only --limit 50");
    assert!(lines.contains("tasks.py:12") && lines.contains("tasks.py:32"), "{version}: {lines}");
}

#[test]
fn tasks_stand_under_those_that_wait_for_them() {
    ["debian", "3.13", "3.15"].into_iter().for_each(check_awaits);
}

#[test]
fn samples_are_linked_to_their_spans_in_otlp() {
    let session = Session::with("otel");
    let mut recorder = session.start_recording("--no-kernel -- ./run");
    ["cart$", "login$"].iter().for_each(|it| session.wait_for_samples(20, it));
    recorder.signal(libc::SIGTERM);
    recorder.wait();
    session.run("export --format otlp -o out.otlp");
    let read: Value =
        serde_json::from_str(&succeed(reader("python3 $R/otlp.py").arg(session.path("out.otlp"))))
            .unwrap();
    let link = |trace: &str, span: &str| format!("{}-{}", trace.repeat(16), span.repeat(8));
    let count = |route: &str| folded(&session, &format!("--where route={route}")).total();
    assert_eq!(
        read["links"],
        json!({ link("a1", "a2"): count("/cart"), link("b1", "b2"): count("/login") })
    );
    assert!(read["resources"].as_array().unwrap().iter().any(|it| it["service.name"] == "shop"));
}

mod full {
    #[test]
    fn position_independent_goroutines_agree_too() {
        super::check_against_go([("1.18", "pie"), ("1.26", "pie")]);
    }

    #[test]
    fn tasks_stand_under_those_that_wait_for_them() {
        ["3.11", "3.12", "3.13t", "3.14", "3.14t"].into_iter().for_each(super::check_awaits);
    }
}

mod statistical {
    use super::*;

    fn check_share(
        all: &Folded,
        pattern: &str,
        expected: f64,
        margin: f64,
    ) -> stackpulse_tests::Attempt {
        let share = all.percent(pattern);
        likely!((share - expected).abs() <= margin, "{share:.1}% match /{pattern}/:\n{all}");
        Ok(())
    }

    #[test]
    fn six_of_eight_goroutines_have_three_quarters_however_many_there_are() {
        for count in [8, 10_000] {
            repeat_if_unlucky(|| {
                let (session, target) = start_go(GO_VERSIONS[1], &format!("workers 600 {count}"));
                session.record(&format!("--mode wall -d 1s --pid {}", target.pid()));
                let all = folded(&session, "--hide-idle");
                let seconds = all.total() as f64 / 1e6 / f64::from(count);
                likely!((0.9..1.2).contains(&seconds), "{seconds} s for each:\n{all}");
                check_share(&all, "queryDB", 75.0, 5.0)
            });
        }
    }

    #[test]
    fn six_of_eight_tasks_have_three_quarters() {
        repeat_if_unlucky(|| {
            let session = Session::with("python");
            let target = python::start(&session, "/usr/bin/python3 tasks.py eight");
            session.record(&format!("--mode wall -d 1s --pid {}", target.pid()));
            check_share(&folded(&session, "--hide-idle"), "query_db", 75.0, 5.0)
        });
    }

    /// With so many labels, the old version's map has several buckets.
    #[test]
    fn endpoints_with_a_cost_of_three_to_one_are_told_apart() {
        for version in GO_VERSIONS {
            repeat_if_unlucky(|| {
                let (session, target) = start_go(version, "serve 600 14");
                session.record_work(&target, 0.8, "-F 3999 --no-kernel");
                let all = folded(&session, "--split-by endpoint,key0,key13").only(r"main\.spin");
                all.at_least(
                    100.0,
                    r"^run;\[endpoint=/(cart|login)\];\[key0=größe 0\];\[key13=größe 13\];",
                );
                check_share(&all, "=/cart", 75.0, 3.0)
            });
        }
    }
}
