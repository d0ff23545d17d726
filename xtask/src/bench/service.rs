//! Real programs at work. Each runs until its value is dropped.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use stackpulse_tests::{Redis, Running, Session, wait_until};

use crate::shell::{Run, apt, command};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Service {
    Redis,
    PostgreSql,
    Make,
    Rustc,
    Go,
}

pub struct Busy {
    /// It and its descendants do the work.
    pub pid: u32,
    _keep: Box<dyn std::any::Any>,
}

impl Service {
    pub fn name(self) -> &'static str {
        match self {
            Self::Redis => "redis",
            Self::PostgreSql => "PostgreSQL",
            Self::Make => "`make -j2`",
            Self::Rustc => "rustc",
            Self::Go => "Go, collecting garbage",
        }
    }

    pub fn start(self) -> Result<Busy> {
        apt("golang-go libc6-dbg make postgresql redis-server redis-tools")?;
        match self {
            Self::Redis => {
                let redis = Redis::busy(16);
                Ok(Busy { pid: redis.pid(), _keep: Box::new(redis) })
            }
            Self::PostgreSql => postgresql(),
            Self::Make => {
                let session = Session::empty();
                let sources = format!("{}/zstd/lib", crate_source("zstd-sys")?);
                let makefile = format!(
                    "VPATH = {sources}/common:{sources}/dictBuilder\nCFLAGS = -O2\n\
                     all: debug.o cover.o entropy_common.o error_private.o fastcover.o fse_decompress.o \
                     pool.o threading.o xxhash.o zdict.o zstd_common.o\n"
                );
                fs::write(session.path("Makefile"), makefile)?;
                Ok(repeat(session, "make -s -B -j2"))
            }
            Self::Rustc => {
                let source = format!("{}/src/lib.rs", crate_source("regex-syntax")?);
                let rustc = command("rustc --print sysroot").read()? + "/bin/rustc";
                let flags =
                    "-O --edition 2021 --crate-type lib --cap-lints allow --cfg 'feature=\"std\"'";
                Ok(repeat(Session::empty(), &format!("{rustc} {flags} {source}")))
            }
            Self::Go => Ok(repeat(Session::with("go-garbage"), "./run 3600")),
        }
    }
}

fn repeat(session: Session, line: &str) -> Busy {
    let shell = Running::start(&mut session.shell(&format!("while :; do {line}; done")));
    std::thread::sleep(Duration::from_millis(500));
    Busy { pid: shell.pid(), _keep: Box::new((shell, session)) }
}

/// The folder of one of our own dependencies, as a body of real code to compile.
fn crate_source(name: &str) -> Result<String> {
    let metadata =
        command("cargo metadata --locked --format-version 1 --filter-platform host-tuple")
            .read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages
        .find(|package| package["name"] == name)
        .and_then(|it| it["manifest_path"].as_str());
    Ok(manifest
        .with_context(|| format!("we no longer depend on {name}"))?
        .replace("/Cargo.toml", ""))
}

/// The postmaster, whose backends are already serving pgbench over a Unix socket.
fn postgresql() -> Result<Busy> {
    let session = Session::empty();
    fs::set_permissions(session.path(""), fs::Permissions::from_mode(0o777))?;
    let tools = fs::read_dir("/usr/lib/postgresql")?.next().context("no PostgreSQL")??.path();
    let tool = |line: &str| {
        let user = "setpriv --reuid postgres --regid postgres --clear-groups";
        let mut command = session.tool(&format!("{user} {}/bin/{line}", tools.display()));
        command.env("PGHOST", session.path("")).stdout(Stdio::null()).stderr(Stdio::null());
        command
    };
    tool("initdb --no-sync -D data").run()?;
    let mut server = tool("postgres -D data -c listen_addresses= -c fsync=off -k");
    let server = Running::start(server.arg(session.path("")));
    wait_until("PostgreSQL is ready", || tool("pg_isready").run().is_ok());
    tool("pgbench -i -s 5").run()?;
    let load = Running::start(&mut tool("pgbench -c 4 -T 3600"));
    std::thread::sleep(Duration::from_secs(1));
    Ok(Busy { pid: server.pid(), _keep: Box::new((load, Postmaster(server), session)) })
}

/// Backends leave their parent's process group, so it must end them itself.
struct Postmaster(Running);

impl Drop for Postmaster {
    fn drop(&mut self) {
        self.0.signal(libc::SIGQUIT);
        self.0.wait();
    }
}
