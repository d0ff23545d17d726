//! Real programs at work. Each runs until its value is dropped.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};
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
        self.start_by(None)
    }

    /// A server is run by `wrapper`, which changes its user.
    pub fn start_by(self, wrapper: Option<&str>) -> Result<Busy> {
        apt("golang-go libc6-dbg make postgresql redis-server redis-tools")?;
        match self {
            Self::Redis => {
                let redis = Redis::busy_by(wrapper.unwrap_or_default(), 16);
                Ok(Busy { pid: redis.pid(), _keep: Box::new(redis) })
            }
            Self::PostgreSql => {
                let server = PostgreSql::busy(wrapper)?;
                Ok(Busy { pid: server.pid(), _keep: Box::new(server) })
            }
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
pub fn crate_source(name: &str) -> Result<String> {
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

/// A server whose backends are already serving pgbench over a Unix socket.
pub struct PostgreSql {
    load: Running,
    server: Postmaster,
    tools: Tools,
}

/// Runs PostgreSQL's programs as their user, on the server in this folder.
struct Tools {
    prefix: String,
    session: Session,
}

impl Tools {
    fn command(&self, line: &str) -> Command {
        let mut command = self.session.tool(&format!("{}/{line}", self.prefix));
        command.env("PGDATABASE", "postgres").env("PGHOST", self.session.path(""));
        command
    }

    fn quiet(&self, line: &str) -> Command {
        let mut command = self.command(line);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        command
    }
}

impl PostgreSql {
    pub fn busy(wrapper: Option<&str>) -> Result<Self> {
        let wrapper = wrapper.unwrap_or("setpriv --reuid postgres --regid postgres --clear-groups");
        let session = Session::empty();
        fs::set_permissions(session.path(""), fs::Permissions::from_mode(0o777))?;
        let folder = fs::read_dir("/usr/lib/postgresql")?.next().context("no PostgreSQL")??.path();
        let tools = Tools { prefix: format!("{wrapper} {}/bin", folder.display()), session };
        tools.quiet("initdb --no-sync -D data").run()?;
        let mut server = tools.quiet("postgres -D data -c listen_addresses= -c fsync=off -k");
        let server = Postmaster(Running::start(server.arg(tools.session.path(""))));
        wait_until("PostgreSQL is ready", || tools.quiet("pg_isready").run().is_ok());
        tools.quiet("pgbench -i -s 5").run()?;
        let load = Running::start(&mut tools.quiet("pgbench -c 4 -T 3600"));
        std::thread::sleep(Duration::from_secs(1));
        Ok(Self { load, server, tools })
    }

    /// The postmaster's.
    pub fn pid(&self) -> u32 {
        self.server.0.pid()
    }

    pub fn client_pid(&self) -> u32 {
        self.load.pid()
    }

    /// Each of pgbench's takes an id.
    pub fn transactions(&self) -> Result<u64> {
        Ok(self.tools.command("psql -XAtc").arg("select txid_current()").read()?.trim().parse()?)
    }
}

/// Backends leave their parent's process group, so it must end them itself.
struct Postmaster(Running);

impl Drop for Postmaster {
    fn drop(&mut self) {
        self.0.signal(libc::SIGQUIT);
        self.0.wait();
    }
}
