//! The program in `tests/workloads/java`.

use std::io::Read;
use std::process::Stdio;

use crate::{CallGraph, Folded, Running, Runtime, Session, Verdict};

/// More rounds than any test waits for.
pub const ENDLESS: &str = "1000000000";

/// Sorts stacks by the calls that the program makes.
pub fn judge(folded: &Folded) -> Verdict {
    let paths = [
        "main;play;heavy;spin",
        "main;play;light;spin",
        "main;play;recurse;recurse;spin",
        "main;play;calls;Dot.area",
        "main;play;calls;Arc.area",
        "main;play;calls;Box.area;locked",
        "main;play;calls;Fan.area;wide",
        "main;play;calls;fibonacci;fibonacci",
        "main;play;calls;copy",
        "main;play;calls;catcher;thrower",
        "main;play;calls;inC;fromC;spin",
        "main;play;calls;größe;spin",
        "main;play;red;Red.applyAsLong;Red.work",
        "main;play;tan;Tan.applyAsLong;Tan.work",
        "main;play;virtual",
        "descend;descend;heavy;spin",
        "descend;light;spin",
    ];
    let own = r"^shop\.(?:Graph\.(\w+)|Graph\$(\w+\.area)|((?:Red|Tan)\.\w+))$";
    CallGraph::new(own, &paths).judge(folded)
}

/// Returns once `main` runs.
#[track_caller]
pub fn start(session: &Session, version: &str, options: &str, scenes: &str) -> Running {
    let line =
        format!("{} {options} shop.Graph {scenes} {ENDLESS}", Runtime::Java.program(version));
    let mut java = Running::start(session.tool(&line).stdout(Stdio::piped()));
    java.0.stdout.as_mut().expect("a pipe").read_exact(&mut [0]).expect(&line);
    java
}
