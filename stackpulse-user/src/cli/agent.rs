//! `agent`: records for good, into a folder and to backends.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use humantime::format_duration;
use signal_hook::consts::SIGUSR1;

use super::config::Config;
use super::signals::Signals;
use super::values::{address, age, folder_size, label, percent, rotation};
use super::{ending, target};
use crate::agent::{Agent, Backend, BackendOptions, Limits, Protocol, Retention, Settings};
use crate::model::{Mode, printable};
use crate::record::Options;
use crate::sys::{admin, systemd};

const FREQUENCY: u32 = 19;
const MAX_OVERHEAD: f64 = 0.01;
const ROTATE: Duration = Duration::from_mins(1);
/// Pyroscope allows 30, with those that we and it add.
const MAX_LABELS: usize = 20;
const MAX_OTLP_LABELS: usize = 16;

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("frequency", |it| it.help("Samples a second of CPU time [default: 19]")))]
// The file can name the target too.
#[command(mut_group("Choice", |it| it.required(false)))]
pub struct Args {
    /// Read options from this TOML file; those on the command line win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Check the options, print them and exit
    #[arg(long)]
    check: bool,
    /// Lower the rate while the cost is above this share of the profiled CPU time, or of one CPU
    /// [default: 1%]
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    max_overhead: Option<f64>,
    /// Serve /metrics and /healthz; a port alone is on 127.0.0.1
    #[arg(long, value_name = "[IP:]PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    history: HistoryArgs,
    #[command(flatten)]
    push: PushArgs,
    #[command(flatten)]
    target: target::Args,
}

#[derive(clap::Args)]
#[command(next_help_heading = "History")]
struct HistoryArgs {
    /// The folder for the spools
    #[arg(long, value_name = "DIR", required_unless_present = "config")]
    dir: Option<PathBuf>,
    /// Start a new spool this often; SIGUSR1 starts one now [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = rotation)]
    rotate: Option<Duration>,
    /// Delete older spools once they are sent [default: as before in this folder, or 7d]
    #[arg(long, value_name = "TIME", value_parser = age)]
    max_age: Option<Duration>,
    /// Delete the oldest spools to stay within this size [default: as before in this folder, or 1G]
    #[arg(long, value_name = "SIZE", value_parser = folder_size)]
    max_size: Option<u64>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Backends")]
struct PushArgs {
    /// Push to this Grafana Pyroscope server
    #[arg(long, value_name = "URL")]
    pyroscope: Option<String>,
    /// Send it the `Name: value` lines of this file, such as credentials
    #[arg(long, value_name = "FILE")]
    pyroscope_headers: Option<PathBuf>,
    /// Push to this OTLP/HTTP endpoint
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,
    /// Send it the `Name: value` lines of this file
    #[arg(long, value_name = "FILE")]
    otlp_headers: Option<PathBuf>,
    /// Also push the spools from before the backend was set; none goes to a URL twice
    #[arg(long)]
    push_history: bool,
    /// Send the headers also over http:// to another host, where others can read them
    #[arg(long)]
    allow_plain_http: bool,
    /// Label all profiles; `service` and `host` replace the names that are found; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let check = self.check;
        // systemd does not restart us after an error of usage.
        let Ok((options, settings)) = self.resolve().inspect_err(|error| log::error!("{error:#}"))
        else {
            return Ok(ExitCode::from(2));
        };
        if check {
            let retention = Retention::preview(&settings.folder, settings.limits);
            let description = describe(&options, &settings, retention);
            writeln!(io::stdout(), "The options are valid. {}", printable(&description))?;
            return Ok(ExitCode::SUCCESS);
        }
        let signals = Signals::catch()?;
        crate::record::check(&options)?;
        let agent = Agent::open(settings)?;
        signal_hook::flag::register(SIGUSR1, agent.rotation_flag())?;
        log::info!("{}", describe(&options, agent.settings(), agent.retention()));
        let needs_restart = || admin::is_missed() && systemd::is_supervising();
        let should_stop =
            || signals.received().inspect(|_| signals.allow_abort()).is_some() || needs_restart();
        let mut launched = None;
        if let Err(error) = agent.run(&options, signals.as_fd(), should_stop, &mut launched) {
            return ending::outlast(error.into(), launched, Duration::MAX, &signals);
        }
        let code = ending::end(launched, &signals)?;
        agent.check_written()?;
        ensure!(
            !needs_restart(),
            "a CPU has come online, and this kernel asks for CAP_SYS_ADMIN to sample it; ending, so that systemd starts us with it again"
        );
        Ok(code)
    }

    /// Joins the command line, the file and the defaults, in that order of precedence.
    fn resolve(mut self) -> anyhow::Result<(Options, Settings)> {
        let file = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        if file.verbose {
            log::set_max_level(log::LevelFilter::Debug);
        }
        self.target.fill_from(&file).map_err(|problem| match &self.config {
            Some(path) => anyhow!("{}: {problem}", path.display()),
            None => anyhow!("there is no target; give --pid, --cgroup, --all or `-- COMMAND`"),
        })?;
        let (options, settings) = (self.target.options(FREQUENCY)?, self.settings(file)?);
        Ok((Options { max_overhead: Some(settings.max_overhead), ..options }, settings))
    }

    fn settings(self, file: Config) -> anyhow::Result<Settings> {
        let Self { history, push, config, .. } = self;
        let folder = history.dir.or(file.dir).with_context(|| {
            let path = config.unwrap_or_default();
            format!("{}: there is no folder for the spools; give `dir`", path.display())
        })?;
        let rotate = history.rotate.or(file.rotate).unwrap_or(ROTATE);
        ensure!(
            folder.is_dir() || !folder.exists(),
            "{} is not a folder; choose another with --dir",
            folder.display()
        );
        // Labels add up, and the later of two with one name wins.
        let labels =
            Vec::from_iter(file.label.into_iter().chain(push.label).collect::<BTreeMap<_, _>>());
        let has_otlp = push.otlp.is_some() || file.otlp.is_some();
        let most = if has_otlp { MAX_OTLP_LABELS } else { MAX_LABELS };
        ensure!(labels.len() <= most, "backends refuse so many labels; give {most} at most");
        let mut backends = Vec::new();
        for (protocol, url, headers) in [
            (
                Protocol::Pyroscope,
                push.pyroscope.or(file.pyroscope),
                push.pyroscope_headers.or(file.pyroscope_headers),
            ),
            (Protocol::Otlp, push.otlp.or(file.otlp), push.otlp_headers.or(file.otlp_headers)),
        ] {
            let Some(url) = url else {
                let name = protocol.name();
                ensure!(headers.is_none(), "`{name}-headers` needs a server; give `{name}` too");
                continue;
            };
            ensure!(
                protocol.max_rotation().is_none_or(|limit| rotate < limit),
                "{} refuses old profiles; set --rotate to 25m or less",
                protocol.name()
            );
            let options = BackendOptions {
                headers_file: headers,
                allows_plain_http: push.allow_plain_http || file.allow_plain_http,
                wants_history: push.push_history || file.push_history,
            };
            backends.push(Backend::new(protocol, &url, options)?);
        }
        let max_overhead = self.max_overhead.or(file.max_overhead).unwrap_or(MAX_OVERHEAD);
        let listen = self.listen.or(file.listen);
        let limits = Limits {
            age: history.max_age.or(file.max_age),
            bytes: history.max_size.or(file.max_size),
        };
        Ok(Settings { folder, rotate, limits, max_overhead, labels, backends, listen })
    }
}

fn describe(options: &Options, settings: &Settings, retention: Retention) -> String {
    let Settings { folder, rotate, max_overhead, labels, backends, listen, .. } = settings;
    let rate = (!options.modes.is_empty()).then(|| format!(" at {} Hz", options.frequency));
    let rate = rate.unwrap_or_default();
    let mut parts = vec![
        format!("Recording {}{rate} into {}", options.target, folder.display()),
        format!("a spool every {}", format_duration(*rotate)),
        format!("kept {retention}"),
        format!("overhead up to {}%", (max_overhead * 100.0) as f32),
    ];
    let is_memory = |mode: &&Mode| matches!(mode, Mode::Resident | Mode::Heap);
    let (of_memory, of_time): (Vec<&Mode>, Vec<&Mode>) = options.modes.iter().partition(is_memory);
    let is_usual = options.modes == [Mode::Cpu] && options.events.is_empty();
    for (modes, what) in [(of_time, "time"), (of_memory, "memory")] {
        let modes = modes.iter().map(|mode| mode.name()).collect::<Vec<_>>().join(" and ");
        parts.extend((!is_usual && !modes.is_empty()).then(|| format!("{modes} {what}")));
    }
    parts.extend(options.events.iter().map(|event| format!("the event {}", event.stream.name)));
    parts.extend(options.max_memory.map(|bytes| format!("memory up to {} MiB", bytes >> 20)));
    parts.extend(labels.iter().map(|(key, value)| format!("{key}={value}")));
    parts.extend(backends.iter().map(|backend| format!("pushing to {}", backend.protocol.name())));
    parts.extend(listen.map(|address| format!("listening on {address}")));
    parts.join(", ")
}
