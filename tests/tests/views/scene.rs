//! A folder with spools, in which the program and the readers run.

use std::path::PathBuf;
use std::process::{Command, Output};
use std::{env, fs};

use serde_json::Value;
use stackpulse_tests::synthetic::{Mode, Spool, State};
use tempfile::TempDir;

pub const HOSTILE_FUNCTION: &str = "</script><script>alert(1)</script><!--\"a;b\x1b[2J\u{9b}\n&";

pub const MARKUP: &str = "<img src=x>";

pub struct Scene(TempDir);

impl Scene {
    /// A folder in which `spool` has the default name.
    pub fn new(spool: Spool) -> Self {
        let scene = Self(tempfile::tempdir().unwrap());
        scene.add("stackpulse.spool", spool);
        scene
    }

    /// Ten seconds and 1,000 samples. The thread `io` has the last three seconds.
    pub fn shop() -> Self {
        let mut spool = Spool::new(Mode::Cpu, 0);
        let (main, io) = (spool.thread(10, 10, "shop"), spool.thread(20, 11, "io"));
        spool.run(main, "main@shop.c:5|parse@shop.c:20 + hash@hash.h:3", 400);
        spool.run(main, "main@shop.c:5|parse@shop.c:22", 100);
        spool.run(main, "main@shop.c:6|render|render|render", 200);
        spool.run(io, "main@shop.c:7|reply|k:sys_write", 250);
        spool.run(io, "[truncated]|?", 50);
        spool.lose(50);
        Self::new(spool)
    }

    /// A worker that runs 1 s, sleeps 2 s and reads a disk for 0.5 s, and a thread that only sleeps.
    pub fn waits() -> Self {
        let mut spool = Spool::new(Mode::Wall, 0);
        let (worker, idler) = (spool.thread(10, 10, "worker"), spool.thread(10, 11, "idler"));
        for (thread, frames, state, milliseconds) in [
            (worker, "main|work", State::Running, 1000),
            (worker, "main|lock", State::Sleeping, 2000),
            (worker, "main|read", State::DiskWait, 500),
            (idler, "main|park", State::Sleeping, 1500),
        ] {
            let stack = spool.stack(frames);
            spool.sample(0, thread, stack, state, milliseconds * 1_000_000);
        }
        Self::new(spool)
    }

    /// Three streams. `cpu` has 5 s: 3 s of `endpoint=/cart`, 1 s of an endpoint with markup, and
    /// 1 s of none. `off-cpu` has 2 s of `/cart` and 6 s of none. The third has 3,000 bytes.
    pub fn streams() -> Self {
        Self::new(streams(&["cpu", "off-cpu", MARKUP], 0, 6))
    }

    pub fn hostile() -> Self {
        let mut spool = Spool::new(Mode::Cpu, 0);
        let thread = spool.thread(1, 1, "\x1b]0;x\x07<img src=x>");
        spool.run(thread, &format!("{HOSTILE_FUNCTION}@\x1b[1m.c:1"), 10);
        Self::new(spool)
    }

    /// One sample, 100,000 frames deep.
    pub fn deep() -> Self {
        let mut spool = Spool::new(Mode::Cpu, 0);
        let thread = spool.thread(1, 1, "deep");
        spool.run(thread, &("down|".repeat(99_999) + "bottom"), 1);
        Self::new(spool)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn add(&self, name: &str, spool: Spool) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        spool.write(&self.path(name)).unwrap();
    }

    /// The program, with arguments that white space separates.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(program());
        command.args(arguments.split_whitespace()).current_dir(&self.0).env("TZ", "UTC");
        command
    }

    /// What the program prints when it succeeds.
    pub fn run(&self, arguments: &str) -> String {
        succeed(&mut self.command(arguments))
    }

    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{arguments} --json"))).unwrap()
    }

    /// What the program says when it exits with `code`.
    pub fn message(&self, arguments: &str, code: i32) -> String {
        let Output { status, stderr, .. } = self.command(arguments).output().unwrap();
        let message = String::from_utf8(stderr).unwrap();
        assert_eq!(status.code(), Some(code), "{message}");
        message
    }

    /// A tool of `tests/readers`. `$R` in its arguments stands for that folder.
    pub fn tool(&self, line: &str) -> Command {
        let mut command = stackpulse_tests::reader(line);
        command.current_dir(&self.0);
        command
    }
}

fn program() -> PathBuf {
    env::current_exe().unwrap().ancestors().nth(2).unwrap().join("stackpulse-user")
}

/// The recording of [`Scene::streams`], from the host `web-DELAY`.
pub fn streams(names: &[&str], delay: u64, read_seconds: u64) -> Spool {
    let mut spool = Spool::with_streams(delay, names, &[("host", &format!("web-{delay}"))]);
    let (main, io) = (spool.thread(10, 10, "shop"), spool.thread(10, 11, "io"));
    spool.run(io, "main|reply", 100);
    spool.select(0, &[("endpoint", MARKUP)]);
    spool.run(main, "main|render", 100);
    spool.select(0, &[("endpoint", "/cart")]);
    spool.run(main, "main|parse", 300);
    let [lock, read, grow] =
        ["main|parse|lock", "main|read", "main|grow"].map(|it| spool.stack(it));
    spool.select(1, &[("endpoint", "/cart")]);
    spool.sample(0, main, lock, State::Sleeping, 2_000_000_000);
    spool.select(1, &[]);
    spool.sample(1_000_000, io, read, State::DiskWait, read_seconds * 1_000_000_000);
    if names.len() > 2 {
        spool.select(2, &[]);
        spool.sample(0, main, grow, State::Running, 3000);
    }
    spool
}

pub fn succeed(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    let [stdout, stderr] = [stdout, stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout
}

/// Fails unless `text` has these lines, whatever the space between their words.
#[track_caller]
pub fn assert_lines(text: &str, lines: &[&str]) {
    let squeezed: Vec<_> =
        text.lines().map(|it| it.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for line in lines {
        assert!(squeezed.iter().any(|it| it == line), "no line `{line}` in:\n{text}");
    }
}
