//! Running programs.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output};
use std::time::{Duration, Instant};
use std::{env, fs};

/// The folder with the program under test. A test's own executable is in `deps` below it.
pub(crate) fn build_folder() -> PathBuf {
    let own = env::current_exe().expect("a path of our own");
    let folder = own.parent().expect("a folder");
    if folder.ends_with("deps") { folder.with_file_name("") } else { folder.into() }
}

/// The program under test.
pub fn program() -> PathBuf {
    build_folder().join("stackpulse-user")
}

/// One of the programs that read our output. In its arguments, `$R` is `tests/readers`.
pub fn reader(line: &str) -> Command {
    let readers = Path::new(env!("CARGO_MANIFEST_DIR")).join("readers");
    let own = [".venv/bin", ".conda/bin", ".prometheus/bin", ".collector/bin", "node_modules/.bin"]
        .map(|it| readers.join(it));
    assert!(own.iter().all(|it| it.is_dir()), "no readers; `cargo xtask test` installs them");
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(own.into_iter().chain(env::split_paths(&inherited)));
    let mut words = line.split_whitespace().map(|it| it.replace("$R", &readers.to_string_lossy()));
    let mut command = Command::new(words.next().expect("a program"));
    command.args(words).env("PATH", path.expect("plain paths")).env_remove("GOROOT");
    command
}

#[track_caller]
fn output(command: &mut Command) -> (ExitStatus, [String; 2]) {
    match command.output() {
        Ok(Output { status, stdout, stderr }) => {
            (status, [stdout, stderr].map(|it| String::from_utf8_lossy(&it).into_owned()))
        }
        Err(error) => panic!("{command:?}: {error}; `cargo xtask test` installs what tests need"),
    }
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let (status, [stdout, stderr]) = output(command);
    assert!(status.success(), "{command:?}: {status}\n{stdout}{stderr}");
    stdout
}

/// The standard error of a command that must exit with `code`.
#[track_caller]
pub fn fail(command: &mut Command, code: i32) -> String {
    let (status, [stdout, stderr]) = output(command);
    assert_eq!(status.code(), Some(code), "{command:?}\n{stdout}{stderr}");
    stderr
}

/// Polls `is_done`, with patience enough for a loaded emulator.
#[track_caller]
pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_mins(3);
    while !is_done() {
        assert!(Instant::now() < deadline, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// The CPU time so far of all threads of a running process, in seconds.
#[track_caller]
pub fn cpu_of(pid: u32) -> f64 {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: both pointers are to locals.
    let is_read = unsafe {
        libc::clock_getcpuclockid(pid as i32, &raw mut clock) == 0
            && libc::clock_gettime(clock, &raw mut time) == 0
    };
    assert!(is_read, "process {pid} is gone");
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}

/// A child in a process group of its own, which ends with this value.
pub struct Running(pub Child);

impl Running {
    /// Starts `command`.
    #[track_caller]
    pub fn start(command: &mut Command) -> Self {
        let child = command.process_group(0).spawn();
        Self(child.unwrap_or_else(|error| panic!("{command:?}: {error}")))
    }

    /// The child's id.
    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// A number in its `/proc/PID/status`.
    #[track_caller]
    pub fn status(&self, key: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        let number = line.and_then(|line| line.split_whitespace().next()?.parse().ok());
        number.unwrap_or_else(|| panic!("process {} has no {key}; has it exited?", self.pid()))
    }

    /// A size there, such as `VmRSS`.
    #[track_caller]
    pub fn megabytes(&self, key: &str) -> f64 {
        self.status(key) as f64 / 1024.0
    }

    /// Sends a signal to the child alone.
    pub fn signal(&self, signal: i32) {
        // SAFETY: the call has no preconditions.
        unsafe { libc::kill(self.pid() as i32, signal) };
    }

    /// Sends `SIGSTOP`, and waits until that has taken hold of each thread.
    #[track_caller]
    pub fn suspend(&self) {
        self.signal(libc::SIGSTOP);
        wait_until("it has stopped", || {
            self.of_each_thread("status").iter().all(|status| status.contains("State:\tT"))
        });
    }

    /// Waits until each thread has left its CPU for a wait.
    #[track_caller]
    pub fn wait_until_blocked(&self) {
        // Before Linux 5.16, `wchan` is always 0 in a kernel without frame pointers.
        wait_until("it blocks", || {
            self.of_each_thread("syscall").iter().all(|call| !call.starts_with("running"))
        });
    }

    fn of_each_thread(&self, file: &str) -> Vec<String> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).expect("a process");
        threads.flatten().flat_map(|thread| fs::read_to_string(thread.path().join(file))).collect()
    }

    /// Sends a signal, and waits for an exit with success.
    #[track_caller]
    pub fn finish(&mut self, signal: i32) {
        self.signal(signal);
        let status = self.wait();
        assert!(status.success(), "{status}");
    }

    /// Waits until it has worked for another `seconds`, however long a busy machine takes for that.
    #[track_caller]
    pub fn let_work(&self, seconds: f64) {
        let goal = cpu_of(self.pid()) + seconds;
        wait_until("it has worked", || cpu_of(self.pid()) >= goal);
    }

    /// Whether it has yet to exit.
    pub fn is_alive(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    /// Waits for its exit.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        wait_until("a child exits", || !self.is_alive());
        self.0.wait().expect("a status")
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // SAFETY: the call has no preconditions.
        unsafe { libc::killpg(self.pid() as i32, libc::SIGKILL) };
        let _ = self.0.wait();
    }
}
