//! What is recorded of waits.

use std::time::Duration;

use super::config::Config;
use super::values::min_wait;
use crate::model::Mode;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Sampling")]
pub struct WaitArgs {
    /// With each wait, record the stack that ended it and its lock, for `report --blame` and
    /// `--locks`; the default mode is then wall
    #[arg(long)]
    pub wakers: bool,
    /// Record all waits of at least this length, such as 10ms, and no others; the default mode is then
    /// off-cpu
    #[arg(long, value_name = "TIME", value_parser = min_wait)]
    pub min_wait: Option<Duration>,
}

impl WaitArgs {
    pub fn fill_from(&mut self, file: &Config) {
        self.wakers |= file.wakers;
        self.min_wait = self.min_wait.or(file.min_wait);
    }

    /// Sees to it that one of the modes has waits, if these options need that.
    pub fn complete(&self, modes: &mut Vec<Mode>) -> anyhow::Result<()> {
        let (option, default) = match self {
            Self { min_wait: Some(_), .. } => ("--min-wait", Mode::OffCpu),
            Self { wakers: true, .. } => ("--wakers", Mode::Wall),
            _ => return Ok(()),
        };
        if modes.is_empty() {
            modes.push(default);
        }
        anyhow::ensure!(
            modes.iter().any(|mode| matches!(mode, Mode::Wall | Mode::OffCpu)),
            "{option} is for waits; add wall or off-cpu to --mode"
        );
        Ok(())
    }
}
