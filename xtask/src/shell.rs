//! Running other programs, and installing them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs, panic, thread};

use anyhow::{Context, Result, ensure};

/// The workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

/// A path in the folder that keeps downloaded tools and kernels between checkouts.
pub fn cache(name: &str) -> PathBuf {
    env::home_dir().unwrap_or_else(env::temp_dir).join(".cache/stackpulse").join(name)
}

/// A command from words that white space separates.
pub fn command(line: &str) -> Command {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap_or_default());
    command.args(words);
    command
}

pub fn is_root() -> bool {
    // SAFETY: the call has no preconditions.
    unsafe { libc::geteuid() == 0 }
}

/// Like [`command`], through sudo if need be.
pub fn as_root(line: &str) -> Command {
    command(&if is_root() { line.into() } else { format!("sudo -E {line}") })
}

pub trait Run {
    /// Runs the command, and fails if it does.
    fn run(&mut self) -> Result<()>;
    /// The same, and returns its trimmed output.
    fn read(&mut self) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot start {self:?}"))?;
        ensure!(status.success(), "{self:?} failed: {status}");
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start {self:?}"))?;
        ensure!(output.status.success(), "{self:?} failed: {}", output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}

/// Does `work`, and says how long that took.
pub fn timed<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let start = Instant::now();
    let result = work();
    println!("{what}: {} s", start.elapsed().as_secs());
    result
}

/// Does both at once, and returns what the first does.
pub fn in_parallel<T>(
    first: impl FnOnce() -> Result<T>,
    second: impl FnOnce() -> Result<()> + Send,
) -> Result<T> {
    thread::scope(|scope| {
        let (second, first) = (scope.spawn(second), first());
        second.join().unwrap_or_else(|cause| panic::resume_unwind(cause)).and(first)
    })
}

/// `PATH` with `folder` first.
pub fn path_with(folder: impl AsRef<OsStr>) -> std::ffi::OsString {
    let mut path = folder.as_ref().to_owned();
    path.push(":");
    path.push(env::var_os("PATH").unwrap_or_default());
    path
}

/// Installs those of the Debian packages that are missing.
pub fn apt(packages: &str) -> Result<()> {
    let installed = |package: &&str| {
        let status = command("dpkg-query -W -f=${db:Status-Status}").arg(package).output();
        status.is_ok_and(|status| status.stdout.starts_with(b"installed"))
    };
    let missing: Vec<&str> = packages.split_whitespace().filter(|name| !installed(name)).collect();
    if !missing.is_empty() {
        as_root("apt-get -qq update").run()?;
        as_root("apt-get -qq -y --no-install-recommends install")
            .args(missing)
            .env("DEBIAN_FRONTEND", "noninteractive")
            .run()?;
    }
    Ok(())
}

/// Unpacks Debian packages into `folder`, without what they depend on.
pub fn unpack_debs(folder: &Path, packages: &str) -> Result<()> {
    fs::create_dir_all(folder)?;
    as_root("apt-get -qq update").run()?;
    let unpack = "for deb in *.deb; do dpkg-deb -x $deb .; rm $deb; done";
    command("sh -ec")
        .arg(format!("apt-get -qq download {packages}; {unpack}"))
        .current_dir(folder)
        .run()
}

/// Makes `cache(name)` with `make`, unless an earlier run has finished that.
pub fn once(name: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache(name);
    let done = cache(&format!("{name}.done"));
    if !done.exists() {
        eprintln!("setting up {}", folder.display());
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(folder.parent().context("the cache has no parent")?)?;
        make(&folder)?;
        fs::write(done, "")?;
    }
    Ok(folder)
}

/// Installs packages from conda-forge into `cache(name)`.
pub fn conda(name: &str, packages: &str) -> Result<PathBuf> {
    once(name, |prefix| {
        command("micromamba create --quiet --yes --channel conda-forge --prefix")
            .arg(prefix)
            .args(packages.split_whitespace())
            .run()
            .with_context(|| {
                format!("{packages} must come from conda-forge; is micromamba installed?")
            })
    })
}
