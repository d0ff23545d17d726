//! What a program costs.

use std::ops::Add;
use std::process::{ChildStdout, Command, Stdio};
use std::{fs, io};

use anyhow::{Context, Result, ensure};

#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// User and system time, with that of the children that it waited for.
    pub cpu_s: f64,
    pub rss_mb: f64,
}

impl Add for Cost {
    type Output = Self;

    /// The cost of one step after another.
    fn add(self, next: Self) -> Self {
        Self { cpu_s: self.cpu_s + next.cpu_s, rss_mb: self.rss_mb.max(next.rss_mb) }
    }
}

/// Runs `command`, and drops its output.
pub fn measure(command: &Command) -> Result<Cost> {
    measure_reading(command, |mut output| Ok(io::copy(&mut output, &mut io::sink())?))
        .map(|it| it.0)
}

/// Runs `command` while `read` takes its standard output. Also returns its standard error.
pub fn measure_reading<T>(
    command: &Command,
    read: impl FnOnce(ChildStdout) -> Result<T>,
) -> Result<(Cost, T, String)> {
    // A child of ours would inherit our own peak RSS, so GNU time stands between.
    let log = tempfile::NamedTempFile::new()?;
    let mut time = Command::new("time");
    time.args(["--format", "%M"]).arg(command.get_program()).args(command.get_args());
    time.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    time.env_remove("DEBUGINFOD_URLS")
        .current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    let child = time.stdout(Stdio::piped()).stderr(log.reopen()?).spawn();
    let mut child = child.context("cannot start GNU time")?;
    let value = read(child.stdout.take().context("no pipe")?);

    // SAFETY: `rusage` holds only integers.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: both pointers are to locals.
    unsafe { libc::wait4(child.id() as i32, &raw mut status, 0, &raw mut usage) };
    let messages = String::from_utf8_lossy(&fs::read(log)?).into_owned();
    ensure!(status == 0, "{command:?} failed:\n{messages}");
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    let rss_kb: f64 = messages.lines().last().unwrap_or_default().parse()?;
    let cost =
        Cost { cpu_s: seconds(usage.ru_utime) + seconds(usage.ru_stime), rss_mb: rss_kb / 1024.0 };
    Ok((cost, value?, messages))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A ratio that should be `goal` at most, as a cell of a table.
pub fn verdict(ratio: f64, goal: f64) -> String {
    format!("{ratio:.3} (goal {goal}, {})", if ratio <= goal { "met" } else { "MISSED" })
}
