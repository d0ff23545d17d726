//! The Debian package, the static programs and the container image, and their checks.

mod bundle;
mod check;
mod deb;
mod image;
mod standalone;

use std::fs;

use anyhow::Result;

use crate::shell::{Run, apt, command, root};

pub use check::prepare;

pub const PACKAGES: &str = "binutils ca-certificates dpkg-dev umoci";
const NAME: &str = "stackpulse";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const PROGRAM: &str = "usr/bin/stackpulse-user";

#[derive(clap::Args)]
pub struct Args {
    /// Package the dev build, which is quicker to make
    #[arg(long)]
    dev: bool,
    /// Then run the service and the image in an emulated Debian 12
    #[arg(long)]
    check: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Profile {
    Dev,
    Release,
}

impl Profile {
    fn flag(self) -> &'static str {
        if self == Self::Dev { "" } else { "--release" }
    }

    fn folder(self) -> &'static str {
        if self == Self::Dev { "debug" } else { "release" }
    }
}

impl Args {
    pub fn run(self) -> Result<()> {
        apt(PACKAGES)?;
        let profile = if self.dev { Profile::Dev } else { Profile::Release };
        let (flag, built) = (profile.flag(), root().join("target").join(profile.folder()));
        let targets = "--workspace --bin stackpulse-user --example manuals";
        command(&format!("cargo build --quiet --locked {targets} {flag}")).run()?;
        let folder = root().join("target/package-deb");
        let _ = fs::remove_dir_all(&folder);
        let staged = deb::Staged::new(&built, &folder)?;
        let deb = staged.seal(VERSION, &folder, self.dev)?;
        let program = standalone::native(profile, &folder)?;
        let image = image::build(&program, &staged.tree, &folder)?;
        println!("{}\n{}\n{}", deb.display(), image.display(), program.display());
        if cfg!(target_arch = "x86_64") {
            println!("{}", standalone::aarch64(profile, &folder)?.display());
        }
        if self.check { check::run(&staged, &deb, &image, &program) } else { Ok(()) }
    }
}
