//! Starting a command, and ending it.

use std::ffi::{CStr, OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::process::{Gid, Pid, Signal, Uid, kill_process};
use rustix::thread::{set_thread_gid, set_thread_groups, set_thread_uid};

use crate::source::bpf::Targets;
use crate::sys::limits::FileLimit;

/// How long a command has to obey a signal before it is killed.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug)]
pub struct User {
    pub uid: u32,
    pub gid: u32,
}

impl User {
    /// Whoever ran us through sudo.
    pub fn behind_sudo() -> Option<Self> {
        let id =
            |name: &str| std::env::var(name).ok()?.parse::<u32>().ok().filter(|&id| id != u32::MAX);
        Some(Self { uid: id("SUDO_UID")?, gid: id("SUDO_GID")? })
            .filter(|_| rustix::process::geteuid().is_root())
    }

    /// Under sudo, makes a file that user's.
    pub fn give(file: &File) {
        if let Some(Self { uid, gid }) = Self::behind_sudo() {
            // Some file systems have no owners.
            let _ = std::os::unix::fs::fchown(file, Some(uid), Some(gid));
        }
    }

    /// The user's name, home and groups, if the system knows them.
    fn account(self) -> Option<(OsString, OsString, Vec<u32>)> {
        // SAFETY: `passwd` holds only integers and pointers.
        let mut entry: libc::passwd = unsafe { std::mem::zeroed() };
        let (mut texts, mut found) = (vec![0; 16 << 10], std::ptr::null_mut());
        // SAFETY: all pointers are to locals, and the length is that of `texts`.
        unsafe {
            libc::getpwuid_r(
                self.uid,
                &raw mut entry,
                texts.as_mut_ptr(),
                texts.len(),
                &raw mut found,
            )
        };
        if found.is_null() {
            return None;
        }
        let (mut groups, mut count) = (vec![0; 1 << 16], 1 << 16);
        // SAFETY: the name is a C string in `texts`, and `count` is the length of `groups`.
        unsafe { libc::getgrouplist(entry.pw_name, self.gid, groups.as_mut_ptr(), &raw mut count) };
        groups.truncate(count as usize);
        // SAFETY: both are C strings in `texts`.
        let [name, home] =
            [entry.pw_name, entry.pw_dir].map(|text| unsafe { CStr::from_ptr(text) });
        Some((
            OsStr::from_bytes(name.to_bytes()).into(),
            OsStr::from_bytes(home.to_bytes()).into(),
            groups,
        ))
    }
}

/// A command that we started. It does not outlive this value.
pub struct Launched(Child);

impl Launched {
    /// The child is a target before it runs the command's first instruction.
    pub fn spawn(
        words: &[OsString],
        user: Option<User>,
        jit_flags: bool,
        is_silent: bool,
        files: FileLimit,
        targets: Arc<Targets>,
    ) -> io::Result<Self> {
        let (program, arguments) = words.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        let mut command = Command::new(program);
        // The agent's credentials are not for its target.
        for backend in ["OTLP", "PYROSCOPE"] {
            command.env_remove(format!("STACKPULSE_{backend}_HEADERS"));
        }
        if jit_flags {
            command.envs(crate::runtime::naming_environment());
        }
        if is_silent {
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        }
        let mut groups = Vec::new();
        if let Some((name, home, own)) = user.and_then(User::account) {
            command.env("USER", &name).env("LOGNAME", &name).env("HOME", home);
            groups.extend(own.into_iter().map(Gid::from_raw));
        }
        let prepare = move || {
            files.restore()?;
            if let Some(user) = user {
                set_thread_groups(&groups)?;
                set_thread_gid(Gid::from_raw(user.gid))?;
                set_thread_uid(Uid::from_raw(user.uid))?;
            }
            targets.add(std::process::id());
            Ok(())
        };
        // SAFETY: `prepare` makes only plain system calls; it neither allocates nor locks.
        unsafe { command.args(arguments).pre_exec(prepare) }.spawn().map(Self)
    }

    pub fn pid(&self) -> u32 {
        self.0.id()
    }

    /// Its status, if it exits within `limit`.
    pub fn wait_for(&mut self, limit: Duration) -> Option<ExitStatus> {
        let start = Instant::now();
        loop {
            match self.0.try_wait() {
                Ok(None) if start.elapsed() < limit => std::thread::sleep(Duration::from_millis(5)),
                status => return status.ok().flatten(),
            }
        }
    }

    /// Sends `signal`, unless it has exited, and waits.
    pub fn end(&mut self, signal: Signal) -> io::Result<ExitStatus> {
        if self.0.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.0), signal)?;
            if self.wait_for(Duration::from_secs(1)).is_none() {
                log::info!("Waiting for the command, process {}, to stop", self.pid());
            }
            if self.wait_for(PATIENCE).is_none() {
                log::warn!("the command has not stopped, so it is killed");
                self.0.kill()?;
            }
        }
        self.0.wait()
    }
}

impl Drop for Launched {
    fn drop(&mut self) {
        let _ = self.end(Signal::TERM);
    }
}
