//! The values of options, as people type them on the command line or in a file.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use crate::model::{Header, Mode};
use crate::record::CaptureMethod;
use crate::sys::procfs;

/// `30s` or `1m 30s`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration = seconds
        .or_else(|| humantime::parse_duration(text).ok())
        .filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| "write a time above zero, such as 500ms, 30s or 5m".into())
}

/// Unlike a [`duration`] it needs its unit: other tools take a bare number for microseconds.
pub fn min_wait(text: &str) -> Result<Duration, String> {
    let range = Duration::from_micros(1)..=Duration::from_hours(1);
    let length = humantime::parse_duration(text).ok().filter(|length| range.contains(length));
    length.ok_or_else(|| "write a time from 1us to 1h with its unit, such as 10ms".into())
}

/// A number of bytes, with `K`, `M` or `G` for powers of 1,024.
pub fn size(text: &str) -> Result<u64, String> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.trim().to_ascii_lowercase().trim_end_matches('b').trim_end_matches('i') {
        "" => Some(0),
        "k" => Some(10),
        "m" => Some(20),
        "g" => Some(30),
        _ => None,
    };
    let bytes = number
        .parse::<u64>()
        .ok()
        .zip(shift)
        .and_then(|(number, shift)| number.checked_mul(1 << shift));
    bytes.ok_or_else(|| "write a whole number of bytes, or one with K, M or G".into())
}

/// The sign is required, because 0.5 could as well mean a half.
pub fn percent(text: &str) -> Result<f64, String> {
    let number = text.strip_suffix('%').and_then(|number| number.trim().parse::<f64>().ok());
    let share = number.map(|number| number / 100.0).filter(|&share| share > 0.0 && share <= 1.0);
    share.ok_or_else(|| "write a percentage above 0 and up to 100, such as 1% or 0.5%".into())
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    let address = port
        .parse::<u16>()
        .map(|port| (Ipv4Addr::LOCALHOST, port).into())
        .or_else(|_| text.parse());
    address.map_err(|_| "write a port such as 9464, or an address such as 0.0.0.0:9464".into())
}

/// The unit is required, because 7 seconds in place of 7 days would delete the history.
pub fn age(text: &str) -> Result<Duration, String> {
    if text.parse::<f64>().is_ok() {
        Err("add a unit, as in 12h or 7d".into())
    } else {
        duration(text)
    }
}

pub fn rotation(text: &str) -> Result<Duration, String> {
    let time = duration(text)?;
    if time < Duration::from_secs(1) { Err("choose 1s or more".into()) } else { Ok(time) }
}

pub fn folder_size(text: &str) -> Result<u64, String> {
    let bytes = size(text)?;
    if bytes < crate::agent::MIN_BYTES { Err("choose 64K or more".into()) } else { Ok(bytes) }
}

pub fn memory_size(text: &str) -> Result<usize, String> {
    let bytes = size(text)?;
    if bytes < 32 << 20 { Err("choose 32M or more".into()) } else { Ok(bytes as usize) }
}

/// A key and a value for the spools' headers.
pub fn label(text: &str) -> Result<(String, String), String> {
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

/// The two clocks that `-e` takes give the stream `cpu`.
#[expect(clippy::unnecessary_wraps, reason = "it is a parser for clap")]
pub fn stream(text: &str) -> Result<String, String> {
    Ok(if ["cpu-clock", "task-clock"].contains(&text) { Mode::Cpu.name() } else { text }.into())
}

pub fn count(text: &str) -> Result<u64, String> {
    let count = text.trim().replace('_', "").parse().ok().filter(|&count| count > 0);
    count.ok_or_else(|| "write a whole number above 0".into())
}

/// In microseconds. A probe takes about one.
pub fn slow_call(text: &str) -> Result<u32, String> {
    let micros = duration(text)?.as_micros().try_into().ok().filter(|&micros| micros > 0);
    micros.ok_or_else(|| "it must be from 1us to 1h".into())
}

pub fn mode(text: &str) -> Result<Mode, String> {
    let found = Mode::ALL.into_iter().find(|mode| mode.name().eq_ignore_ascii_case(text.trim()));
    found.ok_or_else(|| format!("write one of {}", Mode::ALL.map(Mode::name).join(", ")))
}

pub fn capture(text: &str) -> Result<CaptureMethod, String> {
    let found =
        CaptureMethod::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(text.trim()));
    found.ok_or_else(|| "write bpf or perf".into())
}

pub fn tid(text: &str) -> Result<u32, String> {
    text.trim().parse().map_err(|_| "write ids with commas between them; `ps -L` lists them".into())
}

/// `0,2-3`.
pub fn cpus(text: &str) -> Result<Vec<u32>, String> {
    let cpus = procfs::cpu_list(&text.replace(' ', "")).filter(|cpus| !cpus.is_empty());
    cpus.ok_or_else(|| "write numbers or ranges with commas between them, such as 0,2-3".into())
}

pub fn folder(text: &str) -> Result<PathBuf, String> {
    let path = std::fs::canonicalize(text).map_err(|error| error.to_string())?;
    if path.is_dir() { Ok(path) } else { Err("it is not a folder".into()) }
}

pub fn stack_size(text: &str) -> Result<u32, String> {
    let bytes = size(text)?;
    if (1 << 10..=64 << 20).contains(&bytes) {
        Ok(bytes as u32)
    } else {
        Err("choose a size from 1K to 64M".into())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn sizes_are_read_as_people_write_them() {
        assert_eq!(
            ["512", "64K", "64 kB", "8MiB", "1g"].map(|text| super::size(text).unwrap()),
            [512, 1 << 16, 1 << 16, 8 << 20, 1 << 30]
        );
        assert!(
            ["", "M", "1.5M", "-1", "9999999999999G", "1T"]
                .iter()
                .all(|text| super::size(text).is_err())
        );
    }
}
