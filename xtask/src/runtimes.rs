//! Installs the language runtimes that tests and benchmarks record, and their peers and
//! applications. `stackpulse_tests::Runtime` lists the versions, and finds them.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use stackpulse_tests::Runtime;

use crate::php;
use crate::shell::{Run, apt, command, conda, once, unpack_debs};

const NODE_LIBRARIES: &str = "libbrotli1 libc-ares2 libicu72 libnghttp2-14 libuv1";

/// What every run of the tests needs.
pub fn install() -> Result<()> {
    for runtime in Runtime::ALL {
        runtime.usual_versions().iter().try_for_each(|it| install_version(runtime, it))?;
    }
    for version in ["1.18", "1.26"] {
        conda(&format!("go-{version}"), &format!("go-nocgo={version}"))?;
    }
    php::site()?;
    venv("flask", "flask==3.1.3 gunicorn==27.0.1")?;
    py_spy().map(drop)
}

/// What the tests in the modules named `full` need besides.
pub fn install_full() -> Result<()> {
    for runtime in Runtime::ALL {
        runtime.other_versions().iter().try_for_each(|it| install_version(runtime, it))?;
    }
    apt("puma ruby-rack")?;
    rbspy().map(drop)
}

pub fn install_version(runtime: Runtime, version: &str) -> Result<()> {
    let from_conda = |package: &str| {
        let package = format!("{package}={}", version.trim_end_matches('t'));
        conda(&runtime.folder_name(version), &package).map(drop)
    };
    match (runtime, version) {
        (Runtime::Java, "debian") => apt("openjdk-17-jdk-headless"),
        (Runtime::Java, _) => from_conda("openjdk"),
        (Runtime::Node, "debian") => debians_node(),
        (Runtime::Node, _) => from_conda("nodejs"),
        (Runtime::Php, "debian") => apt("php8.2-cli php8.2-opcache"),
        (Runtime::Php, "8.4") => php::of_debian_13(),
        (Runtime::Php, _) => from_conda("php"),
        (Runtime::Python, "debian") => apt("python3"),
        (Runtime::Python, _) if version.ends_with('t') => from_conda("python-freethreading"),
        (Runtime::Python, _) => from_conda("python"),
        (Runtime::Ruby, "debian") => apt("ruby3.1"),
        (Runtime::Ruby, _) => from_conda("ruby"),
    }
}

/// Debian's packages conflict with any other Node on the system, so they are only unpacked. The
/// library reads some modules from `/usr/share`, so `bin/node` mounts them there, for itself alone.
fn debians_node() -> Result<()> {
    const LAUNCHER: &str = r#"#!/usr/bin/env -S unshare --mount sh -e
usr=${0%/bin/node}/usr
mount --bind "$usr/share" /usr/share
LD_LIBRARY_PATH=$(echo "$usr"/lib/*-linux-gnu) exec "$usr/bin/node" "$@"
"#;
    apt(NODE_LIBRARIES)?;
    once(&Runtime::Node.folder_name("debian"), |prefix| {
        unpack_debs(prefix, &node_packages()?)?;
        fs::create_dir(prefix.join("bin"))?;
        fs::write(prefix.join("bin/node"), LAUNCHER)?;
        Ok(fs::set_permissions(prefix.join("bin/node"), fs::Permissions::from_mode(0o755))?)
    })
    .map(drop)
}

/// Another source may offer a newer `nodejs`, so that one is asked for by the library's version.
fn node_packages() -> Result<String> {
    let offers = command("apt-cache madison libnode108").read()?;
    let version = offers.split('|').nth(1).context("apt does not know libnode108")?.trim();
    Ok(format!("nodejs={version} libnode108 node-acorn node-cjs-module-lexer node-undici"))
}

/// Debian's runtimes, with the libraries that they load and a guest lacks.
pub fn guest_packages() -> Result<String> {
    let php = "php8.2-cli php8.2-opcache libargon2-1 libbsd0 libedit2 libmd0 libpcre2-8-0 \
               libsodium23 libtinfo6 libxml2 tzdata";
    let ruby = "ruby3.1 libruby3.1 libcrypt1 libgmp10";
    Ok(format!("openjdk-17-jre-headless {} {NODE_LIBRARIES} {php} {ruby}", node_packages()?))
}

fn venv(name: &str, packages: &str) -> Result<PathBuf> {
    install_version(Runtime::Python, "3.12")?;
    once(name, |prefix| {
        Command::new(Runtime::Python.program("3.12")).args(["-m", "venv"]).arg(prefix).run()?;
        let mut pip = Command::new(prefix.join("bin/pip"));
        pip.args(["install", "--quiet"]).args(packages.split_whitespace()).run()
    })
}

pub fn py_spy() -> Result<PathBuf> {
    Ok(venv("py-spy", "py-spy==0.4.4")?.join("bin/py-spy"))
}

pub fn rbspy() -> Result<PathBuf> {
    Ok(conda("rbspy", "rbspy")?.join("bin/rbspy"))
}
