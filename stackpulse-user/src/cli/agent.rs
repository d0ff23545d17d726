//! `agent`: records for good, into a folder and to backends.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::ensure;
use humantime::format_duration;
use signal_hook::consts::SIGUSR1;

use super::ending::Ending;
use super::signals::Signals;
use super::target;
use super::values::{duration, size};
use crate::agent::{Agent, Backend, Protocol, Retention, Settings};
use crate::model::{Header, printable};
use crate::record::Options;

const FREQUENCY: u32 = 19;
/// Pyroscope allows 30, with those that we and it add.
const MAX_LABELS: usize = 20;

#[derive(clap::Args)]
#[group(skip)]
#[command(mut_arg("frequency", |it| it.help("Samples a second of CPU time [default: 19]")))]
pub struct Args {
    /// Read options from this TOML file; those on the command line win
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Check the options, print them and exit
    #[arg(long)]
    check: bool,
    /// Lower the rate while the cost is above this share of the profiled CPU time, or of one CPU
    #[arg(long, value_name = "PERCENT", default_value = "1%", value_parser = percent)]
    max_overhead: f64,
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
    #[arg(long, value_name = "DIR")]
    dir: PathBuf,
    /// Start a new spool this often; SIGUSR1 starts one now
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = rotation)]
    rotate: Duration,
    /// Delete the spools that are older than this
    #[arg(long, value_name = "TIME", default_value = "7d", value_parser = age)]
    max_age: Duration,
    /// Delete the oldest spools to stay within this size
    #[arg(long, value_name = "SIZE", default_value = "1G", value_parser = folder_size)]
    max_size: u64,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Backends")]
struct PushArgs {
    /// Push to this Grafana Pyroscope server
    #[arg(long, value_name = "URL")]
    pyroscope: Option<String>,
    /// Send it the `Name: value` lines of this file, such as credentials
    #[arg(long, value_name = "FILE", requires = "pyroscope")]
    pyroscope_headers: Option<PathBuf>,
    /// Push to this OTLP/HTTP endpoint
    #[arg(long, value_name = "URL")]
    otlp: Option<String>,
    /// Send it the `Name: value` lines of this file
    #[arg(long, value_name = "FILE", requires = "otlp")]
    otlp_headers: Option<PathBuf>,
    /// Label all profiles; `service` and `host` replace the names that are found; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let (options, check) = (self.target.options(FREQUENCY), self.check);
        // systemd does not restart us after an error of usage.
        let Ok(settings) = self.settings().inspect_err(|error| log::error!("{error:#}")) else {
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

    fn settings(self) -> anyhow::Result<Settings> {
        let HistoryArgs { dir: folder, rotate, max_age: age, max_size: bytes } = self.history;
        let PushArgs { pyroscope, pyroscope_headers, otlp, otlp_headers, label } = self.push;
        ensure!(
            folder.is_dir() || !folder.exists(),
            "{} is not a folder; choose another with --dir",
            folder.display()
        );
        let labels = Vec::from_iter(BTreeMap::from_iter(label));
        ensure!(
            labels.len() <= MAX_LABELS,
            "backends refuse so many labels; give {MAX_LABELS} at most"
        );
        let mut backends = Vec::new();
        for (protocol, url, headers) in [
            (Protocol::Pyroscope, pyroscope, pyroscope_headers),
            (Protocol::Otlp, otlp, otlp_headers),
        ] {
            let Some(url) = url else { continue };
            ensure!(
                protocol.max_age().is_none_or(|limit| rotate < limit / 2),
                "{} refuses old profiles; set --rotate to 25m or less",
                protocol.name()
            );
            backends.push(Backend::new(protocol, &url, headers)?);
        }
        let Self { max_overhead, listen, .. } = self;
        let retention = Retention { age, bytes };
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

/// The sign is required, because 0.5 could as well mean a half.
fn percent(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let share = number.map(|number| number / 100.0).filter(|&share| share > 0.0 && share <= 1.0);
    share.ok_or_else(|| "write a percentage above 0 and up to 100, such as 1% or 0.5%".into())
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    let address = port
        .parse::<u16>()
        .map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse());
    address.map_err(|_| "write a port such as 9464, or an address such as 0.0.0.0:9464".into())
}

/// The unit is required, because 7 seconds in place of 7 days would delete the history.
fn age(text: &str) -> Result<Duration, String> {
    if text.parse::<f64>().is_ok() {
        Err("add a unit, as in 12h or 7d".into())
    } else {
        duration(text)
    }
}

fn rotation(text: &str) -> Result<Duration, String> {
    let time = duration(text)?;
    if time < Duration::from_secs(1) { Err("choose 1s or more".into()) } else { Ok(time) }
}

fn folder_size(text: &str) -> Result<u64, String> {
    let bytes = size(text)?;
    if bytes < 64 << 10 { Err("choose 64K or more".into()) } else { Ok(bytes) }
}

/// A key and a value for the spools' headers.
fn label(text: &str) -> Result<(String, String), String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=VALUE")?;
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.".contains(c));
    if !is_plain || !name.starts_with(|c: char| c.is_ascii_alphabetic()) || name.len() > 128 {
        return Err("a name is a letter, then up to 127 letters, digits, `_` and `.`".into());
    }
    if !(1..=1024).contains(&value.len()) {
        return Err("a value has 1 to 1,024 bytes".into());
    }
    let key = match name {
        "service" | "service_name" | "service.name" => "service".into(),
        "host" | "host.name" => "host".into(),
        _ => format!("{}{name}", Header::USER_LABEL),
    };
    Ok((key, value.into()))
}
