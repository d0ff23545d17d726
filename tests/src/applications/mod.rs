//! Runs the real loads of `tests/applications`, and records them with us and with a peer.

mod clients;
mod hottest;
mod peer;

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{ChildStdout, Command, Stdio};

use clients::Clients;
pub use hottest::Hottest;
pub use peer::Peer;
use regex::Regex;

use crate::{Folded, Running, Runtime, Session, installed, succeed};

const NAMED: &str = r"\.(js|java)\b|\(node:|;(java|org|com)\.";
/// Matches a frame of generated code, or of a language, that has no name.
pub const UNNAMED: &str = r";\[(jit|java|javascript|unknown)[^;]*";

/// A real program, and work for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Application {
    /// Compiles Apache Commons Lang.
    Javac,
    /// Serves a page.
    Tomcat,
    /// Updates and joins tables.
    H2,
    /// Checks and compiles Fastify.
    TypeScript,
    /// Serves JSON.
    Fastify,
    /// Turns Markdown into HTML.
    RDoc,
}

impl Application {
    /// What runs it.
    pub fn runtime(self) -> Runtime {
        match self {
            Self::Javac | Self::Tomcat | Self::H2 => Runtime::Java,
            Self::TypeScript | Self::Fastify => Runtime::Node,
            Self::RDoc => Runtime::Ruby,
        }
    }

    /// Starts it on a version of its runtime, with no flags, and returns when it is at work.
    #[track_caller]
    pub fn start(self, version: &str) -> Instance {
        let session = Session::empty();
        let log = session.path("log");
        let mut command = self.command(&session, version);
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut running = Running::start(command.stderr(File::create(&log).expect("a log")));
        let mut answers = BufReader::new(running.0.stdout.take().expect("a pipe"));
        let port = read_line(&mut answers, &log).parse().expect("a port");
        let clients = (port != 0).then(|| Clients::start(port));
        Instance { running, session, runtime: self.runtime(), answers, clients }
    }

    fn command(self, session: &Session, version: &str) -> Command {
        let script = |name| Path::new(env!("CARGO_MANIFEST_DIR")).join("applications").join(name);
        let mut command = session.tool(&self.runtime().program(version));
        match self {
            Self::Javac => command.arg("Compile").args(javac_arguments()),
            Self::Tomcat => command.arg("Shop"),
            Self::H2 => command.arg("Database"),
            Self::TypeScript => command.arg(script("compile.js")).args(fastify_sources()),
            Self::Fastify => command.arg(script("shop.js")),
            Self::RDoc => command.arg(script("documents.rb")),
        };
        command.env("CLASSPATH", format!("{0}:{0}/*", installed("applications-java").display()));
        command.env("NODE_PATH", installed("applications-node/node_modules"));
        command
    }
}

/// What `javac` is given. It writes to the current folder.
pub fn javac_arguments() -> Vec<String> {
    let sources = installed("applications-java").display().to_string();
    let options =
        "-nowarn -proc:none -Xprefer:source -encoding UTF-8 -d . -classpath . -sourcepath";
    let start = format!("{sources}/org/apache/commons/lang3/StringUtils.java");
    options.split(' ').map(String::from).chain([sources, start]).collect()
}

/// What the TypeScript compiler is given.
pub fn fastify_sources() -> Vec<PathBuf> {
    let entries = fs::read_dir(installed("applications-node/node_modules/fastify/lib"));
    let entries = entries.expect("`cargo xtask test --full` installs Fastify").flatten();
    let mut sources: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    sources.sort();
    sources
}

/// The share of our stacks that are not marked as truncated.
pub fn percent_whole(folded: &Folded) -> f64 {
    100.0 - folded.percent(r";\[truncated\]")
}

/// The share of a language's frames in our stacks that have a name.
pub fn percent_named(folded: &Folded) -> f64 {
    let count = |pattern: &str| -> u64 {
        let pattern = Regex::new(pattern).expect("a valid pattern");
        folded.0.iter().map(|(stack, count)| pattern.find_iter(stack).count() as u64 * count).sum()
    };
    let (named, unnamed) = (count(NAMED), count(UNNAMED));
    100.0 * named as f64 / (named + unnamed) as f64
}

#[track_caller]
fn read_line(answers: &mut impl BufRead, log: &Path) -> String {
    let line = answers.lines().next().and_then(Result::ok);
    line.unwrap_or_else(|| panic!("it has ended:\n{}", fs::read_to_string(log).expect("a log")))
}

/// An application at work. It ends with this value.
pub struct Instance {
    /// Its process.
    pub running: Running,
    /// Its folder.
    pub session: Session,
    runtime: Runtime,
    answers: BufReader<ChildStdout>,
    clients: Option<Clients>,
}

impl Instance {
    /// How many requests a server has answered.
    pub fn requests(&self) -> u64 {
        self.clients.as_ref().expect("a server").answers()
    }

    /// Has `program`, a build of ours, record it at 999 Hz. Returns once samples are being taken.
    #[track_caller]
    pub fn start_recording(&self, program: &Path) -> Running {
        let _ = fs::remove_file(self.session.path("stackpulse.spool"));
        let line = format!("{} record -q -F 999 --pid {}", program.display(), self.running.pid());
        let mut recorder = Running::start(&mut self.session.tool(&line));
        self.session.wait_for_file("stackpulse.spool", &mut recorder);
        recorder
    }

    /// Our stacks of its next `seconds` of CPU time.
    #[track_caller]
    pub fn record(&self, program: &Path, seconds: f64) -> Folded {
        let mut recorder = self.start_recording(program);
        self.running.let_work(seconds);
        recorder.finish(libc::SIGTERM);
        self.folded(program, "")
    }

    /// Our stacks and the peer's, of the same `seconds` of CPU time.
    #[track_caller]
    pub fn record_with_peer(&mut self, program: &Path, seconds: f64) -> [Folded; 2] {
        // Its own start and end are outside our recording.
        let peer = Peer::start(self);
        let mut recorder = self.start_recording(program);
        self.running.let_work(seconds);
        recorder.signal(libc::SIGTERM);
        let theirs = peer.stop(self);
        assert!(recorder.wait().success());
        [self.folded(program, ""), theirs]
    }

    /// What [`Self::record_with_peer`] has last given for Java, without inlined methods. The JVM says
    /// only roughly which of those an instruction is of: async-profiler counts a method's prologue
    /// for the first one that is inlined in it.
    #[track_caller]
    pub fn without_inlined(&self, program: &Path, theirs: &Folded) -> [Folded; 2] {
        let inlined = Regex::new(r";[^;]*_\[i\]").expect("a valid pattern");
        let theirs = theirs.0.iter().map(|it| (inlined.replace_all(&it.0, "").into(), it.1));
        [self.folded(program, "--hide-inlined"), Folded(theirs.collect())]
    }

    #[track_caller]
    fn folded(&self, program: &Path, options: &str) -> Folded {
        let line =
            format!("{} export stackpulse.spool --format folded {options}", program.display());
        Folded::parse(&succeed(&mut self.session.tool(&line)))
    }
}
