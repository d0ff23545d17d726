//! Culprits and deadlocks in each language. `workloads/locks/build.sh` describes the programs.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::Value;
use stackpulse_tests::Runtime::{Java, Python};
use stackpulse_tests::{Attempt, Running, Session, likely, repeat_if_unlucky};

fn report(session: &Session, view: &str) -> Value {
    serde_json::from_str(&session.run(&format!("report {view} --json"))).unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// `lock` is a part of its name, and `kind` all of its kind.
fn check_culprit(session: &Session, command: &str, lock: &str, kind: &str) -> Attempt {
    let mut recorder = session.command(&format!("record -q --wakers --no-lines -- {command} 1"));
    let mut recorder = Running::start(recorder.stdin(Stdio::piped()).stdout(Stdio::piped()));
    let truth = BufReader::new(recorder.0.stdout.take().unwrap()).lines().next().expect(command);
    let truth: f64 = truth.unwrap().parse().unwrap();
    // A JVM must live until its code has been read.
    recorder.signal(libc::SIGTERM);
    recorder.wait();

    let shown = || session.run("report --blame -n 4") + &session.run("report --locks -n 4");
    let is_rebuild = |name: &Value| text(name).contains("rebuild");
    // The program knows nothing of the waits while its runtime starts.
    let own = report(session, "--blame --focus rebuild --focus lookup");
    let own = own["rows"].as_array().unwrap().iter().find(|it| is_rebuild(&it["name"]));
    let [blame, locks] = ["--blame", "--locks"].map(|view| report(session, view));
    let (first, hottest) = (&blame["rows"][0], &locks["rows"][0]);
    // On a crowded machine the others hold the lock for longer, as they wait for a CPU.
    let is_first = is_rebuild(&first["name"]) && is_rebuild(&hottest["releasers"][0]["site"]);
    let is_right = own.is_some_and(|it| (it["share"].as_f64().unwrap() - truth).abs() < 0.05)
        && (is_first || truth < 0.6)
        && text(&hottest["name"]).contains(lock)
        && hottest["kind"] == kind
        && hottest["share"].as_f64() > Some(0.7);
    likely!(is_right, "{command}: rebuild caused {truth}:\n{}", shown());
    assert_eq!(locks["deadlocks"], Value::Array(vec![]), "{command}");
    Ok(())
}

fn check_java(version: &str, options: &str) {
    let (session, java) = (Session::with("locks"), Java.program(version));
    for (own, kind) in [("monitor", "monitor"), ("reentrant", "java.util.concurrent lock")] {
        let command = format!("{java} {options} Shop {own}");
        repeat_if_unlucky(|| check_culprit(&session, &command, " in Shop.", kind));
    }
}

/// Records a program that is stuck, and returns whether its deadlock has a cycle, and its locks.
fn deadlock(command: &str, seconds: f64) -> (bool, Vec<String>) {
    let session = Session::with("locks");
    let mut target = Running::start(&mut session.tool(&format!("{command} deadlock")));
    session.wait_for_file("ready", &mut target);
    target.wait_until_blocked();
    let mut recorder = session
        .start_recording(&format!("--wakers --no-lines -d {seconds} --pid {}", target.pid()));
    assert!(recorder.wait().success());
    let found = &report(&session, "--locks")["deadlocks"];
    assert_eq!(found.as_array().unwrap().len(), 1, "{command}:\n{}", session.run("report --locks"));
    let locks = found[0]["waits"].as_array().unwrap().iter().map(|it| text(&it["lock"]).to_owned());
    let mut locks: Vec<_> = locks.collect();
    locks.sort();
    (found[0]["cycle"] == true, locks)
}

fn check_java_deadlocks(version: &str, options: &str) {
    for (own, class) in [("monitor", "Shop$Table"), ("reentrant", "ReentrantLock")] {
        // Before JDK 24 a waiter wakes every second, which could be just as it is looked at.
        let seconds = if version == "25" { 0.6 } else { 2.5 };
        let found = deadlock(&format!("{} {options} Shop {own}", Java.program(version)), seconds);
        assert_eq!(
            found,
            (true, vec![format!("{class} in Shop.transfer"); 2]),
            "{version} {options}"
        );
    }
}

#[test]
fn a_native_deadlock_has_its_cycle_if_its_locks_record_owners() {
    for (command, is_cycle, locks) in [
        ("./shop-c mutex", true, ["log_mutex", "table_mutex"]),
        ("unshare --pid --kill-child ./shop-c rwlock", true, ["log_rwlock", "table_rwlock"]),
        ("./shop-rust mutex", false, ["shop::LOG", "shop::TABLE"]),
    ] {
        assert_eq!(deadlock(command, 0.6), (is_cycle, locks.map(String::from).into()), "{command}");
    }
}

#[test]
fn a_java_deadlock_has_its_cycle_and_its_classes() {
    check_java_deadlocks("25", "");
}

mod statistical {
    use super::*;

    #[test]
    fn the_holder_of_a_lock_is_blamed_in_c_and_rust() {
        let session = Session::with("locks");
        for command in [["./shop-c mutex", "table_mutex"], ["./shop-rust mutex", "shop::TABLE"]] {
            repeat_if_unlucky(|| check_culprit(&session, command[0], command[1], "mutex"));
        }
    }

    #[test]
    fn the_holder_of_a_lock_is_blamed_in_java() {
        check_java("debian", "");
    }

    #[test]
    fn the_holder_of_a_lock_or_of_the_gil_is_blamed_in_python() {
        let (session, python) = (Session::with("locks"), Python.program("debian"));
        repeat_if_unlucky(|| {
            check_culprit(&session, &format!("{python} shop.py lock"), "0x", "Python lock")
        });
        repeat_if_unlucky(|| {
            session.run(&format!("record -q --wakers --no-lines -- {python} shop.py gil 2"));
            let [blame, locks] = ["--blame", "--locks"].map(|view| report(&session, view));
            let (first, shown) = (&blame["rows"][0], session.run("report --blame"));
            let is_right =
                first["name"] == "crunch (shop.py)" && first["share"].as_f64() > Some(0.8);
            likely!(is_right && locks["rows"][0]["name"] == "GIL", "{shown}");
            Ok(())
        });
    }
}

mod full {
    use super::*;

    #[test]
    fn each_jvm_has_its_deadlocks() {
        Java.versions().for_each(|version| check_java_deadlocks(version, ""));
        check_java_deadlocks("21", "-XX:-UseCompressedOops -XX:-UseCompressedClassPointers");
        check_java_deadlocks("25", "-XX:+UseZGC -Xmx64m -XX:+UseCompactObjectHeaders");
    }

    mod statistical {
        use std::fs;
        use std::os::unix::fs::PermissionsExt;

        use stackpulse_tests::{succeed, wait_until};

        use super::*;

        #[test]
        fn each_version_has_its_culprit() {
            Java.versions().for_each(|version| check_java(version, ""));
            let session = Session::with("locks");
            for version in ["3.10", "3.13", "3.14", "3.14t"] {
                let command = format!("{} shop.py lock", Python.program(version));
                repeat_if_unlucky(|| check_culprit(&session, &command, "", "Python lock"));
            }
        }

        #[test]
        fn read_write_locks_and_parking_lot_have_their_culprits() {
            let session = Session::with("locks");
            let manifest = "package = { name = 'shop', edition = '2021' }
                bin = [{ name = 'shop', path = 'shop.rs' }]
                dependencies.parking_lot = { version = '0.12', optional = true }";
            fs::write(session.path("Cargo.toml"), manifest).unwrap();
            let build = "build --offline --release --target-dir target --features parking_lot";
            succeed(&mut session.tool(&format!("{} {build}", env!("CARGO"))));
            for (command, lock, kind) in [
                ("./shop-c rwlock", "table_rwlock", "rwlock"),
                ("./shop-rust rwlock", "shop::INDEX", "rwlock"),
                ("target/release/shop mutex", " in shop::", "parking_lot lock"),
                ("target/release/shop rwlock", " in shop::", "parking_lot lock"),
            ] {
                repeat_if_unlucky(|| check_culprit(&session, command, lock, kind));
            }
        }

        /// With one branch, each transaction updates the same row, and holds it until it commits.
        #[test]
        fn pgbench_waits_for_the_row_of_its_one_branch() {
            let session = Session::empty();
            fs::set_permissions(session.path(""), fs::Permissions::from_mode(0o777)).unwrap();
            let tools =
                fs::read_dir("/usr/lib/postgresql").unwrap().next().unwrap().unwrap().path();
            let tool = |line: &str| {
                let user = "setpriv --reuid postgres --regid postgres --clear-groups";
                let mut command = session.tool(&format!("{user} {}/bin/{line}", tools.display()));
                command.env("PGDATABASE", "postgres").env("PGHOST", session.path(""));
                command
            };
            succeed(&mut tool("initdb --no-sync -D data"));
            let mut server = tool("postgres -D data -c listen_addresses= -k");
            let mut server = Running::start(server.arg(session.path("")));
            wait_until("PostgreSQL is ready", || {
                tool("pg_isready").output().unwrap().status.success()
            });
            succeed(&mut tool("pgbench -i -s 1"));
            let mut recorder =
                session.start_recording(&format!("--wakers --no-lines --pid {}", server.pid()));
            succeed(&mut tool("pgbench -c 8 -T 4"));
            recorder.finish(libc::SIGTERM);
            server.finish(libc::SIGINT);

            let shown = session.run("report --locks") + &session.run("report --blame");
            println!("{shown}");
            let first = &report(&session, "--locks")["rows"][0];
            assert_eq!(first["kind"], "heavyweight lock", "{shown}");
            assert!(
                ["Lock:transactionid", "Lock:tuple"]
                    .iter()
                    .any(|it| text(&first["name"]).contains(it)),
                "{shown}"
            );
            let culprit = &report(&session, "--blame")["rows"][0];
            assert!(
                ["CommitTransaction", "ResourceOwnerRelease", "XLogFlush"]
                    .iter()
                    .any(|it| text(&culprit["name"]).contains(it)),
                "{shown}"
            );
        }
    }
}
