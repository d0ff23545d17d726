//! Each version of PHP on the command line. `tests/workloads/php` has the scripts.

use std::fs;

use stackpulse_tests::applications::Hottest;
use stackpulse_tests::{Attempt, Folded, Runtime, Session, installed, likely, lines, php, succeed};

/// Attaches, so that the start of PHP has no part in the shares.
fn record(session: &Session, (version, jit): (&str, &str), scene: &str, seconds: f64) -> Folded {
    let target = php::start(session, &format!("{} {scene} 600", php::work(version, jit)));
    session.record_work(&target, seconds, "-F 4999 --no-lines --no-kernel")
}

fn check(version: &str, jits: &[&str]) {
    let session = Session::with("php");
    for &jit in jits {
        let folded = record(&session, (version, jit), "mixed_work", 0.4);
        php::check_mixed(&folded, !["7.4", "8.0"].contains(&version), 99.0);
        if !["", "off"].contains(&jit) {
            php::check_jit(&session);
        }
        assert!(!session.info()["notes"].to_string().contains("lacks names"));
    }
}

fn check_split(version: &str, jit: &str) -> Attempt {
    let folded = record(&Session::with("php"), (version, jit), "split_work", 0.6);
    let verdict = php::call_graph().judge(&folded);
    verdict.check(99.0);
    verdict.likely_three_to_one("heavy", "light")
}

#[test]
fn php_7_4() {
    check("7.4", &["", "off"]);
}

#[test]
fn php_of_debian() {
    check("debian", &["", "tracing", "function"]);
}

#[test]
fn php_8_5() {
    check("8.5", &["", "tracing", "function"]);
}

#[test]
fn php_frames_have_the_lines_that_run() {
    let session = Session::with("php");
    record(&session, ("debian", ""), "split_work", 0.2);
    session.run("export -o out.pb.gz");
    let locations = lines::of_pprof(&session.path("out.pb.gz"));
    let source = fs::read_to_string(session.path("work.php")).unwrap();
    for (function, mark) in [("spin", "// loop"), ("spin", "// body"), ("heavy", "// heavy's call")]
    {
        let number = 1 + source.lines().position(|line| line.ends_with(mark)).unwrap();
        let is_it =
            |it: &String| it.starts_with(function) && it.ends_with(&format!(".php:{number}"));
        let all: Vec<_> = locations.iter().flat_map(|it| &it.lines).collect();
        assert!(all.iter().copied().any(is_it), "no {mark} in {all:?}");
    }
}

#[test]
fn php_stacks_are_whole_or_marked() {
    let session = Session::with("php");
    let target = php::start(&session, &format!("{} deep 600", php::work("8.5", "")));
    // To follow so many frames takes longer than the period of the other tests.
    let folded = session.record_work(&target, 0.5, "-F 499 --no-lines --no-kernel");
    let spinning = folded.only(r";spin \(");
    let whole = r"^php;_start;.*;deep \(work.php\);(descend \(work.php\);){2000}spin";
    let cut = r"^php;\[truncated\];(descend \(work.php\);){2047}spin";
    spinning.at_least(10.0, whole);
    spinning.at_least(10.0, cut);
    spinning.at_least(99.0, &format!("{whole}|{cut}"));
}

/// The file has another name, and a path that means nothing outside.
#[test]
fn php_is_found_in_a_container() {
    let session = Session::with("php");
    let script = "mkdir inside; exec unshare --mount --pid --fork sh -ec '
        mount -t tmpfs none inside; cp /usr/bin/php8.2 inside/shop; cp work.php inside
        exec inside/shop -n inside/work.php split_work 600'";
    fs::write(session.path("start"), script).unwrap();
    let target = php::start(&session, "sh -e start");
    let mut recorder = session.start_recording(&format!("--no-lines --pid {}", target.pid()));
    session.wait_for_samples(100, ";spin ");
    recorder.finish(libc::SIGTERM);
    php::call_graph().judge(&session.folded()).check(95.0);
}

/// Excimer has a thread of its own, which runs no PHP.
fn check_against_excimer() -> Attempt {
    let (session, site) = (Session::with("php"), installed("php-site"));
    let excimer = site.join("usr/lib/php/20220829/excimer.so");
    let options = format!("-n -d extension={} -d auto_prepend_file=excimer.php", excimer.display());
    let line = format!("{} {options} work.php mixed_work 1.5", Runtime::Php.program("debian"));
    succeed(&mut session.recorder(&format!("--no-lines -F 999 -- {line}")));
    let theirs = Folded::parse(&fs::read_to_string(session.path("excimer.folded")).unwrap());
    let ours = session.folded();
    ours.only(r"work\.php").at_most(0.0, "start_thread");
    // Most time is in `spin`, so its callers tell more.
    let callers = |folded: &Folded| {
        let without =
            |(stack, count): &(String, u64)| (stack.replace(";spin (work.php)", ""), *count);
        Folded(folded.0.iter().map(without).collect())
    };
    let hottest = Hottest::of(Runtime::Php, &[callers(&ours), callers(&theirs)]);
    println!("{hottest}");
    // Excimer notes a sample where the VM next looks for an interrupt, which favours short functions.
    likely!(hottest.agree_above(4.0), "{hottest}");
    Ok(())
}

mod statistical {
    use stackpulse_tests::repeat_if_unlucky;

    #[test]
    fn php_has_the_known_split_with_and_without_the_jit() {
        for (version, jit) in [("7.4", ""), ("8.5", "tracing")] {
            repeat_if_unlucky(|| super::check_split(version, jit));
        }
    }

    #[test]
    fn php_has_the_hottest_functions_of_excimer() {
        repeat_if_unlucky(super::check_against_excimer);
    }
}

mod full {
    use stackpulse_tests::Runtime;

    #[test]
    fn php_of_the_other_versions() {
        for version in Runtime::Php.other_versions() {
            super::check(version, &["", "tracing", "function"]);
        }
    }

    mod statistical {
        use stackpulse_tests::{Runtime, repeat_if_unlucky};

        #[test]
        fn php_of_each_version_has_the_known_split() {
            for version in Runtime::Php.versions() {
                repeat_if_unlucky(|| crate::php::check_split(version, ""));
            }
        }
    }
}
