//! Each way in which Go leaves a goroutine's stack, in the oldest version that we read, in Debian's
//! and in a recent one.

use std::env;
use std::path::Path;

use stackpulse_tests::{Session, fixture, installed, program};

const MAIN: &str = r"^[^;]+;runtime\.goexit;runtime\.main;main\.main;";
const TO_C: &str = r"main\._Cfunc_c_outer;runtime\.cgocall;runtime\.asmcgocall;c_outer;";
const TO_GO: &str = r"goBack;crosscall2;runtime\.cgocallback;([^;]+;){2,4}main\.goBack;";

fn check(built: &Path) {
    let session = Session::empty();
    let record = |words: &str| {
        let folded = session.record(&format!("--no-kernel -- {}/{words}", built.display()));
        folded.at_most(5.0, r"\[truncated\]");
        folded
    };
    let pure = record("run 0.25 inline gc grow clock syscall switch panic signal");
    let has = |pattern: &str| pure.at_least(1.0, pattern);
    has(&format!(r"{MAIN}main\.inlining;main\.step;main\.leaf;main\.spin"));
    has(&format!(r"{MAIN}main\.clock;time\.Now;.*__vdso_clock_gettime"));
    has(&format!(r"{MAIN}main\.calling;syscall\.Access;"));
    has(&format!(r"{MAIN}main\.panicking;main\.fault;runtime\.sigpanic;.*;main\.leaf"));
    has(r"^run;runtime\.goexit;main\.growing\.func1(;main\.recurse)+;runtime\.morestack;");
    has(r"^run;runtime\.goexit;.*;runtime\.systemstack;runtime\.");
    pure.at_most(0.0, r"main\.(inlining|clock|calling);.*main\.(tree|recurse)");

    let mixed = record("cgo 0.25 cgo callback thread");
    mixed.at_least(15.0, &format!("{MAIN}[^;]+;{TO_C}c_leaf"));
    mixed.at_least(4.0, &format!("{MAIN}[^;]+;{TO_C}{TO_GO}{TO_C}{TO_GO}"));
    mixed.at_least(2.0, &format!("^cgo;clone3?;start_thread;c_worker;c_outer;{TO_GO}{TO_C}c_leaf"));
}

/// `cargo xtask test` installs the version.
fn check_version(version: &str) {
    let go = installed(&format!("go-{version}/bin"));
    assert!(go.exists(), "`cargo xtask test` installs {}", go.display());
    let path = format!("{}:{}", go.display(), env::var("PATH").unwrap());
    let folder = program().with_file_name(format!("fixtures-go-{version}"));
    fixture::build("go-kinds", &folder, &|build| {
        build.env("PATH", &path).env("BUILD_MODE", "exe");
    });
    check(&folder.join("go-kinds"));
}

#[test]
fn debians_go() {
    check(&fixture::built("go-kinds"));
}

#[test]
fn go_1_18() {
    check_version("1.18");
}

#[test]
fn go_1_26() {
    check_version("1.26");
}
