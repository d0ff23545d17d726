//! `list`: the events that `-e` takes on this host.

use std::io::{self, BufWriter, Write};

use anyhow::bail;

use super::list_probes::ProbeArgs;
use crate::model::printable;
use crate::source::events::{self, Listed};

#[derive(clap::Args)]
pub struct Args {
    /// A part of a name, which may have * and ?; or a kind: software, hardware, pmu, tracepoint, kprobe,
    /// uprobe, usdt
    pattern: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: ProbeArgs,
}

impl Args {
    fn catalog(&self, pattern: Option<&str>) -> anyhow::Result<(Vec<Listed>, Vec<String>)> {
        if let Some(listed) = self.target.listed(pattern)? {
            return Ok((listed, Vec::new()));
        }
        let (listed, mut notes) = events::catalog(pattern);
        notes.push("--pid and --file show a program's functions and USDT probes.".into());
        Ok((listed, notes))
    }

    pub fn run(self) -> anyhow::Result<()> {
        let (listed, notes) = self.catalog(self.pattern.as_deref())?;
        let mut out = BufWriter::new(io::stdout().lock());
        let written =
            if self.json { write_json(&listed, &mut out) } else { write_lines(&listed, &mut out) };
        match written.and_then(|()| out.flush()) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => return Ok(()),
            other => other?,
        }
        if self.pattern.is_none() || listed.is_empty() {
            notes.iter().for_each(|note| log::info!("{note}"));
        }
        match &self.pattern {
            Some(pattern) if listed.is_empty() => {
                let names: Vec<_> = self.catalog(None)?.0.into_iter().map(|it| it.name).collect();
                bail!("no event matches '{}'{}", printable(pattern), events::hint(pattern, &names))
            }
            _ => Ok(()),
        }
    }
}

fn write_json(listed: &[Listed], out: &mut impl Write) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut *out, listed)?;
    writeln!(out)
}

fn write_lines(listed: &[Listed], out: &mut impl Write) -> io::Result<()> {
    let width = listed.iter().map(|it| it.name.chars().count()).max().unwrap_or(0).min(48);
    for Listed { name, kind, aliases, fields } in listed {
        write!(out, "{:width$}  {kind}", printable(name))?;
        for (what, names) in [("also", aliases), ("--weight", fields)] {
            if !names.is_empty() {
                write!(out, "  {what} {}", printable(&names.join(", ")))?;
            }
        }
        writeln!(out)?;
    }
    Ok(())
}
