//! The views that look past the kernel, the C library and the interpreter.

use stackpulse_tests::synthetic::{Mode, Spool, State};

use crate::scene::{Scene, assert_lines};

const FUTEX: &str = "__futex_abstimed_wait|k:__futex_wait";

/// Threads, each with stacks and their seconds. A stack that ends in the kernel sleeps.
fn threads(threads: &[&[(&str, u64)]]) -> Scene {
    let mut spool = Spool::new(Mode::Wall, 0);
    for (tid, stacks) in (1..).zip(threads) {
        let thread = spool.thread(1, tid, "shop");
        for (frames, seconds) in *stacks {
            let state = if frames.contains("k:") { State::Sleeping } else { State::Running };
            let stack = spool.stack(frames);
            spool.sample(0, thread, stack, state, seconds * 1_000_000_000);
        }
    }
    Scene::new(spool)
}

fn python_pool() -> Scene {
    let pool = "start_thread|i:_worker@/usr/lib/python3.11/concurrent/futures/thread.py";
    let view = format!(
        "{pool}:83|i:dispatch@/v/site-packages/flask/app.py:9|_PyVectorcall_Call|?\
         |i:orders@/srv/app.py"
    );
    let (no_job, lock, work) = (
        format!("{pool}:81|PyThread_acquire_lock_timed|{FUTEX}"),
        format!("{view}:20|_PyObject_MakeTpCall|PyThread_acquire_lock_timed|{FUTEX}"),
        format!("{view}:22|PyIter_Next|i:price@/srv/app.py:5"),
    );
    threads(&[&[(&no_job, 30), (&lock, 15), (&work, 5)], &[(&no_job, 45), (&lock, 5)]])
}

#[test]
fn the_first_row_is_the_line_that_waits_and_idle_workers_come_last() {
    let report = python_pool().run("report");
    let rows = [
        "20.0% 20.0 s app.py:20 orders (app.py) sleeping in PyThread_acquire_lock_timed",
        "5.0% 5.00 s app.py:5 price (app.py) running",
        "75.0% 75.0 s thread.py:81 _worker (thread.py) idle in PyThread_acquire_lock_timed",
    ];
    rows.iter().zip(report.lines().skip(3)).for_each(|(row, line)| assert_lines(line, &[row]));
    assert_lines(&report, &["95.0% 95.0% 95.0 s __futex_wait [kernel]"]);
    let sites = python_pool().run("report --by site");
    assert_lines(&sites, &["20.0% 20.0% 20.0 s /srv/app.py:20 orders (app.py)"]);
}

#[test]
fn the_neighbours_of_a_python_function_are_those_in_its_source() {
    let json = python_pool().json("report --callers orders");
    let names =
        |key: &str| json[key].as_array().unwrap().iter().map(|it| &it["name"]).collect::<Vec<_>>();
    assert_eq!(names("callers"), ["dispatch (app.py)"]);
    assert_eq!(names("callees"), ["PyThread_acquire_lock_timed", "price (app.py)"]);
    assert_eq!(json["callers"][0]["total"], json["total"]);
}

#[test]
fn hiding_idle_time_drops_the_waits_for_a_job_and_keeps_those_within_one() {
    let seconds = |scene: &Scene, options: &str| {
        let json = scene.json(&format!("report --hide-idle {options}"));
        json["profile"]["weight"].as_u64().unwrap() / 1_000_000_000
    };
    for options in ["", "--interpreted-only", "--hide-kernel", "--hide _worker"] {
        assert_eq!(seconds(&python_pool(), options), 25, "{options}");
    }
    let wait = |frames: &str| format!("start_thread|worker|{frames}|{FUTEX}");
    let (no_job, no_connection, lock, future) = (
        wait("pop|pthread_cond_wait"),
        wait("handle|connect|pthread_cond_wait"),
        wait("pthread_mutex_lock"),
        wait("std::future<int>::get|pthread_cond_wait"),
    );
    let work = "start_thread|worker|handle";
    for (stacks, kept) in [
        (&[(&*no_job, 60), (&no_connection, 30), (work, 10)][..], 40),
        (&[(&lock, 100)], 100),
        (&[(&future, 90), (work, 10)], 100),
        (&[("main|serve|epoll_wait|k:ep_poll", 70), ("main|serve|read|k:tcp_recv", 30)], 30),
    ] {
        assert_eq!(seconds(&threads(&[stacks]), ""), kept, "{stacks:?}");
    }
}
