//! The language runtimes that tests and benchmarks record, and py-spy.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use crate::shell::{Run, apt, conda, once};

/// The first is one that we must refuse.
const PYTHONS: [&str; 6] = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14"];

/// Node comes with the readers.
pub fn install() -> Result<()> {
    apt("openjdk-17-jdk-headless")?;
    for version in PYTHONS {
        python(version)?;
    }
    for version in ["1.18", "1.26"] {
        conda(&format!("go-{version}"), &format!("go-nocgo={version}"))?;
    }
    py_spy().map(drop)
}

fn python(version: &str) -> Result<PathBuf> {
    Ok(conda(&format!("python-{version}"), &format!("python={version}"))?.join("bin/python3"))
}

pub fn py_spy() -> Result<PathBuf> {
    let venv = once("py-spy", |prefix| {
        Command::new(python("3.12")?).args(["-m", "venv"]).arg(prefix).run()?;
        Command::new(prefix.join("bin/pip")).args(["install", "--quiet", "py-spy==0.4.4"]).run()
    })?;
    Ok(venv.join("bin/py-spy"))
}
