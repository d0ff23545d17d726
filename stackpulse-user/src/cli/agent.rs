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
use super::ending::Ending;
use super::signals::Signals;
use super::target;
use super::values::{address, age, folder_size, label, percent, rotation};
use crate::agent::{Agent, Backend, Protocol, Retention, Settings};
use crate::model::printable;
use crate::record::Options;

const FREQUENCY: u32 = 19;
const MAX_OVERHEAD: f64 = 0.01;
const ROTATE: Duration = Duration::from_mins(1);
const MAX_AGE: Duration = Duration::from_hours(7 * 24);
const MAX_SIZE: u64 = 1 << 30;
/// Pyroscope allows 30, with those that we and it add.
const MAX_LABELS: usize = 20;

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
    /// Delete the spools that are older than this [default: 7d]
    #[arg(long, value_name = "TIME", value_parser = age)]
    max_age: Option<Duration>,
    /// Delete the oldest spools to stay within this size [default: 1G]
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
        let description = describe(&options, &settings);
        if check {
            writeln!(io::stdout(), "The options are valid. {}", printable(&description))?;
            return Ok(ExitCode::SUCCESS);
        }
        let signals = Signals::catch()?;
        crate::source::bpf::check_privileges()?;
        let agent = Agent::open(settings)?;
        signal_hook::flag::register(SIGUSR1, agent.rotation_flag())?;
        log::info!("{description}");
        let launched = agent.run(&options, signals.as_fd(), || {
            signals.received().inspect(|_| signals.allow_abort()).is_some()
        })?;
        let ending = launched.map(|launched| Ending { launched, signal: signals.received() });
        ending.map_or(Ok(ExitCode::SUCCESS), Ending::code)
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
        Ok((self.target.options(FREQUENCY), self.settings(file)?))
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
        ensure!(
            labels.len() <= MAX_LABELS,
            "backends refuse so many labels; give {MAX_LABELS} at most"
        );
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
                protocol.max_age().is_none_or(|limit| rotate < limit / 2),
                "{} refuses old profiles; set --rotate to 25m or less",
                protocol.name()
            );
            backends.push(Backend::new(protocol, &url, headers)?);
        }
        let max_overhead = self.max_overhead.or(file.max_overhead).unwrap_or(MAX_OVERHEAD);
        let listen = self.listen.or(file.listen);
        let retention = Retention {
            age: history.max_age.or(file.max_age).unwrap_or(MAX_AGE),
            bytes: history.max_size.or(file.max_size).unwrap_or(MAX_SIZE),
        };
        Ok(Settings { folder, rotate, retention, max_overhead, labels, backends, listen })
    }
}

fn describe(options: &Options, settings: &Settings) -> String {
    let Settings { folder, rotate, retention, max_overhead, labels, backends, listen } = settings;
    let mut parts = vec![
        format!(
            "Recording {} at {} Hz into {}",
            options.target,
            options.frequency,
            folder.display()
        ),
        format!("a spool every {}", format_duration(*rotate)),
        format!("kept for {} within {} KiB", format_duration(retention.age), retention.bytes >> 10),
        format!("overhead up to {}%", (max_overhead * 100.0) as f32),
    ];
    parts.extend(labels.iter().map(|(key, value)| format!("{key}={value}")));
    parts.extend(backends.iter().map(|backend| format!("pushing to {}", backend.protocol.name())));
    parts.extend(listen.map(|address| format!("listening on {address}")));
    parts.join(", ")
}
