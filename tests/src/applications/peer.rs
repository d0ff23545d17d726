//! The best profiler of each runtime: async-profiler and V8's own at 999 Hz, and rbspy.

use std::fs::{self, File};
use std::io::Write;

use super::{Instance, read_line};
use crate::{Folded, Running, Runtime, installed};

/// A peer that is recording.
pub enum Peer {
    /// It runs in the application's process.
    Inside,
    /// rbspy.
    Outside(Running),
}

impl Peer {
    /// Matches the stacks of async-profiler that begin at a root. It does not mark the others.
    pub const WHOLE_IN_JAVA: &str = r"^(_*clone3?|start_thread|[\w.$]+\.(main|run)(_\[.\])?)(;|$)";

    /// Returns once samples are being taken.
    #[track_caller]
    pub fn start(instance: &mut Instance) -> Self {
        if instance.runtime != Runtime::Ruby {
            tell(instance, "start");
            return Self::Inside;
        }
        let _ = fs::remove_file(instance.session.path("raw"));
        // It stops its target for each sample, which at 999 Hz leaves that no time to work.
        let mut rbspy = Running::start(
            (instance.session.tool(&installed("rbspy/bin/rbspy").to_string_lossy()))
                .args(["record", "--silent", "--rate=199", "--raw-file=raw", "--file=peer.folded"])
                .args(["--format=collapsed", &format!("--pid={}", instance.running.pid())])
                .stderr(File::create(instance.session.path("rbspy.log")).expect("a log")),
        );
        instance.session.wait_for_file("raw", &mut rbspy);
        Self::Outside(rbspy)
    }

    /// Its stacks.
    #[track_caller]
    pub fn stop(self, instance: &mut Instance) -> Folded {
        match self {
            Self::Inside => tell(instance, "stop"),
            Self::Outside(mut rbspy) => {
                rbspy.signal(libc::SIGINT);
                let log = instance.session.path("rbspy.log");
                assert!(rbspy.wait().success(), "{}", fs::read_to_string(log).expect("a log"));
            }
        }
        Folded::parse(&fs::read_to_string(instance.session.path("peer.folded")).expect("stacks"))
    }
}

#[track_caller]
fn tell(instance: &mut Instance, word: &str) {
    writeln!(instance.running.0.stdin.as_ref().expect("a pipe"), "{word}").expect("a reader");
    read_line(&mut instance.answers, &instance.session.path("log"));
}
