//! Regenerates a runtime's table of offsets. `stackpulse_tests::layouts` says how.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use stackpulse_tests::{Runtime, layouts};

#[derive(clap::Args)]
pub struct Args {
    /// The runtime's folder in stackpulse-user/src/runtime, such as `python`
    runtime: String,
    /// Where builds are installed, each with its `include` [default: those that the tests use]
    prefixes: Vec<PathBuf>,
}

impl Args {
    pub fn run(self) -> Result<()> {
        let Self { runtime: name, mut prefixes } = self;
        let path = layouts::table_path(&name);
        ensure!(path.exists(), "{name} has no table of offsets");
        if prefixes.is_empty() {
            let is_named = |runtime: &Runtime| runtime.folder_name("") == format!("{name}-");
            let runtime = Runtime::ALL.into_iter().find(is_named).context("name the builds")?;
            prefixes
                .extend(runtime.versions().map(|it| runtime.prefix(it)).filter(|it| it.exists()));
        }
        let (table, count) = layouts::regenerate(&name, &prefixes);
        ensure!(count > 0, "no build has headers; `cargo xtask test --full` installs some");
        println!("{}: from {count} builds", path.display());
        Ok(std::fs::write(path, table)?)
    }
}
