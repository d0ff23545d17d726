//! Installs the libraries of `tests/applications`, and compiles the programs that are in Java.

use std::fs;
use std::process::Command;

use anyhow::Result;
use stackpulse_tests::Runtime;

use crate::runtimes::install_version;
use crate::shell::{Run, apt, command, once, path_with, root};

/// Tomcat and H2 are of the last series that run on Java 8. The sources are for javac to compile.
const JARS: &str = "tools.profiler:async-profiler:4.6 com.h2database:h2:2.2.224 \
    org.apache.tomcat.embed:tomcat-embed-core:9.0.125 org.apache.tomcat:tomcat-annotations-api:9.0.125 \
    org.apache.commons:commons-lang3:3.17.0:jar:sources";
/// The last of each that run on Node 18 and are written in JavaScript.
const MODULES: &str = "fastify@4.29.1 typescript@5.9.3";

pub fn install() -> Result<()> {
    apt("postgresql")?;
    java()?;
    node()
}

fn java() -> Result<()> {
    install_version(Runtime::Java, "8")?;
    let tool = |name| Command::new(Runtime::Java.tool("8", name));
    let folder = once("applications-java", |folder| {
        apt("maven")?;
        fs::create_dir(folder)?;
        for jar in JARS.split_whitespace() {
            command(
                "mvn --quiet --batch-mode dependency:copy -DoutputDirectory=. -Dmdep.stripVersion",
            )
            .arg(format!("-Dartifact={jar}"))
            .current_dir(folder)
            .run()?;
        }
        tool("jar").args(["xf", "commons-lang3-sources.jar", "org"]).current_dir(folder).run()?;
        Ok(fs::remove_file(folder.join("commons-lang3-sources.jar"))?)
    })?;
    let sources = ["Compile.java", "Database.java", "Peer.java", "Shop.java"];
    tool("javac")
        .args(["-d", ".", "-classpath", "*"])
        .args(sources.map(|name| root().join("tests/applications").join(name)))
        .current_dir(folder)
        .run()
}

fn node() -> Result<()> {
    install_version(Runtime::Node, "26")?;
    once("applications-node", |folder| {
        command(&format!("npm install --silent --ignore-scripts {MODULES} --prefix"))
            .arg(folder)
            .env("PATH", path_with(Runtime::Node.prefix("26").join("bin")))
            .run()
    })
    .map(drop)
}
