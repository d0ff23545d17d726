//! The agent's TOML file. Its keys are the long options, so it is read as more arguments.

use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use toml::Spanned;
use toml::de::{DeTable, DeValue};

const MAX_LEN: u64 = 1 << 20;
/// The ids of the arguments of which one names the target.
const TARGETS: [&str; 4] = ["pid", "cgroup", "all", "command"];

/// Adds the options from the file that `agent --config` names, but not those that are there.
pub fn expand(
    program: fn() -> Command,
    mut arguments: Vec<OsString>,
) -> anyhow::Result<Vec<OsString>> {
    let Some(position) = arguments.iter().position(|word| word == "agent") else {
        return Ok(arguments);
    };
    let mut lenient = program().ignore_errors(true);
    let matches = lenient.try_get_matches_from_mut(&arguments).ok();
    if let Some(given) = matches.as_ref().and_then(|it| it.subcommand_matches("agent"))
        && let Some(path) = given.get_one::<PathBuf>("config")
        && let Some(agent) = lenient.find_subcommand("agent")
    {
        let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
        let has_target = TARGETS.into_iter().any(is_given);
        let text = read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let options = parse(&text, agent).map_err(|(offset, problem)| {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            anyhow!("{}, line {line}: {problem}", path.display())
        })?;
        // Labels add up, and the later of two with one name wins.
        let is_wanted =
            |id: &str| id == "label" || !(is_given(id) || has_target && TARGETS.contains(&id));
        let wanted = options.into_iter().filter(|(id, _)| is_wanted(id));
        arguments.splice(position + 1..=position, wanted.map(|(_, word)| word.into()));
    }
    Ok(arguments)
}

fn read(path: &Path) -> anyhow::Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_LEN + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_LEN, "it is too large to be a file of options");
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    Ok(text
        .context("it is not UTF-8; save it in that encoding")?
        .trim_start_matches('\u{feff}')
        .into())
}

/// A place in the text, and what is wrong there.
type Problem = (usize, String);

/// The arguments, each after its id.
fn parse<'a>(text: &str, command: &'a Command) -> Result<Vec<(&'a str, String)>, Problem> {
    let table = DeTable::parse(text)
        .map_err(|error| (error.span().map_or(0, |span| span.start), error.message().into()))?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);
    let is_key = |arg: &&Arg| !["config", "check", "help"].contains(&arg.get_id().as_str());
    let mut words = Vec::new();
    for (key, value) in entries {
        let (name, at) = (&**key.get_ref(), key.span().start);
        let find = |long: &str| {
            command.get_arguments().filter(is_key).find(|arg| arg.get_long() == Some(long))
        };
        let Some(arg) = find(name) else {
            let similar = name.to_lowercase().replace('_', "-");
            let similar =
                find(&similar).or_else(|| find(similar.strip_suffix('s')?)).and_then(Arg::get_long);
            let cure = similar
                .map_or("the keys are the long options in `agent --help`".into(), |long| {
                    format!("write `{long}`")
                });
            return Err((at, format!("unknown key `{name}`; {cure}")));
        };
        let id = arg.get_id().as_str();
        if arg.get_action().takes_values() {
            for (at, text) in texts(arg, name, value)? {
                check(arg, &text)
                    .map_err(|problem| (at, format!("bad value for `{name}`: {problem}")))?;
                words.push((id, format!("--{name}={text}")));
            }
        } else if value
            .get_ref()
            .as_bool()
            .ok_or_else(|| (at, format!("`{name}` is true or false")))?
        {
            words.push((id, format!("--{name}")));
        }
    }
    Ok(words)
}

/// An option's values with their places. An array repeats it, and so does the table of labels.
fn texts(
    arg: &Arg,
    name: &str,
    value: &Spanned<DeValue<'_>>,
) -> Result<Vec<(usize, String)>, Problem> {
    let scalar = |prefix: &str, value: &Spanned<DeValue<'_>>| {
        let text = match value.get_ref() {
            DeValue::String(text) => text.to_string(),
            DeValue::Integer(number) => number.to_string(),
            DeValue::Float(number) => number.to_string(),
            DeValue::Boolean(truth) if !prefix.is_empty() => truth.to_string(),
            other => {
                return Err((
                    value.span().start,
                    format!(
                        "`{name}` takes a string or a number, but this is of type {}",
                        other.type_str()
                    ),
                ));
            }
        };
        Ok((value.span().start, format!("{prefix}{text}")))
    };
    match value.get_ref() {
        DeValue::Array(items) if matches!(arg.get_action(), ArgAction::Append) => {
            items.iter().map(|item| scalar("", item)).collect()
        }
        DeValue::Table(table) if name == "label" => {
            let mut pending = vec![(String::new(), table)];
            let mut pairs = Vec::new();
            // TOML reads a name with dots as tables within tables.
            while let Some((prefix, table)) = pending.pop() {
                for (key, value) in table {
                    let key = format!("{prefix}{}", key.get_ref());
                    match value.get_ref() {
                        DeValue::Table(inner) => pending.push((key + ".", inner)),
                        _ => pairs.push(scalar(&(key + "="), value)?),
                    }
                }
            }
            Ok(pairs)
        }
        _ => Ok(vec![scalar("", value)?]),
    }
}

/// Has the option's own parser read a value.
fn check(arg: &Arg, text: &str) -> Result<(), String> {
    let alone = Arg::new("value")
        .value_parser(arg.get_value_parser().clone())
        .value_delimiter(arg.get_value_delimiter());
    let parsed = Command::new("").arg(alone.num_args(1..)).try_get_matches_from(["", "--", text]);
    parsed.map(drop).map_err(|error| match std::error::Error::source(&error) {
        Some(cause) => cause.to_string(),
        None if text.is_empty() => "it is empty".into(),
        None => "see `agent --help`".into(),
    })
}
