//! The agent's TOML file. Its keys are the long options, and their values are written as on the
//! command line.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Deserialize, Deserializer};
use toml::de::{DeTable, DeValue};

use super::processes::{Wanted, wanted};
use super::values;
use crate::model::Mode;
use crate::record::CaptureMethod;

const MAX_LEN: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub struct Config {
    #[serde(deserialize_with = "pids")]
    pub pid: Vec<Wanted>,
    #[serde(deserialize_with = "tids")]
    pub tid: Vec<u32>,
    #[serde(deserialize_with = "cpus")]
    pub cpu: Vec<Vec<u32>>,
    pub command_lines: bool,
    #[serde(deserialize_with = "path")]
    pub cgroup: Option<PathBuf>,
    pub all: bool,
    pub no_children: bool,
    pub as_root: bool,
    pub jit_flags: bool,
    #[serde(deserialize_with = "modes")]
    pub mode: Vec<Mode>,
    #[serde(deserialize_with = "texts")]
    pub event: Vec<String>,
    #[serde(deserialize_with = "count")]
    pub count: Option<u64>,
    pub weight: Option<String>,
    pub wakers: bool,
    #[serde(deserialize_with = "min_wait")]
    pub min_wait: Option<Duration>,
    pub calls: Vec<String>,
    #[serde(deserialize_with = "slow_call")]
    pub slower_than: Option<u32>,
    #[serde(deserialize_with = "capture")]
    pub capture: Option<CaptureMethod>,
    pub btf: Option<PathBuf>,
    #[serde(deserialize_with = "frequency")]
    pub frequency: Option<u32>,
    #[serde(deserialize_with = "stack_size")]
    pub max_stack: Option<u32>,
    #[serde(deserialize_with = "memory_size")]
    pub max_memory: Option<usize>,
    pub no_kernel: bool,
    pub no_user: bool,
    #[serde(deserialize_with = "folders")]
    pub symbol_dir: Vec<PathBuf>,
    pub no_lines: bool,
    pub debuginfod: bool,
    #[serde(deserialize_with = "percent")]
    pub max_overhead: Option<f64>,
    #[serde(deserialize_with = "address")]
    pub listen: Option<SocketAddr>,
    #[serde(deserialize_with = "path")]
    pub dir: Option<PathBuf>,
    #[serde(deserialize_with = "rotation")]
    pub rotate: Option<Duration>,
    #[serde(deserialize_with = "age")]
    pub max_age: Option<Duration>,
    #[serde(deserialize_with = "folder_size")]
    pub max_size: Option<u64>,
    pub pyroscope: Option<String>,
    #[serde(deserialize_with = "path")]
    pub pyroscope_headers: Option<PathBuf>,
    pub otlp: Option<String>,
    #[serde(deserialize_with = "path")]
    pub otlp_headers: Option<PathBuf>,
    pub push_history: bool,
    pub allow_plain_http: bool,
    #[serde(deserialize_with = "labels")]
    pub label: Vec<(String, String)>,
    pub verbose: bool,
}

impl Config {
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let text = read_text(path).with_context(|| format!("cannot read {}", path.display()))?;
        let explain = |key: &str, error: &toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            // The line itself is not shown, since a URL in it may hold a password.
            anyhow!("{}, line {line}: {key}{}", path.display(), error.message())
        };
        let mut document = DeTable::parse(&text).map_err(|error| explain("", &error))?;
        document.get_mut().iter_mut().for_each(|(_, value)| keep_as_typed(value.get_mut()));
        serde_path_to_error::deserialize(toml::Deserializer::from(document))
            .map_err(|error| explain(&format!("`{}`: ", error.path()), error.inner()))
    }
}

/// Turns numbers and dates into their text, which is what the flags' parsers read. As a number, the
/// label `version = 1.10` would become `1.1`. The parser has bounded the depth.
fn keep_as_typed(value: &mut DeValue<'_>) {
    let text = match value {
        DeValue::Integer(number) => number.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Datetime(date) => date.to_string(),
        DeValue::Array(items) => {
            return items.iter_mut().for_each(|it| keep_as_typed(it.get_mut()));
        }
        DeValue::Table(table) => {
            return table.iter_mut().for_each(|(_, it)| keep_as_typed(it.get_mut()));
        }
        DeValue::String(_) | DeValue::Boolean(_) => return,
    };
    *value = DeValue::String(text.into());
}

fn read_text(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    File::open(path)?.take(MAX_LEN + 1).read_to_string(&mut text).map_err(|error| {
        match error.kind() {
            io::ErrorKind::InvalidData => anyhow!("it is not UTF-8; save it in that encoding"),
            _ => error.into(),
        }
    })?;
    ensure!(text.len() as u64 <= MAX_LEN, "it is too large to be a file of options");
    Ok(text)
}

/// Defines functions for `deserialize_with` that read one value with its flag's parser.
macro_rules! parsed_by {
    ($($name:ident: $parse:expr => $value:ty;)*) => {$(
        fn $name<'de, D: Deserializer<'de>>(from: D) -> Result<Option<$value>, D::Error> {
            Ok(Values { parse: $parse, shape: Shape::One, prefix: "" }.deserialize(from)?.pop())
        }
    )*};
}

parsed_by! {
    address: values::address => SocketAddr;
    age: values::age => Duration;
    capture: values::capture => CaptureMethod;
    count: values::count => u64;
    folder_size: values::folder_size => u64;
    memory_size: values::memory_size => usize;
    min_wait: values::min_wait => Duration;
    percent: values::percent => f64;
    rotation: values::rotation => Duration;
    slow_call: values::slow_call => u32;
    stack_size: values::stack_size => u32;
    frequency: |text| {
        text.parse().map(NonZeroU32::get).map_err(|_| "write a whole number above 0".into())
    } => u32;
    path: |text| if text.is_empty() { Err("it is empty".into()) } else { Ok(text.into()) } => PathBuf;
}

fn pids<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Wanted>, D::Error> {
    let parse = |text: &str| text.split(',').map(wanted).collect::<Result<Vec<_>, _>>();
    Ok(Values { parse, shape: Shape::Array, prefix: "" }.deserialize(from)?.concat())
}

fn tids<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u32>, D::Error> {
    let parse = |text: &str| text.split(',').map(values::tid).collect::<Result<Vec<_>, _>>();
    Ok(Values { parse, shape: Shape::Array, prefix: "" }.deserialize(from)?.concat())
}

fn modes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Mode>, D::Error> {
    let parse = |text: &str| text.split(',').map(values::mode).collect::<Result<Vec<_>, _>>();
    Ok(Values { parse, shape: Shape::Array, prefix: "" }.deserialize(from)?.concat())
}

fn texts<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Values { parse: |text| Ok(text.into()), shape: Shape::Array, prefix: "" }.deserialize(from)
}

fn cpus<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Vec<u32>>, D::Error> {
    Values { parse: values::cpus, shape: Shape::Array, prefix: "" }.deserialize(from)
}

fn folders<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<PathBuf>, D::Error> {
    Values { parse: values::folder, shape: Shape::Array, prefix: "" }.deserialize(from)
}

fn labels<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<(String, String)>, D::Error> {
    Values { parse: values::label, shape: Shape::Table, prefix: "" }.deserialize(from)
}

/// What a key takes besides one string or number.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    One,
    /// An array, which repeats the option.
    Array,
    /// An array, or a table whose entries are read as `NAME=VALUE`.
    Table,
}

/// Hands each string of a value to `parse`.
struct Values<'a, T> {
    parse: fn(&str) -> Result<T, String>,
    shape: Shape,
    /// Within a table, the name of the entry. TOML reads a name with dots as nested tables.
    prefix: &'a str,
}

impl<'de, T> DeserializeSeed<'de> for Values<'_, T> {
    type Value = Vec<T>;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Vec<T>, D::Error> {
        from.deserialize_any(self)
    }
}

impl<'de, T> Visitor<'de> for Values<'_, T> {
    type Value = Vec<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string or a number")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Vec<T>, E> {
        let text = if self.prefix.is_empty() { text } else { &format!("{}={text}", self.prefix) };
        Ok(vec![(self.parse)(text).map_err(E::custom)?])
    }

    fn visit_bool<E: Error>(self, truth: bool) -> Result<Vec<T>, E> {
        if self.prefix.is_empty() {
            return Err(E::invalid_type(Unexpected::Bool(truth), &self));
        }
        self.visit_str(&truth.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<T>, A::Error> {
        if self.shape == Shape::One || !self.prefix.is_empty() {
            return Err(Error::invalid_type(Unexpected::Other("array"), &self));
        }
        let mut all = Vec::new();
        while let Some(one) = items.next_element_seed(Values { shape: Shape::One, ..self })? {
            all.extend(one);
        }
        Ok(all)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Vec<T>, A::Error> {
        if self.shape != Shape::Table {
            return Err(Error::invalid_type(Unexpected::Other("table"), &self));
        }
        let mut all = Vec::new();
        while let Some(key) = entries.next_key::<String>()? {
            let name = if self.prefix.is_empty() { key } else { format!("{}.{key}", self.prefix) };
            all.extend(entries.next_value_seed(Values { prefix: &name, ..self })?);
        }
        Ok(all)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_long_option_of_the_agent_is_a_key() {
        let mut program = crate::command();
        program.build();
        let options = program.find_subcommand("agent").unwrap().get_arguments();
        let longs = options.filter_map(clap::Arg::get_long);
        for long in longs.filter(|long| !["config", "check", "help"].contains(long)) {
            // No key takes an array of arrays.
            let error = toml::from_str::<Config>(&format!("{long} = [[]]")).err().unwrap();
            assert!(error.message().starts_with("invalid type"), "{long}: {error}");
        }
    }
}
