//! Makes of the image and the manifest what a kubelet and its runtime would hand to runc.
//! <https://github.com/opencontainers/runtime-spec/blob/main/config.md>

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{NAME, VERSION};
use crate::shell::{Run, command};

/// All that Linux 6.1 has.
const CAPABILITIES: &str = "AUDIT_CONTROL AUDIT_READ AUDIT_WRITE BLOCK_SUSPEND BPF \
    CHECKPOINT_RESTORE CHOWN DAC_OVERRIDE DAC_READ_SEARCH FOWNER FSETID IPC_LOCK IPC_OWNER KILL LEASE \
    LINUX_IMMUTABLE MAC_ADMIN MAC_OVERRIDE MKNOD NET_ADMIN NET_BIND_SERVICE NET_BROADCAST NET_RAW \
    PERFMON SETFCAP SETGID SETPCAP SETUID SYSLOG SYS_ADMIN SYS_BOOT SYS_CHROOT SYS_MODULE SYS_NICE \
    SYS_PACCT SYS_PTRACE SYS_RAWIO SYS_RESOURCE SYS_TIME SYS_TTY_CONFIG WAKE_ALARM";

/// Unpacks the image in `archive` into `bundle`, to run as the pod's container on the node `node-1`.
pub fn of_pod(archive: &Path, pod: &Value, bundle: &Path) -> Result<()> {
    let container = &pod["containers"][0];
    ensure!(container["image"] == format!("{NAME}:{VERSION}"), "the manifest has another image");
    let layout = tempfile::tempdir()?;
    command("tar --extract --file").arg(archive).current_dir(&layout).run()?;
    let image = format!("{}:{VERSION}", layout.path().display());
    command("umoci unpack --rootless --image").arg(image).arg(bundle).run()?;

    let path = bundle.join("config.json");
    let unpacked: Value = serde_json::from_slice(&fs::read(&path)?)?;
    let arguments = list(&unpacked["process"]["args"]).chain(list(&container["args"]));
    let arguments = arguments.filter_map(|it| Some(it.as_str()?.replace("$(NODE)", "node-1")));
    let is_privileged = container["securityContext"]["privileged"] == true;
    let held = CAPABILITIES.split_whitespace().filter(|_| is_privileged);
    let held: Vec<String> = held.map(|name| format!("CAP_{name}")).collect();
    let own_namespaces = [("pid", pod["hostPID"] != true), ("cgroup", !is_privileged)];
    let own_namespaces = own_namespaces.into_iter().filter_map(|(it, is_own)| is_own.then_some(it));
    let namespaces = own_namespaces.chain(["ipc", "mount", "network", "uts"]);
    let limit = container["resources"]["limits"]["memory"].as_str();
    let mib: u64 = limit.and_then(|it| it.strip_suffix("Mi")).context("no limit in Mi")?.parse()?;
    let config = json!({
        "ociVersion": unpacked["ociVersion"],
        "root": { "path": "rootfs", "readonly": container["securityContext"]["readOnlyRootFilesystem"] },
        "process": {
            "args": arguments.collect::<Value>(),
            "env": unpacked["process"]["env"],
            "cwd": "/",
            "capabilities": { "bounding": held, "effective": held, "permitted": held },
        },
        "mounts": mounts(pod)?,
        "linux": {
            "namespaces": namespaces.map(|kind| json!({ "type": kind })).collect::<Value>(),
            "resources": { "memory": { "limit": mib << 20 } },
        },
    });
    Ok(fs::write(path, config.to_string())?)
}

/// In a cluster that has no secrets.
fn mounts(pod: &Value) -> Result<Value> {
    let system =
        [("proc", "/proc"), ("tmpfs", "/dev"), ("sysfs", "/sys"), ("cgroup", "/sys/fs/cgroup")];
    let mut mounts: Vec<Value> =
        system.map(|(kind, at)| json!({ "type": kind, "source": kind, "destination": at })).into();
    for mount in list(&pod["containers"][0]["volumeMounts"]) {
        let (name, at) = (&mount["name"], &mount["mountPath"]);
        let volume = list(&pod["volumes"]).find(|volume| volume["name"] == *name);
        let volume = volume.with_context(|| format!("there is no volume {name}"))?;
        let access = if mount["readOnly"] == true { "ro" } else { "rw" };
        mounts.push(if let Some(path) = volume["hostPath"]["path"].as_str() {
            json!({ "source": path, "destination": at, "options": ["rbind", access] })
        } else {
            ensure!(volume["secret"]["optional"] == true, "the pod would wait for {name}");
            json!({ "type": "tmpfs", "source": "tmpfs", "destination": at, "options": [access] })
        });
    }
    Ok(mounts.into())
}

fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}
