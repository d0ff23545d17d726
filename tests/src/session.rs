//! A scratch folder in which the program records and reads `stackpulse.spool`.

use std::path::{Path, PathBuf};
use std::process::Command;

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
        let mut command = self.tool("env");
        command.arg(program()).args(arguments.split_whitespace());
        command
    }

    /// What the program prints when it succeeds.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        succeed(&mut self.command(arguments))
    }

    /// Records at a rate that the machine can take, and returns the stacks.
    #[track_caller]
    pub fn record(&self, arguments: &str) -> Folded {
        self.run(&format!("record -q -F {} {arguments}", Self::frequency()));
        self.folded()
    }

    /// Starts the fixture's program for ten minutes. In a guest it yields to everything else.
    pub fn start_target(&self) -> Running {
        let nice = if in_guest() { "renice 19 $$ >/dev/null;" } else { "" };
        let target = Running::start(&mut self.shell(&format!("{nice} exec ./run 600")));
        let name = format!("/proc/{}/comm", target.pid());
        wait_until("it runs", || std::fs::read(&name).is_ok_and(|name| name != b"sh\n"));
        target
    }

    /// Starts to record, and returns once samples are being taken.
    #[track_caller]
    pub fn start_recording(&self, arguments: &str) -> Running {
        let arguments = format!("record -q -F {} {arguments}", Self::frequency());
        let spool = self.path("stackpulse.spool");
        let _ = std::fs::remove_file(&spool);
        let mut recorder = Running::start(&mut self.command(&arguments));
        wait_until("the spool exists", || spool.exists() || !recorder.is_alive());
        recorder
    }

    /// The rate of [`Self::record`].
    pub fn frequency() -> u32 {
        if in_guest() { 149 } else { 499 }
    }

    /// The spool's stacks.
    #[track_caller]
    pub fn folded(&self) -> Folded {
        Folded::parse(&self.run("export stackpulse.spool --format folded"))
    }

    /// What `info --json` says of the spool.
    #[track_caller]
    pub fn info(&self) -> Value {
        serde_json::from_str(&self.run("info stackpulse.spool --json")).expect("JSON")
    }
}
