//! Holds a recording of `--mode heap` against what the program says that it has allocated.

use crate::{Attempt, Folded, Running, Session, likely, succeed};

/// A function that allocates, as `tests/workloads/heap/sites.c` prints it.
#[derive(Debug)]
pub struct Site {
    /// The function's.
    pub name: String,
    /// In bytes.
    pub allocated: u64,
    /// How many blocks those were.
    pub objects: u64,
    /// The bytes that it holds at the end.
    pub live: u64,
}

impl Site {
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split(' ');
        let name = words.next()?.into();
        let mut number = || words.next()?.parse().ok();
        Some(Self { name, allocated: number()?, objects: number()?, live: number()? })
    }

    /// All of a program's output.
    #[track_caller]
    pub fn all(output: &str) -> Vec<Self> {
        let sites: Vec<_> = output.lines().map(|line| Self::parse(line).expect(line)).collect();
        assert!(sites.len() >= 4, "{output}");
        sites
    }

    /// So few and so large blocks are all sampled.
    pub fn is_exact(&self) -> bool {
        self.objects < 500 && self.allocated / self.objects >= 64 << 10
    }

    /// Its bytes in a stream. It must be their leaf, but for the C++ library's way to `malloc`.
    pub fn bytes_in(&self, stream: &Folded) -> u64 {
        stream.only(&format!(";{}(;operator new[^;]*)*$", self.name)).total()
    }
}

/// Records a command, and returns its sites.
#[track_caller]
pub fn launch(session: &Session, command: &str) -> Vec<Site> {
    Site::all(&session.run(&format!("record -q --mode heap -- {command}")))
}

/// The same for one that runs already, and waits for a file named `go`.
#[track_caller]
pub fn attach(session: &Session, command: &str) -> Vec<Site> {
    let _ = ["go", "ready"].map(|name| std::fs::remove_file(session.path(name)));
    let mut target = Running::start(&mut session.shell(&format!("exec {command} wait >sites")));
    session.wait_for_file("ready", &mut target);
    let record =
        format!("record -q --mode heap --max-overhead 100% --pid {} -- sh -c", target.pid());
    // A command beside the target starts when the probes are in place.
    succeed(session.command(&record).arg(": >go; exec sleep 600"));
    assert!(target.wait().success());
    Site::all(&std::fs::read_to_string(session.path("sites")).expect("the output"))
}

/// The bytes of the session's stream by stack.
#[track_caller]
pub fn stream(session: &Session, name: &str) -> Folded {
    Folded::parse(&session.run(&format!("export stackpulse.spool --format folded --stream {name}")))
}

/// Each site must be within 10% in both streams, and exact if it [is so](Site::is_exact).
///
/// # Errors
/// If one that is sampled by chance is not.
#[track_caller]
pub fn judge(session: &Session, sites: &[Site], what: &str) -> Attempt {
    let streams = ["allocated", "live"].map(|name| (name, stream(session, name)));
    for site in sites {
        for ((name, stream), truth) in streams.iter().zip([site.allocated, site.live]) {
            let found = site.bytes_in(stream);
            let miss =
                format!("{what}: {} has {found} {name} bytes, not {truth}:\n{stream}", site.name);
            assert!(!site.is_exact() || found == truth, "{miss}");
            likely!(found.abs_diff(truth) <= truth / 10, "{miss}");
        }
    }
    Ok(())
}
