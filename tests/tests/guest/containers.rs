//! Containers that run one program, laid out as the kubelet and each runtime do.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;
use stackpulse_tests::{Running, wait_until};

use crate::machine::Machine;

const UID: &str = "0f5d2c1e_7a3b_4c8d_9e6f_1a2b3c4d5e6f";

/// With the kubelet's folder, and a hierarchy of version 1 in `v1`.
fn node() -> Machine {
    let mut machine = Machine::with("static");
    machine.change("mkdir -p /var/log/containers", "rm -r /var/log/containers");
    machine.change("mkdir v1; mount -t cgroup -o freezer none v1", "umount v1");
    machine
}

/// Runs `script` in a new cgroup.
fn start_in(machine: &mut Machine, folder: &str, script: &str) -> Running {
    machine.change(&format!("mkdir -p {folder}"), &format!("rmdir -p {folder}"));
    let script = format!("echo $$ >{folder}/cgroup.procs; {script}");
    let running = Running::start(&mut machine.shell(&script));
    let members = machine.path(folder).join("cgroup.procs");
    wait_until("it has moved", || !fs::read(&members).unwrap().is_empty());
    running
}

fn link(machine: &Machine, names: &str, id: &str) {
    machine.sh(&format!("ln -s /var/log/pods/0.log /var/log/containers/{names}-{id}.log"));
}

/// The labels of each thread of the program that `filter` keeps.
fn labels(machine: &Machine, filter: &str) -> BTreeSet<String> {
    let info = machine.run(&format!("info --json --process run {filter}"));
    let info: Value = serde_json::from_str(&info).unwrap();
    let row = |thread: &Value| {
        let keys = ["namespace", "pod", "container_name", "workload", "unit"];
        keys.iter().filter_map(|key| thread["labels"][key].as_str()).collect::<Vec<_>>().join(" ")
    };
    info["threads"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn pods_and_units_are_told_apart_for_each_runtime_and_version_of_cgroups() {
    let mut machine = node();
    let slice = format!("/sys/fs/cgroup/kubepods.slice/kubepods-pod{UID}.slice");
    let pods = [
        (format!("{slice}/cri-containerd-ID.scope"), "cart-7d9f8b6c5d-x2k4q_shop_app"),
        (format!("{slice}/crio-ID.scope/container"), "ledger-0_bank_server"),
        (
            format!("v1/kubepods.slice/kubepods-pod{UID}.slice/docker-ID.scope"),
            "logs-b8xkt_ops_tail",
        ),
        (format!("v1/kubepods/burstable/pod{}/ID", UID.replace('_', "-")), "debug_shop_shell"),
    ];
    let mut targets =
        vec![start_in(&mut machine, "/sys/fs/cgroup/a.slice/web.service/pool", "exec ./run 600")];
    for (number, (folder, names)) in pods.iter().enumerate() {
        let id = format!("c{number}").repeat(32);
        targets.push(start_in(&mut machine, &folder.replace("ID", &id), "exec ./run 600"));
        link(&machine, names, &id);
    }
    let mut recorder = machine.start_recording("--all --no-kernel -F 99");
    targets.iter().for_each(|target| target.let_work(0.15));
    recorder.finish(libc::SIGTERM);

    let expected = [
        "shop cart-7d9f8b6c5d-x2k4q app cart",
        "bank ledger-0 server ledger",
        "ops logs-b8xkt tail logs",
        "shop debug shell debug",
        "web.service",
    ];
    assert_eq!(labels(&machine, ""), expected.map(String::from).into());
    let services = ["cart", "ledger", "logs", "debug", "web"];
    for (service, row) in services.into_iter().zip(expected) {
        assert_eq!(labels(&machine, &format!("--where service={service}")), [row.into()].into());
    }
}

#[test]
fn short_processes_get_the_labels_of_a_link_that_comes_after_their_end() {
    let mut machine = node();
    let (id, mut recorder) = ("d4".repeat(32), machine.start_recording("--all --no-kernel -F 499"));
    let script = "./run 0.05; ./run 0.05; touch done; exec sleep 600";
    let _target = start_in(&mut machine, &format!("v1/kubepods/pod{UID}/{id}"), script);
    wait_until("they have ended", || machine.path("done").exists());
    link(&machine, "backup-29561310-q7w2n_ops_dump", &id);
    recorder.finish(libc::SIGTERM);
    assert_eq!(labels(&machine, ""), ["ops backup-29561310-q7w2n dump backup".into()].into());
}

#[test]
fn a_pod_whose_link_is_late_is_recorded_and_then_labelled() {
    let mut machine = node();
    let id = "e5".repeat(32);
    let folder = format!("/sys/fs/cgroup/kubepods/pod{UID}/{id}");
    let target = start_in(&mut machine, &folder, "exec ./run 600");
    let mut recorder = machine.start_recording(&format!("--no-kernel -F 99 -p {}", target.pid()));
    machine.wait_for_samples(10, "^run;");
    link(&machine, "db-0_shop_pg", &id);
    wait_until("it is labelled", || labels(&machine, "").len() == 2);
    recorder.finish(libc::SIGTERM);
    assert_eq!(labels(&machine, ""), [String::new(), "shop db-0 pg db".into()].into());
}
