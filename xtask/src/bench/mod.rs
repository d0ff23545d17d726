//! Benchmarks. `docs/benchmarks.md` has their method and their results.

mod readers;

use anyhow::Result;
use clap::ValueEnum;

use crate::shell::{Run, command, root};

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// Reports and exports of a large spool
    Readers,
}

#[derive(clap::Args)]
pub struct Args {
    /// What to measure [default: everything]
    parts: Vec<Part>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        command("cargo build --quiet --release --locked --package stackpulse-user").run()?;
        let program = root().join("target/release/stackpulse-user");
        let parts = if self.parts.is_empty() { Part::value_variants() } else { &self.parts };
        for part in parts {
            match part {
                Part::Readers => readers::run(&program)?,
            }
        }
        Ok(())
    }
}
