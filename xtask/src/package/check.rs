//! Checks the manifest against the API's schema, and runs all that is packaged in a guest.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;
use stackpulse_tests::fixture;

use super::deb::Staged;
use super::{VERSION, bundle};
use crate::guest::{self, Guest};
use crate::readers;
use crate::shell::{Run, apt, as_root, cache, command, once};

const MANIFEST: &str = "packaging/daemonset.yaml";
/// It holds the schemas of Kubernetes up to its own version.
const VALIDATOR: &str = "kubernetes-validate==1.37.0";

/// Downloads and builds all that [`run`] needs.
pub fn prepare() -> Result<()> {
    validator().and_then(|_| system()).map(drop)
}

pub fn run(staged: &Staged, deb: &Path, image: &Path, program: &Path) -> Result<()> {
    check_manuals(&staged.tree)?;
    let share = tempfile::tempdir()?;
    let path = |name: &str| share.path().join(name);
    bundle::of_pod(image, &checked_manifest()?["spec"]["template"]["spec"], &path("agent"))?;
    fs::copy(program, path("standalone"))?;
    fs::copy(deb, path("first.deb"))?;
    fs::rename(staged.seal(&format!("{VERSION}+1"), share.path(), true)?, path("second.deb"))?;
    for name in ["jit-perf-map", "static"] {
        fs::copy(fixture::built(name).join("run"), path(name))?;
    }
    command("cp -r xtask/vm/deploy").arg(share.path()).run()?;
    let mut boot = Guest::Linux6_1.script("boot.sh");
    boot.arg(share.path())
        .arg("bash deploy/service.sh && bash deploy/pods.sh && bash deploy/standalone.sh");
    // The second CPU comes online in a test.
    boot.env("VM_ROOT", system()?).env("VM_APPEND", "maxcpus=1").run()
}

fn system() -> Result<String> {
    apt(&format!("{} mmdebstrap", guest::PACKAGES))?;
    // It must not become root's.
    fs::create_dir_all(cache("vm"))?;
    as_root("bash xtask/vm/system.sh 6.1").read()
}

/// The folder with its programs.
fn validator() -> Result<PathBuf> {
    let venv = once(&VALIDATOR.replace("==", "-"), |prefix| {
        readers::install()?;
        readers::tool("python -m venv")?.arg(prefix).run()?;
        Command::new(prefix.join("bin/pip")).args(["install", "--quiet", VALIDATOR]).run()
    })?;
    Ok(venv.join("bin"))
}

fn checked_manifest() -> Result<Value> {
    let programs = validator()?;
    let validate = |manifest: &Path| {
        Command::new(programs.join("kubernetes-validate")).arg("--strict").arg(manifest).output()
    };
    let real = validate(MANIFEST.as_ref())?;
    ensure!(real.status.success(), "{}", String::from_utf8_lossy(&real.stdout));
    // The validator passes a kind for which it finds no schema.
    let misspelt = tempfile::NamedTempFile::with_suffix(".yaml")?;
    fs::write(&misspelt, fs::read_to_string(MANIFEST)?.replace("hostPID", "hostPid"))?;
    ensure!(!validate(misspelt.path())?.status.success(), "the schema was not applied");

    let to_json = "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1]))))";
    let json = Command::new(programs.join("python")).args(["-c", to_json, MANIFEST]).read()?;
    Ok(serde_json::from_str(&json)?)
}

fn check_manuals(tree: &Path) -> Result<()> {
    let complete = "source usr/share/bash-completion/completions/stackpulse-user
        COMP_WORDS=(stackpulse-user agent --rot) COMP_CWORD=2
        $(complete -p stackpulse-user | sed 's/.*-F //; s/ .*//') stackpulse-user --rot agent; echo $COMPREPLY";
    let completed = command("bash -c").arg(complete).current_dir(tree).read()?;
    ensure!(completed == "--rotate", "bash does not complete");
    let page =
        command("zcat").arg(tree.join("usr/share/man/man1/stackpulse-user-agent.1.gz")).read();
    ensure!(page?.contains("max\\-overhead"), "the manual lacks options");
    Ok(())
}
