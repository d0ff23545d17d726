//! The scenes of `tests/workloads/php`, and what must come of them.

pub use crate::python::start;
use crate::{CallGraph, Folded, Runtime, Session};

/// The options that load opcache, with a JIT or with `off`.
pub fn opcache(version: &str, jit: &str) -> String {
    let load = if version == "8.5" { "" } else { "-d zend_extension=opcache" };
    let settings = ["enable_cli=1", "file_update_protection=0", "jit_buffer_size=16M"];
    format!("{load} -d opcache.{} -d opcache.jit={jit}", settings.join(" -d opcache."))
}

/// The command line of `work.php`, up to its scene. Without a `jit` it has no opcache.
pub fn work(version: &str, jit: &str) -> String {
    let options = if jit.is_empty() { String::new() } else { opcache(version, jit) };
    format!("{} -n {options} work.php", Runtime::Php.program(version))
}

/// The calls of the scene `mixed_work`, of which the last needs 8.1.
const MIXED: [&str; 9] = [
    "magic;Cart::__get;spin",
    "magic;Cart::__call;spin",
    "magic;Cart::__destruct;spin",
    "callbacks;array_map;{closure:68};array_map;Cart::key;spin",
    "generators;forest;trunk;branches;leaves;spin",
    "built_in;md5",
    "patterns;preg_match_all",
    "evaluated;{main};spin",
    "fibers;Fiber::resume;in_fiber;spin",
];

/// Of all scenes.
pub fn call_graph() -> CallGraph {
    let own_frame = r"^(\S+) \(work\.php|^(array_map|md5|preg_match_all|Fiber::(?:start|resume))$";
    let mixed = MIXED.map(|path| format!("{{main}};mixed_work;{path}"));
    let others = [
        "{main};cpu_time",
        "{main};mixed_work;fibers;Fiber::start;in_fiber",
        "{main};split_work;heavy;spin",
        "{main};split_work;light;spin",
        "{main};deep;descend;descend;spin",
    ];
    CallGraph::new(own_frame, &mixed.iter().map(String::as_str).chain(others).collect::<Vec<_>>())
}

/// Each part of the scene `mixed_work` has its own chain, with the native frames in their places.
#[track_caller]
pub fn check_mixed(folded: &Folded, has_fibers: bool, percent_whole: f64) {
    let verdict = call_graph().judge(folded);
    verdict.check(percent_whole);
    for path in &MIXED[..MIXED.len() - usize::from(!has_fibers)] {
        let pattern = format!(r"^\{{main\}};mixed_work;{}$", regex::escape(path));
        assert!(verdict.whole.only(&pattern).total() > 0, "no {path} in\n{}", verdict.whole);
    }
    let getter = folded.only(r";Cart::__get \(work\.php\);spin");
    getter.at_least(95.0, r";_start;.*;magic \(work\.php\);.*zend_std_read_property;.*Cart::__get");
    folded.only(";md5;.*PHP_MD5Update").at_least(95.0, r";built_in \(work\.php\);md5;");
    folded.only(r"\[PCRE JIT\]").at_least(90.0, r";_start;.*;preg_match_all;.*pcre.*\[PCRE JIT\]");
    folded.at_most(1.0, "execute_ex");
}

/// The function `spin` of the session's recording ran as the JIT's code.
#[track_caller]
pub fn check_jit(session: &Session) {
    let all = Folded::parse(&session.run("export --format folded --show-evaluator"));
    all.only(r";spin \(").at_least(50.0, r"\[PHP JIT\]");
}
