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

/// The cost of each of so many runs.
pub fn measure_runs(command: &Command, runs: usize) -> Result<Vec<Cost>> {
    (0..runs).map(|_| measure(command)).collect()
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

/// The median and its standard error, as a cell of a table.
pub fn estimate(percents: &[f64]) -> String {
    let middle = median(percents.iter().copied());
    let deviation = median(percents.iter().map(|percent| (percent - middle).abs()));
    // The factor is that of a normal distribution.
    format!("{middle:+.1}% ± {:.1}", 1.86 * deviation / (percents.len() as f64).sqrt())
}

/// A ratio that should be `goal` at most, as a cell of a table.
pub fn verdict(ratio: f64, goal: f64) -> String {
    format!("{ratio:.3} (goal {goal}, {})", if ratio <= goal { "met" } else { "MISSED" })
}

/// The median and the extremes, as a cell of a table.
pub fn spread(values: &[f64], digits: usize) -> String {
    let extreme = |pick: fn(f64, f64) -> f64| values.iter().copied().fold(f64::NAN, pick);
    let (middle, least, most) =
        (median(values.iter().copied()), extreme(f64::min), extreme(f64::max));
    format!("{middle:.digits$} ({least:.digits$} to {most:.digits$})")
}

/// The same for figures whose median should be `goal` at most.
pub fn judged(values: &[f64], digits: usize, goal: f64) -> String {
    let is_met = median(values.iter().copied()) <= goal;
    format!("{}; goal {goal}, {}", spread(values, digits), if is_met { "met" } else { "MISSED" })
}

/// Of figures that were taken in turns.
pub fn ratios(ours: &[f64], theirs: &[f64]) -> Vec<f64> {
    ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs).collect()
}
