//! The container image: the static program and the root certificates, in an OCI archive.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{NAME, PROGRAM, VERSION};
use crate::shell::{Run, command};

const TAR: &str = "tar --create --sort=name --owner=0 --group=0 --numeric-owner --file";
const CERTIFICATES: &str = "/etc/ssl/certs/ca-certificates.crt";
/// The terms of what is taken from this host.
const BORROWED: [&str; 3] = ["ca-certificates", "libc6", "libgcc-s1"];

/// Takes our terms from the package's `tree`, and builds the archive in `folder`.
pub fn build(program: &Path, tree: &Path, folder: &Path) -> Result<PathBuf> {
    let work = tempfile::tempdir()?;
    let files = work.path().join("files");
    fs::create_dir_all(files.join("tmp"))?;
    let copy = || {
        let mut cp = command("cp --dereference --parents --target-directory");
        cp.arg(&files);
        cp
    };
    let terms = |package: &str| format!("usr/share/doc/{package}/copyright");
    command("install -D").arg(program).arg(files.join(PROGRAM)).run()?;
    copy().arg(terms(NAME)).current_dir(tree).run()?;
    copy().arg(CERTIFICATES).args(BORROWED.map(terms)).current_dir("/").run()?;
    command("chmod -R u=rwX,go=rX").arg(&files).run()?;
    // `umoci insert` would leave the layer without its end.
    command(&format!("{TAR} layer.tar --directory files .")).current_dir(&work).run()?;

    let image = format!("--image layout:{VERSION}");
    for step in [
        "init --layout layout".into(),
        format!("new {image}"),
        format!("raw add-layer {image} layer.tar"),
        format!("config {image} --config.entrypoint /{PROGRAM} --config.env PATH=/usr/bin"),
        "gc --layout layout".into(),
    ] {
        command(&format!("umoci {step}")).current_dir(&work).run()?;
    }
    let arch = command("dpkg --print-architecture").read()?;
    let archive = folder.join(format!("{NAME}_{VERSION}_{arch}.oci.tar"));
    let mut tar = command(TAR);
    tar.arg(&archive).args(["oci-layout", "index.json", "blobs"]);
    tar.current_dir(work.path().join("layout")).run()?;
    Ok(archive)
}
