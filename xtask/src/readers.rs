//! The programs that read our exports and pushes in tests, and the linters of our JavaScript and Python.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::Result;

use crate::shell::{Run, apt, command, conda, once, root, unpack_debs};

const PAGE: &str = "stackpulse-user/src/export/flame/page";

fn folder() -> PathBuf {
    root().join("tests/readers")
}

/// Installs the tools in the cache, and links to them from `tests/readers`.
pub fn install() -> Result<()> {
    apt("bsdutils chromium fonts-dejavu-core openssl time tmux")?;
    link(".conda", &conda("readers-conda", "go-nocgo=1.26 nodejs=24 python=3.12 pip")?)?;
    let npm = once(&versioned("readers-npm", &["package-lock.json"])?, |prefix| {
        fs::create_dir(prefix)?;
        for name in ["package.json", "package-lock.json"] {
            fs::copy(folder().join(name), prefix.join(name))?;
        }
        tool("npm ci --silent --ignore-scripts")?.current_dir(prefix).run()
    })?;
    link("node_modules", &npm.join("node_modules"))?;
    let venv = once(&versioned("readers-venv", &["requirements.txt"])?, |prefix| {
        // It links to this path, and outlives the checkout.
        let python = folder().join(".conda/bin/python").canonicalize()?;
        Command::new(python).args(["-m", "venv"]).arg(prefix).run()?;
        let mut pip = Command::new(prefix.join("bin/pip"));
        pip.args(["install", "--quiet", "-r"]).arg(folder().join("requirements.txt")).run()
    })?;
    link(".venv", &venv)?;
    // Installing the package would start a server.
    let prometheus = once("prometheus", |prefix| unpack_debs(prefix, "prometheus"))?;
    link(".prometheus", &prometheus.join("usr"))?;
    link(".collector", &collector()?)?;
    // Go would build pprof on first use, for each user, unless it is among its own tools.
    let pprof = Path::new(&tool("go env GOTOOLDIR")?.read()?).join("pprof");
    if !pprof.exists() {
        tool("go build -o")?.arg(pprof).arg("cmd/pprof").run()?;
    }
    Ok(())
}

/// The OpenTelemetry Collector's OTLP receiver. Without optimisation it builds in half the time.
fn collector() -> Result<PathBuf> {
    let sources = ["collector/main.go", "collector/go.mod"];
    once(&versioned("readers-collector", &sources)?, |prefix| {
        tool("go build -C collector -buildvcs=false -o")?
            .arg(prefix.join("bin/collector"))
            .args(["-gcflags=all=-N -l -dwarf=false", "-ldflags=-s -w"])
            .envs([("CGO_ENABLED", "0"), ("GOGC", "400")])
            .run()
    })
}

/// Checks the types, the style and the layout of the flame graph's script and the tests' scripts.
pub fn lint() -> Result<()> {
    install()?;
    tool("tsc")?.run()?;
    for line in ["oxlint --deny-warnings", "prettier --log-level=warn --print-width=100 --check"] {
        tool(line)?.current_dir(root()).args(["tests/readers", PAGE]).run()?;
    }
    ["mypy --strict", "ruff check --line-length=100", "ruff format --check --line-length=100"]
        .into_iter()
        .try_for_each(|line| {
            tool(line)?.args(["backend.py", "otlp.py", "../workloads/python"]).run()
        })
}

/// A command that runs in `tests/readers`, with the installed tools first on its path.
pub fn tool(line: &str) -> Result<Command> {
    let own = [".venv/bin", ".conda/bin", "node_modules/.bin"].map(|it| folder().join(it));
    let inherited = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths(own.into_iter().chain(env::split_paths(&inherited)))?;
    let mut command = command(line);
    command.current_dir(folder()).env("PATH", path).env_remove("GOROOT");
    Ok(command)
}

/// A name that changes with the files that say what is to be installed.
fn versioned(name: &str, files: &[&str]) -> Result<String> {
    let mut hasher = DefaultHasher::new();
    for file in files {
        fs::read(folder().join(file))?.hash(&mut hasher);
    }
    Ok(format!("{name}-{:08x}", hasher.finish() as u32))
}

fn link(name: &str, target: &Path) -> Result<()> {
    let link = folder().join(name);
    if fs::read_link(&link).is_ok_and(|found| found == target) {
        return Ok(());
    }
    if link.is_symlink() {
        fs::remove_file(&link)?;
    } else if link.exists() {
        fs::remove_dir_all(&link)?;
    }
    Ok(symlink(target, link)?)
}
