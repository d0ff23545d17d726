//! Rotation, retention, kills and a full disk.

use std::fs;

use stackpulse_tests::{Agent, Folded, fail, succeed, wait_until};

use crate::{busy, info, number};

#[test]
fn spools_follow_each_other_without_a_gap_and_each_stands_alone() {
    let (session, target) = busy(1);
    let agent = Agent::start(&session, &format!("-p {} -F 199 --rotate 2s", target.pid()));
    wait_until("there are three spools", || Agent::spools(&session).len() >= 3);
    wait_until("the live folder is read", || number(&info(&session, "history"), "samples") > 0);
    agent.settle(&session, &target);
    let taken = agent.count("stackpulse_samples_total");
    agent.stop();

    assert_eq!(number(&info(&session, "history"), "samples"), taken);
    let spools = Agent::spools(&session);
    for pair in spools.windows(2) {
        let [one, next] = [0, 1].map(|index| info(&session, &pair[index]));
        let end = number(&one, "start_unix_ns") + number(&one, "duration_ns");
        assert!(one["finished"] == true && end == number(&next, "start_unix_ns"), "{one}");
    }
    for spool in &spools[..2] {
        let folded =
            Folded::parse(&session.run(&format!("export {} --format folded", spool.display())));
        folded.at_least(85.0, "^run;_start;.*main;step;(left|right);step;arrive");
    }
}

#[test]
fn sigusr1_rotates_and_a_second_agent_is_refused() {
    let (session, target) = busy(0);
    target.suspend();
    let arguments = format!("-p {} --rotate 1h", target.pid());
    let agent = Agent::start(&session, &arguments);
    let message = fail(&mut session.command(&format!("agent --dir history {arguments}")), 1);
    assert!(message.contains("another agent writes to history"), "{message}");
    for count in 2..=3 {
        agent.running.signal(libc::SIGUSR1);
        wait_until("it rotates", || Agent::spools(&session).len() == count);
    }
    agent.stop();
    assert_eq!(info(&session, "history")["period"], 1_000_000_000 / 19);
}

#[test]
fn a_removed_folder_is_made_and_locked_again() {
    let (session, target) = busy(0);
    let arguments = format!("-p {} --rotate 1h", target.pid());
    let agent = Agent::start(&session, &arguments);
    wait_until("it writes", || Agent::spools(&session).len() == 1);
    fs::remove_dir_all(session.path("history")).unwrap();
    wait_until("it is back", || session.path("history").exists());
    wait_until("it writes again", || Agent::spools(&session).len() == 1);
    let message = fail(&mut session.command(&format!("agent --dir history {arguments}")), 1);
    assert!(message.contains("another agent writes to history"), "{message}");
    agent.stop();
}

#[test]
fn retention_deletes_only_our_own_oldest_spools() {
    let (session, target) = busy(40);
    succeed(&mut session.shell(
        "mkdir history; cd history
         touch -d '8 days ago' mine.spool stackpulse-1-20260101T000000Z.spool notes.txt
         touch -d '8 days ago' stackpulse-00000001-20260101T000000Z.spool
         touch -d '6 days ago' stackpulse-00000002-20260102T000000Z.spool",
    ));
    let exists = |name: &str| session.path("history").join(name).exists();
    target.suspend();
    let agent =
        Agent::start(&session, &format!("-p {} -F 999 --max-age 7d --max-size 64K", target.pid()));
    wait_until("the old one is gone", || !exists("stackpulse-00000001-20260101T000000Z.spool"));
    assert!(exists("stackpulse-00000002-20260102T000000Z.spool"));
    target.signal(libc::SIGCONT);
    wait_until("room is made", || !exists("stackpulse-00000002-20260102T000000Z.spool"));
    wait_until("it is within the size", || agent.count("folder_bytes") <= 56 << 10);
    agent.stop();
    assert!(
        ["mine.spool", "stackpulse-1-20260101T000000Z.spool", "notes.txt"].into_iter().all(exists)
    );
}

#[test]
fn a_full_disk_pauses_is_counted_and_recovers() {
    let (session, target) = busy(20);
    let script = format!(
        "mkdir history; mount -t tmpfs -o size=2M none history; exec $SP {} -p {} -F 499",
        Agent::UNLIMITED,
        target.pid()
    );
    let mut unshare = session.tool("unshare --mount sh -ec");
    let agent = Agent::spawn(&session, unshare.arg(script).env("SP", stackpulse_tests::program()));
    let folder = format!("/proc/{}/cwd/history", agent.running.pid());
    let filler = format!("{folder}/filler");
    assert!(fs::write(&filler, vec![0; 2 << 20]).is_err());
    agent.wait_for("lost_samples unwritten", 100);
    assert_eq!(agent.get("/healthz").unwrap(), (503, "cannot write to the folder\n".into()));

    fs::remove_file(filler).unwrap();
    wait_until("it is healthy", || agent.get("/healthz").unwrap().0 == 200);
    let before = number(&info(&session, &folder), "samples");
    wait_until("it writes", || number(&info(&session, &folder), "samples") > before);
    target.suspend();
    wait_until("each sample is written or counted", || {
        let found = info(&session, &folder);
        assert_eq!(found["warnings"], serde_json::json!([]));
        let unwritten = number(&found["losses"], "unwritten");
        unwritten == agent.count("lost_samples unwritten")
            && number(&found, "samples") + unwritten == agent.count("stackpulse_samples_total")
    });
    assert_eq!(agent.stop().matches("cannot write in history").count(), 1);
}

mod statistical {
    use std::fs;
    use std::time::{Duration, UNIX_EPOCH};

    use stackpulse_tests::{Agent, Attempt, likely, repeat_if_unlucky};

    use crate::{busy, info, number};

    #[test]
    fn kills_lose_two_seconds_at_most_and_no_earlier_spool() {
        repeat_if_unlucky(kill_at_random_times);
    }

    fn kill_at_random_times() -> Attempt {
        let (session, target) = busy(1);
        let (mut random, mut earlier) = (fastrand::Rng::with_seed(9), Vec::new());
        for _ in 0..6 {
            let agent = Agent::start(&session, &format!("-p {} -F 199 --rotate 2s", target.pid()));
            let started = UNIX_EPOCH.elapsed().unwrap();
            std::thread::sleep(Duration::from_millis(random.u64(0..4000)));
            let killed = UNIX_EPOCH.elapsed().unwrap();
            drop(agent);

            let spools = Agent::spools(&session);
            let spools = spools
                .iter()
                .map(|path| (fs::read(path).unwrap(), path.clone()))
                .collect::<Vec<_>>();
            assert!(spools.starts_with(&earlier));
            let last = info(&session, &spools.last().unwrap().1);
            let end =
                Duration::from_nanos(number(&last, "start_unix_ns") + number(&last, "duration_ns"));
            let gap = killed.saturating_sub(end.max(started));
            likely!(gap < Duration::from_secs(2), "{gap:?} were lost");
            earlier = spools;
        }
        assert_eq!(info(&session, "history")["warnings"], serde_json::json!([]));
        Ok(())
    }
}
