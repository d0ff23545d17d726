//! `--wakers` and `--min-wait`. Folded counts are microseconds, and a waker's frames follow its waiter's,
//! from the innermost on.

use stackpulse_tests::{Folded, Session, in_guest};

fn with_wakers(session: &Session) -> Folded {
    Folded::parse(&session.run("export --wakers -f folded"))
}

/// The main thread's sleeps in `function` whose wakers are known. One that is woken on its way off the
/// CPU has none, and is over at once.
fn sleeps(folded: &Folded, function: &str) -> Folded {
    let sleeps = folded.only(&format!(r"^run;.*;{function};.*\[sleeping\]"));
    sleeps.at_least(90.0, r"\[woken by ");
    sleeps.only(r"\[woken by ")
}

#[test]
fn a_wait_has_its_waker_and_its_futex() {
    let session = Session::with("wakers");
    let address = session.run("record -q --wakers --no-children -- ./run kinds");
    let folded = with_wakers(&session);
    for (waiter, waker) in [("reading", "writing"), ("taking", "posting"), ("receiving", "sending")]
    {
        let whole =
            format!(r"\[woken by helper\];try_to_wake_up_\[k\];.*;{waker};helper(;[^;]+){{2}}$");
        sleeps(&folded, waiter).at_least(100.0, &whole);
    }
    let naps = sleeps(&folded, "napping");
    naps.at_least(100.0, r"\[woken by timer\];try_to_wake_up_\[k\](;[^;]*_\[k\])*$");
    naps.at_most(0.0, r"woken by.*(do_idle|do_syscall|el0_svc)");
    let outsider =
        r"\[woken by child\](;[^;]*_\[k\])*;[^;]*pipe_write_\[k\](;[^;]*_\[k\])*;\[truncated\]$";
    sleeps(&folded, "listening").at_least(100.0, outsider);
    folded.at_most(0.0, r"\[runnable\];|woken by.*;bpf_\w+_\[k\]");

    let on_futex = session.run(&format!("export -f folded --where futex={}", address.trim()));
    Folded::parse(&on_futex).at_least(100.0, ";taking;");
}

#[test]
fn one_stall_among_many_short_waits_has_its_time_and_both_stacks() {
    let session = Session::with("wakers");
    let waits = if in_guest() { 300 } else { 3000 };
    // At this rate few waits are chosen, and no scan looks for long ones.
    for options in ["--min-wait 150ms", "--mode off-cpu"] {
        let printed =
            session.run(&format!("record -q -F 1 --wakers {options} -- ./run stall {waits}"));
        let (start_us, length_us) = printed.trim().split_once(' ').unwrap();
        let [start_us, length_us] = [start_us, length_us].map(|it| it.parse::<u64>().unwrap());
        let both = r"^run;.*;main;.*taking;.*\[woken by helper\];.*;posting;tardy;answer;";
        let stall = with_wakers(&session).only(both);
        assert!((190_000..=length_us).contains(&stall.total()), "of {length_us}:\n{stall}");

        let since_us = start_us - session.info()["start_unix_ns"].as_u64().unwrap() / 1000;
        let range = format!("--from {}us --to {}us", since_us - 1000, since_us + length_us + 1000);
        let within = session.run(&format!("export --wakers -f folded {range}"));
        assert_eq!(Folded::parse(&within).only(both).total(), stall.total(), "{range}");
    }
}

#[test]
fn min_wait_keeps_all_long_waits_and_no_others() {
    let session = Session::with("rare-waits");
    let printed = session.run("record -q --min-wait 20ms -- ./run 100000");
    let (measured, folded) = (printed.trim().parse::<u64>().unwrap(), session.folded());
    let long = folded.only(";main;rarely;").total();
    assert!((240_000..=measured).contains(&long), "of {measured}:\n{folded}");
    // A busy machine can make any wait long.
    assert!(folded.0.iter().all(|&(_, time)| time >= 19_999), "{folded}");
}

mod statistical {
    use stackpulse_tests::{
        Attempt, Running, Session, in_guest, likely, repeat_if_unlucky, wait_until,
    };

    /// Only one in four of the wake-ups is the culprit's.
    fn check_share(microseconds: u32) -> Attempt {
        let session = Session::with("wakers");
        let printed = session
            .run(&format!("record -q --wakers --mode off-cpu -- ./run shares 15 {microseconds}"));
        let waits = super::with_wakers(&session).only(r"pthread_mutex_lock;.*\[sleeping\]");
        let (found, truth) =
            (waits.percent("woken by.*;culprit;"), printed.trim().parse::<f64>().unwrap());
        likely!((found - truth).abs() < 5.0, "{found:.1}%, not {truth}%:\n{waits}");
        Ok(())
    }

    /// The culprit mostly wakes threads that are not recorded.
    #[test]
    fn one_thread_alone_still_blames_the_culprit() {
        let session = Session::with("wakers");
        let target = Running::start(&mut session.tool("./run shares 1000000 4000"));
        let threads = || std::fs::read_dir(format!("/proc/{}/task", target.pid())).unwrap();
        wait_until("all threads run", || threads().count() == 5);
        let decoy = threads().last().unwrap().unwrap().file_name();
        repeat_if_unlucky(|| {
            session.record(&format!("--wakers --mode off-cpu -d 1s --tid {}", decoy.display()));
            let waits = super::with_wakers(&session).only(r"decoy;.*pthread_mutex_lock;.*woken by");
            waits.likely_at_least(55.0, "woken by.*;culprit;")
        });
    }

    #[test]
    fn a_wait_is_divided_among_those_who_held_its_lock() {
        repeat_if_unlucky(|| check_share(if in_guest() { 8000 } else { 4000 }));
    }
}
