//! Our profiles in Go's compiler, beside those of Go's own profiler.

use std::collections::BTreeSet;
use std::fs;

use stackpulse_tests::{Session, fail, installed, program, succeed};

/// Go's compiler prints its decisions as errors.
fn go(session: &Session, arguments: &str) -> String {
    let go = installed("go-1.26/bin/go");
    let mut command = session.shell(&format!("{} {arguments} 2>&1", go.display()));
    succeed(command.env("GOCACHE", program().with_file_name("go-cache")).env("CGO_ENABLED", "0"))
}

/// What the compiler inlines or calls directly in `round` with that profile. Only the program is
/// compiled with it: `-pgo` would have the whole library built again.
fn decisions(session: &Session, profile: &str) -> BTreeSet<String> {
    let option = if profile.is_empty() {
        String::new()
    } else {
        format!("-pgoprofile={}", session.path(profile).display())
    };
    go(
        session,
        "list -export -deps -f 'packagefile {{.ImportPath}}={{.Export}}' main.go | grep '=/' >imports",
    );
    let told = go(
        session,
        &format!("tool compile -importcfg imports -p main -m {option} -o main.a main.go"),
    );
    let lines = told.lines().filter_map(|line| line.split_once(": ").map(|it| it.1));
    let calls =
        lines.filter(|line| line.contains("inlining call to") || line.contains("devirtualizing"));
    calls
        .filter(|line| ["hot", "hash", "cold"].iter().any(|it| line.contains(it)))
        .map(Into::into)
        .collect()
}

#[test]
fn gos_compiler_inlines_the_hot_calls_as_it_does_with_its_own_profile() {
    let session = Session::empty();
    fs::write(session.path("main.go"), include_str!("pgo.go")).unwrap();
    go(&session, "build -o run main.go");
    go(&session, "build -o other -ldflags=-X=main.unused=1 main.go");
    fs::create_dir(session.path("day")).unwrap();
    succeed(&mut session.recorder("-o day/one.spool --mode off-cpu,cpu -- ./run 0.6 own.pgo"));
    succeed(&mut session.recorder("-o day/two.spool -- ./other 0.1"));
    succeed(&mut session.recorder("-o day/three.spool -- dd if=/dev/zero of=/dev/null count=100k"));

    let refusal = fail(&mut session.command("export day -o default.pgo"), 1);
    assert!(refusal.contains("--build-id") && refusal.contains("/other ("), "{refusal}");
    session.run("export day --build-id run -o default.pgo");
    session.run("export day/one.spool --stream cpu -o plain.pb.gz");
    let [none, own, ours, plain] =
        ["", "own.pgo", "default.pgo", "plain.pb.gz"].map(|it| decisions(&session, it));
    assert_eq!(ours, own);
    let gained: Vec<_> = ours.difference(&none).collect();
    let has = |text: &str| gained.iter().any(|line| line.contains(text));
    assert!(
        has("call to hot[") && has("devirtualizing") && has("call to fast.hash") && !has("cold"),
        "{gained:?}"
    );
    assert!(plain.difference(&none).any(|line| line.contains("call to hot[")), "{plain:?}");

    // It goes into a repository, so it names no host, and it has nothing but the program.
    let raw = go(&session, "tool pprof -raw default.pgo");
    assert!(
        !raw.contains("host:") && !raw.contains("[kernel]") && !raw.contains("/other"),
        "{raw}"
    );
    let refusal = fail(&mut session.command("export day/three.spool -o none.pgo"), 1);
    assert!(refusal.contains("Go 1.20") && !session.path("none.pgo").exists(), "{refusal}");
}
