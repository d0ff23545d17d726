//! What we and a profiler inside the runtime cost a server, of which two copies take turns.

use std::path::Path;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use stackpulse_tests::applications::{Application, Instance, Peer};
use stackpulse_tests::{Running, cpu_of};

use super::cost::{estimate, median, verdict};
use super::turns::{Twin, percent, ratio, running, take_turns};
use crate::applications;
use crate::runtimes::install_version;

const ROUNDS: usize = 7;
const TURN: Duration = Duration::from_millis(40);
/// For each copy, in one spell.
const TURNS: u32 = 20;
const WARM_UP_S: f64 = 15.0;

pub fn java(program: &Path) -> Result<()> {
    compare(program, Application::Tomcat, "25", "async-profiler")
}

pub fn node(program: &Path) -> Result<()> {
    compare(program, Application::Fastify, "26", "`--cpu-prof`")
}

fn compare(program: &Path, application: Application, version: &str, peer: &str) -> Result<()> {
    applications::install()?;
    install_version(application.runtime(), version)?;
    let mut twins = [(); 2].map(|()| {
        let twin = application.start(version);
        twin.running.let_work(WARM_UP_S);
        twin.running.suspend();
        twin
    });
    let (mut ours, mut own, mut theirs, mut rss_mb) = (vec![], vec![], vec![], 0.0f64);
    for _ in 0..ROUNDS {
        let [mut with_ours, mut with_both, mut with_theirs] = [1.0; 3];
        for _ in 0..2 {
            let mut recorder = running(&mut twins[0], |twin| {
                let recorder = twin.start_recording(program);
                // Files are read for their names after the first second.
                sleep(Duration::from_millis(1400));
                recorder
            });
            let [ratio, ratio_with_own] = spell(&twins, Some(&recorder));
            rss_mb = rss_mb.max(recorder.megabytes("VmHWM"));
            recorder.finish(libc::SIGTERM);
            (with_ours, with_both) = (with_ours * ratio, with_both * ratio_with_own);

            let peer = running(&mut twins[0], Peer::start);
            with_theirs *= spell(&twins, None)[0];
            let samples = running(&mut twins[0], |twin| peer.stop(twin)).total();
            let least = (TURN * TURNS).as_millis() as u64 / 4;
            ensure!(samples >= least, "the peer took only {samples} samples; is the machine busy?");
            twins.reverse();
        }
        ours.push(percent(with_both));
        own.push(percent(with_both) - percent(with_ours));
        theirs.push(percent(with_theirs));
    }
    println!(
        "| More CPU per request at 999 Hz | Ours, with our own | Our own | {peer} | Ratio | Our RSS, MB |"
    );
    println!("|---|---|---|---|---|---|");
    let cells = [&ours, &own, &theirs].map(|it| estimate(it)).join(" | ");
    // Noise can make the peer's cost negative, which no cost of ours meets.
    let ratio = verdict(median(ours) / median(theirs).max(0.0), 1.0);
    println!("| {application:?} on {version} | {cells} | {ratio} | {rss_mb:.0} |");
    Ok(())
}

impl Twin for Instance {
    fn driver(&self) -> &Running {
        &self.running
    }

    fn totals(&self) -> [f64; 2] {
        [cpu_of(self.running.pid()), self.requests() as f64]
    }
}

/// The first twin's CPU time per request over the second's: without the recorder's, and with it.
fn spell(twins: &[Instance; 2], recorder: Option<&Running>) -> [f64; 2] {
    let own = || recorder.map_or(0.0, |recorder| cpu_of(recorder.pid()));
    let before = own();
    let [[cpu, requests], other] = take_turns(twins, TURN, TURNS);
    [cpu, cpu + own() - before].map(|cpu| ratio([[cpu, requests], other]))
}
