//! Our stacks on real Java, Node and Ruby programs, beside those of each runtime's best profiler.

use std::path::Path;

use anyhow::Result;
use stackpulse_tests::applications::{Application, Hottest, Peer, percent_named, percent_whole};
use stackpulse_tests::{Folded, Runtime};

use crate::runtimes::install_version;

/// Of the application's CPU time: first for us alone, and then for both profilers at once.
const SECONDS: f64 = 4.0;

pub fn java(program: &Path) -> Result<()> {
    println!(
        "| 999 Hz | JDK | Whole, % | async-profiler's | Of the 20 hottest, agree (without inlining) |"
    );
    let applications = [Application::Javac, Application::Tomcat, Application::H2];
    rows(program, Runtime::Java, &applications, |_, theirs| theirs.percent(Peer::WHOLE_IN_JAVA))
}

pub fn node(program: &Path) -> Result<()> {
    println!("| 999 Hz | Node | Whole, % | Frames named, % | Of the 20 hottest, agree |");
    let applications = [Application::TypeScript, Application::Fastify];
    rows(program, Runtime::Node, &applications, |ours, _| percent_named(ours))
}

/// `figure` makes the fourth column from our stacks and the peer's.
fn rows(
    program: &Path,
    runtime: Runtime,
    applications: &[Application],
    figure: impl Fn(&Folded, &Folded) -> f64,
) -> Result<()> {
    println!("|---|---|---|---|---|");
    crate::applications::install()?;
    let mut versions: Vec<&str> = runtime.versions().collect();
    versions.sort_by_key(|version| version.parse::<u32>().ok());
    versions.iter().try_for_each(|version| install_version(runtime, version))?;
    for application in applications {
        for version in &versions {
            let mut instance = application.start(version);
            let ours = instance.record(program, SECONDS);
            let both = instance.record_with_peer(program, SECONDS);
            let (whole, figure) = (percent_whole(&ours), figure(&ours, &both[1]));
            let count = |recordings: &[Folded; 2]| Hottest::of(runtime, recordings).agreeing();
            let agreeing = if runtime == Runtime::Java {
                let compiled = instance.without_inlined(program, &both[1]);
                format!("{} ({})", count(&both), count(&compiled))
            } else {
                count(&both).to_string()
            };
            println!("| {application:?} | {version} | {whole:.2} | {figure:.2} | {agreeing} |");
        }
    }
    Ok(())
}
