//! Messages on stderr.

use std::io::{IsTerminal, Write};

use log::{Level, LevelFilter, Log, Metadata, Record};

use crate::model::printable;

struct Stderr;

/// Shows our own messages and those of the BPF programs; with `verbose`, the detailed ones too.
pub fn install(verbose: bool) {
    let _ = log::set_logger(&Stderr);
    log::set_max_level(if verbose { LevelFilter::Debug } else { LevelFilter::Info });
}

impl Log for Stderr {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with("stackpulse")
    }

    fn log(&self, record: &Record<'_>) {
        let label = match record.level() {
            _ if !self.enabled(record.metadata()) => return,
            _ if record.target().starts_with("stackpulse_ebpf") => "bpf: ",
            Level::Error => "error: ",
            Level::Warn => "warning: ",
            _ => "",
        };
        let text = record.args().to_string();
        let lines: Vec<_> = if record.level() == Level::Debug {
            text.lines().map(printable).collect()
        } else {
            vec![printable(&text)]
        };
        let mut stderr = std::io::stderr().lock();
        // A progress line may be there.
        let erase = if stderr.is_terminal() { "\x1b[K" } else { "" };
        let _ = writeln!(stderr, "{erase}{label}{}", lines.join("\n"));
    }

    fn flush(&self) {}
}

/// Rewrites the last line of a terminal. The cursor stays at its start, for whatever comes next.
pub fn progress(line: &str) {
    let mut stderr = std::io::stderr().lock();
    if stderr.is_terminal() {
        let _ = write!(stderr, "\r{line}\x1b[K\r");
    }
}
