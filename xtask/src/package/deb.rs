//! The Debian package.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{NAME, PROGRAM};
use crate::shell::{Run, command};

const OPTIONS: &str = "etc/stackpulse/agent.toml";

/// The files as they are installed.
pub struct Staged {
    pub tree: PathBuf,
    /// The packages that the program needs.
    libraries: String,
}

impl Staged {
    /// Takes the program from `built`, and works in `folder`.
    pub fn new(built: &Path, folder: &Path) -> Result<Self> {
        let tree = folder.join("debian").join(NAME);
        stage(built, &tree)?;
        // dpkg-shlibdeps wants to be in a source package.
        fs::write(folder.join("debian/control"), format!("Source: {NAME}\n"))?;
        let mut shlibdeps = command("dpkg-shlibdeps --warnings=0 -O");
        let found = shlibdeps.arg(tree.join(PROGRAM)).current_dir(folder).read()?;
        let libraries = found.strip_prefix("shlibs:Depends=").context("no libraries were found")?;
        Ok(Self { tree, libraries: libraries.into() })
    }

    /// Adds the control file, and builds the package in `folder`.
    pub fn seal(&self, version: &str, folder: &Path, is_quick: bool) -> Result<PathBuf> {
        let Self { tree, libraries } = self;
        let arch = command("dpkg --print-architecture").read()?;
        let size = command("du -sk").arg(tree).read()?;
        let control = format!(
            "Package: {NAME}\nVersion: {version}\nArchitecture: {arch}\nSection: devel\n\
             Priority: optional\nMaintainer: The stackpulse developers\nInstalled-Size: {}\n\
             Depends: {libraries}\nRecommends: ca-certificates\n\
             Description: Linux profiler that gets whole stacks without frame pointers\n \
             It samples a process, a cgroup or the host at very low cost, once or for good.\n",
            size.split('\t').next().unwrap_or_default()
        );
        fs::write(tree.join("DEBIAN/control"), control)?;
        let deb = folder.join(format!("{NAME}_{version}_{arch}.deb"));
        let compression = if is_quick { "-Znone" } else { "-Zxz" };
        command("dpkg-deb --root-owner-group")
            .args([compression, "--build"])
            .arg(tree)
            .arg(&deb)
            .read()?;
        Ok(deb)
    }
}

fn install(from: impl AsRef<Path>, to: &Path, mode: &str) -> Result<()> {
    command("install -D --mode").arg(mode).arg(from.as_ref()).arg(to).run()
}

/// Lays out the files as they are installed.
fn stage(built: &Path, tree: &Path) -> Result<()> {
    let program = tree.join(PROGRAM);
    install(built.join("stackpulse-user"), &program, "755")?;
    // The symbols stay, so that stackpulse can profile itself.
    command("strip --strip-debug").arg(program).run()?;
    install(
        "packaging/stackpulse.service",
        &tree.join("lib/systemd/system/stackpulse.service"),
        "644",
    )?;
    install(
        "packaging/stackpulse.sysusers",
        &tree.join("usr/lib/sysusers.d/stackpulse.conf"),
        "644",
    )?;
    install("packaging/agent.toml", &tree.join(OPTIONS), "644")?;
    for script in ["postinst", "prerm", "postrm"] {
        install("packaging/maintain.sh", &tree.join("DEBIAN").join(script), "755")?;
    }
    fs::write(tree.join("DEBIAN/conffiles"), format!("/{OPTIONS}\n"))?;

    let manual = tree.join("usr/share/doc").join(NAME);
    install("packaging/daemonset.yaml", &manual.join("packaging/daemonset.yaml"), "644")?;
    command("cp -r README.md docs").arg(&manual).run()?;
    let terms = "You may use stackpulse under the MIT license below, or under the Apache License 2.0 in\n\
                 /usr/share/common-licenses/Apache-2.0.";
    fs::write(
        manual.join("copyright"),
        format!("{terms}\n\n{}", fs::read_to_string("LICENSE-MIT")?),
    )?;
    std::process::Command::new(built.join("examples/manuals")).arg(tree.join("usr")).run()?;
    command("gzip -9 --no-name --recursive").arg(tree.join("usr/share/man")).run()?;
    command("chmod -R u=rwX,go=rX").arg(tree).run()
}
