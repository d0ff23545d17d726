//! Where results go.

use std::io::{self, BufWriter, Write};
use std::path::Path;

use anyhow::{Context, ensure};
use serde::Serialize;

use crate::cli::output_file::{OutputFile, unwritable};

/// Lets `write` fill the file at `path`, or standard output.
pub fn write_to(
    path: Option<&Path>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::new(out);
        write(&mut out).and_then(|()| out.flush())
    };
    let Some(path) = path.filter(|&path| path != "-") else {
        return buffered(&mut io::stdout().lock()).context("cannot write to standard output");
    };
    let mut output = OutputFile::create(path)?;
    ensure!(
        !output.replaces_recording(),
        "{} is a recording; choose another name for -o",
        path.display()
    );
    buffered(&mut output.file).map_err(|error| match error.kind() {
        io::ErrorKind::BrokenPipe => error.into(),
        _ => unwritable(path, &error, "-o"),
    })?;
    output.commit().map(drop)
}

/// Whoever closes our pipe, as `head` does, has seen enough.
pub fn unless_pipe_closed(outcome: anyhow::Result<()>) -> anyhow::Result<()> {
    outcome.or_else(|error| match error.downcast_ref::<io::Error>() {
        Some(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        _ => Err(error),
    })
}

/// Writes JSON that is safe to show: serde leaves some characters alone that a terminal acts on.
pub fn json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    let acts = |c: char| c > '~' && crate::model::printable(c.encode_utf8(&mut [0; 4])) == "?";
    for piece in text.split_inclusive(acts) {
        match piece.chars().next_back().filter(|&last| acts(last)) {
            Some(last) => {
                write!(out, "{}\\u{:04x}", piece.trim_end_matches(last), u32::from(last))?;
            }
            None => out.write_all(piece.as_bytes())?,
        }
    }
    writeln!(out)
}
