//! The scenes of `tests/workloads/python`, and what must come of them.

use std::io::Read;
use std::process::Stdio;

use crate::{Folded, Running, Session};

/// Starts a script of the fixture `python`, and returns when it has said that it is under way.
pub fn start(session: &Session, line: &str) -> Running {
    let mut python = Running::start(session.tool(line).stdout(Stdio::piped()));
    python.0.stdout.as_mut().expect("a pipe").read_exact(&mut [0]).expect("a line from Python");
    python
}

/// Python calls `list.sort`, which calls Python.
#[track_caller]
pub fn check_sort(folded: &Folded) {
    let run = r"^python3;_start;[^(]+;<module> \(work.py\);(Sorter\.)?run \(work.py\)";
    let key = r"(;[^;(]+)+;(Sorter\.)?key \(work.py\)";
    assert!(folded.total() >= 30, "too few samples:\n{folded}");
    folded.at_least(
        99.0,
        &format!(r"{run}({key}(;spin \(work.py\))?|[^(]*;turns \(work.py\))?[^(]*$"),
    );
    folded.at_least(95.0, &format!(r"{run}{key};spin \(work.py\)[^(]*$"));
    folded.at_most(1.0, "_PyEval_EvalFrameDefault");
}

/// Each part of the scene `mixed` has its own chain, whatever lies between the frames in C.
#[track_caller]
pub fn check_mixed(session: &Session, folded: &Folded) {
    let export = session.run("export stackpulse.spool --format folded --interpreted-only");
    let alone = Folded::parse(&export.replace(" (work.py)", ""));
    let chains = [
        "<module>;mixed;numbers;spin",
        "<module>;mixed;awaiting;awaited;spin",
        r"<module>;mixed;(Größe\.)?__init__;计算;(计算\.<locals>\.)?<genexpr>;spin",
        "<module>;mixed;in_child;spin",
        "in_thread;spin",
    ];
    let spinning = alone.only(";spin$");
    spinning.at_least(99.0, &format!("^python3;({})$", chains.join("|")));
    chains.iter().for_each(|chain| spinning.at_least(5.0, chain));
    folded.at_least(1.0, r";mixed \(work.py\);read_zeros \(work.py\);[^(]*read[^(]*_\[k\]$");
}
