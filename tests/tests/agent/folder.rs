//! The folder: its limits, a disk that fills, links in its path, and its lock.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use stackpulse_tests::{Agent, Running, Session, program, succeed, wait_until};

use crate::backend::Backend;
use crate::{busy, drain, idle_agent, info, leave, number};

fn age_all(session: &Session, age: &str) {
    succeed(&mut session.shell(&format!("touch -d '{age} ago' history/*")));
}

/// A file system at `history`, in the mount namespace of a process of its own.
struct Disk(Running);

impl Disk {
    fn mount(session: &Session, size: &str) -> Self {
        let script = format!(
            "mkdir history; mount -t tmpfs -o size={size} none history; >mounted; exec sleep 600"
        );
        let mut holder = Running::start(session.tool("unshare --mount sh -ec").arg(script));
        session.wait_for_file("mounted", &mut holder);
        Self(holder)
    }

    fn path(&self) -> String {
        format!("/proc/{}/cwd/history", self.0.pid())
    }

    fn agent(&self, session: &Session, arguments: &str) -> Agent {
        let mut command = session.tool(&format!("nsenter --mount --wd --target {}", self.0.pid()));
        command.arg(program()).args(format!("{} {arguments}", Agent::UNLIMITED).split(' '));
        Agent::spawn(session, &mut command)
    }
}

#[test]
fn a_folder_remembers_its_limits_until_an_option_changes_them() {
    let session = Session::empty();
    idle_agent(&session, "--max-age 20d --max-size 3G").1.stop();
    age_all(&session, "10 days");
    let first = Agent::spools(&session).remove(0);
    let check = session.run("agent --check -p 1 --dir history");
    assert!(check.contains("kept for 20days within 3145728 KiB"), "{check}");
    idle_agent(&session, "").1.stop();
    assert!(first.exists());

    let log = idle_agent(&session, "--max-age 7d").1.stop();
    assert!(
        log.contains("history was kept for 20days") && log.contains("Deleted 1 spools"),
        "{log}"
    );
    assert!(!first.exists());
}

#[test]
fn a_large_folder_without_a_record_of_its_limits_is_not_cut_to_the_default() {
    let session = Session::empty();
    succeed(&mut session.shell(
        "mkdir history; truncate -s 600M $(seq -f history/stackpulse-%08g-20260101T000000Z.spool 3)",
    ));
    let old = Agent::spools(&session);
    assert!(idle_agent(&session, "").1.stop().contains("set them with --max-age and --max-size"));
    idle_agent(&session, "").1.stop();
    assert!(old.len() == 3 && Agent::spools(&session).starts_with(&old));
}

#[test]
fn age_deletes_a_spool_only_once_it_is_sent() {
    let session = Session::empty();
    leave(&session, 1, 60, |spool, thread| spool.run(thread, "main", 5));
    age_all(&session, "2 hours");
    let (old, backend) = (Agent::spools(&session).remove(0), Backend::start(&session, "otlp", &[]));
    backend.answer_all("401");
    let with_backend = format!("--push-history --otlp {}", backend.url);
    for arguments in [&*with_backend, ""] {
        let (_sleeper, agent) = idle_agent(&session, &format!("--max-age 1h {arguments}"));
        agent.rotate(&session);
        assert!(old.exists(), "{arguments}");
    }
    backend.answer_all("200");
    let (_sleeper, agent) = idle_agent(&session, &with_backend);
    drain(&agent);
    wait_until("it is deleted", || !old.exists());
    assert_eq!((backend.stacks().total(), agent.count("expired")), (5, 0));
}

#[test]
fn a_history_that_fills_the_disk_gives_up_its_oldest_spools_and_no_sample() {
    let (session, target) = busy(1);
    let disk = Disk::mount(&session, "128K");
    let old =
        |number: u64| format!("{}/stackpulse-{number:08}-20260101T000000Z.spool", disk.path());
    (1..=26).for_each(|number| fs::write(old(number), [0; 4096]).unwrap());
    let agent = disk.agent(&session, &format!("-p {} -F 99 --rotate 1s", target.pid()));
    wait_until("it has written more than there was room for", || {
        assert_eq!(agent.count("lost_samples unwritten"), 0, "{}", agent.log());
        !fs::exists(old(4)).unwrap()
    });
    target.suspend();
    assert_eq!(agent.stop().matches("the oldest spools are deleted").count(), 1);
    assert!(fs::exists(old(26)).unwrap() && number(&info(&session, disk.path()), "samples") > 0);
}

#[test]
fn a_disk_that_stays_full_costs_no_history_and_is_told_by_info_and_the_exit_code() {
    let (session, target) = busy(20);
    let disk = Disk::mount(&session, "2M");
    let (folder, mut agent) =
        (disk.path(), disk.agent(&session, &format!("-p {} -F 499", target.pid())));
    wait_until("it writes", || number(&info(&session, &folder), "samples") > 0);
    assert!(fs::write(format!("{folder}/filler"), vec![0; 2 << 20]).is_err());
    agent.wait_for("lost_samples unwritten", 100);
    target.suspend();
    agent.running.signal(libc::SIGTERM);
    assert_eq!(agent.running.wait().code(), Some(1));

    let (found, log) = (info(&session, &folder), agent.log());
    let lost = number(&found["losses"], "unwritten");
    assert!(
        lost >= 100 && log.contains(&format!("error: {lost} samples are lost")),
        "{lost} {log}"
    );
    assert!(number(&found, "samples") > 0 && found["warnings"] == serde_json::json!([]), "{found}");
}

#[test]
fn a_parent_that_is_swapped_for_a_link_redirects_nothing() {
    let (session, target) = busy(0);
    target.suspend();
    succeed(&mut session.shell("mkdir parent other other/history"));
    let arguments = format!("{} -p {} --rotate 1h", Agent::UNLIMITED, target.pid());
    let agent = Agent::spawn(
        &session,
        &mut session.command(&arguments.replace("history", "parent/history")),
    );
    let count = |folder: &str| fs::read_dir(session.path(folder)).unwrap().count();
    let before = count("parent/history");
    succeed(&mut session.shell("mv parent moved; ln -s other parent"));
    agent.running.signal(libc::SIGUSR1);
    wait_until("it rotates", || count("moved/history") > before || count("other/history") > 0);
    assert_eq!(count("other/history"), 0);

    // Nor is a folder that was removed made again behind the link.
    wait_until("it is removed", || fs::remove_dir_all(session.path("moved")).is_ok());
    wait_until("it cannot write", || agent.get("/healthz").unwrap().0 == 503);
    assert_eq!(count("other/history"), 0);
}

#[test]
fn the_folder_may_be_a_link_as_with_a_dynamic_user() {
    let session = Session::empty();
    fs::create_dir_all(session.path("private/history")).unwrap();
    symlink("private/history", session.path("history")).unwrap();
    let (_sleeper, agent) = idle_agent(&session, "--max-age 9d");
    agent.rotate(&session);
    wait_until("it is removed", || fs::remove_dir_all(session.path("private/history")).is_ok());
    wait_until("it is made again", || session.path("history/.retention").exists());
    agent.stop();
    assert!(session.run("agent --check -p 1 --dir history").contains("kept for 9days"));
}

#[test]
fn the_lock_and_the_port_are_in_no_table_that_a_worker_shares() {
    let session = Session::empty();
    let (_sleeper, agent) = idle_agent(&session, "");
    let process = Path::new("/proc").join(agent.running.pid().to_string());
    let listening = fs::read_to_string("/proc/net/tcp").unwrap();
    let listening = listening.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let listening: Vec<_> = listening.filter(|row| row[3] == "0A").map(|row| row[9]).collect();
    for fd in fs::read_dir(process.join("fd")).unwrap().flatten() {
        let info =
            fs::read_to_string(process.join("fdinfo").join(fd.file_name())).unwrap_or_default();
        let file = fs::read_link(fd.path()).unwrap_or_default();
        let is_port = listening.iter().any(|inode| file == Path::new(&format!("socket:[{inode}]")));
        assert!(!is_port && !info.contains("FLOCK"), "{file:?}");
    }
}
