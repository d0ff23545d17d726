//! `--mode heap` on Go, whose runtime keeps the profile.

use std::env;
use std::path::Path;

use stackpulse_tests::{Folded, MB, Obedient, Session, fixture, installed, program, wait_until};

fn check(built: &Path) {
    let session = Session::empty();
    let folded =
        |options: &str| Folded::parse(&session.run(&format!("export -f folded {options}")));
    let attach = |name: &str, first: &str| {
        let mut target = Obedient::start(&mut session.tool(&format!("{}/{name}", built.display())));
        target.tell(first);
        let recorder =
            session.start_recording(&format!("--mode heap --pid {}", target.running.pid()));
        (target, recorder)
    };
    let [small, large, churn] = ["keepSmall", "keepLarge", "churn"]
        .map(|it| format!(r";runtime\.goexit;runtime\.main;main\.main;main\.{it};main\.block$"));

    let (mut target, mut recorder) = attach("run", "large");
    wait_until("what it had is read", || folded("--stream live").has_about(24 * MB, &large));
    for step in ["small", "churn", "collect"] {
        target.tell(step);
    }
    wait_until("all is read", || {
        let (allocated, live) = (folded(""), folded("--stream live"));
        allocated.has_about(64 * MB, &churn) && live.only(&churn).total() < MB
    });
    folded("").assert_megabytes(&[(r"main\.keepLarge", 0)]);
    for options in ["", "--stream live", "--growth"] {
        assert!(folded(options).has_about(64 * MB, &small), "{}", folded(options));
    }
    folded("--growth").assert_megabytes(&[(r"main\.keepLarge", 0)]);
    assert!(folded("--stream live --objects").has_about(64 << 10, &small));
    target.tell("drop");
    target.tell("collect");
    wait_until("it is freed", || folded("--stream live").only(r"main\.keep").total() < MB);
    recorder.finish(libc::SIGTERM);

    let (_target, mut recorder) = attach("off", "small");
    let notes = || session.info()["notes"].to_string();
    wait_until("it says why", || notes().contains("Go's linker has turned its profile off"));
    recorder.signal(libc::SIGTERM);
    recorder.wait();
}

fn check_version(version: &str) {
    let go = installed(&format!("go-{version}/bin"));
    assert!(go.exists(), "`cargo xtask test` installs {}", go.display());
    let path = format!("{}:{}", go.display(), env::var("PATH").unwrap());
    let folder = program().with_file_name(format!("fixtures-go-{version}"));
    fixture::build("go-heap", &folder, &|build| _ = build.env("PATH", &path));
    check(&folder.join("go-heap"));
}

#[test]
fn go_1_18() {
    check_version("1.18");
}

#[test]
fn go_1_26() {
    check_version("1.26");
}
