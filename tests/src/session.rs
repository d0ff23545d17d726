//! A scratch folder in which the program records and reads `stackpulse.spool`.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, mem};

use serde_json::Value;
use tempfile::TempDir;

use crate::{Folded, Running, fixture, program, succeed, wait_until};

/// Whether this is one of `cargo xtask test`'s emulated machines.
pub fn in_guest() -> bool {
    std::env::var_os("STACKPULSE_GUEST").is_some()
}

/// Arguments are given as one text, which white space separates.
pub struct Session(TempDir);

impl Session {
    /// An empty folder.
    pub fn empty() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }

    /// A folder with a copy of a [`fixture`].
    pub fn with(name: &str) -> Self {
        let session = Self::empty();
        succeed(session.tool("cp -a").arg(fixture::built(name).join(".")).arg("."));
        session
    }

    /// A path in the folder.
    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// Any program, in the folder, without the caller's sudo or debuginfod settings.
    pub fn tool(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().expect("a program"));
        command.args(words).current_dir(&self.0);
        for name in ["SUDO_UID", "SUDO_GID", "DEBUGINFOD_URLS"] {
            command.env_remove(name);
        }
        command
    }

    /// A shell script, in which `$SP` is the program under test.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.tool("sh -ec");
        command.arg(script).env("SP", program());
        command
    }

    /// The program under test.
    pub fn command(&self, arguments: &str) -> Command {
        self.command_of(&program(), arguments)
    }

    /// Another build of it.
    pub fn command_of(&self, program: &Path, arguments: &str) -> Command {
        let mut command = self.tool("env");
        command.arg(program).args(arguments.split_whitespace());
        command
    }

    /// What the program prints when it succeeds.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        succeed(&mut self.command(arguments))
    }

    /// Records, and returns the stacks.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Folded {
        succeed(&mut self.recorder(arguments));
        self.folded()
    }

    /// Records a running `target` until it has worked for `seconds`, and returns the stacks.
    #[track_caller]
    pub fn record_work(&self, target: &Running, seconds: f64, options: &str) -> Folded {
        let mut recorder = self.start_recording(&format!("{options} --pid {}", target.pid()));
        target.let_work(seconds);
        recorder.finish(libc::SIGTERM);
        self.folded()
    }

    /// The command that records quietly, at 499 Hz unless the arguments have a rate.
    pub fn recorder(&self, arguments: &str) -> Command {
        let rate = if arguments.contains("-F ") { "" } else { "-F 499" };
        self.command(&format!("record -q {rate} {arguments}"))
    }

    /// Starts the fixture's program for ten minutes of work.
    pub fn start_target(&self) -> Running {
        Running::start(&mut self.tool("./run 600"))
    }

    /// Starts to record, and returns once samples are being taken.
    #[track_caller]
    pub fn start_recording(&self, arguments: &str) -> Running {
        let _ = fs::remove_file(self.path("stackpulse.spool"));
        let mut recorder = Running::start(&mut self.recorder(arguments));
        self.wait_for_file("stackpulse.spool", &mut recorder);
        recorder
    }

    /// Waits until `maker` has made a file in the folder.
    #[track_caller]
    pub fn wait_for_file(&self, name: &str, maker: &mut Running) {
        wait_until(&format!("{name} exists"), || !maker.is_alive() || self.path(name).exists());
        assert!(self.path(name).exists(), "no {name}: {}", maker.wait());
    }

    /// Waits until the spool that is being written has `count` samples that match `pattern`.
    #[track_caller]
    pub fn wait_for_samples(&self, count: u64, pattern: &str) {
        let mut seen = 0;
        wait_until(&format!("{count} samples match /{pattern}/"), || {
            let len = fs::metadata(self.path("stackpulse.spool")).expect("a spool").len();
            mem::replace(&mut seen, len) != len && self.folded().only(pattern).total() >= count
        });
    }

    /// The spool's stacks.
    #[track_caller]
    pub fn folded(&self) -> Folded {
        Folded::parse(&self.run("export stackpulse.spool --format folded"))
    }

    /// Those of one of its streams.
    #[track_caller]
    pub fn stream(&self, name: &str) -> Folded {
        Folded::parse(
            &self.run(&format!("export stackpulse.spool --format folded --stream {name}")),
        )
    }

    /// What `info --json` says of the spool.
    #[track_caller]
    pub fn info(&self) -> Value {
        serde_json::from_str(&self.run("info stackpulse.spool --json")).expect("JSON")
    }
}
