//! The Debian package, and a check of it once it is installed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use stackpulse_tests::{Folded, Session};

use crate::shell::{Run, apt, as_root, command, root};

pub const PACKAGES: &str = "binutils dpkg-dev";
const NAME: &str = "stackpulse";
const UNIT: &str = "lib/systemd/system/stackpulse.service";
const OPTIONS: &str = "etc/stackpulse/agent.toml";

#[derive(clap::Args)]
pub struct Args {
    /// Package the dev build, which is quicker to make
    #[arg(long)]
    dev: bool,
    /// Then install the package, record with it, and remove it
    #[arg(long)]
    check: bool,
}

impl Args {
    pub fn run(self) -> Result<()> {
        apt(PACKAGES)?;
        let (flag, built) =
            if self.dev { ("", "target/debug") } else { ("--release", "target/release") };
        let targets = "--workspace --bin stackpulse-user --example manuals";
        command(&format!("cargo build --quiet --locked {targets} {flag}")).run()?;
        let folder = root().join("target/package-deb");
        let _ = fs::remove_dir_all(&folder);
        let tree = folder.join("debian").join(NAME);
        stage(&root().join(built), &tree)?;
        let deb = seal(&folder, &tree, self.dev)?;
        println!("{}", deb.display());
        if self.check { check(&deb) } else { Ok(()) }
    }
}

fn install(from: impl AsRef<Path>, to: &Path, mode: &str) -> Result<()> {
    command("install -D --mode").arg(mode).arg(from.as_ref()).arg(to).run()
}

/// Lays out the files as they are installed.
fn stage(built: &Path, tree: &Path) -> Result<()> {
    let program = tree.join("usr/bin/stackpulse-user");
    install(built.join("stackpulse-user"), &program, "755")?;
    // The symbols stay, so that stackpulse can profile itself.
    command("strip --strip-debug").arg(program).run()?;
    install("packaging/stackpulse.service", &tree.join(UNIT), "644")?;
    install("packaging/agent.toml", &tree.join(OPTIONS), "644")?;
    for script in ["postinst", "prerm"] {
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

/// Adds the control file, and builds the package in `folder`.
fn seal(folder: &Path, tree: &Path, is_quick: bool) -> Result<PathBuf> {
    // dpkg-shlibdeps wants to be in a source package.
    fs::write(folder.join("debian/control"), format!("Source: {NAME}\n"))?;
    let mut shlibdeps = command("dpkg-shlibdeps --warnings=0 -O");
    let libraries =
        shlibdeps.arg(tree.join("usr/bin/stackpulse-user")).current_dir(folder).read()?;
    let libraries = libraries.strip_prefix("shlibs:Depends=").context("no libraries were found")?;
    let (version, arch) = (env!("CARGO_PKG_VERSION"), command("dpkg --print-architecture").read()?);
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

fn check(deb: &Path) -> Result<()> {
    apt("systemd")?;
    let is_known = command("dpkg-query --status").arg(NAME).output()?.status.success();
    ensure!(!is_known, "{NAME} is installed, and the check would remove it");
    let checked = as_root("dpkg --install").arg(deb).run().and_then(|()| use_installed(deb));
    checked.and(as_root("dpkg --purge").arg(NAME).run())
}

fn use_installed(deb: &Path) -> Result<()> {
    command("systemd-analyze verify --recursive-errors=no").arg(format!("/{UNIT}")).run()?;
    command("/usr/bin/stackpulse-user agent --check --config").arg(format!("/{OPTIONS}")).run()?;
    let complete = "source /usr/share/bash-completion/completions/stackpulse-user
        COMP_WORDS=(stackpulse-user agent --rot) COMP_CWORD=2
        $(complete -p stackpulse-user | sed 's/.*-F //; s/ .*//') stackpulse-user --rot agent; echo $COMPREPLY";
    ensure!(command("bash -c").arg(complete).read()? == "--rotate", "bash does not complete");

    // Images for containers leave out manuals, so this one is read from the package.
    let session = Session::with("inline-gcc");
    command("dpkg-deb --extract").arg(deb).arg(session.path("files")).run()?;
    let page = session.path("files/usr/share/man/man1/stackpulse-user-agent.1.gz");
    ensure!(
        command("zcat").arg(page).read()?.contains("max\\-overhead"),
        "the manual lacks options"
    );

    let mut record = as_root("/usr/bin/stackpulse-user -q -F 499 -o out.folded -- ./run 1");
    record.current_dir(session.path("")).run()?;
    let folded = Folded::parse(&fs::read_to_string(session.path("out.folded"))?);
    folded.at_least(90.0, "^run;_start;.*main;");
    println!("The installed package has recorded {} samples.", folded.total());
    Ok(())
}
